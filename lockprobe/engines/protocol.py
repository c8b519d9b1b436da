"""What the runner needs from an engine."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from threading import Event
from typing import Any, Protocol, TypeVar

from lockprobe.model.errors import ServerError
from lockprobe.model.locks import Lock
from lockprobe.model.names import Isolation
from lockprobe.model.results import Budget, Condition, Scan, Server, StepError
from lockprobe.model.script import Fill, Guards, Script, SessionSettings, SetupStatement
from lockprobe.model.values import Row, Value


class Refused(ServerError):  # noqa: N818
    """The server answered one of lockprobe's own queries with an error."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(f"{message} (error {code})")
        self.code = code


class NoSnapshotError(ServerError):
    """The database holds something that a snapshot cannot bring back. The text says what."""


def exhausted(code: str, message: str) -> ServerError:
    """For a step or a setup that fails through no fault of its own, which proves nothing."""
    return ServerError(f"the server ran out of disk or memory: {message} (error {code})")


OUTSIDER = 0
"""Stands for a blocker that has no connection id, such as a background thread."""


@dataclass(frozen=True)
class Reply:
    columns: tuple[str, ...] = ()
    rows: tuple[Row, ...] | None = None
    affected: int | None = None
    error: StepError | None = None
    metadata_budget: Budget | None = None
    """Takes the place of the error's budget if the wait was for a metadata lock."""
    rows_left_out: int = 0
    """Those past the limit on what is kept."""
    completed: int = 0
    """How many of a batch's statements ended well."""


@dataclass(frozen=True)
class Glance:
    """A cheap look at who waits, taken many times a second."""

    waiting: frozenset[int]
    fingerprint: Hashable
    """Differs between two glances if the answer of `Observer.edges` may differ."""
    is_checked: Callable[[], bool] = lambda: True
    """False while a deadlock check may be under way, whose result only a later glance can show."""
    is_told: Callable[[], bool] = lambda: True
    """False until the server has told each waiter that its check has passed. May wait a moment."""


@dataclass(frozen=True)
class WaitEdge:
    """One session stopped by another. Both are the server's connection ids."""

    waiter: int
    lock: Lock
    blocker: int | None = None
    suspects: frozenset[int] = frozenset()
    """With no blocker: the sessions that may hold the lock, which the server cannot tell apart."""
    blind_spot: str | None = None
    """With neither: why the server does not show the blocker, and what would reveal it."""
    prepared: str | None = None
    """If a prepared transaction holds the lock, its id. The blocker is the session it came from."""

    def unnamed(self, why: str) -> "WaitEdge":
        """The same wait, with nothing said of what is in its way."""
        lock = replace(self.lock, held_mode=None, queued=False)
        return WaitEdge(self.waiter, lock, blind_spot=why)


@dataclass(frozen=True)
class PastWait:
    """A wait that the server told of, and that was over when its statement ended."""

    edge: WaitEdge
    gave_up: bool


@dataclass(frozen=True)
class TableUse:
    """What a session's open transaction has done to a table, going by its locks."""

    table: str
    writes: bool = False
    read_whole: bool = False
    """At SERIALIZABLE: any other transaction's write to it conflicts with what it has read."""


Snapshot = Any
"""All that the scratch database held at one moment. Only the engine that took it looks inside."""


class Backend(Protocol):
    """What an observer knows of a connection, whoever sends SQL on it. Each engine adds its own."""

    @property
    def id(self) -> int: ...


class Connected(Protocol):
    """A connection whose locks are watched. One thread at a time uses it."""

    @property
    def backend(self) -> Backend: ...

    @property
    def in_transaction(self) -> bool: ...

    @property
    def isolation(self) -> Isolation:
        """The level of its latest statement, which its own SQL may have chosen."""


class Session(Connected, Protocol):
    """One on which lockprobe sends the scenario's SQL."""

    def execute(self, sql: str) -> Reply:
        """Returns when the SQL has ended. An SQL error is a reply, not an exception."""

    def execute_batch(self, sql: str) -> Reply:
        """Sends many statements as one message. An error ends them, and the transaction too."""

    def load(self, statement: SetupStatement) -> Reply:
        """Sends one statement of the setup, byte for byte: a dump may hold binary values."""

    def literal(self, value: Value) -> str: ...

    def condition(self) -> Condition:
        """May roll back, so it is only for when the steps are over."""


S = TypeVar("S", bound=Session)
B = TypeVar("B", bound=Backend, contravariant=True)


class Observer(Protocol[B]):
    """Asks the server about the locks of the scenario's sessions."""

    first_poll: float
    """How many seconds to give a statement before the first glance: about what a glance takes."""

    def glance(self, backends: Sequence[B]) -> Glance: ...

    def edges(self, backends: Sequence[B]) -> list[WaitEdge]:
        """Who stops whom, right after a glance. A blocker need not be among `backends`."""

    def will_break(self, cycle: Sequence[WaitEdge]) -> bool:
        """Whether a deadlock check is still to come that can see this cycle of waits."""

    def past_waits(self, backend: B, backends: Sequence[B], *, granted: bool) -> list[PastWait]:
        """Those that the statement just ended gave up, and with `granted` the others too."""

    def tables(self, backend: B) -> list[TableUse] | None:
        """None if the server does not show them."""

    def deadlock(self, victim: B, backends: Sequence[B]) -> list[WaitEdge]:
        """The cycle that has just ended the victim's statement, if the server describes it."""

    def locate(self, edge: WaitEdge, backends: Sequence[B]) -> Lock:
        """Adds the keys that take a search of the table to find. Slow, so only for replays."""


class Dialect(Protocol):
    """The little SQL that the runner adds to a scenario's own."""

    def fill(self, fill: Fill) -> list[str]: ...

    def set_guards(self, guards: Guards) -> str:
        """Undoes the timeouts that a scenario has set, so that a wait lasts to be seen."""

    def without_limits(self, sql: str) -> str:
        """A step that leaves the guards in place, and sets no timeout of its own."""

    def obeying_guards(self, definition: str) -> str:
        """A routine that does the same as ever, but whose timeouts `set_guards` can undo."""

    def may_give_up_quietly(self, script: Script) -> bool:
        """Whether a wait could time out before anyone has looked, and leave no error behind."""

    def dependencies(self) -> str:
        """A query for rows of a name, whether it is a plain table, and a name tied to it or NULL.

        A routine, a view, and a table that runs code or stands for others are not plain.
        """

    def side_effects(self) -> str:
        """A query for what runs unasked: rows of a kind, a name, a table, its events, and SQL.

        The SQL is a routine's text, or for a foreign key the like of what the server does.
        """

    def explain(self, statement: str) -> str: ...

    def read_plan(self, statement: str, reply: Reply) -> tuple[Scan, ...]: ...


class Engine(Protocol[S]):
    """A scratch database on one server."""

    @property
    def server(self) -> Server: ...

    @property
    def guards(self) -> Guards: ...

    @property
    def observer(self) -> Observer[Any]: ...

    @property
    def dialect(self) -> Dialect: ...

    def ping(self) -> None:
        """Raises ServerError if the server is gone."""

    def exclusive(self, script: Script, stop: Event) -> AbstractContextManager[None]:
        """Keeps other runs of lockprobe from meeting this script's server-wide locks."""

    def empty(self) -> None:
        """Removes all that a scenario made."""

    def open_setup(self) -> S:
        """A session with no time limits."""

    def finish_setup(self, setup: S) -> tuple[str, ...]:
        """Gathers statistics. Returns notes on whatever may still make results vary."""

    def take_snapshot(self) -> Snapshot:
        """Even if it fails, `load_snapshot` or `empty` must come next."""

    def load_snapshot(self, snapshot: Snapshot) -> bool:
        """Takes the place of `empty` and a setup. False if the setup's accounts have changed."""

    def drop_snapshot(self, snapshot: Snapshot) -> None:
        """Those that are not dropped go with the scratch database."""

    def save(self) -> bool:
        """Takes a checkpoint, if it can. `empty` discards it."""

    def restore(self) -> bool:
        """Goes back to the checkpoint, unless the result might differ in a lock or a plan."""

    def digest(self) -> object:
        """Changes if any row does."""

    def open_session(self, settings: SessionSettings) -> S: ...

    def notes_on(self, name: str, settings: SessionSettings) -> tuple[str, ...]:
        """Where the server cannot give a session quite what the scenario asked for."""

    def cancel(self, session: S, *, force: bool) -> None:
        """Asks the server to end the session's statement or, with `force`, its connection."""

    def release(self, session: S) -> None:
        """Takes back an idle session. Its locks are gone by the time this returns."""


AnyEngine = Engine[Any]
Record = Any
"""A row of a catalog query, with its columns as attributes."""
