"""Sessions on one scratch database, where what is sent next depends on what the server has shown.

A script is played in a fixed order on a fresh database. Here the database lives on from statement
to statement, and a session that is found waiting can be withdrawn before it disturbs the next.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from threading import Event
from time import monotonic

from lockprobe.engines.inspection import Ask
from lockprobe.engines.protocol import AnyEngine, Reply, Session, WaitEdge
from lockprobe.model.errors import ServerError
from lockprobe.model.script import SessionSettings
from lockprobe.runner.stepping.connections import Connections
from lockprobe.runner.stepping.wait_detector import WaitDetector

# Only how often to ask the server. What it answers decides.
_FIRST_POLL, _SLOWEST_POLL = 0.002, 0.05


class LiveSessions:
    def __init__(self, engine: AnyEngine, stop: Event) -> None:
        self.engine = engine
        self._connections = Connections(engine, stop)
        self._replies: dict[str, Reply] = {}
        self._settings = SessionSettings(engine.server.default_isolation)

    def seat(self, name: str, session: Session | None = None) -> Session:
        """Opens the session if need be, at the level that the application would get."""
        if name not in self._connections.sessions:
            self._connections.sessions[name] = session or self.engine.open_session(self._settings)
        return self._connections.sessions[name]

    @contextmanager
    def visitor(self, name: str) -> Iterator[Ask]:
        """A session for a moment. After an exception it is left to `close`."""
        self.seat(name)
        yield self.asker(name)
        self.dismiss(name)

    def asker(self, name: str) -> Ask:
        return partial(self.run, name)

    def run(self, name: str, sql: str) -> Reply:
        self.send(name, partial(self.seat(name).execute, sql))
        return self.finish(name)

    def send(self, name: str, work: Callable[[], Reply]) -> None:
        self._replies.pop(name, None)
        self._connections.send(name, work)

    def finish(self, name: str) -> Reply:
        for _ in self._polls(name):
            pass
        return self._replies[name]

    def settle(self, name: str) -> list[WaitEdge]:
        """What its statement is waiting for, on the server's word. Nothing, once it has ended."""
        detector = WaitDetector(self._connections)
        for _ in self._polls(name):
            # No moment here comes twice, so nothing that was learnt of another applies.
            waits = detector.look(sent=object()) or ()
            edges = [each for each in waits if each.waiter == self.seat(name).id]
            if blind_spot := next(filter(None, (each.blind_spot for each in edges)), None):
                raise ServerError(f"a statement waited, and no holder was shown. {blind_spot}")
            if edges:
                return edges
        return []

    def dismiss(self, name: str) -> None:
        """Cancels what it is running, and rolls back what it has done."""
        if session := self._connections.sessions.get(name):
            # Again and again: a cancel that comes between two statements does nothing.
            for _ in self._polls(name, first=0):
                self.engine.cancel(session, force=False)
            self.engine.release(self._connections.sessions.pop(name))

    def close(self) -> None:
        self._connections.close()

    def _polls(self, name: str, first: float = _FIRST_POLL) -> Iterator[None]:
        """Yields at growing intervals, until the session's statement has ended."""
        guard = self.engine.guards.statement
        deadline, poll = monotonic() + guard, first
        while name in self._connections.flights:
            if flight := self._connections.next_landed(poll):
                self._replies[flight.session] = flight.reply
                continue
            if monotonic() > deadline:
                raise ServerError(
                    f"lockprobe's own {guard} s guard on a statement ended it. If it needs longer, "
                    "raise --guard."
                )
            yield
            poll = min(max(poll * 1.5, _FIRST_POLL * 2), _SLOWEST_POLL)
