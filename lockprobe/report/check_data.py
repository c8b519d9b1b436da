"""The forms of a check that programs read: JSON and JUnit."""

from collections.abc import Iterator

from lockprobe.model.errors import ExitCode
from lockprobe.model.results import Status
from lockprobe.model.verdicts import (
    CellVerdict,
    CheckResult,
    Difference,
    MutationVerdict,
    ScenarioVerdict,
)
from lockprobe.report.check import difference_finding
from lockprobe.report.junit import Case, Suite, render_junit
from lockprobe.report.mutations import NONE_TESTED, mutation_case
from lockprobe.report.places import Places
from lockprobe.report.rerun import Rerun
from lockprobe.report.run import failures
from lockprobe.report.run_json import Json, cell_identity, document, scenario_json


def check_json(result: CheckResult) -> str:
    scenarios = [_scenario_json(verdict) for verdict in result.scenarios]
    return document({"passed": result.passed, "scenarios": scenarios})


def check_junit(result: CheckResult, rerun: Rerun) -> str:
    return render_junit(
        Suite(
            each.result.scenario.name,
            each.result.scenario.steps[0].where.file,
            list(_cases(each, result, rerun)),
        )
        for each in result.scenarios
    )


def _cell_case(cell: CellVerdict, verdict: ScenarioVerdict, rerun: Rerun) -> Case:
    places = Places(verdict.result)
    name = places.cell(cell.cell)
    if cell.cell.status is Status.NOT_APPLICABLE:
        return Case(name, "error" if verdict.ran_nowhere else "skipped", cell.cell.reason or "")
    if cell.cell.status is Status.FAILED:
        return Case(name, "error", cell.cell.reason or "", list(failures([cell.cell], places)))
    if not cell.differences:
        return Case(name)
    first = cell.differences[0]
    return Case(
        name,
        "error" if cell.exit_code is ExitCode.NO_ANSWER else "failure",
        f"{first.where}: expected {first.expected}, observed {first.observed}",
        [difference_finding([each], verdict, rerun) for each in cell.differences],
    )


def _cases(verdict: ScenarioVerdict, result: CheckResult, rerun: Rerun) -> Iterator[Case]:
    yield from (_cell_case(cell, verdict, rerun) for cell in verdict.cells)
    yield from (mutation_case(each, Places(verdict.result)) for each in verdict.mutations or ())
    if verdict.tested_no_mutation or result.had_nothing_to_mutate:
        yield Case("mutate", "error", NONE_TESTED)
    if verdict.update_problem:
        yield Case("update", "error", verdict.update_problem)


def _scenario_json(verdict: ScenarioVerdict) -> Json:
    scenario = scenario_json(verdict.result, verbose=False)
    for cell, judged in zip(scenario["cells"], verdict.cells, strict=True):
        cell["differences"] = list(map(_difference_json, judged.differences))
    return {
        **scenario,
        "passed": verdict.exit_code is ExitCode.OK,
        "updated_steps": verdict.updated_steps,
        "mutations": verdict.mutations and list(map(_mutation_json, verdict.mutations)),
    }


def _difference_json(difference: Difference) -> Json:
    return {
        "file": difference.where.file,
        "line": difference.where.line,
        "steps": [step.scenario_step or step.number for step in difference.steps],
        "expected": difference.expected,
        "observed": difference.observed,
        "hint": difference.hint,
    }


def _mutation_json(verdict: MutationVerdict) -> Json:
    return {
        "name": verdict.mutation.name,
        "description": verdict.mutation.description,
        "file": verdict.mutation.where.file,
        "line": verdict.mutation.where.line,
        "fate": verdict.fate,
        "accepted": verdict.accepted,
        "cell": verdict.cell and cell_identity(verdict.cell),
        "caught_by": verdict.caught_by and _difference_json(verdict.caught_by),
        "reason": verdict.reason,
    }
