"""What `run --from --to` shows: one table for all scenarios, then each change, worst first."""

from collections.abc import Iterator

from lockprobe.diagnosis.changes import explain_change
from lockprobe.diagnosis.steps import explain_step
from lockprobe.diagnosis.wording import listing
from lockprobe.model.changes import ChangeKind, Comparison, Move, ScenarioMoves
from lockprobe.model.names import Outcome
from lockprobe.model.relations import grouped
from lockprobe.model.results import Status
from lockprobe.report.blocks import (
    Block,
    Callout,
    ColumnHead,
    Entry,
    Heading,
    Paragraph,
    Row,
    TableBlock,
    Tone,
)
from lockprobe.report.details import cell_details
from lockprobe.report.places import Places
from lockprobe.report.run import failures, servers, variations
from lockprobe.report.run_json import Json, document, scenario_json

_TITLES = {
    ChangeKind.FAILS: ("Steps that begin to fail", "fail"),
    ChangeKind.ROWS: ("Steps that get different rows", "rows"),
    ChangeKind.WAITS: ("Steps that begin to wait", "wait"),
    ChangeKind.UNPROTECTED: ("Protection that is lost", "unprotected"),
}


def changes_report(comparison: Comparison, *, verbose: bool = False) -> Iterator[Block]:
    first = comparison.scenarios[0]
    has_levels = len({move.before.isolation for move in first.moves}) > 1
    sides = [
        Places(first.result).server(cell.server)
        + ("" if has_levels else f" at {cell.isolation.sql}")
        for cell in (first.moves[0].before, first.moves[0].after)
    ]
    yield Heading(f"From {sides[0]} to {sides[1]}")
    moves = [
        (_name(each, move, has_levels), move)
        for each in comparison.scenarios
        for move in each.moves
    ]
    worst_first = sorted(moves, key=lambda named: _rank(named[1]))
    columns = [ColumnHead("steps that change", (short,)) for _, short in _TITLES.values()]
    yield TableBlock(
        ["scenario"], columns, [Row([name], _entries(move)) for name, move in worst_first]
    )
    for scenario in comparison.scenarios:
        yield from _not_compared(scenario)
    for kind, (title, _) in _TITLES.items():
        alike = grouped(
            ((change.new.where, explain_change(move, change)), name)
            for name, move in moves
            for change in move.changes
            if change.kind is kind
        )
        yield from [Heading(title)] if alike else []
        for (where, explanation), names in alike.items():
            yield Callout(f"{listing(names)} ({where})", explanation.headline, explanation.facts)
    is_same = all(move.was_compared and not move.changes for _, move in moves)
    if is_same and not comparison.exit_code:
        yield Paragraph("No step changes in these orders, with this data.", Tone.GOOD)
    for result in (each.result for each in comparison.scenarios if verbose):
        yield from (block for cell in result.cells for block in cell_details(cell, Places(result)))
    yield from servers([first.result])


def changes_json(comparison: Comparison, *, verbose: bool = False) -> str:
    def scenario(each: ScenarioMoves) -> Json:
        places = {id(cell): place for place, cell in enumerate(each.result.cells)}
        changes = [
            {
                "kind": change.kind,
                "step": change.step,
                "from": places[id(move.before)],
                "to": places[id(move.after)],
            }
            for move in each.moves
            for change in move.changes
        ]
        return {**scenario_json(each.result, verbose=verbose), "changes": changes}

    return document({"scenarios": list(map(scenario, comparison.scenarios))})


def _name(scenario: ScenarioMoves, move: Move, has_levels: bool) -> str:
    parts = (Places(scenario.result).params(move.after), move.after.isolation if has_levels else "")
    return " ".join(filter(None, (scenario.result.scenario.name, *parts)))


def _rank(move: Move) -> int:
    if not move.was_compared:
        return len(ChangeKind) + 1 if _is_not_applicable(move) else -1
    return min(
        (list(ChangeKind).index(change.kind) for change in move.changes), default=len(ChangeKind)
    )


def _is_not_applicable(move: Move) -> bool:
    statuses = {move.before.status, move.after.status}
    return Status.NOT_APPLICABLE in statuses and Status.FAILED not in statuses


def _entries(move: Move) -> list[Entry]:
    if _is_not_applicable(move):
        return [Entry("n/a", Tone.FAINT)] * len(ChangeKind)
    if not move.was_compared:
        return [Entry("?", Tone.BAD)] * len(ChangeKind)
    steps = (
        [str(each.step or "after") for each in move.changes if each.kind is kind]
        for kind in ChangeKind
    )
    return [
        Entry(", ".join(each), Tone.WARNING) if each else Entry("-", Tone.FAINT) for each in steps
    ]


def _not_compared(scenario: ScenarioMoves) -> Iterator[Block]:
    """Whatever makes the comparison worth less than it seems, though it may be no change."""
    result, places = scenario.result, Places(scenario.result)
    prefix = f"{result.scenario.name}, "
    yield from failures(result.cells, places, prefix)
    yield from variations(result.cells, places, prefix)
    for cell in result.cells:
        for step in cell.steps if cell.exit_code else ():
            if step.outcome in (Outcome.UNKNOWN, Outcome.ERROR) and (
                why := explain_step(cell, step)
            ):
                yield Callout(prefix + places.cell(cell), why.headline, why.facts, Tone.BAD)
