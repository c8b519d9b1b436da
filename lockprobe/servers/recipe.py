"""What it takes to find and start an engine's server. Each family has a module `recipe`."""

import secrets
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from importlib import import_module
from typing import Protocol, cast

from lockprobe.model.names import EngineName
from lockprobe.servers.process import Child
from lockprobe.servers.program import ServerProgram
from lockprobe.servers.request import Request
from lockprobe.servers.workspace import Workspace

Options = dict[str, str | int | bool]
"""A driver's keywords."""


@dataclass(frozen=True)
class Packaging:
    programs: tuple[str, ...]
    banner: str
    """A pattern of the reply to `--version`, with the version as its group."""
    default_version: str
    """What is fetched if this machine has none yet: a release with long-term support."""
    image_variable: str
    """The one in which the official image states its version."""
    packages: Mapping[str, str]
    """By package manager."""
    missing_from: tuple[str, ...] = ()
    """The distributions that have no package of it."""


class Recipe(Protocol):
    """Durability is off, for speed, and instrumentation is on. Nothing changes who waits."""

    PACKAGING: Mapping[EngineName, Packaging]
    FOLDERS: Sequence[str]
    """Where packagers keep its programs, off PATH or on root's alone."""
    VERSION_FLAGS: Sequence[str]
    PORT: int
    LISTENING: str
    """A pattern of what an image's real server logs. Its first, temporary one has no networking."""
    ACCOUNTS: Sequence[str]
    """Those that root may run it as, the best first. Empty if it runs as root."""
    SOCKET: str
    """Its name, in the server's own folder."""

    def server_flags(self, engine: EngineName, chosen: Iterable[tuple[str, str]]) -> list[str]:
        """The user's settings come last, and so win."""

    def superuser(self, password: str) -> Options:
        """All but the address."""

    def image_environment(self, password: str) -> dict[str, str]: ...

    def address(self, workspace: Workspace) -> Options: ...

    def start(
        self, program: ServerProgram, workspace: Workspace, password: str, request: Request
    ) -> AbstractContextManager[Child]: ...


def recipe_for(engine: EngineName) -> Recipe:
    return cast(Recipe, import_module(f"lockprobe.servers.{engine.traits.family}.recipe"))


def packaging(engine: EngineName) -> Packaging:
    return recipe_for(engine).PACKAGING[engine]


def new_password() -> str:
    """Letters and digits only, so that it needs no quoting in SQL or in an image's script."""
    return secrets.token_hex(16)
