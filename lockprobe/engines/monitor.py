"""What `watch` needs from an engine: to look at everybody's waits, and change nothing."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from lockprobe.engines.protocol import WaitEdge
from lockprobe.model.incidents import Incident, Participant
from lockprobe.model.results import Server

QUERY_SECONDS = 2
"""The server ends any query of the monitor's that takes longer."""
NETWORK_SECONDS = 10


@dataclass(frozen=True)
class Activity:
    """What one connection is doing."""

    participant: Participant
    """All but what it waits for, which its blocks tell."""
    statement: Hashable = None
    """Differs between two runs of a statement, as far as the server tells them apart."""
    transaction: Hashable = None
    """The same for its transaction."""
    not_shown: tuple[str, ...] = ()
    """What is unknown about it, which matters if it is a blocker."""


@dataclass(frozen=True)
class Look:
    edges: Sequence[WaitEdge] = ()
    """With a blocker or suspects, `blind_spot` may still say what is unknown about the lock."""
    activities: Mapping[int, Activity] = field(default_factory=dict)
    """For each connection that the blocks name, unless it has gone."""
    deadlock: Incident | None = None
    """The latest that the server describes, however old."""
    deadlocks_counted: int | None = None
    """The server's running count, read before `deadlock` was."""
    incomplete: str | None = None
    """Why waits may be missing."""
    moved_on: Collection[int] = ()
    """Waiters that were not running the same statement before and after `blocks` was read."""


class Monitor(Protocol):
    """One connection, on which nothing is written and no table of the user's is read."""

    @property
    def server(self) -> Server:
        """Its notes say what cannot be seen, and the grant or setting that would show it."""

    def look(self) -> Look:
        """Raises Refused if a query fails or times out, and ServerError if the server is lost."""

    def close(self) -> None: ...
