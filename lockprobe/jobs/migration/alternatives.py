"""Rehearses the safer forms in place of the user's statements, and withdraws any that fails."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from lockprobe.jobs.migration.changes import MigrationStatement
from lockprobe.jobs.migration.comments import Acceptance
from lockprobe.jobs.migration.plan import Unit
from lockprobe.jobs.migration.rig import Rig
from lockprobe.jobs.migration.walk import Walk
from lockprobe.model.errors import ServerError
from lockprobe.model.migration import Concern, SaferForm, StatementResult
from lockprobe.model.script import SetupStatement
from lockprobe.sql.statement import Statement

_MOST_PASSES = 5
_WORK = (Concern.SCAN, Concern.REWRITE)


def with_rehearsed_forms(
    rig: Rig, results: Sequence[StatementResult], spared: Mapping[str, str]
) -> list[StatementResult]:
    """A form keeps its SQL only if that ran here with no hazard. Its advice stays in any case."""
    waiting = {at: form for at, each in enumerate(results) if (form := _written(each))}
    passed: set[SaferForm] = set()
    for _ in range(_MOST_PASSES):
        if not waiting:
            break
        try:
            outcomes = dict(_rehearse(rig, waiting, spared))
        except ServerError:
            rig.handle.check_alive()
            break
        passed |= {waiting[at] for at, is_safe in outcomes.items() if is_safe}
        # One that fails ends the pass. Those that were not reached get another.
        waiting = {at: form for at, form in waiting.items() if outcomes and at not in outcomes}
    return [_keeping(result, passed) for result in results]


def _written(result: StatementResult) -> SaferForm | None:
    forms = (form for each in result.open_problems if each.concern in _WORK for form in each.safer)
    return next((form for form in forms if form.example), None)


def _keeping(result: StatementResult, passed: set[SaferForm]) -> StatementResult:
    problems = [
        replace(each, safer=tuple(f if f in passed else replace(f, example=()) for f in each.safer))
        if each.concern in _WORK
        else each
        for each in result.problems
    ]
    return replace(result, problems=tuple(problems))


def _rehearse(
    rig: Rig, forms: Mapping[int, SaferForm], spared: Mapping[str, str]
) -> Iterator[tuple[int, bool]]:
    """The place of each form that was reached, and whether it was safe."""
    units: list[Unit] = []
    origins: list[int] = []
    places = iter(range(max(forms) + 1))
    for unit in rig.plan.units:
        continues = unit.continues
        pairs = zip(unit.changes, places, strict=False)
        for is_replaced, group in groupby(pairs, lambda pair: pair[1] in forms):
            sent = [(new, at) for change, at in group for new in _instead(change, forms.get(at))]
            origins += (at for _, at in sent)
            part = replace(unit, changes=tuple(new for new, _ in sent), continues=continues)
            units.append(replace(part, wrapped=False, rejoins=False) if is_replaced else part)
            continues = True
    with rig.afresh(spared) as prober:
        walk = Walk(prober, rig.inputs, rig.progress("safer forms: trying", len(origins)))
        walk.run(units)
    for at, pairs_of_one in groupby(zip(origins, walk.results, strict=False), lambda pair: pair[0]):
        if at in forms:
            yield at, all(_is_safe(result) for _, result in pairs_of_one)


def _instead(change: MigrationStatement, form: SaferForm | None) -> Iterator[MigrationStatement]:
    if form is None:
        yield replace(change, is_probed=False)
        return
    for sql in form.example:
        source = SetupStatement(sql, change.source.where)
        statement = Statement(sql, change.statement.engine)
        yield MigrationStatement(source, statement, Acceptance(), is_alternative=True)


def _is_safe(result: StatementResult) -> bool:
    """The queue and what breaks are findings of their own, which the form is not meant to mend."""
    concerns = {problem.concern for problem in result.problems}
    return not (result.error or concerns - {Concern.QUEUE, Concern.BREAKAGE})
