"""A cell's open sessions, and the statements that are in flight on them."""

import os
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from queue import SimpleQueue
from threading import Event, Thread
from time import monotonic

from lockprobe.engines.protocol import AnyEngine, Backend, Reply, Session
from lockprobe.engines.relay import Relay
from lockprobe.model.bell import Bell
from lockprobe.model.errors import ServerError, Stopped
from lockprobe.model.results import Condition, TransactionState

_FORCE_CANCEL_AFTER = 2.0
_GIVE_UP_AFTER = 20.0
_CANCEL_EVERY = 0.05


@dataclass(eq=False)
class InFlight:
    """SQL that has been sent. Its thread sets the rest when it ends."""

    session: str
    started: float = field(default_factory=monotonic)
    seconds: float = 0
    reply: Reply = field(default_factory=Reply)
    crash: Exception | None = None


_Inbox = SimpleQueue[tuple[InFlight, Callable[[], Reply], deque[InFlight], Bell]]
_idle: list[_Inbox] = []
"""The threads that have nothing to send. To start one takes as long as a step does."""
os.register_at_fork(after_in_child=_idle.clear)


class Connections:
    def __init__(self, engine: AnyEngine, stop: Event) -> None:
        self.engine = engine
        self.sessions: dict[str, Session] = {}
        self.relays: dict[str, Relay] = {}
        """The connections of programs, which close them."""
        self.flights: dict[str, InFlight] = {}
        self.replies: dict[str, Reply] = {}
        """Each session's latest, once that has landed."""
        self.stop = stop
        self._landed: deque[InFlight] = deque()
        self._bell = Bell()

    def __getitem__(self, name: str) -> Session | Relay:
        return self.sessions.get(name) or self.relays[name]

    @property
    def backends(self) -> list[Backend]:
        return [each.backend for each in (*self.sessions.values(), *self.relays.values())]

    def send(self, name: str, work: Callable[[], Reply]) -> None:
        try:
            inbox = _idle.pop()
        except IndexError:
            inbox = SimpleQueue()
            # A daemon, so that a server that has stopped answering cannot keep the process alive.
            Thread(target=_serve, args=(inbox,), daemon=True).start()
        self.replies.pop(name, None)
        flight = self.flights[name] = InFlight(name)
        inbox.put((flight, work, self._landed, self._bell))

    def next_landed(self, timeout: float) -> InFlight | None:
        if self.stop.is_set():
            raise Stopped
        flight = self._take(timeout)
        if flight and flight.crash:
            raise flight.crash
        return flight

    def has_landed(self) -> bool:
        return bool(self._landed)

    def conditions(self) -> dict[str, Condition]:
        """The state that each session is left in. This ends the waits, so it must come last."""
        waiting = self.flights.keys() & self.sessions
        self.cancel_flights()
        found = {name: session.condition() for name, session in self.sessions.items()}
        return found | {
            name: replace(found[name], transaction=TransactionState.WAITING) for name in waiting
        }

    def close(self) -> None:
        """Cancels the waiters before it frees the holders, or they would go on and commit."""
        try:
            self.cancel_flights()
        finally:
            for name, session in self.sessions.items():
                if name not in self.flights:
                    self.engine.release(session)
            self.sessions.clear()

    def cancel_flights(self) -> None:
        started = monotonic()
        # Again and again: a cancel that comes between two statements does nothing.
        while self.flights:
            waited = monotonic() - started
            if waited > _GIVE_UP_AFTER:
                raise ServerError("the server did not end a cancelled statement")
            for name in self.flights:
                self.engine.cancel(self[name], force=waited > _FORCE_CANCEL_AFTER)
            while self.flights and self._take(_CANCEL_EVERY):
                pass

    def _take(self, timeout: float) -> InFlight | None:
        self._bell.wait(timeout, unless=self.has_landed)
        if flight := self._landed.popleft() if self._landed else None:
            self.replies[flight.session] = self.flights.pop(flight.session).reply
        return flight


def _serve(inbox: _Inbox) -> None:
    while True:
        flight, work, landed, bell = inbox.get()
        try:
            flight.reply = work()
        except Exception as error:
            flight.crash = error
        flight.seconds = monotonic() - flight.started
        _idle.append(inbox)
        landed.append(flight)
        bell.ring()
        del flight, work
