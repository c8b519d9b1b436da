"""`check --update`: writes what was observed into the scenario's file."""

import os
import re
import shutil
import tempfile
from codecs import BOM_UTF8
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from lockprobe.jobs.check.judge import OK, judge, meets
from lockprobe.jobs.check.revise import Rules, revise
from lockprobe.model.errors import InputError
from lockprobe.model.results import Cell, ScenarioResult
from lockprobe.model.scenario import Scenario, Selector, Step
from lockprobe.model.verdicts import ScenarioVerdict
from lockprobe.scenario.edit import with_expectations, with_finish_steps
from lockprobe.scenario.find import BUILT_IN
from lockprobe.scenario.load import load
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
    if all(meets(ending.result(step.number), OK) for step in implied for ending in endings):
        return None
    names = [
        step.session for step in implied if any(each.result(step.number).number for each in endings)
    ]

    def verified(draft: Path) -> Scenario:
        longer = replace(load(draft, written.steps[0].where.file), name=written.name, path=path)
        if len(longer.steps) != len(written.steps) + len(names):
            raise InputError("The steps could not be added.")
        return replace(longer, params=result.scenario.params)

    # Whatever stands in the way is told by `update`, or by the difference that remains.
    with suppress(InputError):
        path, written = _as_written(result)
        return _rewrite(path, lambda text: with_finish_steps(text, names), verified)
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
    path, written = _as_written(result)
    shown_as = written.steps[0].where.file
    revised = revise(written, result.cells)
    if not revised:
        return written, ()
    if shown_as.startswith(BUILT_IN):
        raise InputError(
            f"A built-in is not updated. Copy it: lockprobe new NAME --from {written.name}"
        )
    steps = {number: (written.steps[number - 1], rules) for number, rules in revised.items()}
    ordered = {number: (step, _in_order(step, rules)) for number, (step, rules) in steps.items()}
    edit = partial(with_expectations, steps=ordered)
    return _rewrite(path, edit, lambda draft: _verified(draft, written, steps)), tuple(revised)


def _rewrite(
    path: Path, edit: Callable[[str], str], verify: Callable[[Path], Scenario]
) -> Scenario:
    try:
        return _replace(path.resolve(), edit, verify)
    except OSError as error:
        raise InputError(f"cannot update {path}: {error.strerror}.") from None


def _replace(
    path: Path, edit: Callable[[str], str], verify: Callable[[Path], Scenario]
) -> Scenario:
    data = path.read_bytes()
    text = data.decode("utf-8-sig")
    line_end = re.search(r"\r\n?|\n|$", text)
    edited = edit(re.sub(r"\r\n?", "\n", text))
    edited = edited.replace("\n", line_end[0] if line_end and line_end[0] else "\n")
    handle, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(handle, "wb") as stream:
            stream.write(BOM_UTF8 * data.startswith(BOM_UTF8) + edited.encode())
            stream.flush()
            os.fsync(handle)
        updated = verify(Path(name))
        shutil.copymode(path, name)
        Path(name).replace(path)
    finally:
        Path(name).unlink(missing_ok=True)
    return updated


def _in_order(step: Step, rules: Rules) -> Rules:
    """Old selectors keep their order, and new ones go from the general to the particular."""
    old = [rule.selector for rule in step.expect if rule.selector in rules]
    new = sorted(
        rules, key=lambda each: (sum(beats(each, other) for other in rules), canonical(each))
    )
    return {selector: rules[selector] for selector in (*old, *new)}


def _verified(draft: Path, written: Scenario, steps: dict[int, tuple[Step, Rules]]) -> Scenario:
    """The draft must say what was meant, and otherwise just what the file said."""
    shown_as = written.steps[0].where.file
    with suppress(InputError):
        updated = replace(load(draft, shown_as), name=written.name, path=written.path)
        meant = [
            steps[step.number][1] if step.number in steps else _rules(step)
            for step in written.steps
        ]
        says_it = list(map(_rules, updated.steps)) == list(map(_trimmed, meant))
        if says_it and _sql(updated) == _sql(written):
            return updated
    step, rules = next(iter(steps.values()))
    wanted = "; ".join(f"{canonical(each)}: {' or '.join(map(str, rules[each]))}" for each in rules)
    raise InputError(
        f"{step.where}: the file was not updated, because an anchor or its layout would carry the"
        f" change to other steps. This step needs: {wanted or 'no expectation'}"
    )


def _rules(step: Step) -> Rules:
    return _trimmed({rule.selector: rule.value for rule in step.expect})


def _trimmed(rules: Rules) -> Rules:
    return {} if rules == {Selector(): OK} else rules


def _sql(scenario: Scenario) -> list[object]:
    return [[text.value for text in step.sql.values()] for step in scenario.steps]


def _moved(result: ScenarioResult, scenario: Scenario) -> ScenarioResult:
    """The same run, with each step at the line where it now stands."""

    def move(cell: Cell) -> Cell:
        steps = (
            cell.steps
            if cell.programs
            else tuple(
                replace(step, where=scenario.steps[step.number - 1].where) for step in cell.steps
            )
        )
        after = tuple(
            replace(query, where=scenario.after[query.number - 1].where) for query in cell.after
        )
        return replace(cell, steps=steps, after=after, variations=tuple(map(move, cell.variations)))

    return ScenarioResult(
        replace(scenario, params=result.scenario.params), tuple(map(move, result.cells))
    )
