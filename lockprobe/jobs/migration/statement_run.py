"""Runs one statement of the migration for real, and records all that the server shows of it."""

import re
from collections.abc import Collection, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace

from lockprobe.engines.inspection import Declaration, Held, StorageSnapshot
from lockprobe.engines.protocol import Reply, Session
from lockprobe.jobs.migration.batches import Batch, read_batch
from lockprobe.jobs.migration.changes import MigrationStatement
from lockprobe.jobs.migration.probes import Prober, Probing
from lockprobe.jobs.migration.queue import MIGRATION, ONLOOKER, Queue, run_behind_a_transaction
from lockprobe.model.names import Outcome
from lockprobe.model.results import Budget, StepError

_GAVE_UP = (Outcome.LOCK_TIMEOUT, Outcome.STATEMENT_TIMEOUT)
_OWN_LIMIT = re.compile(r"\b(nowait|lock_timeout|lock_wait_timeout)\b", re.I)


@dataclass
class Observation:
    reply: Reply = field(default_factory=Reply)
    timeout: Budget | None = None
    queue: Queue = field(default_factory=Queue)
    blocking: Probing = field(default_factory=Probing)
    locks: list[Held] = field(default_factory=list)
    before: StorageSnapshot = field(default_factory=lambda: StorageSnapshot({}))
    after: StorageSnapshot = field(default_factory=lambda: StorageSnapshot({}))
    held_open: bool = False
    declaration: Declaration | None = None
    stand_in_error: StepError | None = None
    batch: Batch | None = None
    narrowed: tuple[StorageSnapshot, StorageSnapshot] | None = None
    """Before and after a trial of the batch on one row."""
    searched: Sequence[str] = ()
    """Tables in which no index leads to the rows under a LIMIT or an EXISTS."""
    branch_not_run: str | None = None


class StatementRun:
    def __init__(
        self,
        prober: Prober,
        change: MigrationStatement,
        locked: Collection[str],
        *,
        has_table_locks: bool,
    ) -> None:
        """`locked` are the tables that earlier statements hold, by LOCK TABLES if the flag says."""
        self._prober = prober
        self._sessions = prober.sessions
        self._inspector = prober.inspector
        self._ask = self._sessions.asker(MIGRATION)
        self._session = self._sessions.open(MIGRATION)
        self._source = change.source
        self._statement = change.statement
        self._is_alternative = change.is_alternative
        self._locked = locked
        self._has_table_locks = has_table_locks

    def run(self) -> Observation:
        commits = self._statement.commits_first
        # Held open, LOCK TABLE would not give the error that it does outside a transaction.
        wrap = not (commits or self._session.in_transaction or self._statement.verb == "LOCK")
        seen = self._observe(wrap=wrap)
        if wrap and seen.reply.error and self._inspector.refuses_transaction(seen.reply.error):
            self._ask("ROLLBACK")
            return self._observe(wrap=False)
        if wrap and not seen.reply.error:
            # A deferred constraint fails here.
            seen.reply = replace(seen.reply, error=self._ask(self._inspector.let_go).error)
        return seen

    def _observe(self, *, wrap: bool) -> Observation:
        inspector, ask, statement = self._inspector, self._ask, self._statement
        seen = Observation(timeout=inspector.timeout(ask, statement))
        if not self._has_table_locks:
            self._try_declared_locks(seen)
        seen.batch = read_batch(statement, self._prober.catalog.tables)
        if wrap:
            ask(inspector.hold_open)
        if seen.batch and seen.batch.query:
            self._try_narrowed(seen, seen.batch, is_alone=wrap)
        seen.held_open = self._session.in_transaction and not statement.commits_first
        seen.before = inspector.footprint(ask, statement)
        planning = inspector.preferring_indexes(ask) if seen.batch else nullcontext()
        with inspector.patient(ask, in_transaction=seen.held_open), planning:
            self._execute(seen)
        if seen.reply.error:
            return seen
        seen.after = inspector.footprint(ask, statement)
        if self._is_alternative and seen.before == seen.after:
            return seen
        listed = inspector.locks(self._sessions.asker(ONLOOKER), self._session.backend.id)
        seen.locks += listed or seen.queue.locks
        named = self._prober.catalog.named_in(statement)
        if (
            listed is None
            and statement.is_dml
            and (statement.locks_rows or statement.verb != "SELECT")
        ):
            seen.locks += (Held(name, "row locks") for name in named)
        if seen.held_open or self._has_table_locks or inspector.keeps_tables_locked(statement):
            tables = [*self._locked, *(held.table for held in seen.locks)]
            if listed is None and (statement.is_dml or statement.is_opaque):
                tables += self._within_reach()
            seen.blocking |= self._prober.attempt(self._prober.choose(tables))
        return seen

    def _within_reach(self) -> Collection[str]:
        """Where its triggers, cascades and routines may have locked rows."""
        catalog = self._prober.catalog
        used = self._sessions.engine.observer.tables(self._session.backend)
        if used is None:
            return [table.name for table in catalog.live]
        return catalog.tied_to([*catalog.named_in(self._statement), *(use.table for use in used)])

    def _try_narrowed(self, seen: Observation, batch: Batch, *, is_alone: bool) -> None:
        """Leaves nothing behind. An error is no matter: what was read until then still counts."""
        inspector, ask, statement = self._inspector, self._ask, self._statement
        if batch.table not in self._prober.catalog.large and not statement.has("SELECT|JOIN"):
            return
        undo = "ROLLBACK TO SAVEPOINT lockprobe"
        ask("SAVEPOINT lockprobe")
        values: Sequence[str] = ()
        if batch.table and batch.key:
            key = [batch.table.column(name).sql for name in batch.key]
            last = ask(
                f"SELECT {', '.join(key)} FROM {batch.table.sql}"
                f" WHERE {' AND '.join(f'{name} IS NOT NULL' for name in key)}"
                f" ORDER BY {' DESC, '.join(key)} DESC LIMIT 1"
            )
            values = [self._session.literal(value) for row in last.rows or () for value in row]
            ask(undo)
        if searches := batch.searches:
            with inspector.preferring_indexes(ask):
                seen.searched = inspector.searched(ask, statement, searches)
            ask(undo)
        if values or batch.rests_on_limit:
            sql, before = batch.narrowed(values), inspector.footprint(ask, statement)
            with inspector.patient(ask, in_transaction=True), inspector.preferring_indexes(ask):
                ask(sql)
            ask(undo)
            seen.narrowed = before, inspector.footprint(ask, statement)
        if is_alone:  # InnoDB keeps the row locks of what a savepoint has undone.
            ask("ROLLBACK")
            ask(inspector.hold_open)

    def _work(self, session: Session) -> Reply:
        """Only `execute` counts rows, and only `load` takes COPY data or a routine's body whole."""
        source = self._source
        return session.execute(source.sql) if self._statement.is_dml else session.load(source)

    def _execute(self, seen: Observation) -> None:
        statement = self._statement
        if self._is_alternative and seen.held_open:
            seen.reply = self._sessions.run(MIGRATION, self._work)
            return
        may_give_up = statement.is_opaque and bool(_OWN_LIMIT.search(statement.sql))
        if may_give_up:
            seen.timeout = None  # It may as well turn the session's off.
        if seen.held_open and (
            statement.is_opaque or statement.verb == "SELECT" or statement.has("NOWAIT")
        ):
            self._ask("SAVEPOINT lockprobe")
        seen.reply, seen.queue = run_behind_a_transaction(
            self._prober, self._work, self._locked, may_give_up=may_give_up
        )
        error = seen.reply.error
        if error and error.kind in _GAVE_UP:  # Now, with nothing in its way.
            seen.timeout = seen.timeout or error.budget
            seen.queue.ends_by_itself = True
            if seen.held_open:
                self._ask("ROLLBACK TO SAVEPOINT lockprobe")
            seen.reply = self._sessions.run(MIGRATION, self._work)

    def _try_declared_locks(self, seen: Observation) -> None:
        prober, sessions = self._prober, self._sessions
        declared = seen.declaration = self._inspector.declare(
            self._ask, self._statement, prober.catalog.large, prober
        )
        if declared is None:
            return
        seen.locks += declared.locks
        probes = prober.choose([*declared.reads, *(held.table for held in declared.locks)])
        if declared.stand_in:
            with sessions.visitor("stand-in") as ask:
                seen.stand_in_error = ask(declared.stand_in).error
                seen.blocking = prober.attempt(probes)
