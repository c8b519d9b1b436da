"""Sends a statement, and goes on only once the server says that nothing can move."""

from collections.abc import Callable, Collection, Iterator
from math import inf
from time import monotonic

from lockprobe.engines.protocol import Reply, WaitEdge
from lockprobe.model.errors import Stopped
from lockprobe.runner.stepping.connections import Connections, InFlight
from lockprobe.runner.stepping.wait_detector import WaitDetector

# Only how often to ask the server. What it answers decides.
_SLOWEST_POLL = 0.025


class OutOfTimeError(Exception):
    pass


class Stepper:
    def __init__(
        self, connections: Connections, on_end: Callable[[InFlight], None] = lambda flight: None
    ) -> None:
        self.deadline = inf
        """On the monotonic clock. Any waiting past it raises OutOfTimeError."""
        self._connections = connections
        self._on_end = on_end
        self._detector = WaitDetector(connections)
        self._in_flight = connections.flights

    def send(self, session: str, work: Callable[[], Reply]) -> None:
        self._detector.glimpses.clear()
        self._connections.send(session, work)

    def settle(
        self, unless_ended: str | None = None, unseen: Collection[str] = ()
    ) -> list[WaitEdge]:
        """The waits, once every statement has ended or is stuck. `unseen` have had none so far."""
        for _ in self._polls(
            lambda: unless_ended in self._in_flight if unless_ended else self._in_flight
        ):
            if (edges := self._detector.look(unseen)) is not None:
                return edges
        return []

    def has_news(self) -> bool:
        """Whether a statement has ended by itself, while the caller let time pass."""
        if self._connections.stop.is_set():
            raise Stopped
        if monotonic() > self.deadline:
            raise OutOfTimeError
        return self._connections.has_landed()

    def glimpsed(self, session: str) -> list[WaitEdge]:
        """Its latest waits that two looks agreed on, even if they did not last."""
        return self._detector.glimpses.get(self._connections[session].backend.id, [])

    def finish(self, session: str | None = None) -> None:
        """Lets time pass until that session's statement ends or, with none named, any does."""
        before = len(self._in_flight)
        for _ in self._polls(
            lambda: session in self._in_flight if session else 0 < before == len(self._in_flight)
        ):
            pass

    def cancel(self, session: str) -> None:
        """Again and again: a cancel that comes between two statements does nothing."""
        for _ in self._polls(lambda: session in self._in_flight):
            self._connections.engine.cancel(self._connections[session], force=False)

    def _polls(self, goes_on: Callable[[], object]) -> Iterator[None]:
        """Yields, ever less often, when no statement has ended for a while."""
        pause = first_poll = self._connections.engine.observer.first_poll
        while goes_on():
            if flight := self._connections.next_landed(pause):
                self._on_end(flight)
                pause = first_poll
                continue
            if (started := monotonic()) > self.deadline:
                raise OutOfTimeError
            yield
            # Where looking is slow, as with a huge `data_locks`, look less often.
            pause = max(min(pause * 1.5, _SLOWEST_POLL), min(monotonic() - started, 1))
