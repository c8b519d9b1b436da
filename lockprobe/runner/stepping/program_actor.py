"""A session that is one of the user's programs. Each of its connections has its statement held."""

from collections import deque
from contextlib import closing
from dataclasses import dataclass, field
from itertools import count
from queue import SimpleQueue
from threading import Event
from time import monotonic

from lockprobe.engines.protocol import Reply
from lockprobe.engines.relay import Relay
from lockprobe.model.names import SNAPSHOT_LEVELS
from lockprobe.model.programs import ProgramResult, connection_name
from lockprobe.model.script import BoundStep, Program, SessionSettings
from lockprobe.programs.running import Running
from lockprobe.runner.stepping.actor import Pending
from lockprobe.runner.stepping.allowance import Allowance, Limit
from lockprobe.runner.stepping.connections import Connections
from lockprobe.scenario import limits
from lockprobe.sql.drivers import is_housekeeping
from lockprobe.sql.statement import Statement, split

# Statements that a program sends side by side arrive a moment apart, and are offered together.
_FOR_STRAGGLERS = 0.01
_MARKS = ("SAVEPOINT", "RELEASE")
_ENDED_BY_A_LIMIT = "ROLLBACK /* a limit ended the program */"


@dataclass(eq=False)
class _Client:
    relay: Relay
    port: int
    name: str = ""
    ordinals: "count[int]" = field(default_factory=lambda: count(1))
    transaction: list[Statement] = field(default_factory=list)
    """Those of the open one, but for housekeeping."""
    may_go_on: SimpleQueue[bool] = field(default_factory=SimpleQueue)
    has_gone: Event = field(default_factory=Event)

    def drop(self) -> Reply:
        self.may_go_on.put(False)
        self.has_gone.wait()
        return Reply()


class ProgramActor:
    def __init__(
        self, name: str, program: Program, settings: SessionSettings, connections: Connections
    ) -> None:
        self._name = name
        self._program = program
        self._connections = connections
        self._engine = connections.engine.server.engine
        self._arrivals: deque[_Client] = deque()
        self._everyone: list[_Client] = []
        self._clients: dict[str, _Client] = {}
        self._held: dict[str, Pending] = {}
        """In the order of arrival, and until it has ended."""
        self._latest_arrival = 0.0
        self.allowance = Allowance(program)
        self._limit: Limit | None = None
        self._is_killed = False
        self._is_closed = False
        self._news = Event()
        self._running = Running(connections.engine, program, settings, self._serve, self._news)

    def pending(self) -> list[Pending]:
        while self._arrivals and not self._limit:
            self._hold(self._arrivals[0])
        offered = () if self.is_at_a_limit else self._held.items()
        return [each for name, each in offered if name not in self._connections.flights]

    def receive(self, session: str, reply: Reply) -> None:
        client, step = self._clients[session], self._held.pop(session).step
        statements = split(client.relay.statement, self._engine)
        client.transaction += () if step.is_housekeeping else statements
        if not client.relay.in_transaction or any(each.ends for each in statements[-1:]):
            client.transaction.clear()
        self.allowance.sent[step.is_housekeeping] += 1
        if self._is_killed:
            self._let_go(client)
        else:
            client.may_go_on.put(True)

    @property
    def is_busy(self) -> bool:
        """It is between two statements."""
        if self._limit or self._has_ended:
            return False
        if self._arrivals:
            return True
        is_settling = monotonic() < self._latest_arrival + _FOR_STRAGGLERS
        return not self._held or (self._has_idle_connection and is_settling)

    @property
    def may_free_itself(self) -> bool:
        """It waits on one connection, and may yet go on with another."""
        return bool(self._held) and self._has_idle_connection and not self._limit

    @property
    def is_at_a_limit(self) -> bool:
        """It stands still until the others have gone as far as they can."""
        return bool(self._limit) and not self._is_killed

    @property
    def has_exited(self) -> bool:
        return self._running.exit_code is not None and not self._limit

    def renew(self, mark: int) -> None:
        self.allowance, self._limit = Allowance(self._program, mark), None

    def kill(self) -> None:
        """Its connections let go one by one, as steps, so that whoever this frees is seen to go."""
        self._is_killed = True
        self._running.stop()
        self._running.proxy.hang_up()
        flights = self._connections.flights
        self._held = {name: each for name, each in self._held.items() if name in flights}
        # If it is stuck, what it holds may be why.
        for client in () if self._held else self._clients.values():
            self._let_go(client)

    def wait(self, seconds: float) -> None:
        if not (self.is_busy or self.may_free_itself):
            return  # It was busy only with a statement that `pending` has taken since.
        started = monotonic()
        self._news.wait(min(seconds, _FOR_STRAGGLERS) if self._held else seconds)
        self._news.clear()
        allowance = self.allowance
        allowance.seconds += monotonic() - started
        if not self._clients:
            if allowance.seconds > max(
                allowance.most_seconds, self._connections.engine.guards.lock
            ):
                raise self._running.unconnected()
        elif not self.pending():
            self._limit = self._limit or allowance.limit_on_time()

    def result(self) -> ProgramResult:
        exit_code = None if self._limit else self._running.exit_code
        self._running.stop()
        return ProgramResult(
            self._name, str(self._program), exit_code, self._running.output, *self._limit or ()
        )

    @property
    def notes(self) -> list[str]:
        complaints = dict.fromkeys(self._running.proxy.complaints)
        return [f"The proxy ended a connection of {self._name}: {each}" for each in complaints]

    def stop(self) -> None:
        self._running.stop()

    def close(self) -> None:
        """None of its statements may be in flight."""
        self._is_closed = True
        for client in self._everyone:
            client.may_go_on.put(False)
        self._running.close()

    @property
    def _has_ended(self) -> bool:
        if self._running.has_ended and not self._clients:
            raise self._running.unconnected()
        return self._running.has_ended

    @property
    def _has_idle_connection(self) -> bool:
        return self._running.proxy.clients > len(self._held)

    def _serve(self, relay: Relay, port: int) -> None:
        """On the connection's own thread."""
        self._everyone.append(client := _Client(relay, port))
        try:
            with closing(relay):
                while not self._is_closed and relay.receive():
                    self._arrivals.append(client)
                    self._news.set()
                    if not client.may_go_on.get():
                        return
        finally:
            client.has_gone.set()

    def _hold(self, client: _Client) -> None:
        relay, is_routine = client.relay, self._is_housekeeping(client)
        self._limit = self.allowance.limit_on_statements(is_housekeeping=is_routine)
        if not (self._limit or client.name or self._admit(client)):
            self._limit = Limit(f"limit of {limits.SESSIONS} connections", is_given=False)
        if self._limit:
            return
        self._arrivals.popleft()
        step = BoundStep(
            client.name,
            next(client.ordinals),
            (relay.statement,),
            self._program.where,
            source=None if is_routine else self._running.locate(relay.statement, client.port),
            is_housekeeping=is_routine,
        )
        self._held[client.name] = Pending(step, relay.statement, relay.forward, relay)
        self._latest_arrival = monotonic()

    def _admit(self, client: _Client) -> bool:
        if len(self._clients) >= limits.SESSIONS:
            return False
        if not self._clients:
            self.allowance.seconds = 0  # The time that it took to start is not held against it.
        client.name = connection_name(self._name, len(self._clients) + 1)
        self._clients[client.name] = client
        self._connections.relays[client.name] = client.relay
        return True

    def _is_housekeeping(self, client: _Client) -> bool:
        relay, statements = client.relay, split(client.relay.statement, self._engine)
        if not all(each.begins or each.verb in _MARKS for each in client.transaction):
            return False
        takes_snapshot = (
            bool(client.transaction)
            and relay.isolation in SNAPSHOT_LEVELS
            and any(each.is_dml for each in statements)
        )
        return not takes_snapshot and all(
            is_housekeeping(each) or (each.ends and each.is_bare and not client.transaction)
            for each in statements
        )

    def _let_go(self, client: _Client) -> None:
        if not client.has_gone.is_set():
            parts, where = (_ENDED_BY_A_LIMIT,), self._program.where
            step = BoundStep(
                client.name,
                next(client.ordinals),
                parts,
                where,
                is_housekeeping=not client.transaction,
            )
            self._held[client.name] = Pending(step, step.text, client.drop)
