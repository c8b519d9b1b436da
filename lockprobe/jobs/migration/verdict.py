"""Judges one statement: what it stops, whether that is a hazard, and what was left untested."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from lockprobe.diagnosis.safer_forms import COMMIT_EACH, for_work
from lockprobe.diagnosis.safer_sql import Original
from lockprobe.diagnosis.wording import listing
from lockprobe.engines import safer_rules, timeout_form
from lockprobe.jobs.migration.changes import MigrationStatement
from lockprobe.jobs.migration.gaps import blind_spots, failing, no_rows, too_few_rows, wrong_rows
from lockprobe.jobs.migration.probes import Prober, Probing
from lockprobe.jobs.migration.statement_run import Observation
from lockprobe.jobs.migration.work import Work
from lockprobe.model.durations import show_seconds
from lockprobe.model.migration import (
    FEW_ROWS,
    LONGEST_TIMEOUT,
    Concern,
    Evidence,
    MigrationProblem,
    StatementResult,
    Stop,
    TableLock,
    WorkloadFailure,
)
from lockprobe.model.results import Budget

_WEAK_LOCKS = ("AccessShareLock", "RowShareLock", "ShareUpdateExclusiveLock")


@dataclass(frozen=True)
class Judge:
    change: MigrationStatement
    seen: Observation
    work: Work
    locks: Sequence[TableLock]
    prober: Prober
    rows: int | None
    """In production, those of the tables that it reads through."""
    earlier_batches: int
    """The rows that its transaction has written since the workload began to wait."""

    def result(self) -> StatementResult:
        seen, declared = self.seen, self.seen.declaration
        hazards = [*self._work_hazard(), *self._sum_hazard(), *self._queue_hazard()]
        gaps = [MigrationProblem(Concern.UNTESTED, gap) for gap in self._gaps()]
        return StatementResult(
            self.change.source.sql,
            self.change.source.where,
            locks=tuple(self.locks),
            blocks=self._stops(self._blocking),
            blocks_evidence=Evidence.DECLARED if declared else Evidence.OBSERVED,
            queues=self._stops(seen.queue.probing),
            timeout=seen.timeout
            or (Budget("its own limit") if seen.queue.ends_by_itself else None),
            rewritten=self.work.rewritten,
            scanned=self.work.scanned,
            rows=self.rows,
            work_evidence=self.work.evidence,
            algorithm=declared.algorithm if declared else None,
            lock_level=declared.lock_level if declared else None,
            failing=tuple(
                WorkloadFailure(name, error)
                for name, error in (self._blocking | seen.queue.probing).failed.items()
            ),
            problems=(*hazards, *gaps),
        )

    @cached_property
    def _blocking(self) -> Probing:
        seen = self.seen
        if seen.declaration or seen.blocking.stopped:
            return seen.blocking
        # Where it could not be held open, what waited behind it would also wait while it ran.
        return seen.blocking | (
            seen.queue.behind_lasting_locks if self.work.scanned else seen.queue.probing
        )

    @property
    def _is_bounded(self) -> bool:
        limit = self.seen.timeout
        if limit and limit.seconds is not None:
            return limit.seconds <= LONGEST_TIMEOUT
        return self.seen.queue.ends_by_itself

    @property
    def _is_small(self) -> bool:
        return self.rows is not None and self.rows <= FEW_ROWS

    def _stops(self, probing: Probing) -> tuple[Stop, ...]:
        if not (stopped := probing.stopped):
            return ()
        probes = self.prober.choose(table.name for table in self.prober.catalog.live)
        return tuple(Stop(each.name, stopped[each.name]) for each in probes if each.name in stopped)

    def _work_hazard(self) -> Iterator[MigrationProblem]:
        work, stops = self.work, self._stops(self._blocking)
        if not (work.scanned and stops) or self._is_small:
            return
        concern, doing = (
            (Concern.REWRITE, f"rewrites {listing(work.rewritten)}")
            if work.rewritten
            else (Concern.SCAN, f"reads through {listing(work.scanned)}")
        )
        message = f"It {doing}, which takes longer the more rows there are, and the workload waits."
        inherited = self._inherited(stops)
        safer = for_work(
            Original(self.change.statement, self.prober.catalog.tables),
            safer_rules(self.change.statement.engine),
            inherits=bool(inherited),
            is_batch=self.seen.batch is not None,
        )
        yield MigrationProblem(
            concern, " ".join(filter(None, (message, work.remark, inherited))), safer
        )

    def _sum_hazard(self) -> Iterator[MigrationProblem]:
        """Only for the batch that takes the sum over the limit: those after it have one cause."""
        total, stops = self.earlier_batches + self.work.batch_rows, self._stops(self._blocking)
        if stops and self.earlier_batches <= FEW_ROWS < total:
            message = (
                f"With this statement its transaction may have written more than {FEW_ROWS:,} "
                f"rows, and the workload waits until it ends. {self._inherited(stops)}"
            )
            yield MigrationProblem(Concern.SCAN, message.strip(), (COMMIT_EACH,))

    def _inherited(self, stops: Sequence[Stop]) -> str:
        waited_on, here = {stop.lock.table for stop in stops}, self.change.source.where
        for lock in self.locks:
            if lock.taken_by != here and lock.table in waited_on and lock.mode not in _WEAK_LOCKS:
                return f"{lock.table} is still locked by {lock.taken_by}."
        return ""

    def _queue_hazard(self) -> Iterator[MigrationProblem]:
        queue, limit = self.seen.queue, self.seen.timeout
        if self._is_bounded or not queue.probing.stopped:
            return
        tables = [lock.table for lock in queue.waits if lock.table] or ["its tables"]
        bound = "No lock timeout ends that wait."
        if limit and limit.seconds:
            bound = (
                f"{limit.setting} ends that wait only after {show_seconds(limit.seconds)}, and no "
                f"more than {LONGEST_TIMEOUT} s counts as a bound."
            )
        yield MigrationProblem(
            Concern.QUEUE,
            f"If a transaction is open on {listing(tables, 'or')}, it waits, and the workload "
            f"queues behind it. {bound}",
            (timeout_form(self.change.statement.engine),),
        )

    def _gaps(self) -> Iterator[str]:
        """A hazard that was seen needs no more testing."""
        seen, work, blocking = self.seen, self.work, self._blocking
        statement, prober = self.change.statement, self.prober
        is_hazard = blocking.stopped and work.scanned and not self._is_small
        if self._is_small:  # Whatever it locks, it is soon done.
            work = Work(is_unplaced=work.is_unplaced)
        if gap := no_rows(statement, work, prober) or (
            not is_hazard and wrong_rows(seen, work, prober)
        ):
            yield gap
        if blocking.stopped and not (self.work.scanned or gap):
            yield from too_few_rows(statement, seen, prober)
        if not is_hazard:
            yield from blind_spots(statement, seen, work, prober)
        if work.scanned and any(lock.mode not in _WEAK_LOCKS for lock in self.locks):
            yield from failing(blocking, "while it runs")
        if any(lock.table for lock in seen.queue.waits) and not self._is_bounded:
            yield from failing(seen.queue.probing, "behind it")


def with_acceptance(result: StatementResult, change: MigrationStatement) -> StatementResult:
    concerns = change.acceptance.concerns
    problems = (replace(each, accepted=each.concern in concerns) for each in result.problems)
    return replace(result, problems=tuple(problems), acceptance=change.acceptance.reason)
