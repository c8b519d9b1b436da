"""How a scenario's programs ended, where that was not as planned."""

from collections.abc import Iterator

from lockprobe.model.names import Outcome
from lockprobe.model.programs import ProgramResult
from lockprobe.model.relations import grouped
from lockprobe.model.results import ScenarioResult
from lockprobe.report.blocks import Block, Callout, Paragraph, Tone, Verbatim
from lockprobe.report.places import Places
from lockprobe.sql.shorten import shorten


def program_findings(result: ScenarioResult, places: Places) -> Iterator[Block]:
    endings = [ending for cell in result.cells for ending in cell.endings]
    missed = grouped(
        ((step.scenario_step, step.reason), cell)
        for cell in endings
        for step in cell.summaries
        if step.outcome is Outcome.NOT_RUN and step.reason
    )
    for (number, reason), cells in missed.items():
        yield Callout(
            places.cells(cells), f"Step {number} was not reached: {reason}", tone=Tone.WARNING
        )
    unplanned = grouped(
        ((each.session, each.ending), (each, cell))
        for cell in endings
        for each in cell.programs
        if each.exit_code or each.limit
    )
    for alike in unplanned.values():
        program, where = alike[0][0], places.cells([cell for _, cell in alike])
        if program.limit:
            yield Paragraph(f"{program.session} did not exit, and was {program.ending} ({where}).")
        else:
            headline = f"{program.session} fails with {program.ending}: {program.command}"
            yield Callout(where, headline, tone=Tone.BAD)
            yield from [Verbatim(program.output)] * bool(program.output)


def stops(result: ScenarioResult) -> Iterator[Block]:
    """A run with no wait proves little if `until` found another statement than was meant."""
    cell = next(each for each in result.cells if each.steps)
    found = ((step, cell.result(step.number)) for step in result.scenario.steps if step.until)
    if facts := [(f"{step.number} {step.session}", shorten(sent.sql)) for step, sent in found]:
        yield Callout("The steps stopped after", "", facts)


def output_facts(program: ProgramResult) -> list[tuple[str, str]]:
    lines = program.output.splitlines()
    return [("" if place else "output", line) for place, line in enumerate(lines)]
