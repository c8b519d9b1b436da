"""What came of letting sessions run freely against each other."""

from dataclasses import dataclass

from lockprobe.model.incidents import Incident


@dataclass(frozen=True)
class Race:
    """A deadlock that only timing brings about."""

    incident: Incident
    """The server's own report of one such deadlock."""
    hits: int
    rounds: int
    """Those of the sessions that deadlocked, of which `hits` ended so."""
