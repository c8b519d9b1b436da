"""What a run found. Reports only render these records."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from lockprobe.model.errors import ExitCode
from lockprobe.model.locks import Lock
from lockprobe.model.names import EngineName, Isolation, Outcome
from lockprobe.model.programs import ProgramResult
from lockprobe.model.scenario import Location, Point, Scenario
from lockprobe.model.script import SessionSettings
from lockprobe.model.values import Row


@dataclass(frozen=True)
class Server:
    engine: EngineName
    version: str
    """Empty if the server could not be had and no version was asked for."""
    origin: str = ""
    """`installed`, `docker` or `download`, or a URL with no password."""
    settings: Mapping[str, str] = field(default_factory=dict)
    """The server settings that change what locks do."""
    notes: tuple[str, ...] = ()
    """What this server cannot show, and the setting or grant that would reveal it."""
    chosen: tuple[str, ...] = ()
    """The settings that it was asked to start with, each as `name=value`."""

    @property
    def default_isolation(self) -> Isolation:
        """What an application gets if it asks for nothing."""
        for name, value in self.settings.items():
            if name.endswith("transaction_isolation"):
                return Isolation.parse(value)
        return Isolation(self.engine.traits.default_level)

    def __str__(self) -> str:
        return " ".join(filter(None, (self.engine.product, self.version, *self.chosen)))


class WaitEnd(StrEnum):
    RELEASED = "released"
    FAILED = "failed"
    """The waiting statement gave up first, as a rule with an error."""
    NEVER = "never"
    """It was still waiting when the steps ran out."""


@dataclass(frozen=True)
class Wait:
    blocker: str
    lock: Lock
    blocker_step: int | None = None
    """The blocker's step that took the lock. None if neither the server nor a replay can tell."""
    since_step: int = 0
    """The last step that had been sent when the wait was first seen."""
    last_step: int = 0
    """The last step that had been sent when the wait was last seen."""
    end: WaitEnd = WaitEnd.NEVER
    released_by: int | None = None
    """The blocker's step that let go: a COMMIT, say, or a statement that failed."""
    end_step: int | None = None
    """The last step that had been sent when the wait was seen to be over."""
    prepared: bool = False
    """The holder is a transaction that the blocker has prepared."""
    taken_in: tuple[str, ...] = ()
    """The trigger, foreign key or routine in which the blocker's step took it, or each that may."""
    wanted_in: tuple[str, ...] = ()
    """Likewise for the waiting step."""


@dataclass(frozen=True)
class Link:
    """One edge of a deadlock: this step waited for that lock."""

    step: int
    wait: Wait


@dataclass(frozen=True)
class WideRead:
    """A serializable step that counts as having read a whole table, whatever it returned."""

    step: int
    table: str


@dataclass(frozen=True)
class Budget:
    """The limit that ended a statement."""

    setting: str
    """The server's name for it, or `NOWAIT`."""
    seconds: float | None = None
    """None if the setting could not be read, as when the failed step itself changed it."""


class Rollback(StrEnum):
    STATEMENT = "statement"
    SAVEPOINT = "savepoint"
    """Everything since the latest savepoint."""
    TRANSACTION = "transaction"


@dataclass(frozen=True)
class StepError:
    kind: Outcome
    code: str
    """PostgreSQL's SQLSTATE, or the MySQL or MariaDB error number."""
    message: str
    rolled_back: Rollback = Rollback.STATEMENT
    transaction_open: bool = False
    """The session still has to end its transaction."""
    budget: Budget | None = None


class TransactionState(StrEnum):
    NONE = "none"
    OPEN = "open"
    FAILED = "failed"
    WAITING = "waiting"
    """Its last statement never ended."""


@dataclass(frozen=True)
class Condition:
    """What the next user of a pooled connection would inherit from a session."""

    transaction: TransactionState = TransactionState.NONE
    timeouts: Mapping[str, str] = field(default_factory=dict)
    """Those that it changed and left, with their values."""


@dataclass(frozen=True)
class Scan:
    """How the server planned to read one table."""

    table: str
    method: str
    """In the server's own words: `ref`, `ALL`, `Index Scan`."""
    index: str | None
    full: bool


@dataclass(frozen=True)
class StepResult:
    number: int
    session: str
    sql: str
    """As sent, with params and saved values in place."""
    where: Location
    outcome: Outcome
    name: str | None = None
    blocked: bool = False
    """It waited, whatever came of that."""
    waits: tuple[Wait, ...] = ()
    """In the order that they began. Several at once means several holders."""
    error: StepError | None = None
    cycle: tuple[Link, ...] = ()
    """The waits of a deadlock, its own first, as far as they are known.

    It is given for the victim or, if the server chose none, for the step that closed the cycle.
    """
    undetected: bool = False
    """The server left that cycle standing."""
    conflicting_step: int | None = None
    """For a serialization failure or a duplicate key: another session's write that it needs."""
    reason: str | None = None
    """Why the outcome is `unknown` or `not_run`, or why a wait has no cause. A full sentence."""
    columns: tuple[str, ...] = ()
    rows: tuple[Row, ...] | None = None
    """The last result set. None if there was none."""
    affected: int | None = None
    """The rows that its last INSERT, UPDATE or DELETE matched."""
    plan: tuple[Scan, ...] = ()
    """From a replay; given in cells with a wait, or in all if asked for."""
    sent: int | None = None
    """Its place in the order of sending, from 1. A held step is sent after later ones."""
    isolation: Isolation | None = None
    """The level that it ran at, which its session's own SQL may have chosen. None if never sent."""
    wide_reads: tuple[WideRead, ...] = ()
    """For a serialization failure: the reads behind it, if no write would change their results."""
    rows_left_out: int = 0
    """Those of a very large result that are counted, but not in `rows`."""
    source: Location | None = None
    """The line of a program that sent it, where that can be had."""
    scenario_step: int | None = None
    """Where there are programs: the step of the scenario during which it was sent."""
    is_housekeeping: bool = False
    """A program's driver sent it to set up or check its connection."""

    @property
    def is_hidden(self) -> bool:
        """Reports leave it out unless they are verbose."""
        return self.is_housekeeping and not self.waits

    @property
    def is_deadlocked(self) -> bool:
        """It is a deadlock's victim, or closed a cycle that was left standing."""
        return self.outcome is Outcome.DEADLOCK or bool(self.cycle)

    @property
    def noun(self) -> str:
        """What its number counts."""
        return "step" if self.scenario_step is None else "statement"

    @property
    def label(self) -> str:
        return f"{self.noun} {self.number}"

    @property
    def line(self) -> str:
        """Where a reader should look."""
        return str(self.source) if self.source else f"line {self.where.line}"

    @property
    def row_count(self) -> int | None:
        """The rows that it returned or, with no result set, those that it matched."""
        return self.affected if self.rows is None else len(self.rows) + self.rows_left_out


class Status(StrEnum):
    RAN = "ran"
    NOT_APPLICABLE = "not_applicable"
    FAILED = "failed"


@dataclass(frozen=True)
class Cell:
    """One scenario on one server, at one isolation level, with one value for each param."""

    server: Server
    isolation: Isolation
    params: Mapping[str, str]
    """Each param's label."""
    status: Status
    reason: str | None = None
    """Why it did not run."""
    steps: tuple[StepResult, ...] = ()
    """Where there are programs, these are the statements, numbered as they were sent."""
    sessions: Mapping[str, SessionSettings] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    """Full sentences on what may bear on this result, such as a timeout that was rounded."""
    unfit: Mapping[str, Condition] = field(default_factory=dict)
    """The sessions that ended unfit to go back to a pool."""
    exit_code: ExitCode = ExitCode.OK
    """Counts a failure to run, an `unknown` and an `error` that was not expected."""
    count: int = 1
    """How many of the repeated runs ended this way."""
    variations: tuple["Cell", ...] = ()
    """The other ways in which repeated runs ended, each with its own count."""
    after: tuple[StepResult, ...] = ()
    """The queries of the invariants. They are `not_run` unless every session finished."""
    programs: tuple[ProgramResult, ...] = ()
    summaries: tuple[StepResult, ...] = ()
    """Where there are programs: each scenario step's worst statement, with the waits of all."""

    def result(self, number: int) -> StepResult:
        """That of the scenario's step."""
        return (self.summaries or self.steps)[number - 1]

    def statement(self, result: StepResult) -> StepResult:
        """The one that a summary stands for, with only its own waits."""
        return self.steps[result.number - 1] if self.summaries and result.number else result

    def program(self, session: str) -> ProgramResult:
        return next(each for each in self.programs if each.session == session)

    @property
    def endings(self) -> tuple["Cell", ...]:
        return (self, *self.variations)

    @property
    def point(self) -> Point:
        server = self.server
        return Point(server.engine, server.version, self.isolation, tuple(self.params.items()))


@dataclass(frozen=True)
class ScenarioResult:
    scenario: Scenario
    cells: tuple[Cell, ...]
    """Ordered by params, then by server, then by isolation level."""


@dataclass(frozen=True)
class RunResult:
    scenarios: tuple[ScenarioResult, ...]

    @property
    def exit_code(self) -> ExitCode:
        cells = (cell for scenario in self.scenarios for cell in scenario.cells)
        return max((cell.exit_code for cell in cells), default=ExitCode.OK)
