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
from lockprobe.runner.stepping.stepper import OutOfTimeError, Stepper


class LiveSessions:
    def __init__(self, engine: AnyEngine, stop: Event) -> None:
        self.engine = engine
        self._connections = Connections(engine, stop)
        self._stepper = Stepper(self._connections)
        self._settings = SessionSettings(engine.server.default_isolation)

    def open(self, name: str, session: Session | None = None) -> Session:
        """Opens the session if need be, at the level that the application would get."""
        if name not in self._connections.sessions:
            self._connections.sessions[name] = session or self.engine.open_session(self._settings)
        return self._connections.sessions[name]

    def is_open(self, name: str) -> bool:
        return name in self._connections.sessions

    @contextmanager
    def visitor(self, name: str) -> Iterator[Ask]:
        """A session for a moment. After an exception it is left to `close`."""
        self.open(name)
        yield self.asker(name)
        self.dismiss(name)

    def asker(self, name: str) -> Ask:
        return lambda sql: self.run(name, lambda session: session.execute(sql))

    def run(self, name: str, work: Callable[[Session], Reply]) -> Reply:
        self.send(name, work)
        return self.finish(name)

    def send(self, name: str, work: Callable[[Session], Reply]) -> None:
        self._stepper.send(name, partial(work, self.open(name)))

    def finish(self, name: str) -> Reply:
        with self._guarded():
            self._stepper.finish(name)
        return self._connections.replies[name]

    def settle(self, name: str) -> list[WaitEdge]:
        """What its statement is waiting for, on the server's word. Nothing, once it has ended."""
        with self._guarded():
            waits = self._stepper.settle(unless_ended=name)
        edges = [each for each in waits if each.waiter == self.open(name).backend.id]
        if blind_spot := next(filter(None, (each.blind_spot for each in edges)), None):
            raise ServerError(f"a statement waited, and no holder was shown. {blind_spot}")
        return edges

    def dismiss(self, name: str) -> None:
        """Cancels what it is running, and rolls back what it has done."""
        if name in self._connections.sessions:
            with self._guarded():
                self._stepper.cancel(name)
            self.engine.release(self._connections.sessions.pop(name))

    def close(self) -> None:
        self._connections.close()

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        guard = self.engine.guards.statement
        self._stepper.deadline = monotonic() + guard
        try:
            yield
        except OutOfTimeError:
            raise ServerError(
                f"lockprobe's own {guard} s guard on a statement ended it. If it needs longer, "
                "raise --guard."
            ) from None
