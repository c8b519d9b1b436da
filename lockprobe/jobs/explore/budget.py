"""How much an exploration may cost."""

from collections import Counter
from collections.abc import Hashable
from time import monotonic

from lockprobe.model.defaults import MAX_RUNS, MAX_TIME

# The part that the search leaves for shrinking, once it has found something.
_RESERVE = 0.2
_NO_TIME = 1e-9


class SearchBudget:
    """None is a default. A search that a default cuts short has no answer."""

    def __init__(self, max_runs: int | None, max_time: float | None) -> None:
        self.runs = 0
        self._given = {"--max-runs": max_runs, "--max-time": max_time}
        self._max_runs, self._max_time = max_runs or MAX_RUNS, max_time or MAX_TIME
        self._started = monotonic()

    @property
    def seconds_left(self) -> float:
        return max(0, self._started + self._max_time - monotonic())

    @property
    def is_spent(self) -> bool:
        return max(self._used().values()) >= 1

    @property
    def is_low(self) -> bool:
        return max(self._used().values()) >= 1 - _RESERVE

    @property
    def limit(self) -> tuple[str, bool]:
        """The option that is nearest to its end, and whether the user gave it."""
        used = self._used()
        option = max(used, key=used.__getitem__)
        return option, self._given[option] is not None

    def _used(self) -> dict[str, float]:
        return {
            "--max-runs": self.runs / self._max_runs,
            "--max-time": (monotonic() - self._started) / self._max_time,
        }


class TimeShares:
    """Divides a command's time among the cells of each server. What one leaves goes to the rest."""

    def __init__(self, seconds: float, cells: int, *, more_may_come: bool) -> None:
        self._deadline = monotonic() + seconds
        self._cells = cells
        self._unknown = cells if more_may_come else 0
        self._taken: Counter[Hashable] = Counter()

    def take(self, server: Hashable) -> float:
        cells_left = max(self._cells - self._taken[server], 1) + self._unknown
        self._taken[server] += 1
        return max(self._deadline - monotonic(), _NO_TIME) / cells_left
