"""What the readers of InnoDB's lock tables need to know of a connection."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass


@dataclass(eq=False)
class Client:
    """A scenario's session, or somebody's connection to a live server."""

    id: int
    _: KW_ONLY
    statement: str = ""
    """The text that it sent last, which InnoDB prints raw among its own lines."""
    running: bool = False
    """It is to be taken for a waiter if the status text is cut and does not list it."""
    locks_tables: bool = False
    """It is known to be under LOCK TABLES."""


@dataclass(eq=False)
class InnodbBackend(Client):
    """A scenario's connection, kept up by whoever sends SQL on it."""

    has_run: Callable[[str], bool]
    """Whether the XA transaction with this InnoDB id came from it."""
