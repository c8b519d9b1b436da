"""Picks out new deadlocks, and owns up to those that the server only counted."""

from lockprobe.diagnosis.wording import plural
from lockprobe.engines.monitor import Look
from lockprobe.model.incidents import Incident
from lockprobe.model.names import EngineName


class Deadlocks:
    def __init__(self) -> None:
        self._has_looked = False
        self._latest: str | None = None
        self._accounted_for: int | None = None

    def new_in(self, look: Look) -> Incident | None:
        """The one that the first look finds is from before the watch."""
        is_first, self._has_looked = not self._has_looked, True
        if look.deadlock is None or look.deadlock.raw == self._latest:
            return None
        self._latest = look.deadlock.raw
        if is_first:
            return None
        if self._accounted_for is not None:
            self._accounted_for += 1
        return look.deadlock

    def missed_in(self, look: Look, engine: EngineName) -> str | None:
        """Call it after `new_in`."""
        counted, known = look.deadlocks_counted, self._accounted_for
        # The count is read first, so it may be one behind. Any lower, and it has been reset.
        if counted is None or known is None or counted < known - 1:
            self._accounted_for = counted
            return None
        if counted <= known:
            return None
        self._accounted_for = counted
        return (
            f"The server counted {plural(counted - known, 'deadlock')} not shown here."
            f" {engine.traits.deadlock_log}, for `lockprobe explain` to read."
        )

    def reconnected(self) -> None:
        """A restart sets the count back."""
        self._accounted_for = None
