"""The whole rehearsal on one server: the schema, its rows, then every statement in order."""

import re
from collections.abc import Sequence
from dataclasses import replace

from lockprobe.diagnosis.wording import listing
from lockprobe.jobs.migration.alternatives import with_rehearsed_forms
from lockprobe.jobs.migration.catalog import Catalog
from lockprobe.jobs.migration.estimates import with_estimates
from lockprobe.jobs.migration.gaps import ADD_ROWS
from lockprobe.jobs.migration.inputs import Inputs
from lockprobe.jobs.migration.notes import idle_acceptances, on_omissions, on_tables
from lockprobe.jobs.migration.rig import Rig
from lockprobe.jobs.migration.rows import Contents
from lockprobe.jobs.migration.verdict import with_acceptance
from lockprobe.jobs.migration.walk import Walk
from lockprobe.matrix.server_set import ServerHandle
from lockprobe.model.errors import ExitCode, LockprobeError, ServerError
from lockprobe.model.migration import Concern, MigrationCell, MigrationProblem, StatementResult
from lockprobe.model.results import StepError

_MOST_RESTARTS = 8
_PLACEHOLDER = re.compile(r"\$\d|[\s=(,](\?|:\w|%s|%\(\w+\)s)")


def rehearse(inputs: Inputs, handle: ServerHandle) -> MigrationCell:
    try:
        return _Rehearsal(inputs, handle).run()
    except LockprobeError as error:
        if isinstance(error, ServerError):
            handle.check_alive()
        return MigrationCell(handle.server, reason=str(error), failure_code=error.exit_code)


class _Rehearsal:
    def __init__(self, inputs: Inputs, handle: ServerHandle) -> None:
        self._rig = Rig(inputs, handle)
        self._inspector = self._rig.inspector
        self._changes = self._rig.plan.changes
        self._suspects: list[str] = []

    def run(self) -> MigrationCell:
        """Starts again without the generated rows of a table, if a statement fails on them."""
        sizes = self._rig.inputs.sizes.rows
        spared = {name: "it is empty in production" for name in sizes if not sizes[name]}
        clashes: dict[int, MigrationProblem] = {}
        cell = self._attempt(spared)
        for _ in range(_MOST_RESTARTS):
            place = next((at for at, each in enumerate(cell.statements) if each.error), None)
            if place is None or not self._suspects:
                break
            failed, suspects = cell.statements[place], self._suspects
            fewer = spared | dict.fromkeys(suspects, f"{failed.where} fails on generated rows")
            retried = self._attempt(fewer)
            if retried.statements[place].error or not retried.statements[place].ran:
                break
            cell, spared = retried, fewer
            # What an INSERT of given rows locks does not depend on the rows beside them.
            if failed.error and not self._changes[place].statement.is_plain_insert:
                clashes[place] = _clash(failed.error, suspects)
        results = list(cell.statements)
        for at, clash in clashes.items():
            kept = (each for each in results[at].problems if each.concern is not Concern.UNTESTED)
            results[at] = replace(results[at], problems=(*kept, clash))
        results = list(map(with_acceptance, results, self._changes))
        notes = (*cell.notes, *idle_acceptances(results, self._changes))
        results = with_estimates(
            self._rig, with_rehearsed_forms(self._rig, results, spared), spared
        )
        return replace(cell, statements=tuple(results), notes=tuple(dict.fromkeys(notes)))

    def _attempt(self, spared: dict[str, str]) -> MigrationCell:
        rig = self._rig
        with rig.afresh(spared) as prober:
            walk = Walk(prober, rig.inputs, rig.progress("rehearsing", len(self._changes)))
            cell = MigrationCell(rig.engine.server)
            try:
                walk.run(rig.plan.units)
            except ServerError as error:
                rig.handle.check_alive()
                where = self._changes[min(len(walk.results), len(self._changes) - 1)].source.where
                cell = replace(cell, reason=f"{where}: {error}", failure_code=error.exit_code)
        results = self._complete(walk.results, prober.catalog, prober.contents)
        if all(each.ran or each.skipped for each in results) and not cell.reason:
            cell = self._with_unusable_workload(cell, walk.breakage.never_ran)
        notes = [*rig.notes, *on_omissions(rig.plan.omissions), *walk.notes]
        notes += on_tables(results, prober, rig.inputs.sizes)
        notes += (
            f"'{name}' gets its table's locks, but then fails on these rows: {error.message}"
            for name, error in walk.breakage.never_ran.items()
            if self._inspector.blames_rows(error)
        )
        return replace(cell, statements=tuple(results), notes=tuple(notes))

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
        for probe in self._rig.plan.workload:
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
