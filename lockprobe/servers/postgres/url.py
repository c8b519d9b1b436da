"""A PostgreSQL URL as libpq's keywords."""

import getpass
import os
import re
from collections.abc import Mapping
from pathlib import Path

from lockprobe.model.errors import InputError, suggest
from lockprobe.servers.urls import Url

KEYWORDS = (
    *("host", "hostaddr", "port", "dbname", "user", "password", "passfile", "service"),
    *("options", "application_name", "fallback_application_name", "connect_timeout"),
    *("keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count"),
    *("tcp_user_timeout", "target_session_attrs", "min_protocol_version", "max_protocol_version"),
    *("sslmode", "sslnegotiation", "sslcompression", "sslcert", "sslkey", "sslpassword"),
    *("sslcertmode", "sslrootcert", "sslcrl", "sslcrldir", "sslsni"),
    *("ssl_min_protocol_version", "ssl_max_protocol_version"),
    *("channel_binding", "require_auth", "requirepeer"),
    *("gssencmode", "krbsrvname", "gsslib", "gssdelegation"),
)
SSL_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
# These tune an application's pool, or pick a schema or an encoding, where lockprobe has its own.
IRRELEVANT = (
    *("client_encoding", "schema", "currentSchema", "connection_limit", "pool_timeout"),
    *("prepared_statement_cache_size", "statement_cache_size"),
)


def connect_options(url: Url) -> dict[str, str]:
    hosts, ports = (",".join(column) for column in zip(*url.addresses, strict=True))
    given = {
        "host": hosts,
        "port": ports,
        "user": url.user,
        "password": url.password,
        "dbname": url.database,
    }
    options = {name: value for name, value in given.items() if value}
    for name, value in url.parameters:
        if name == "ssl":  # asyncpg gives a mode here, and JDBC a boolean.
            options["sslmode"] = {"true": "require", "false": "disable"}.get(value.lower(), value)
        elif name in KEYWORDS:
            options[name] = value
        elif name not in IRRELEVANT:
            raise url.unknown_parameter(name, KEYWORDS)
    if options.get("sslmode", "prefer") not in SSL_MODES:
        raise InputError(f"The URL's sslmode is wrong. {suggest(options['sslmode'], SSL_MODES)}")

    # A service file may name another host, account or password, so then the search is libpq's.
    if "password" not in options and not _setting(options, "service", "PGSERVICE"):
        password = os.environ.get("PGPASSWORD") or _password_from_file(options)
        options |= {"password": password} if password else {}
    return options


def _password_from_file(options: Mapping[str, str]) -> str:
    """A line of .pgpass may name the database, and libpq would then miss it for the scratch one."""
    file = Path(_setting(options, "passfile", "PGPASSFILE") or "~/.pgpass")
    try:
        if file.expanduser().stat().st_mode & 0o077:
            return ""  # libpq too ignores a file that others can read, and warns of it.
        lines = file.expanduser().read_text(errors="replace").splitlines()
        user = _setting(options, "user", "PGUSER") or getpass.getuser()
    except (OSError, KeyError, RuntimeError):
        return ""

    host = _setting(options, "host", "PGHOST") or _setting(options, "hostaddr", "PGHOSTADDR")
    if "," in host:
        return ""  # Each host may have a password of its own.
    is_default_socket = host in ("", "/tmp", "/run/postgresql", "/var/run/postgresql")
    wanted = (
        {host, "localhost"} if is_default_socket else {host},
        {_setting(options, "port", "PGPORT") or "5432"},
        {_setting(options, "dbname", "PGDATABASE") or user},
        {user},
    )
    for line in lines:
        fields = re.findall(r"((?:\\.|[^:\\])*):", f"{line}:")
        if len(fields) >= 5 and all(
            field == "*" or _unescaped(field) in values
            for field, values in zip(fields, wanted, strict=False)
        ):
            return _unescaped(fields[4])
    return ""


def _setting(options: Mapping[str, str], keyword: str, variable: str) -> str:
    return options.get(keyword) or os.environ.get(variable, "")


def _unescaped(field: str) -> str:
    return re.sub(r"\\(.)", r"\1", field)
