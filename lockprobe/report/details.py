"""What `--verbose` adds: every step's rows and plan, and the server's raw evidence."""

from collections.abc import Iterator

from tabulate import tabulate

from lockprobe.diagnosis.steps import describe_plan
from lockprobe.diagnosis.wording import plural
from lockprobe.model.results import Cell, StepResult
from lockprobe.model.values import literal
from lockprobe.report.blocks import Block, Callout, Heading, Verbatim
from lockprobe.report.places import Places
from lockprobe.report.text import one_line


def cell_details(cell: Cell, places: Places) -> Iterator[Block]:
    if cell.steps:
        yield Heading(places.cell(cell))
    for step in cell.steps:
        yield Callout(f"{step.number} {step.session}", "", list(_facts(step)))
        if step.rows:
            rows = [[one_line(literal(value)) for value in row] for row in step.rows]
            yield Verbatim(tabulate(rows, step.columns, disable_numparse=True))
        waits = (*step.waits, *(link.wait for link in step.cycle))
        yield from map(
            Verbatim, dict.fromkeys(wait.lock.evidence for wait in waits if wait.lock.evidence)
        )


def _facts(step: StepResult) -> Iterator[tuple[str, str]]:
    yield "sql", step.sql
    if step.source:
        yield "sent by", str(step.source)
    count = step.row_count
    yield "outcome", step.outcome if count is None else f"{step.outcome}, {plural(count, 'row')}"
    if step.rows_left_out:
        yield "shown", f"the first {plural(len(step.rows or ()), 'row')}"
    if step.plan:
        yield "plan", describe_plan(step.plan)
