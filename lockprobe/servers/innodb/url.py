"""A MySQL or MariaDB URL as PyMySQL's keywords."""

import os
from collections.abc import Mapping
from pathlib import Path

from lockprobe.model.errors import InputError, suggest
from lockprobe.servers.urls import Url, port_number

Options = dict[str, str | int | bool]

KNOWN = (
    *("host", "port", "user", "password", "unix_socket", "connect_timeout"),
    *("ssl_mode", "ssl", "ssl_disabled", "ssl_verify_cert", "ssl_verify_identity"),
    *("ssl_ca", "ssl_cert", "ssl_key", "ssl_key_password"),
)
# Names are compared by their letters alone, so that ssl-mode, ssl_mode and sslMode are one.
NAMES = {name.replace("_", ""): name for name in KNOWN} | {
    "socket": "unix_socket",
    "passwd": "password",
    "sslrootcert": "ssl_ca",
    "sslpassword": "ssl_key_password",
    "sslcheckhostname": "ssl_verify_identity",
    "sslverifyservercert": "ssl_verify_identity",
    "usessl": "ssl",
}
# These tune an application's pool or how its driver decodes values, where lockprobe has its own.
IRRELEVANT = (
    *("charset", "characterencoding", "useunicode", "binaryprefix", "parsetime", "autocommit"),
    *("connectionlimit", "pooltimeout", "reconnect", "allowpublickeyretrieval"),
)
SSL_MODES = ("DISABLED", "PREFERRED", "REQUIRED", "VERIFY_CA", "VERIFY_IDENTITY")
LIBPQ_MODES = {
    "DISABLE": "DISABLED",
    "PREFER": "PREFERRED",
    "REQUIRE": "REQUIRED",
    "VERIFY_FULL": "VERIFY_IDENTITY",
}


def connect_options(url: Url) -> Options:
    if len(url.addresses) > 1:
        raise InputError(f"A {url.engine} URL takes one host.")
    [(host, port)] = url.addresses
    given = {"host": host, "port": port, "user": url.user, "password": url.password}
    for name, value in url.parameters:
        letters = name.lower().replace("-", "").replace("_", "")
        if letters in NAMES:
            given[NAMES[letters]] = value
        elif letters not in IRRELEVANT:
            raise url.unknown_parameter(name, KNOWN)

    options = _address(given) | _tls(given)
    if given["user"]:
        options["user"] = given["user"]
    if password := given["password"] or os.environ.get("MYSQL_PWD"):
        # The mysql client sends a password as UTF-8, and PyMySQL encodes it as Latin-1.
        options["password"] = password.encode(errors="surrogateescape").decode("latin-1")
    if timeout := given.get("connect_timeout"):
        if not timeout.isdecimal() or not 0 < int(timeout) <= 86400:
            raise InputError("The URL's connect_timeout is not a number of seconds, 1 to 86400.")
        options["connect_timeout"] = int(timeout)
    return options


def _address(given: Mapping[str, str]) -> Options:
    host = given["host"]
    if socket := given.get("unix_socket") or (host.startswith("/") and host):
        return {"unix_socket": socket}
    return {"host": host or "localhost", "port": port_number(given["port"] or "3306")}


def _tls(given: Mapping[str, str]) -> Options:
    mode = _ssl_mode(given)
    if mode == "DISABLED":
        return {"ssl_disabled": True}
    options: Options = {
        name: _existing_file(name, given[name])
        for name in ("ssl_ca", "ssl_cert", "ssl_key")
        if given.get(name)
    }
    if given.get("ssl_key_password"):
        options["ssl_key_password"] = given["ssl_key_password"]
    if mode == "REQUIRED":
        # Any true value makes PyMySQL insist on TLS, and this one turns verification off.
        options["ssl_verify_cert"] = "none"
    elif mode != "PREFERRED":
        options |= {"ssl_verify_cert": True, "ssl_verify_identity": mode == "VERIFY_IDENTITY"}
        # Given no CA file, PyMySQL silently skips the check of the host's name.
        options["ssl_ca"] = options.get("ssl_ca") or _system_authorities()
    return options


def _ssl_mode(given: Mapping[str, str]) -> str:
    """The mode that is named or, failing that, the one that the other parameters add up to."""
    if "ssl_mode" in given:
        mode = given["ssl_mode"].upper().replace("-", "_")
        mode = LIBPQ_MODES.get(mode, mode)
        if mode not in SSL_MODES:
            choices = [choice.lower() for choice in SSL_MODES]
            raise InputError(f"The URL's ssl-mode is wrong. {suggest(mode, choices)}")
        return mode

    use, disabled, certificate, identity = (
        _flag(name, given[name]) if name in given else None
        for name in ("ssl", "ssl_disabled", "ssl_verify_cert", "ssl_verify_identity")
    )
    if disabled or use is False:
        return "DISABLED"
    if identity:
        return "VERIFY_IDENTITY"
    if certificate or (certificate is None and given.get("ssl_ca")):
        return "VERIFY_CA"
    return "REQUIRED" if use else "PREFERRED"


def _flag(name: str, value: str) -> bool:
    if value.lower() in ("true", "1", "yes", "on"):
        return True
    if value.lower() in ("false", "0", "no", "off"):
        return False
    raise InputError(f"The URL's {name} is neither true nor false.")


def _existing_file(name: str, path: str) -> str:
    file = os.path.expanduser(path)  # noqa: PTH111 (Path.expanduser raises on an unknown user)
    if not os.access(file, os.R_OK) or Path(file).is_dir():
        raise InputError(f"The URL's {name} is not a file that can be read.")
    return file


def _system_authorities() -> str:
    import ssl

    if file := ssl.get_default_verify_paths().cafile:
        return file
    raise InputError("This system has no CA file to verify the server with. Add ssl-ca=FILE.")
