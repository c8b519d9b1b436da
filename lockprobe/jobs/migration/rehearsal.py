"""The whole rehearsal on one server: the schema, its rows, then every statement in order."""

import re
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from lockprobe.diagnosis.wording import listing, plural
from lockprobe.engines import inspector_for
from lockprobe.jobs.migration.catalog import Catalog
from lockprobe.jobs.migration.changes import ChangeFile, MigrationStatement, read_changes
from lockprobe.jobs.migration.files import Inputs
from lockprobe.jobs.migration.gaps import ADD_ROWS
from lockprobe.jobs.migration.notes import idle_acceptances, on_tables
from lockprobe.jobs.migration.probes import Prober
from lockprobe.jobs.migration.queue import ONLOOKER
from lockprobe.jobs.migration.rows import Contents, RowMaker
from lockprobe.jobs.migration.sessions import LiveSessions
from lockprobe.jobs.migration.verdict import with_acceptance
from lockprobe.jobs.migration.walk import Walk
from lockprobe.jobs.migration.workload import Probe, read_workload
from lockprobe.matrix.server_set import ServerHandle
from lockprobe.model.errors import ExitCode, InputError, LockprobeError, ServerError
from lockprobe.model.migration import Concern, MigrationCell, MigrationProblem, StatementResult
from lockprobe.model.names import EngineName
from lockprobe.model.results import StepError
from lockprobe.model.script import SqlFile
from lockprobe.runner.setup import run_setup
from lockprobe.scenario.files import read_sql_file

_MOST_RESTARTS = 3
_PLACEHOLDER = re.compile(r"\$\d|[\s=(,](\?|:\w|%s|%\(\w+\)s)")


@dataclass(frozen=True)
class Texts:
    """The files, read in one engine's dialect."""

    schemas: Sequence[SqlFile]
    files: Sequence[ChangeFile]
    workload: Sequence[Probe]

    @classmethod
    def read(cls, inputs: Inputs, engine: EngineName) -> "Texts":
        texts = cls(
            [read_sql_file(path, engine) for path in inputs.schemas],
            [read_changes(path, engine) for path in inputs.migrations],
            read_workload(inputs.workloads, engine),
        )
        if all(change.statement.is_framing for change in texts.changes):
            raise InputError(f"{inputs.migrations[0]}: There is no statement to rehearse.")
        return texts

    @property
    def changes(self) -> list[MigrationStatement]:
        return [change for file in self.files for change in file.changes]


def rehearse(inputs: Inputs, handle: ServerHandle) -> MigrationCell:
    try:
        return _Rehearsal(inputs, handle).run()
    except LockprobeError as error:
        if isinstance(error, ServerError):
            handle.check_alive()
        return MigrationCell(handle.server, reason=str(error), failure_code=error.exit_code)


class _Rehearsal:
    def __init__(self, inputs: Inputs, handle: ServerHandle) -> None:
        self._inputs = inputs
        self._handle = handle
        self._engine = handle.engine()
        self._inspector = inspector_for(self._engine)
        self._texts = Texts.read(inputs, self._engine.server.engine)
        self._changes = self._texts.changes
        self._suspects: list[str] = []

    def run(self) -> MigrationCell:
        """Starts again without the generated rows of a table, if a statement fails on them."""
        spared: dict[str, str] = {}
        clashes: dict[int, MigrationProblem] = {}
        cell = self._attempt(spared)
        for _ in range(_MOST_RESTARTS):
            place = next((at for at, each in enumerate(cell.statements) if each.error), None)
            if place is None or not self._suspects:
                break
            failed, suspects = cell.statements[place], self._suspects
            spared |= dict.fromkeys(suspects, f"{failed.where} fails on generated rows")
            retried = self._attempt(spared)
            if retried.statements[place].error or not retried.statements[place].ran:
                break
            cell = retried
            # What an INSERT of given rows locks does not depend on the rows beside them.
            if failed.error and not self._changes[place].statement.is_plain_insert:
                clashes[place] = _clash(failed.error, suspects)
        results = list(cell.statements)
        for at, clash in clashes.items():
            kept = (each for each in results[at].problems if each.concern is not Concern.UNTESTED)
            results[at] = replace(results[at], problems=(*kept, clash))
        accepted = tuple(map(with_acceptance, results, self._changes))
        notes = (*cell.notes, *idle_acceptances(accepted, self._changes))
        return replace(cell, statements=accepted, notes=notes)

    def _attempt(self, spared: dict[str, str]) -> MigrationCell:
        engine, texts = self._engine, self._texts
        notes = [*run_setup(engine, texts.schemas, self._handle.stop)]
        with closing(LiveSessions(engine, self._handle.stop)) as sessions:
            ask = sessions.asker(ONLOOKER)
            catalog = Catalog(self._inspector.tables(ask))
            if not catalog.live:
                raise InputError(
                    f"{texts.schemas[0].name} makes no table, so there is nothing that could be "
                    "blocked. --schema takes the database as it is before the migration."
                )
            literal = sessions.open(ONLOOKER).literal
            maker = RowMaker(self._inspector, literal, self._inputs.rows, self._sought_nulls())
            contents = maker.fill(ask, catalog.live, spared)
            self._handle.report(f"rehearsing {plural(len(self._changes), 'statement')}")
            prober = Prober(sessions, self._inspector, catalog, maker, contents, texts.workload)
            walk, cell = Walk(prober), MigrationCell(engine.server)
            try:
                walk.run(texts.files, self._inputs.wrapping)
            except ServerError as error:
                self._handle.check_alive()
                where = self._changes[min(len(walk.results), len(self._changes) - 1)].source.where
                cell = replace(cell, reason=f"{where}: {error}", failure_code=error.exit_code)
        results = self._complete(walk.results, catalog, contents)
        if all(each.ran or each.skipped for each in results) and not cell.reason:
            cell = self._with_unusable_workload(cell, walk.never_ran)
        notes += (note for file in texts.files for note in file.notes)
        notes += (*walk.notes, *on_tables(results, prober))
        notes += (
            f"'{name}' gets its table's locks, but then fails on these rows: {error.message}"
            for name, error in walk.never_ran.items()
            if self._inspector.blames_rows(error)
        )
        return replace(cell, statements=tuple(results), notes=tuple(notes))

    def _sought_nulls(self) -> set[str]:
        writes = (change.statement for change in self._changes if change.statement.locks_rows)
        return {
            each.name(at).lower()
            for each in writes
            for at in range(len(each))
            if each.has_at(at + 1, "IS NULL")
        }

    def _complete(
        self, reached: list[StatementResult], catalog: Catalog, contents: Contents
    ) -> list[StatementResult]:
        """Explains the failure, if there was one, and lists what came after it."""
        results, self._suspects = list(reached), []
        if reached and (error := reached[-1].error):
            statement, reason = self._changes[len(reached) - 1].statement, None
            generated = [name for name in catalog.named_in(statement) if name in contents.generated]
            if self._inspector.refuses_transaction(error):
                reason = "Give it a file of its own, which the tool runs outside a transaction."
            elif not self._inspector.blames_rows(error):
                pass
            elif statement.has("ADD .*NOT NULL") and "null values" in error.message:
                reason = "It fails on any table that has rows. Give the column a DEFAULT."
            elif generated or (contents.generated and not catalog.named_in(statement)):
                self._suspects = generated or sorted(contents.generated)
                reason = f"The generated rows may be the cause. {ADD_ROWS}"
            results[-1] = replace(reached[-1], reason=reason)
        for change in self._changes[len(reached) :]:
            results.append(StatementResult(change.source.sql, change.source.where, ran=False))
        return results

    def _with_unusable_workload(
        self, cell: MigrationCell, never_ran: dict[str, StepError]
    ) -> MigrationCell:
        """An error about rows comes after the table's locks. Any other may have come before."""
        complaints = []
        for probe in self._texts.workload:
            if (error := never_ran.get(probe.name)) and not self._inspector.blames_rows(error):
                has_placeholder = any(map(_PLACEHOLDER.search, probe.statements))
                complaints.append(
                    f"{probe.where}: '{probe.name}' was not tested, as it fails both before and "
                    f"after the migration: {error.message.rstrip('.')}."
                    + (" Write values in place of its parameters." if has_placeholder else "")
                )
        if not complaints:
            return cell
        return replace(cell, reason=" ".join(complaints), failure_code=ExitCode.BAD_INPUT)


def _clash(error: StepError, tables: Sequence[str]) -> MigrationProblem:
    return MigrationProblem(
        Concern.UNTESTED,
        f"It fails only on the generated rows of {listing(tables)} ({error.message}), which say "
        f"nothing about the real ones, so it was run with none. {ADD_ROWS}",
    )
