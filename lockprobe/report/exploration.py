"""What `explore` shows: how far each cell was searched, then each finding with its order."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from lockprobe.diagnosis.steps import Explanation, explain_step
from lockprobe.diagnosis.wording import plural
from lockprobe.model.exploration import (
    CellExploration,
    Exploration,
    Finding,
    FindingKind,
    ScenarioExploration,
)
from lockprobe.model.names import Outcome
from lockprobe.model.relations import grouped
from lockprobe.model.results import ScenarioResult, Status, StepResult, WaitEnd
from lockprobe.report.blocks import Block, Callout, Entry, Heading, Paragraph, TableBlock, Tone
from lockprobe.report.comparison import absent, by_params, column_heads, sweep_rows
from lockprobe.report.places import Places
from lockprobe.report.programs import output_facts
from lockprobe.report.races import race_facts, race_json, rate
from lockprobe.report.remedies import remedy_report, with_remedies
from lockprobe.report.run import failures, notes, servers, title
from lockprobe.report.run_json import Json, cell_json, document, program_json
from lockprobe.sql.shorten import shorten

_NOT_RACED = "No steps were raced, so a race inside one statement or step was not looked for."
_RACED = "Pairs of steps were also raced. A race that those rounds did not hit may still happen."
_RACE = "It did not recur when these steps were run again, so it depends on a race."
_CELL_FIELDS = ("engine", "version", "isolation", "params", "status", "notes")


def exploration_report(exploration: Exploration) -> Iterator[Block]:
    for scenario in exploration.scenarios:
        result = scenario.result
        places = Places(result)
        yield Heading(title(result))
        yield _table(scenario, result, places)
        yield from failures(result.cells, places)
        yield from _findings(scenario.cells, places)
        yield from _coverage(scenario.cells, places)
        yield from notes(result.cells, places)
    yield from remedy_report(exploration)
    is_raced = any(cell.rounds for each in exploration.scenarios for cell in each.cells)
    yield Paragraph(f"{_RACED if is_raced else _NOT_RACED} Only this data was tried.")
    yield from servers([exploration.scenarios[0].result])


def exploration_json(exploration: Exploration) -> str:
    scenarios = [
        {"name": each.scenario.name, "cells": list(map(_cell_json, each.cells))}
        for each in exploration.scenarios
    ]
    return document({"scenarios": with_remedies(scenarios, exploration)})


def _cell_json(explored: CellExploration) -> Json:
    cell = cell_json(explored.cell, verbose=False)
    findings = [
        {
            "kind": finding.kind,
            "order": finding.order,
            "expected": finding.is_expected,
            "steps": cell_json(finding.cell, verbose=False)["steps"],
            "after": cell_json(finding.cell, verbose=False)["after"],
            "programs": list(map(program_json, finding.failed)),
            "race": finding.race and race_json(finding.race),
        }
        for finding in explored.findings
    ]
    return {
        **{key: cell[key] for key in _CELL_FIELDS},
        "reason": explored.cell.reason or explored.incomplete,
        "orders": explored.orders,
        "runs": explored.runs,
        "rounds": explored.rounds,
        "complete": explored.is_complete,
        "findings": findings,
    }


def _table(scenario: ScenarioExploration, result: ScenarioResult, places: Places) -> TableBlock:
    sweeps = by_params(result)
    size, rows = len(sweeps[0]), []
    possible = {
        FindingKind.INVARIANT: scenario.scenario.after,
        FindingKind.PROGRAM_FAILED: scenario.scenario.programs,
    }
    kinds = [kind for kind in FindingKind if possible.get(kind, True)]
    raced = ["race rounds"] * any(each.rounds for each in scenario.cells)
    for label in (*kinds, "runs", "search", *raced):
        entries = [absent(each.cell) or _entry(each, label) for each in scenario.cells]
        lines = [entries[start : start + size] for start in range(0, len(entries), size)]
        rows += sweep_rows(label, places, sweeps, lines)
    return TableBlock(["finding", *places.swept], column_heads(places, sweeps[0]), rows)


def _entry(explored: CellExploration, label: str) -> Entry:
    if label == "runs":
        return Entry(f"{explored.runs:,}")
    if label == "race rounds":
        return Entry(f"{explored.rounds:,}")
    if label == "search":
        return (
            Entry("complete", Tone.GOOD) if explored.is_complete else Entry("PARTIAL", Tone.WARNING)
        )
    for finding in explored.findings:
        if finding.kind == label:
            text = "expected" if finding.is_expected else "FOUND"
            return Entry(text, Tone.BAD if finding.is_hazard else Tone.WARNING)
    return Entry("none", Tone.GOOD) if explored.is_complete else Entry("not seen")


def _findings(cells: Sequence[CellExploration], places: Places) -> Iterator[Block]:
    yield from _races(cells, places)
    alike = grouped(
        ((kind, each.order, each.is_expected, _cause(each)), (each, explored.cell))
        for kind in FindingKind
        for explored in cells
        for each in explored.findings
        if each.kind is kind and not each.race
    )
    for found in alike.values():
        finding, where = found[0][0], [cell for _, cell in found]
        # Shrinking has left only the housekeeping that matters, where it could shrink.
        is_whole = bool(finding.broken or finding.failed)
        steps = [step for step in finding.cell.steps if not (is_whole and step.is_hidden)]
        order = [(f"{at} {step.session}", _statement(step)) for at, step in enumerate(steps, 1)]
        expected = ", which the scenario expects" if finding.is_expected else ""
        length = plural(len(steps or finding.order), "step")
        headline = f"{finding.kind.noun}{expected}. It takes {length}:"
        cause = _cause(finding)
        # Shrinking may drop the victim's BEGIN, and with it what a failure would really undo.
        lasting = (fact for fact in cause.facts if fact[0] not in ("rolled back", "retry"))
        facts = [*order, ("cause", cause.headline), *lasting]
        yield Callout(
            places.cells(where), headline, facts, Tone.BAD if finding.is_hazard else Tone.PLAIN
        )


def _races(cells: Sequence[CellExploration], places: Places) -> Iterator[Block]:
    """The same steps are explained once, with each cell's rate."""
    alike = grouped(
        ((finding.order, str(cell.server), *cell.params.items()), (finding, finding.race, cell))
        for cell, findings in ((each.cell, each.findings) for each in cells)
        for finding in findings
        if finding.race
    )
    for found in alike.values():
        finding, race, _ = found[0]
        *earlier, one, other = finding.cell.steps
        facts = [(f"{step.number} {step.session}", _statement(step)) for step in earlier]
        facts += [(f"{s.number} {s.session}", _statement(s, ": RACED")) for s in (one, other)]
        facts += race_facts(race)
        for _, race, cell in found:
            facts.append(
                ("deadlocked", rate(race) + f", at {cell.isolation.sql}" * (len(found) > 1))
            )
        headline = f"A deadlock, when steps {one.number} and {other.number} run at the same time:"
        yield Callout(places.cells([cell for _, _, cell in found]), headline, facts, Tone.BAD)


def _statement(step: StepResult, outcome: str = "") -> str:
    if not outcome and step.outcome is not Outcome.OK:
        outcome = f": {step.outcome.upper()}"
    return f"{shorten(step.sql)} ({step.line}{outcome})"


def _shows(step: StepResult, kind: FindingKind) -> bool:
    if kind is FindingKind.WAIT:
        return step.blocked
    return step.outcome is Outcome(kind) or (kind is FindingKind.DEADLOCK and bool(step.cycle))


def _cause(finding: Finding) -> Explanation:
    for broken in finding.broken[:1]:
        query = broken.query and (broken.query.name or shorten(broken.query.sql))
        facts = (("must give", broken.expected), ("gives", broken.observed))
        return Explanation(f"after the steps: {query} (line {broken.where.line})", facts)
    for program in finding.failed[:1]:
        headline = f"{program.session} fails with {program.ending}: {program.command}"
        return Explanation(headline, tuple(output_facts(program)))
    cell = finding.cell
    shown = (_unended(step) for step in cell.steps if _shows(step, finding.kind))
    causes = filter(None, (explain_step(cell, step) for step in shown))
    return next(causes, Explanation(cell.reason or _RACE))


def _unended(step: StepResult) -> StepResult:
    """Shrinking leaves out what would release a wait, so nothing is said of its end."""
    waits = (
        replace(each, end=WaitEnd.RELEASED) if each.end is WaitEnd.NEVER else each
        for each in step.waits
    )
    return replace(step, waits=tuple(waits))


def _coverage(cells: Sequence[CellExploration], places: Places) -> Iterator[Block]:
    ran = [each for each in cells if each.cell.status is Status.RAN]
    gaps = grouped((each.incomplete, each.cell) for each in ran if each.incomplete)
    for why, where in gaps.items():
        yield Callout(places.cells(where), f"The search is not complete. {why}", tone=Tone.WARNING)
    if ran and not gaps:
        yield Paragraph(
            f"The search is complete: it covers all {ran[0].orders:,} orders of whole steps, and"
            " takes two for the same if each step in them met the same commits, waits and generated"
            " ids."
        )
