"""What `check` shows: a line for each green scenario, and all that is needed to mend a red one."""

from collections.abc import Hashable, Iterator, Sequence

from lockprobe.diagnosis.steps import explain_step
from lockprobe.diagnosis.wording import listing, plural, step_list
from lockprobe.model.relations import grouped
from lockprobe.model.results import Status
from lockprobe.model.verdicts import CheckResult, Difference, ScenarioVerdict
from lockprobe.report.blocks import Block, Callout, Heading, Paragraph, Tone
from lockprobe.report.comparison import comparison
from lockprobe.report.mutations import NONE_TESTED, mutation_blocks, mutation_tally
from lockprobe.report.places import Places
from lockprobe.report.programs import output_facts
from lockprobe.report.rerun import Rerun
from lockprobe.report.run import failures, notes, title, variations
from lockprobe.sql.shorten import shorten


def check_report(result: CheckResult, rerun: Rerun, *, tables: bool = False) -> Iterator[Block]:
    for verdict in result.scenarios:
        if tables:
            yield Heading(title(verdict.result))
            yield comparison(verdict.result)
        yield from scenario_blocks(verdict, rerun)
        if result.mutating:
            yield from mutation_blocks(verdict)
    yield summary(result)


def scenario_blocks(verdict: ScenarioVerdict, rerun: Rerun) -> Iterator[Block]:
    result, places = verdict.result, Places(verdict.result)
    file = result.scenario.steps[0].where.file
    if verdict.updated_steps:
        yield Paragraph(f"Updated {file}: {step_list(verdict.updated_steps)}.", Tone.WARNING)
    if verdict.update_problem:
        yield Paragraph(verdict.update_problem, Tone.BAD)
    if verdict.ran_nowhere:
        yield Callout(file, f"It ran on no database. {result.cells[0].reason}", tone=Tone.BAD)
    yield from failures(result.cells, places, f"{file}, ")
    differences = (each for cell in verdict.cells for each in cell.differences)
    by_line = sorted(differences, key=lambda each: each.where.line)
    for alike in grouped((_gist(each), each) for each in by_line).values():
        yield difference_finding(alike, verdict, rerun)
    yield from variations(result.cells, places, f"{file}, ")
    yield from notes([cell.cell for cell in verdict.cells if cell.differences], places)


def difference_finding(
    alike: Sequence[Difference], verdict: ScenarioVerdict, rerun: Rerun
) -> Callout:
    first, places = alike[0], Places(verdict.result)
    cells = [each.cell for each in alike]
    facts = [
        ("cell", places.cells(cells)),
        ("expected", first.expected),
        ("observed", first.observed),
        *([("hint", first.hint)] if first.hint else []),
    ]
    if first.query:
        headline = f"after the steps: {first.query.name or shorten(first.query.sql)}"
    elif first.program:
        headline = f"{first.program.session}: {first.program.command}"
        facts += output_facts(first.program)
    elif len(first.steps) == 1:
        step = first.steps[0]
        number = step.scenario_step or step.number
        headline = f"step {number}, {step.session}" + f": {shorten(step.sql)}" * bool(step.sql)
        if explanation := explain_step(first.cell, first.cell.statement(step)):
            facts += [("cause", explanation.headline), *explanation.facts]
        elif step.reason:
            facts.append(("note", step.reason))
    else:
        headline = (
            f"steps {listing(str(step.scenario_step or step.number) for step in first.steps)}"
        )
    commands = dict.fromkeys(rerun.command(verdict.result.scenario, cell) for cell in cells)
    facts += [("rerun", command) for command in commands if command]
    return Callout(str(first.where), headline, facts, Tone.BAD)


def summary(result: CheckResult) -> Paragraph:
    cells = [cell for scenario in result.scenarios for cell in scenario.cells]
    ran = [verdict for verdict in cells if verdict.cell.status is Status.RAN]
    servers = listing(str(verdict.cell.server) for verdict in ran) if ran else "no server"
    scope = (
        f"{plural(len(ran), 'cell')} of {plural(len(result.scenarios), 'scenario')} on {servers}"
    )
    tally = f" {NONE_TESTED}" if result.had_nothing_to_mutate else mutation_tally(result.mutations)
    if result.passed:
        return Paragraph(f"Passed: every expectation held in {scope}.{tally}", Tone.GOOD)
    counts = [
        (sum(bool(verdict.differences) for verdict in cells), "with a difference"),
        (sum(verdict.cell.status is Status.FAILED for verdict in cells), "could not run"),
    ]
    problems = "".join(f" {plural(count, 'cell')} {what}." for count, what in counts if count)
    return Paragraph(f"Failed.{problems}{tally} Ran {scope}.", Tone.BAD)


def _gist(difference: Difference) -> Hashable:
    cell = difference.cell
    causes = [explain_step(cell, cell.statement(step)) for step in difference.steps[:1]]
    return (difference.where, difference.expected, difference.observed, *causes)
