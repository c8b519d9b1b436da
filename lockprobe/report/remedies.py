"""What `--remedies` adds: each change that helps, as a diff, and then those that do not."""

from collections.abc import Iterator, Sequence

from lockprobe.diagnosis.wording import listing, plural, step_list
from lockprobe.model.exploration import CellExploration, Exploration, ScenarioExploration
from lockprobe.model.relations import grouped
from lockprobe.model.remedies import (
    EffectKind,
    Efficacy,
    ExploredRemedies,
    Problem,
    ProblemKind,
    Remedy,
    RemedyResult,
    ScenarioRemedies,
)
from lockprobe.model.results import RunResult
from lockprobe.report.blocks import Block, Callout, Heading, Paragraph, Tone, Verbatim
from lockprobe.report.places import Places
from lockprobe.report.run_json import Json, cell_identity, cell_json

_TITLES = {
    Efficacy.WORKS: ("Works", Tone.GOOD),
    Efficacy.PARTLY: ("Works only in some cells", Tone.WARNING),
    Efficacy.NOT_PROVEN: ("Not proven", Tone.WARNING),
    Efficacy.NO_HELP: ("Does not help", Tone.PLAIN),
    Efficacy.NOT_TRIED: ("Could not be tried", Tone.PLAIN),
}
_LABELS = {
    EffectKind.ROWS: "other rows",
    EffectKind.NEW_WAIT: "new wait",
    EffectKind.NEW_ERROR: "new error",
    EffectKind.LOST_PROTECTION: "lost protection",
    EffectKind.ISOLATION: "also",
    EffectKind.MISSING_ROW: "missing row",
}
_NOUNS = {
    ProblemKind.SERIALIZATION: "serialization failure",
    ProblemKind.DUPLICATE_KEY: "duplicate key",
    ProblemKind.INVARIANT: "broken invariant",
}


def remedy_report(result: RunResult | Exploration) -> Iterator[Block]:
    """Nothing, for a run that tried none."""
    for found in result.remedies if isinstance(result, RemedyResult | ExploredRemedies) else ():
        yield from remedy_blocks(found)


def remedy_blocks(found: ScenarioRemedies) -> Iterator[Block]:
    yield Heading(f"Remedies for {found.result.scenario.name}")
    places = Places(found.result)
    for remedy in found.remedies:
        title, tone = _TITLES[remedy.efficacy]
        if remedy.efficacy is Efficacy.WORKS and remedy.side_effects:
            # READ COMMITTED ends the deadlock that stops write skew, too.
            title, tone = "Works, with side effects", Tone.WARNING
        helps = remedy.efficacy in (Efficacy.WORKS, Efficacy.PARTLY, Efficacy.NOT_PROVEN)
        facts = [*_trials(remedy, places), *(_costs(remedy, places) if helps else ())]
        yield Callout(title, f"{remedy.description}.", facts, tone)
        if helps and remedy.diff:
            yield Verbatim(remedy.diff.replace("\r\n", "\n").removesuffix("\n"), "diff")
    addressed = {problem for remedy in found.remedies for problem in remedy.problems}
    if unaddressed := [_name(each) for each in found.problems if each not in addressed]:
        yield Paragraph(f"No change that lockprobe knows fits the cause of {listing(unaddressed)}.")
    if not found.problems:
        yield Paragraph("No wait or deadlock was seen, so nothing was tried.")


def with_remedies(
    scenarios: Sequence[Json], result: RunResult | Exploration, *, verbose: bool = False
) -> Sequence[Json]:
    """The JSON of the result's scenarios, with the fields that they gain if any were tried."""
    if not isinstance(result, RemedyResult | ExploredRemedies):
        return scenarios
    pairs = zip(scenarios, result.remedies, strict=True)
    return [{**scenario, **remedy_fields(found, verbose)} for scenario, found in pairs]


def remedy_fields(found: ScenarioRemedies, verbose: bool) -> Json:
    return {
        "problems": list(map(_problem_json, found.problems)),
        "remedies": [_remedy_json(remedy, verbose) for remedy in found.remedies],
    }


def _trials(remedy: Remedy, places: Places) -> Iterator[tuple[str, str]]:
    if remedy.reason:
        yield "reason", remedy.reason
    ordered = sorted(remedy.trials, key=lambda trial: trial.failure is not None)
    alike = grouped(((each.problem, each.failure, each.doubt), each.cell) for each in ordered)
    for (problem, failure, doubt), cells in alike.items():
        text = f"{_name(problem)}, on {places.cells(cells)}"
        if failure:
            yield "fails for", f"{text}: {failure}"
        else:
            yield ("may cure", f"{text}. {doubt}") if doubt else ("cures", text)
    if remedy.search and any(trial.is_cured for trial in remedy.trials):
        yield "tried by", _effort(remedy.search)


def _effort(search: ScenarioExploration) -> str:
    runs = plural(sum(cell.runs for cell in search.cells), "run")
    is_complete = not any(cell.incomplete for cell in search.cells)
    rounds = sum(cell.rounds for cell in search.cells)
    racing = f"{plural(rounds, 'round')} of racing" if rounds else "no racing"
    return f"a {'complete' if is_complete else 'partial'} search of {runs}, and {racing}"


def _costs(remedy: Remedy, places: Places) -> Iterator[tuple[str, str]]:
    told = [(trial.cell, trial.failure) for trial in remedy.trials]
    untold = (each for each in remedy.side_effects if (each.cell, each.text) not in told)
    alike = grouped(((each.kind, each.text), each.cell) for each in untold)
    for (kind, text), cells in alike.items():
        yield _LABELS[kind], f"{text}, on {places.cells(cells)}"
    yield "cost", remedy.cost


def _name(problem: Problem) -> str:
    noun = _NOUNS.get(problem.kind, problem.kind)
    return f"the {noun} of {step_list(problem.steps)}" if problem.steps else f"the {noun}"


def _problem_json(problem: Problem) -> Json:
    return {"kind": problem.kind, "steps": problem.steps}


def _remedy_json(remedy: Remedy, verbose: bool) -> Json:
    return {
        "kind": remedy.kind,
        "description": remedy.description,
        "efficacy": remedy.efficacy,
        "reason": remedy.reason,
        "cost": remedy.cost,
        "diff": remedy.diff,
        "settings": dict(remedy.settings),
        "problems": list(map(_problem_json, remedy.problems)),
        "trials": [
            {
                "problem": _problem_json(trial.problem),
                "cell": cell_identity(trial.cell),
                "cured": trial.is_cured,
                "failure": trial.failure,
                "doubt": trial.doubt,
            }
            for trial in remedy.trials
        ],
        "side_effects": [
            {"kind": each.kind, "cell": cell_identity(each.cell), "text": each.text}
            for each in remedy.side_effects
        ],
        "cells": remedy.rerun and [cell_json(cell, verbose=verbose) for cell in remedy.rerun.cells],
        "searches": remedy.search and list(map(_search_json, remedy.search.cells)),
    }


def _search_json(explored: CellExploration) -> Json:
    return {
        "cell": cell_identity(explored.cell),
        "runs": explored.runs,
        "rounds": explored.rounds,
        "complete": explored.is_complete,
        "findings": [finding.kind for finding in explored.findings],
    }
