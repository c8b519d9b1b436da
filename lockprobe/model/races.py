"""What came of letting two sessions' steps run at the same time."""

from collections.abc import Mapping
from dataclasses import dataclass

from lockprobe.model.incidents import Incident


@dataclass(frozen=True)
class InnerStatement:
    """What a step was running when it waited, on behalf of a trigger, routine or foreign key."""

    sql: str
    routine: str | None = None


@dataclass(frozen=True)
class Race:
    """A deadlock between two steps that overlap."""

    incident: Incident
    """The server's own report of one such deadlock. Each party's id is its session's name."""
    hits: int
    rounds: int
    """Those of these two steps, of which `hits` ended in a deadlock."""
    held_hits: int
    """Those of the hits whose round began with both steps held up at one row."""
    steps: Mapping[str, int]
    """By session, the number of its step."""
    inner: Mapping[str, InnerStatement]
    """By session, where the server names one."""
