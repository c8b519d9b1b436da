"""Gathers the problems of a migration's statements by their cause, and ranks them."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from math import inf

from lockprobe.model.migration import Concern, MigrationProblem, StatementResult

_RANKS = {
    None: 0,
    Concern.REWRITE: 1,
    Concern.SCAN: 1,
    Concern.BREAKAGE: 2,
    Concern.UNTESTED: 3,
    Concern.QUEUE: 4,
}


@dataclass(frozen=True)
class MigrationFinding:
    """What one change to one file would mend."""

    problem: MigrationProblem | None
    """That of its first statement. None if that failed."""
    statements: Sequence[StatementResult]

    @property
    def concern(self) -> Concern | None:
        return self.problem.concern if self.problem else None

    @property
    def first(self) -> StatementResult:
        return self.statements[0]

    @property
    def estimate(self) -> float | None:
        """Seconds, for its statements together."""
        times = [each.estimate for each in self.statements if each.estimate]
        return float(f"{sum(times):.0e}") if times and self.is_work else None

    @property
    def is_work(self) -> bool:
        return self.concern in (Concern.REWRITE, Concern.SCAN)


def findings_of(statements: Sequence[StatementResult]) -> list[MigrationFinding]:
    """The worst first, and otherwise in the migration's order."""
    groups: dict[Hashable, tuple[MigrationProblem | None, list[StatementResult]]] = {}
    for each in statements:
        for problem in (*([None] if each.error else []), *each.open_problems):
            groups.setdefault(_cause(problem, each), (problem, []))[1].append(each)
    return sorted((MigrationFinding(*group) for group in groups.values()), key=_rank)


def _cause(problem: MigrationProblem | None, statement: StatementResult) -> Hashable:
    if problem is None:
        return None
    kind = (statement.where.file, problem.concern)
    if problem.concern is Concern.QUEUE:
        return kind
    if problem.concern.is_hazard:
        # Tables of known sizes are ranked, each by itself.
        tables = () if statement.rows is None else statement.scanned
        return *kind, tables, tuple(form.id for form in problem.safer[-1:])
    return *kind, problem.safer or problem.message


def _rank(finding: MigrationFinding) -> tuple[int, float, bool]:
    """A table whose size is not known may be the largest."""
    rows = finding.first.rows
    size = (inf if rows is None else rows) if finding.is_work else 0
    return _RANKS[finding.concern], -size, finding.concern is not Concern.REWRITE
