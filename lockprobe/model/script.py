"""A scenario made ready for one cell: one engine's SQL, with one value for each param."""

import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from lockprobe.model.names import Isolation
from lockprobe.model.programs import Function
from lockprobe.model.scenario import Location, Pause

AFTER = "after"


@dataclass(frozen=True)
class SetupStatement:
    sql: str
    where: Location
    data: str | None = None
    """The rows that follow a `COPY ... FROM stdin`."""


@dataclass(frozen=True)
class Omission:
    """A statement or a clause that ties a file to the server it came from."""

    what: str
    """Its sort, as a report lists it: `owners`, `grants`."""
    where: Location


@dataclass(frozen=True)
class SqlFile:
    name: str
    statements: tuple[SetupStatement, ...]
    omissions: tuple[Omission, ...]


@dataclass(frozen=True)
class Fill:
    table: str
    rows: int
    columns: Mapping[str, str]
    """SQL expressions of `n`."""
    where: Location


@dataclass(frozen=True)
class Saved:
    """The place of a value that comes later: an earlier step's result, or a program's address."""

    name: str


Parts = tuple[str | Saved, ...]


@dataclass(frozen=True)
class Program:
    """One of the user's, ready to start but for the database's address."""

    words: tuple[Parts, ...]
    env: tuple[tuple[str, Parts], ...]
    folder: Path
    where: Location = field(compare=False)
    function: Function | None = None
    max_statements: int | None = None
    max_time: float | None = None

    def __str__(self) -> str:
        words = map(_as_written, self.words)
        return " ".join(words) if self.function else shlex.join(words)


@dataclass(frozen=True)
class ProgramStep:
    session: str
    number: int
    where: Location
    name: str | None = None
    until: str | None = None
    is_implied: bool = False


StepId = tuple[str, int]
"""A session, and a place among its steps. It is the same whatever the order of the sessions."""


@dataclass(frozen=True)
class BoundStep:
    """One step, ready to send but for the values that earlier steps save."""

    session: str
    ordinal: int
    """Its place among its session's steps. Negative for one of lockprobe's own."""
    parts: Parts
    where: Location
    number: int = 0
    """What the scenario and the reports call it."""
    name: str | None = None
    save: str | None = None
    rows_matter: bool = False
    """An expectation judges its rows, so repeated runs that differ in them end differently."""
    source: Location | None = None
    """The line of a program that sent it."""
    is_housekeeping: bool = False
    """A program's driver sent it to set up or check its connection."""

    @property
    def id(self) -> StepId:
        return (self.session, self.ordinal)

    def with_stand_in(self, value: str) -> str:
        """Its SQL with this in place of every saved value, so that it can be tokenized."""
        return "".join(part if isinstance(part, str) else value for part in self.parts)

    @property
    def text(self) -> str:
        return _as_written(self.parts)


def _as_written(parts: Parts) -> str:
    return "".join(part if isinstance(part, str) else f"${{{part.name}}}" for part in parts)


@dataclass(frozen=True)
class Cancel:
    """Ends the statement that this session is waiting in."""

    session: str


@dataclass(frozen=True)
class SessionSettings:
    """Timeouts are in seconds. None leaves lockprobe's guard in place."""

    isolation: Isolation
    lock_timeout: float | None = None
    statement_timeout: float | None = None


SetupItem = SetupStatement | SqlFile | Fill | Program


@dataclass(frozen=True)
class Script:
    setup: tuple[SetupItem, ...]
    sessions: Mapping[str, SessionSettings]
    """Every session that has a step, in order of appearance."""
    order: tuple[BoundStep | ProgramStep | Pause, ...]
    after: tuple[BoundStep, ...] = ()
    """The queries of the invariants, in the session AFTER."""
    programs: Mapping[str, Program] = field(default_factory=dict)
    _searched: dict[re.Pattern[str], bool] = field(default_factory=dict, init=False, compare=False)

    @property
    def steps(self) -> tuple[BoundStep, ...]:
        return tuple(item for item in self.order if isinstance(item, BoundStep))

    @property
    def afterwards(self) -> "Script":
        """The queries of the invariants, as a script of their own."""
        return Script((), {AFTER: SessionSettings(Isolation.READ_COMMITTED)}, self.after)

    @property
    def setup_statements(self) -> Iterator[tuple[SetupStatement, SqlFile | None]]:
        """Each with the file that it is in, if any."""
        for item in self.setup:
            if isinstance(item, SetupStatement):
                yield item, None
            elif isinstance(item, SqlFile):
                yield from ((statement, item) for statement in item.statements)

    @property
    def texts(self) -> Iterator[str]:
        """The SQL of the setup's statements and of the steps."""
        yield from (statement.sql for statement, _ in self.setup_statements)
        yield from (step.text for step in self.steps)

    def mentions(self, pattern: re.Pattern[str]) -> bool:
        """Remembered, since every play asks, and a setup may be a whole dump."""
        if pattern not in self._searched:
            self._searched[pattern] = any(map(pattern.search, self.texts))
        return self._searched[pattern]

    def with_setup(self, change: Callable[[SetupStatement], SetupStatement | None]) -> "Script":
        """A statement that is changed to None is left out."""

        def changed(item: SetupItem) -> SetupItem | None:
            if isinstance(item, SqlFile):
                return replace(item, statements=tuple(filter(None, map(change, item.statements))))
            return change(item) if isinstance(item, SetupStatement) else item

        return replace(self, setup=tuple(filter(None, map(changed, self.setup))))


@dataclass(frozen=True)
class Guards:
    """lockprobe's own limits, in seconds. A step that one of them ends is `unknown`."""

    lock: int = 30

    @property
    def statement(self) -> int:
        # Longer than the lock guard, so that a stuck step ends with the server's lock error.
        return 2 * self.lock

    @property
    def cell(self) -> int:
        return 4 * self.lock
