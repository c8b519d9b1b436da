"""What `--db` names: an engine, perhaps with a version, or a URL."""

import re
from dataclasses import dataclass

from lockprobe.model.errors import InputError, suggest
from lockprobe.model.names import EngineName
from lockprobe.servers.urls import SCHEMES, Url, parse_url

_PLUMBING = re.compile("dir|file|port|socket|listen|bind|address|network|grant|mysqlx|admin")


@dataclass(frozen=True)
class Target:
    """Safe to print: neither `str` nor `repr` holds a password."""

    engines: tuple[EngineName, ...]
    """Every engine that it could turn out to be, the first choice first."""
    version: str = ""
    url: Url | None = None
    settings: tuple[tuple[str, str], ...] = ()
    """Names and values for the server to start with."""

    @property
    def engine(self) -> EngineName:
        return self.engines[0]

    def __str__(self) -> str:
        if self.url:
            return str(self.url)
        name = f"{self.engine}:{self.version}" if self.version else " or ".join(self.engines)
        return name + "".join(f"+{setting}={value}" for setting, value in self.settings)


DEFAULT_TARGETS = tuple(dict.fromkeys(Target(engine.kin) for engine in EngineName))
"""One server of each family."""


def parse_target(text: str) -> Target:
    text = text.strip()
    if "://" in text:
        if "?" not in text and re.search(r"\+\w+=[^/@]*$", text):
            raise InputError("A setting can follow only a server that lockprobe starts, not a URL.")
        url = parse_url(text)
        others = [other for other in url.engine.kin if other is not url.engine]
        return Target((url.engine, *others), url=url)

    # Anything but a plain word may be a mistyped URL with a password in it, and is not quoted.
    server, *settings = re.split(r"\+(?=[\w.-]+=)", text)
    name, colon, version = server.lower().partition(":")
    if not re.fullmatch(r"[a-z][a-z0-9.-]*", name):
        raise InputError(
            "A database is an engine (postgres, mysql, mariadb), an engine with a version "
            "(mysql:8.4) or settings (mariadb+innodb_snapshot_isolation=ON), "
            "or a URL (postgresql://user:password@host/database)."
        )
    if not (engine := SCHEMES.get(name)):
        raise InputError(f"'{name}' is not an engine. {suggest(name, EngineName)}")
    if colon and not re.fullmatch(r"[0-9]+(\.[0-9]+){0,2}", version):
        raise InputError(
            f"After '{name}:' comes a version, as in postgres:16 or mysql:8.4, "
            f"or the rest of a URL, as in {name}://user:password@host."
        )
    return Target((engine,), version, settings=tuple(map(_parse_setting, settings)))


def _parse_setting(text: str) -> tuple[str, str]:
    name, _, value = text.partition("=")
    if _PLUMBING.search(name.lower()):
        raise InputError(
            f"'{name}' cannot be set: lockprobe keeps its servers' files and doors private."
        )
    return name.lower().replace("-", "_"), value
