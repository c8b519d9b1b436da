"""The snapshots that one engine keeps, each under the setup that led to it."""

from contextlib import suppress

from lockprobe.engines.protocol import AnyEngine, NoSnapshotError, Refused, Snapshot

MOST_KEPT = 16
"""Each is a whole database. The one that has gone unused for longest makes way."""


class Snapshots:
    """A setup may hold a function, which need not be hashable, so these are lists."""

    def __init__(self) -> None:
        self._kept: list[tuple[object, Snapshot]] = []
        self._problems: list[tuple[object, str]] = []

    def load(self, engine: AnyEngine, setup: object) -> bool:
        """If it returns False, the scratch database may hold anything."""
        at = next((at for at, (other, _) in enumerate(self._kept) if other == setup), None)
        if at is None:
            return False
        self._kept.append(self._kept.pop(at))
        with suppress(Refused, NoSnapshotError):  # A step has changed what it needs.
            if engine.load_snapshot(self._kept[-1][1]):
                return True
        engine.drop_snapshot(self._kept.pop()[1])
        return False

    def take(self, engine: AnyEngine, setup: object) -> bool:
        """Also loads it, so that the first run starts as all the others do."""
        if len(self._kept) >= MOST_KEPT:
            engine.drop_snapshot(self._kept.pop(0)[1])
        snapshot = None
        try:
            snapshot = engine.take_snapshot()
            engine.load_snapshot(snapshot)
        except (Refused, NoSnapshotError) as error:
            self._problems.append((setup, str(error)))
            if snapshot:
                engine.drop_snapshot(snapshot)
            return False
        self._kept.append((setup, snapshot))
        return True

    def problem_with(self, setup: object) -> str | None:
        """Why `take` has failed, if it has."""
        return next((problem for other, problem in self._problems if other == setup), None)
