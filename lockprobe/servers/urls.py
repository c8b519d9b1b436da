"""Servers that are given by URL. Each family's module `url` makes its driver's keywords of one.

A password with a bare `/`, `?` or `#` spills into the parts after it, so a message here quotes
nothing that it cannot be sure of.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from importlib import import_module
from urllib.parse import quote, unquote

from lockprobe.model.endpoint import Endpoint
from lockprobe.model.errors import InputError, suggest
from lockprobe.model.names import EngineName

SCHEMES = {scheme: engine for engine in EngineName for scheme in engine.traits.schemes}
ENCODING_HINT = "In a password, write @ as %40, / as %2F, ? as %3F, # as %23 and % as %25."

# urlsplit does not fit: libpq allows several hosts, and its errors quote what they reject.
_PARTS = re.compile(
    r"(?:(?P<account>[^/?#]*)@)?(?P<hosts>[^/?#@]*)"
    r"(?:/(?P<database>[^?#@]*))?(?:\?(?P<query>[^#]*))?"
)
_ADDRESS = re.compile(r"(?:\[(?P<ipv6>[^\]]+)\]|(?P<host>[^:\[\]]*))(?::(?P<port>[0-9]*))?")


@dataclass(frozen=True)
class Url:
    engine: EngineName
    user: str
    addresses: tuple[tuple[str, str], ...]
    """Each a host and a port, either of which may be empty."""
    database: str
    password: str = field(repr=False)
    parameters: tuple[tuple[str, str], ...] = field(repr=False)

    def __str__(self) -> str:
        scheme = self.engine.traits.schemes[0]
        user = f"{quote(self.user)}@" if self.user else ""
        hosts = ",".join(_address_text(host, port) for host, port in self.addresses)
        database = f"/{quote(self.database)}" if self.database else ""
        where = "&".join(
            f"{name}={quote(value)}"
            for name, value in self.parameters
            if name in ("host", "port", "service", "socket", "unix_socket")
        )
        return f"{scheme}://{user}{hosts}{database}{'?' if where else ''}{where}"

    def unknown_parameter(self, name: str, known: Iterable[str]) -> InputError:
        if any("@" in value for _, value in self.parameters) or not re.fullmatch(r"[\w-]+", name):
            return InputError(f"The URL has a parameter that is not known. {ENCODING_HINT}")
        return InputError(f"The URL's parameter '{name}' is not known. {suggest(name, known)}")


def borrow(url: Url) -> Endpoint:
    reader = import_module(f"lockprobe.servers.{url.engine.traits.family}.url")
    return Endpoint(url.engine, str(url), reader.connect_options(url), borrowed=True)


def parse_url(text: str) -> Url:
    scheme, _, rest = text.partition("://")
    engine = _engine(scheme.lower())
    parts = _PARTS.fullmatch(rest)
    if not parts or "\0" in unquote(rest):
        raise InputError(f"The URL is malformed. {ENCODING_HINT}")
    user, _, password = (parts["account"] or "").partition(":")
    url = Url(
        engine,
        unquote(user),
        tuple(_address(address) for address in parts["hosts"].split(",")),
        unquote(parts["database"] or ""),
        unquote(password),
        tuple(_parameter(pair) for pair in (parts["query"] or "").split("&") if pair),
    )
    borrow(url)  # A bad parameter is refused now, before any server has started.
    return url


def port_number(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,5}", text) or not 0 < int(text) < 65536:
        raise InputError(f"The URL's port is not a number from 1 to 65535. {ENCODING_HINT}")
    return int(text)


def _engine(scheme: str) -> EngineName:
    name = scheme.partition("+")[0]  # SQLAlchemy names its driver after a plus.
    if name in SCHEMES:
        return SCHEMES[name]
    if not name.isalnum():
        raise InputError(f"A URL starts with one of {', '.join(f'{s}://' for s in SCHEMES)}.")
    raise InputError(f"'{name}://' is not a database's URL. {suggest(name, SCHEMES)}")


def _address(text: str) -> tuple[str, str]:
    address = _ADDRESS.fullmatch(text)
    if not address:
        raise InputError(f"The URL's host or port is malformed. {ENCODING_HINT}")
    port = str(port_number(address["port"])) if address["port"] else ""
    return unquote(address["ipv6"] or address["host"]), port


def _address_text(host: str, port: str) -> str:
    name = f"[{host}]" if ":" in host else quote(host, safe="")
    return f"{name}:{port}" if port else name


def _parameter(pair: str) -> tuple[str, str]:
    """Unlike in a web form, and as in libpq, a plus is not a space."""
    name, equals, value = pair.partition("=")
    if not equals:
        raise InputError(f"A parameter of the URL has no value. {ENCODING_HINT}")
    return unquote(name), unquote(value)
