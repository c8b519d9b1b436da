"""Takes a migration's files through one database, keeping track of its transactions."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from time import monotonic

from lockprobe.engines.inspection import Held, rows_of
from lockprobe.engines.protocol import Session
from lockprobe.jobs.migration.branches import Branches
from lockprobe.jobs.migration.breakage import Breakage
from lockprobe.jobs.migration.changes import MigrationStatement
from lockprobe.jobs.migration.inputs import Inputs
from lockprobe.jobs.migration.plan import Unit
from lockprobe.jobs.migration.probes import Prober
from lockprobe.jobs.migration.queue import MIGRATION, ONLOOKER
from lockprobe.jobs.migration.statement_run import Observation, StatementRun
from lockprobe.jobs.migration.verdict import Judge
from lockprobe.jobs.migration.work import measure, reach
from lockprobe.model.migration import (
    FEW_ROWS,
    Concern,
    MigrationProblem,
    StatementResult,
    TableLock,
)
from lockprobe.model.script import SetupStatement

_ITS_END = "the statement ends"


class Walk:
    def __init__(self, prober: Prober, inputs: Inputs, progress: Callable[[int], None]) -> None:
        self.results: list[StatementResult] = []
        """One for each change that has been reached. Only the last can have an error."""
        self.seconds: dict[int, float] = {}
        """How long each of those took that was not probed, by its place."""
        self.notes: list[str] = []
        self._prober = prober
        self._inputs = inputs
        self._progress = progress
        self._sessions = prober.sessions
        self._inspector = prober.inspector
        self._ask = self._sessions.asker(MIGRATION)
        self._locks: dict[Held, TableLock] = {}
        self._uncommitted: list[tuple[int, MigrationStatement]] = []
        self._batch_rows = 0
        self._has_table_locks = False
        self._catalog_is_stale = False
        self._branches = Branches(prober.inspector, prober.catalog)
        self.breakage = Breakage(prober)

    def run(self, units: Sequence[Unit]) -> None:
        """Stops at the first statement that fails."""
        for unit in units:
            if not self._send(unit):
                break
        for place, problem in self.breakage.problems():
            problems = (*self.results[place].problems, problem)
            self.results[place] = replace(self.results[place], problems=problems)

    def _send(self, unit: Unit) -> bool:
        session = self._sessions.open(MIGRATION) if unit.continues else self._connect(unit)
        if self._catalog_is_stale and any(change.is_probed for change in unit.changes):
            self._read_catalog()
        if unit.wrapped:
            rows_of(self._ask, "BEGIN")
        for change in unit.changes:
            is_outside = not (session.in_transaction or self._has_table_locks)
            if unit.rejoins and is_outside and not change.statement.begins:
                rows_of(self._ask, "BEGIN")
            self._progress(len(self.results))
            self._take(change)
            if self.results[-1].error:
                return False
        if self._uncommitted and not (unit.wrapped or unit.rejoins):
            self.notes.append(f"{unit.name} ends with locks held. It was committed.")
        if error := self._ask("COMMIT").error:
            self.results[-1] = replace(self.results[-1], error=error)
            return False
        if self._has_table_locks:
            self._ask("UNLOCK TABLES")
            self._has_table_locks = False
        self._release(f"the end of {unit.name}")
        return True

    def _connect(self, unit: Unit) -> Session:
        """A connection of its own: no file can count on a timeout that another has set."""
        self._sessions.dismiss(MIGRATION)
        session = self._sessions.open(MIGRATION, self._sessions.engine.open_setup())
        rows_of(self._ask, self._inspector.prepare)
        if self._inputs.lock_timeout:
            rows_of(self._ask, self._inspector.limit_waits(self._inputs.lock_timeout))
        for setting in unit.settings:
            self._ask(setting.sql)  # An error is reported where the callback itself is rehearsed.
            self._inspector.spare_session(self._ask, setting.sql, in_transaction=False)
        return session

    def _take(self, change: MigrationStatement) -> None:
        statement, where = change.statement, change.source.where
        result = StatementResult(change.source.sql, where)
        if change.is_code:
            gap = "The migration runs code here that has no SQL. Write out the SQL that it sends."
            self.results.append(
                replace(result, problems=(MigrationProblem(Concern.UNTESTED, gap),))
            )
            return
        if change.reaches_beyond:
            reason = "It is about the server or its accounts, which are not lockprobe's to change."
            self.results.append(replace(result, ran=False, skipped=True, reason=reason))
            return
        session = self._sessions.open(MIGRATION)
        begins = statement.begins and statement.engine.traits.ddl_commits
        if begins or statement.commits_first:
            rows_of(self._ask, "COMMIT")
            self._has_table_locks &= not (begins or statement.verb == "LOCK")
            if statement.verb == "LOCK":  # It lets go of the tables that an earlier one took.
                rows_of(self._ask, "UNLOCK TABLES")
            self._release(f"the implicit commit at {where}")
        source = self._branches.marked(change) if change.is_probed else change.source
        if statement.is_framing or not change.is_probed:
            started = monotonic()
            reply = self._sessions.run(MIGRATION, lambda own: own.load(source))
            self.seconds[len(self.results)] = monotonic() - started
            self.results.append(replace(result, error=reply.error))
            self._has_table_locks &= statement.verb != "UNLOCK"
            self._catalog_is_stale |= not statement.is_framing
            if statement.rolls_back or statement.verb == "UNLOCK":
                self._prober.standing.clear()
        else:
            self.results.append(self._try(change, source))
            self._uncommitted.append((len(self.results) - 1, change))
        self._has_table_locks |= self._inspector.keeps_tables_locked(statement)
        if self.results[-1].error:
            self._sessions.engine.ping()
            return
        self._inspector.spare_session(self._ask, source.sql, in_transaction=session.in_transaction)
        if statement.is_framing and (statement.ends or not session.in_transaction):
            self._release(f"{statement.verb} at {where}")
        elif not session.in_transaction or statement.commits_first:
            self._release(_ITS_END)

    def _try(self, change: MigrationStatement, source: SetupStatement) -> StatementResult:
        prober, statement = self._prober, change.statement
        locked = [lock.table for lock in self._locks.values()]
        sent = replace(change, source=source)
        seen = StatementRun(prober, sent, locked, has_table_locks=self._has_table_locks).run()
        if seen.reply.error:
            return StatementResult(statement.sql, source.where, error=seen.reply.error)
        has_locked = bool(seen.queue.waits or seen.blocking.stopped)
        seen.branch_not_run = self._branches.not_run(self._ask, statement, has_locked=has_locked)
        work = measure(statement, seen, prober.catalog, prober.contents.counts)
        rows = self._inputs.sizes.of(reach(statement, seen, work, prober.catalog))
        if work.scanned and statement.has("SELECT") and (rows is None or rows > FEW_ROWS):
            prober.catalog.copies |= statement.names
        locks = self._note_locks(change, seen)
        result = Judge(change, seen, work, locks, prober, rows, self._batch_rows).result()
        if result.blocks:
            self._batch_rows += work.batch_rows
        if seen.held_open:
            prober.standing.update(seen.blocking.stopped)
        return result

    def _note_locks(self, change: MigrationStatement, seen: Observation) -> list[TableLock]:
        """Its own locks and those that are left over, each with the statement that took it."""
        for held in seen.locks:
            if not self._prober.catalog.is_idle(held.table):
                lock = TableLock(held.table, held.mode, change.source.where, held.index)
                self._locks.setdefault(held, lock)
        # Where the server lists all that is held, only the strongest is worth showing.
        everything = not change.statement.engine.traits.lists_table_locks
        return [lock for held, lock in self._locks.items() if everything or held in seen.locks]

    def _release(self, until: str) -> None:
        """Called whenever other sessions may have begun to see what the migration has done."""
        self._prober.standing.clear()
        if self._has_table_locks or not self._uncommitted:
            return
        for place, _ in self._uncommitted:
            if self.results[place].locks:
                self.results[place] = replace(self.results[place], held_until=until)
        if not all(change.statement.is_dml for _, change in self._uncommitted):
            self._read_catalog()
            self.breakage.check(self._uncommitted)
        self._locks.clear()
        self._uncommitted.clear()
        self._batch_rows = 0

    def _read_catalog(self) -> None:
        self._prober.catalog.update(self._inspector.tables(self._sessions.asker(ONLOOKER)))
        self._catalog_is_stale = False
