"""`check --update`: writes what was observed into the scenario's file."""

import os
import shutil
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from lockprobe.jobs.check.judge import judge, meets
from lockprobe.jobs.check.revise import Rules, revise
from lockprobe.model.errors import InputError, file_errors
from lockprobe.model.results import Cell, ScenarioResult
from lockprobe.model.scenario import Scenario, Selector, Step
from lockprobe.model.verdicts import ScenarioVerdict
from lockprobe.scenario.edit import with_expectations, with_finish_steps
from lockprobe.scenario.find import BUILT_IN
from lockprobe.scenario.load import edited, load
from lockprobe.scenario.selectors import beats, canonical


def update(result: ScenarioResult) -> ScenarioVerdict:
    """Judges the run against the file as it then stands."""
    try:
        scenario, numbers = _update(result)
    except InputError as error:
        return replace(judge(result), update_problem=str(error))
    return replace(judge(_moved(result, scenario)), updated_steps=numbers)


def spell_out(result: ScenarioResult) -> Scenario | None:
    """Adds a `finish` step for each program, if something to record came after the last step."""
    implied = [step for step in result.scenario.steps if step.is_implied]
    endings = [ending for cell in result.cells for ending in cell.endings if ending.steps]
    if all(
        meets(ending.result(step.number), result.scenario.expect)
        for step in implied
        for ending in endings
    ):
        return None
    names = [
        step.session for step in implied if any(each.result(step.number).number for each in endings)
    ]
    # Whatever stands in the way is told by `update`, or by the difference that remains.
    with suppress(InputError):
        path, written = _as_written(result)
        longer = edited(written, partial(with_finish_steps, programs=names))
        if len(longer.steps) == len(written.steps) + len(names):
            _save(longer, path)
            return replace(longer, params=result.scenario.params)
    return None


def _as_written(result: ScenarioResult) -> tuple[Path, Scenario]:
    path, shown_as = result.scenario.path, result.scenario.steps[0].where.file
    if path is None:
        raise InputError(f"{shown_as} was not read from a file, so there is none to update.")
    written = load(path, shown_as)
    if replace(written, params=result.scenario.params) != result.scenario:
        raise InputError(f"{shown_as} was changed during the run, so it was not updated.")
    return path, written


def _update(result: ScenarioResult) -> tuple[Scenario, tuple[int, ...]]:
    _, written = _as_written(result)
    revised = revise(written, result.cells)
    if not revised:
        return written, ()
    if written.steps[0].where.file.startswith(BUILT_IN):
        raise InputError(
            f"A built-in is not updated. Copy it: lockprobe new NAME --from {written.name}"
        )
    # Again, since the search for selectors is long enough for somebody to edit the file.
    path, written = _as_written(result)
    updated = _with_rules(written, revised)
    _save(updated, path)
    return updated, tuple(revised)


def _save(scenario: Scenario, path: Path) -> None:
    """Whole or not at all, and to the file that a link leads to."""
    target = path.resolve()
    with (
        file_errors(f"cannot update {path}"),
        TemporaryDirectory(dir=target.parent, prefix=f".{target.name}.") as folder,
    ):
        draft = Path(folder, "draft")
        with draft.open("wb") as stream:
            stream.write(scenario.source.encode())
            stream.flush()
            os.fsync(stream)
        shutil.copymode(target, draft)
        draft.replace(target)


def _in_order(step: Step, rules: Rules) -> Rules:
    """Old selectors keep their order, and new ones go from the general to the particular."""
    old = [rule.selector for rule in step.expect if rule.selector in rules]
    new = sorted(
        rules, key=lambda each: (sum(beats(each, other) for other in rules), canonical(each))
    )
    return {selector: rules[selector] for selector in (*old, *new)}


def _with_rules(written: Scenario, revised: dict[int, Rules]) -> Scenario:
    """The new text must say what was meant, and otherwise just what the file said."""
    steps = {
        step.number: (step, _in_order(step, revised[step.number]))
        for step in written.steps
        if step.number in revised
    }
    meant = [_trimmed(revised.get(step.number, _rules(step)), written) for step in written.steps]
    with suppress(InputError):
        updated = edited(written, partial(with_expectations, steps=steps))
        said = [_trimmed(_rules(step), written) for step in updated.steps]
        if said == meant and _sql(updated) == _sql(written):
            return updated
    step, rules = written.steps[min(revised) - 1], revised[min(revised)]
    wanted = "; ".join(f"{canonical(each)}: {' or '.join(map(str, rules[each]))}" for each in rules)
    raise InputError(
        f"{step.where}: the file was not updated, because an anchor or its layout would carry the"
        f" change to other steps. This step needs: {wanted or 'no expectation'}"
    )


def _rules(step: Step) -> Rules:
    return {rule.selector: rule.value for rule in step.expect}


def _trimmed(rules: Rules, scenario: Scenario) -> Rules:
    return {} if rules == {Selector(): scenario.expect} else rules


def _sql(scenario: Scenario) -> list[object]:
    return [[text.value for text in step.sql.values()] for step in scenario.steps]


def _moved(result: ScenarioResult, scenario: Scenario) -> ScenarioResult:
    """The same run, with each step at the line where it now stands."""

    def move(cell: Cell) -> Cell:
        moved = (replace(step, where=scenario.steps[step.number - 1].where) for step in cell.steps)
        steps = cell.steps if cell.programs else tuple(moved)
        after = tuple(
            replace(query, where=scenario.after[query.number - 1].where) for query in cell.after
        )
        return replace(cell, steps=steps, after=after, variations=tuple(map(move, cell.variations)))

    return ScenarioResult(
        replace(scenario, params=result.scenario.params), tuple(map(move, result.cells))
    )
