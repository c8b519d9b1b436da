"""What `run` shows: the comparison first, then each distinct cause, once."""

import re
from collections.abc import Hashable, Iterator, Sequence

from lockprobe.diagnosis.contents import content
from lockprobe.diagnosis.failures import describe_condition
from lockprobe.diagnosis.steps import Explanation, explain_step
from lockprobe.diagnosis.wording import plural, returned_rows
from lockprobe.model.names import Outcome
from lockprobe.model.relations import grouped
from lockprobe.model.results import Cell, RunResult, ScenarioResult, Status, StepResult
from lockprobe.report.blocks import Block, Callout, Heading, Paragraph, Tone, Verbatim
from lockprobe.report.comparison import by_params, comparison, result_summary, results_differ
from lockprobe.report.details import cell_details
from lockprobe.report.places import Places
from lockprobe.report.programs import program_findings, stops
from lockprobe.report.remedies import remedy_report
from lockprobe.sql.shorten import shorten

_KEY_OR_COUNT = re.compile(r"\((?!mode).*?\)|the start of the index|(?<!step )\b[\d,]+( rows?)?")


def run_report(result: RunResult, *, verbose: bool = False) -> Iterator[Block]:
    for scenario in result.scenarios:
        places = Places(scenario)
        yield Heading(title(scenario))
        yield from findings(scenario, places)
        if verbose:
            yield from (block for cell in scenario.cells for block in cell_details(cell, places))
    yield from remedy_report(result)
    yield from servers(result.scenarios)


def findings(scenario: ScenarioResult, places: Places) -> Iterator[Block]:
    yield comparison(scenario)
    yield from failures(scenario.cells, places)
    yield from _causes(scenario, places)
    yield from program_findings(scenario, places)
    yield from variations(scenario.cells, places)
    yield from _different_rows(scenario, places)
    yield from _end_states(scenario, places)
    yield from _verdict(scenario)
    yield from _unfit_sessions(scenario.cells, places)
    yield from notes(scenario.cells, places)


def title(result: ScenarioResult) -> str:
    scenario = result.scenario
    fixed = [
        f"{name}={next(iter(values))}"
        for name, values in scenario.params.items()
        if len(values) == 1
    ]
    # A long one is SQL that several steps share, and no setting.
    short = ", ".join(each for each in fixed if len(each) <= 32)
    name = f"{scenario.name}: {scenario.title}" if scenario.title else scenario.name
    return f"{name} ({short})" if short else name


def failures(cells: Sequence[Cell], places: Places, prefix: str = "") -> Iterator[Block]:
    reasons = ((cell.reason or "", cell) for cell in cells if cell.status is Status.FAILED)
    for reason, failed in grouped(reasons).items():
        first, _, rest = reason.partition("\n")
        yield Callout(f"{prefix}{places.cells(failed)} could not run", first, tone=Tone.BAD)
        if rest:
            yield Verbatim(rest)


def variations(cells: Sequence[Cell], places: Places, prefix: str = "") -> Iterator[Block]:
    for cell in cells:
        if cell.variations:
            headline = f"The outcome varies over {sum(each.count for each in cell.endings)} runs."
            facts = [(plural(each.count, "run"), _ending(cell, each)) for each in cell.endings]
            yield Callout(prefix + places.cell(cell), headline, facts, Tone.WARNING)


def notes(cells: Sequence[Cell], places: Places) -> Iterator[Block]:
    for note, noted in grouped((note, cell) for cell in cells for note in cell.notes).items():
        yield Paragraph(f"Note{places.aside(noted)}: {note}")


def servers(results: Sequence[ScenarioResult]) -> Iterator[Block]:
    places = Places(results[0])
    for server in places.servers:
        if server.settings:
            settings = ", ".join(
                f"{name}={value}" for name, value in sorted(server.settings.items())
            )
            text = f"{places.server(server)} ({server.origin}): {settings}."
            yield Paragraph(" ".join([text, *server.notes]), Tone.FAINT)


def _causes(result: ScenarioResult, places: Places) -> Iterator[Block]:
    found: dict[Hashable, tuple[Explanation, list[Cell], bool]] = {}
    endings = (ending for cell in result.cells for ending in cell.endings)
    steps = [(step, each) for each in endings for step in each.steps if not step.is_hidden]
    for step, ending in sorted(steps, key=lambda pair: pair[0].scenario_step or pair[0].number):
        if explanation := explain_step(ending, step):
            key = _gist(explanation)
            first, cells, differs = found.get(key, (explanation, [], False))
            found[key] = (first, [*cells, ending], differs or explanation != first)
    for explanation, cells, differs in found.values():
        example = places.params(cells[0]) or places.cell(cells[0])
        lead = [("example", f"the keys and counts below are those of {example}")] if differs else []
        yield Callout(places.cells(cells), explanation.headline, [*lead, *explanation.facts])


def _gist(explanation: Explanation) -> Hashable:
    """A sweep moves keys and counts, but not the cause."""
    facts = tuple((label, _KEY_OR_COUNT.sub("#", text)) for label, text in explanation.facts)
    return (explanation.headline, facts)


def _ending(cell: Cell, ending: Cell) -> str:
    def state(of: Cell, place: int) -> str:
        step = of.result(place)
        by = f" by {', '.join(wait.blocker for wait in step.waits)}" if step.waits else ""
        summary = result_summary(step)
        return f"step {place} {step.outcome}{by}" + (f" ({summary})" if summary else "")

    places = range(1, len(ending.summaries or ending.steps) + 1)
    varying = (at for at in places if len({state(each, at) for each in cell.endings}) > 1)
    return ", ".join(state(ending, at) for at in varying) or "other rows, or another kind of lock"


def _different_rows(result: ScenarioResult, places: Places) -> Iterator[Block]:
    """Only where the table's short form hides the difference."""
    for step in result.scenario.steps:
        for cells in by_params(result):
            by_content: dict[Hashable, list[Cell]] = {}
            for cell in cells if results_differ(step, cells) else ():
                if cell.steps and (own := cell.result(step.number)).rows is not None:
                    by_content.setdefault(content(own, cell.server.engine), []).append(cell)
            samples = [(alike, alike[0].result(step.number)) for alike in by_content.values()]
            if len({result_summary(sample) for _, sample in samples}) < len(samples):
                facts = [
                    ("on", f"{places.cells(alike)}: {returned_rows(sample)}")
                    for alike, sample in samples
                ]
                yield Callout(f"Step {step.number}", f"{step.session} gets different rows.", facts)


def _end_states(result: ScenarioResult, places: Places) -> Iterator[Block]:
    endings = [ending for cell in result.cells for ending in cell.endings if ending.after]
    for place, query in enumerate(endings[0].after if endings else ()):
        answers = grouped((_answer(ending.after[place]), ending) for ending in endings)
        facts = [("gives", answer + places.aside(alike)) for answer, alike in answers.items()]
        yield Callout("After the steps", query.name or shorten(query.sql), facts)


def _answer(query: StepResult) -> str:
    if query.error:
        return f"an error: {query.error.message}"
    return returned_rows(query) if query.sent else "nothing, as a session never finished"


def _unfit_sessions(cells: Sequence[Cell], places: Places) -> Iterator[Block]:
    found = grouped(
        ((session, describe_condition(condition)), cell)
        for cell in cells
        for session, condition in cell.unfit.items()
    )
    if facts := [(name, text + places.aside(where)) for (name, text), where in found.items()]:
        yield Callout("Not fit to go back to a pool", "", facts)


def _verdict(result: ScenarioResult) -> Iterator[Block]:
    cells = [cell for cell in result.cells if cell.status is not Status.NOT_APPLICABLE]
    endings = [ending for cell in cells for ending in cell.endings]
    outcomes = {step.outcome for ending in endings for step in ending.summaries or ending.steps}
    outcomes |= {Outcome.ERROR for ending in endings for each in ending.programs if each.exit_code}
    if not cells:
        yield Paragraph(f"Nothing ran. {result.cells[0].reason}", Tone.WARNING)
    elif all(cell.status is Status.RAN for cell in cells) and outcomes <= {Outcome.OK}:
        yield from stops(result)
        yield Paragraph("No wait in this order, with this data.", Tone.GOOD)
