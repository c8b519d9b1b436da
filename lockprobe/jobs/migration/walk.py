"""Takes a migration's files through one database, keeping track of its transactions."""

import re
from collections.abc import Sequence
from dataclasses import replace

from lockprobe.diagnosis.wording import listing
from lockprobe.engines.inspection import Held, rows_of
from lockprobe.jobs.migration.changes import ChangeFile, MigrationStatement
from lockprobe.jobs.migration.probes import Prober
from lockprobe.jobs.migration.queue import MIGRATION, ONLOOKER
from lockprobe.jobs.migration.statement_run import Observation, StatementRun
from lockprobe.jobs.migration.verdict import Judge
from lockprobe.jobs.migration.work import measure
from lockprobe.model.migration import (
    Concern,
    MigrationProblem,
    StatementResult,
    TableLock,
    Wrapping,
)
from lockprobe.model.results import StepError

_ITS_END = "the statement ends"


class Walk:
    def __init__(self, prober: Prober) -> None:
        self.results: list[StatementResult] = []
        """One for each change that has been reached. Only the last can have an error."""
        self.notes: list[str] = []
        self._prober = prober
        self._sessions = prober.sessions
        self._inspector = prober.inspector
        self._ask = self._sessions.asker(MIGRATION)
        self._locks: dict[Held, TableLock] = {}
        self._uncommitted: list[tuple[int, MigrationStatement]] = []
        self._has_table_locks = False
        self._copies: set[str] = set()
        self._failing = prober.attempt(prober.workload).failed
        self.never_ran = dict(self._failing)
        """The workload statements that have given an error at every point so far."""

    def run(self, files: Sequence[ChangeFile], wrapping: Wrapping) -> None:
        """Stops at the first statement that fails."""
        together = wrapping is Wrapping.ALL
        for group in [files] if together else [[file] for file in files]:
            # A connection of its own: no file can count on a timeout that another has set.
            self._sessions.open(MIGRATION, self._sessions.engine.open_setup())
            rows_of(self._ask, self._inspector.prepare)
            wrapped = wrapping is not Wrapping.NONE and all(each.may_be_wrapped for each in group)
            if wrapped:
                rows_of(self._ask, "BEGIN")
            for change in (change for file in group for change in file.changes):
                self._take(change)
                if self.results[-1].error:
                    return
            if self._uncommitted and not wrapped:
                self.notes.append(f"{group[-1].name} ends with locks held. It was committed.")
            error = self._ask("COMMIT").error
            self._sessions.dismiss(MIGRATION)
            if error:
                self.results[-1] = replace(self.results[-1], error=error)
                return
            self._has_table_locks = False
            self._release(f"the end of {group[-1].name}")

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
            self._has_table_locks &= not begins
            self._release(f"the implicit commit at {where}")
        if statement.is_framing:
            reply = self._sessions.run(MIGRATION, lambda own: own.load(change.source))
            self.results.append(replace(result, error=reply.error))
            self._has_table_locks &= statement.verb != "UNLOCK"
        else:
            self.results.append(self._try(change))
            self._uncommitted.append((len(self.results) - 1, change))
            self._has_table_locks |= self._inspector.keeps_tables_locked(statement)
        if self.results[-1].error:
            self._sessions.engine.ping()
        elif statement.is_framing and (statement.ends or not session.in_transaction):
            self._release(f"{statement.verb} at {where}")
        elif not session.in_transaction or statement.commits_first:
            self._release(_ITS_END)

    def _try(self, change: MigrationStatement) -> StatementResult:
        catalog, statement = self._prober.catalog, change.statement
        locked = [lock.table for lock in self._locks.values()]
        seen = StatementRun(
            self._prober, change, locked, has_table_locks=self._has_table_locks
        ).run()
        if seen.reply.error:
            return StatementResult(statement.sql, change.source.where, error=seen.reply.error)
        work = measure(statement, seen, catalog, self._copies)
        if work.scanned and statement.has("SELECT"):
            self._copies |= statement.names
        locks = self._note_locks(change, seen)
        return Judge(change, seen, work, locks, self._prober).result()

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
        if self._has_table_locks or not self._uncommitted:
            return
        for place, _ in self._uncommitted:
            if self.results[place].locks:
                self.results[place] = replace(self.results[place], held_until=until)
        if not all(change.statement.is_dml for _, change in self._uncommitted):
            self._prober.catalog.update(self._inspector.tables(self._sessions.asker(ONLOOKER)))
            self._check_workload()
        self._locks.clear()
        self._uncommitted.clear()

    def _check_workload(self) -> None:
        failing = self._prober.attempt(self._prober.workload).failed
        broken: dict[int, dict[str, StepError]] = {}
        for name, error in failing.items():
            before = self._failing.get(name)
            if before is None or (
                before.code != error.code and self._inspector.blames_rows(before)
            ):
                broken.setdefault(self._culprit(error), {})[name] = error
        for place, errors in broken.items():
            names = listing(f"'{name}'" for name in errors)
            first = next(iter(errors.values()))
            message = f"Once it is committed, the workload fails at {names}: {first.message}"
            problems = (*self.results[place].problems, MigrationProblem(Concern.BREAKAGE, message))
            self.results[place] = replace(self.results[place], problems=problems)
        self._failing = failing
        self.never_ran = {name: error for name, error in self.never_ran.items() if name in failing}

    def _culprit(self, error: StepError) -> int:
        """Of the statements just committed, the last to name most of what the error names."""
        quoted = set(re.findall(r"""(?<=["'`.])\w+(?=["'`])""", error.message.lower()))
        return max(
            self._uncommitted, key=lambda each: (len(each[1].statement.names & quoted), each[0])
        )[0]
