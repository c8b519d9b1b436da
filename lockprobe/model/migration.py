"""What the rehearsal of a schema change found."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import PurePath

from lockprobe.model.errors import ExitCode
from lockprobe.model.locks import Lock
from lockprobe.model.results import Budget, Server, Status, StepError
from lockprobe.model.scenario import Location

LONGEST_TIMEOUT = 60
"""Seconds. A queue that may last longer is an outage, whatever ends it."""
FEW_ROWS = 10_000
"""The most that a batch or a small table has. Work on so many is soon over."""


def migration_name(file: str) -> str:
    """What its tool calls the migration in this file."""
    path = PurePath(file)
    if path.name in ("migration.sql", "up.sql") and path.parent.name not in ("", ".."):
        return path.parent.name
    return path.stem.removesuffix(".up")


class Wrapping(StrEnum):
    """The transaction that a migration tool puts around the files."""

    NONE = "none"
    FILE = "file"
    ALL = "all"


class Evidence(StrEnum):
    OBSERVED = "observed"
    DECLARED = "declared"
    """The server said which lock it would take, and the workload was tried against that lock."""


class Concern(StrEnum):
    """These are also the words by which a comment accepts one."""

    REWRITE = "rewrite"
    SCAN = "scan"
    QUEUE = "queue"
    BREAKAGE = "breakage"
    UNTESTED = "untested"

    @property
    def is_hazard(self) -> bool:
        return self in (Concern.REWRITE, Concern.SCAN, Concern.QUEUE)


class Verdict(StrEnum):
    OK = "ok"
    ACCEPTED = "accepted"
    HAZARD = "hazard"
    BREAKS_WORKLOAD = "breaks_workload"
    NOT_TESTED = "not_tested"
    FAILED = "failed"
    NOT_RUN = "not_run"
    SKIPPED = "skipped"
    """It is about the server or its accounts, and takes no lock on a table."""


@dataclass(frozen=True)
class SaferForm:
    id: str
    advice: str
    example: tuple[str, ...] = ()
    """The statements to write in place of the user's, each of which commits by itself."""


@dataclass(frozen=True)
class MigrationProblem:
    concern: Concern
    message: str
    safer: tuple[SaferForm, ...] = ()
    accepted: bool = False


@dataclass(frozen=True)
class TableLock:
    table: str
    mode: str
    """In the server's own words."""
    taken_by: Location
    """An earlier statement, if the lock is left over from one."""
    index: str | None = None


@dataclass(frozen=True)
class Stop:
    """A workload statement that had to wait for the migration."""

    name: str
    lock: Lock


@dataclass(frozen=True)
class WorkloadFailure:
    name: str
    error: StepError


@dataclass(frozen=True)
class StatementResult:
    sql: str
    where: Location
    ran: bool = True
    skipped: bool = False
    """Left out on purpose."""
    error: StepError | None = None
    reason: str | None = None
    """Why it failed or did not run."""
    locks: tuple[TableLock, ...] = ()
    held_until: str | None = None
    blocks: tuple[Stop, ...] = ()
    blocks_evidence: Evidence = Evidence.OBSERVED
    queues: tuple[Stop, ...] = ()
    timeout: Budget | None = None
    """The migration's own limit on this statement's wait for a table."""
    rewritten: tuple[str, ...] = ()
    scanned: tuple[str, ...] = ()
    work_evidence: Evidence = Evidence.OBSERVED
    """For `rewritten` and `scanned`."""
    rows: int | None = None
    """How many the tables that it works through have in production, if that is known."""
    estimate: float | None = None
    """Roughly how many seconds it would take there."""
    algorithm: str | None = None
    lock_level: str | None = None
    """With `algorithm`, the least that MySQL or MariaDB accepts for it."""
    failing: tuple[WorkloadFailure, ...] = ()
    """Workload statements that gave an error, and so are not known to get past it."""
    problems: tuple[MigrationProblem, ...] = ()
    acceptance: str | None = None
    """The reason in the comment that accepts a problem."""

    @property
    def rewrites(self) -> bool:
        return bool(self.rewritten)

    @property
    def scans(self) -> bool:
        return bool(self.scanned)

    @property
    def open_problems(self) -> tuple[MigrationProblem, ...]:
        return tuple(problem for problem in self.problems if not problem.accepted)

    @property
    def verdict(self) -> Verdict:
        concerns = {problem.concern for problem in self.open_problems}
        ranked = (
            (Concern.UNTESTED in concerns, Verdict.NOT_TESTED),
            (self.error, Verdict.FAILED),
            (any(concern.is_hazard for concern in concerns), Verdict.HAZARD),
            (concerns, Verdict.BREAKS_WORKLOAD),
            (self.problems, Verdict.ACCEPTED),
            (self.skipped, Verdict.SKIPPED),
            (not self.ran, Verdict.NOT_RUN),
        )
        return next((verdict for applies, verdict in ranked if applies), Verdict.OK)

    @property
    def exit_code(self) -> ExitCode:
        if self.verdict is Verdict.NOT_RUN or self.error:
            return ExitCode.BAD_INPUT
        codes = (
            ExitCode.GATE_FAILED if problem.concern.is_hazard else ExitCode.BAD_INPUT
            for problem in self.open_problems
        )
        return max(codes, default=ExitCode.OK)


@dataclass(frozen=True)
class MigrationCell:
    """The migration on one server."""

    server: Server
    statements: tuple[StatementResult, ...] = ()
    reason: str | None = None
    """Why the rehearsal could not be made, or finished, or trusted."""
    failure_code: ExitCode = ExitCode.OK
    notes: tuple[str, ...] = ()

    @property
    def status(self) -> Status:
        return Status.FAILED if self.reason else Status.RAN

    @property
    def exit_code(self) -> ExitCode:
        return max([self.failure_code, *(each.exit_code for each in self.statements)])


@dataclass(frozen=True)
class MigrationResult:
    """True only if every statement was tested and nothing is left to accept."""

    cells: tuple[MigrationCell, ...]
    """Empty if no migration is pending."""
    notes: tuple[str, ...] = ()

    @property
    def exit_code(self) -> ExitCode:
        return max((cell.exit_code for cell in self.cells), default=ExitCode.OK)

    def __bool__(self) -> bool:
        return self.exit_code is ExitCode.OK
