"""What `run --remedies` adds: each change that helps, as a diff, and then those that do not."""

from collections.abc import Iterator

from lockprobe.diagnosis.wording import listing, step_list
from lockprobe.model.remedies import (
    EffectKind,
    Efficacy,
    Problem,
    Remedy,
    RemedyResult,
    ScenarioRemedies,
)
from lockprobe.model.results import RunResult
from lockprobe.report.blocks import Block, Callout, Heading, Paragraph, Tone, Verbatim
from lockprobe.report.places import Places, grouped
from lockprobe.report.run_json import Json, cell_identity, cell_json, scenario_json

_TITLES = {
    Efficacy.WORKS: ("Works", Tone.GOOD),
    Efficacy.PARTLY: ("Works only in some cells", Tone.WARNING),
    Efficacy.NO_HELP: ("Does not help", Tone.PLAIN),
    Efficacy.NOT_TRIED: ("Could not be tried", Tone.PLAIN),
}
_LABELS = {
    EffectKind.ROWS: "other rows",
    EffectKind.NEW_WAIT: "new wait",
    EffectKind.NEW_ERROR: "new error",
    EffectKind.LOST_PROTECTION: "lost protection",
    EffectKind.ISOLATION: "also",
}


def remedy_report(result: RunResult) -> Iterator[Block]:
    """Nothing, for a run that tried none."""
    for found in result.remedies if isinstance(result, RemedyResult) else ():
        yield from _blocks(found)


def _blocks(found: ScenarioRemedies) -> Iterator[Block]:
    yield Heading(f"Remedies for {found.result.scenario.name}")
    places = Places(found.result)
    for remedy in found.remedies:
        title, tone = _TITLES[remedy.efficacy]
        if remedy.efficacy is Efficacy.WORKS and remedy.side_effects:
            # READ COMMITTED ends the deadlock that stops write skew, too.
            title, tone = "Works, with side effects", Tone.WARNING
        helps = remedy.efficacy in (Efficacy.WORKS, Efficacy.PARTLY)
        facts = [*_trials(remedy, places), *(_costs(remedy, places) if helps else ())]
        yield Callout(title, f"{remedy.description}.", facts, tone)
        if helps and remedy.diff:
            yield Verbatim(remedy.diff.replace("\r\n", "\n").removesuffix("\n"), "diff")
    addressed = {problem for remedy in found.remedies for problem in remedy.problems}
    if unaddressed := [_name(each) for each in found.problems if each not in addressed]:
        yield Paragraph(f"No change that lockprobe knows fits the cause of {listing(unaddressed)}.")
    if not found.problems:
        yield Paragraph("No wait or deadlock was seen, so nothing was tried.")


def remedies_json(found: ScenarioRemedies, *, verbose: bool) -> Json:
    return {
        **scenario_json(found.result, verbose=verbose),
        "problems": list(map(_problem_json, found.problems)),
        "remedies": [_remedy_json(remedy, verbose) for remedy in found.remedies],
    }


def _trials(remedy: Remedy, places: Places) -> Iterator[tuple[str, str]]:
    if remedy.reason:
        yield "reason", remedy.reason
    ordered = sorted(remedy.trials, key=lambda trial: trial.failure is not None)
    alike = grouped(((trial.problem, trial.failure), trial.cell) for trial in ordered)
    for (problem, failure), cells in alike.items():
        text = f"{_name(problem)}, on {places.cells(cells)}"
        yield ("fails for", f"{text}: {failure}") if failure else ("cures", text)


def _costs(remedy: Remedy, places: Places) -> Iterator[tuple[str, str]]:
    told = [(trial.cell, trial.failure) for trial in remedy.trials]
    untold = (each for each in remedy.side_effects if (each.cell, each.text) not in told)
    alike = grouped(((each.kind, each.text), each.cell) for each in untold)
    for (kind, text), cells in alike.items():
        yield _LABELS[kind], f"{text}, on {places.cells(cells)}"
    yield "cost", remedy.cost


def _name(problem: Problem) -> str:
    return f"the {'deadlock' if problem.is_deadlock else 'wait'} of {step_list(problem.steps)}"


def _problem_json(problem: Problem) -> Json:
    return {"kind": "deadlock" if problem.is_deadlock else "wait", "steps": problem.steps}


def _remedy_json(remedy: Remedy, verbose: bool) -> Json:
    return {
        "kind": remedy.kind,
        "description": remedy.description,
        "efficacy": remedy.efficacy,
        "reason": remedy.reason,
        "cost": remedy.cost,
        "diff": remedy.diff,
        "problems": list(map(_problem_json, remedy.problems)),
        "trials": [
            {
                "problem": _problem_json(trial.problem),
                "cell": cell_identity(trial.cell),
                "cured": trial.failure is None,
                "failure": trial.failure,
            }
            for trial in remedy.trials
        ],
        "side_effects": [
            {"kind": each.kind, "cell": cell_identity(each.cell), "text": each.text}
            for each in remedy.side_effects
        ],
        "cells": remedy.rerun and [cell_json(cell, verbose=verbose) for cell in remedy.rerun.cells],
    }
