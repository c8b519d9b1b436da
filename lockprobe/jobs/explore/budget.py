"""How much one cell's exploration may cost."""

from time import monotonic

from lockprobe.model.defaults import MAX_RUNS, MAX_TIME


class Budget:
    """None is a default. A search that a default cuts short has no answer."""

    def __init__(self, max_runs: int | None, max_time: float | None) -> None:
        self.runs = 0
        self._max_runs, self._max_time = max_runs, max_time
        self._deadline = monotonic() + (max_time or MAX_TIME)

    @property
    def seconds_left(self) -> float:
        return max(0, self._deadline - monotonic())

    @property
    def is_spent(self) -> bool:
        return self._has_no_runs or not self.seconds_left

    @property
    def limit(self) -> tuple[str, bool]:
        """The option that ended the search, and whether the user gave it."""
        if self._has_no_runs:
            return "--max-runs", self._max_runs is not None
        return "--max-time", self._max_time is not None

    @property
    def _has_no_runs(self) -> bool:
        return self.runs >= (self._max_runs or MAX_RUNS)
