"""What the readers of InnoDB's lock tables need to know of a connection."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol


class Client(Protocol):
    """A scenario's session, or somebody's connection to a live server."""

    @property
    def id(self) -> int: ...

    @property
    def statement(self) -> str:
        """The text that it sent last, which InnoDB prints raw among its own lines."""

    @property
    def running(self) -> bool:
        """It is to be taken for a waiter if the status text is cut and does not list it."""

    @property
    def locks_tables(self) -> bool:
        """It is known to be under LOCK TABLES."""


@dataclass(eq=False)
class InnodbBackend:
    """A scenario's connection, kept up by whoever sends SQL on it."""

    id: int
    has_run: Callable[[str], bool]
    """Whether the XA transaction with this InnoDB id came from it."""
    statement: str = ""
    running: bool = False
    locks_tables: bool = False
