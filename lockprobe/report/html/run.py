"""`run` as a page: what the terminal says, then pictures of each distinct outcome."""

from collections.abc import Hashable, Iterator, Sequence

from lockprobe.diagnosis.wording import plural, step_name
from lockprobe.model.names import Outcome
from lockprobe.model.relations import grouped
from lockprobe.model.results import Cell, RunResult, ScenarioResult
from lockprobe.report.blocks import Heading, Paragraph, Tone, Verbatim
from lockprobe.report.details import cell_details
from lockprobe.report.html.graph import Edge, Graph, Node, draw_graph
from lockprobe.report.html.index import draw_indexes
from lockprobe.report.html.page import Folded, Part, Section, Stack, render_page
from lockprobe.report.html.spans import Span, cycles, moments, spans
from lockprobe.report.html.timeline import draw_timeline
from lockprobe.report.places import Places
from lockprobe.report.remedies import remedy_report
from lockprobe.report.run import findings, servers, title
from lockprobe.sql.shorten import shorten


def run_html(result: RunResult, *, verbose: bool = False) -> str:
    parts = [part for each in result.scenarios for part in _scenario(each, verbose)]
    parts += remedy_report(result)
    parts.append(Section("Servers", list(servers(result.scenarios))))
    first, *others = result.scenarios
    return render_page(plural(len(result.scenarios), "scenario") if others else title(first), parts)


def _scenario(result: ScenarioResult, verbose: bool) -> Iterator[Part]:
    places = Places(result)
    yield Heading(title(result))
    yield from findings(result, places)
    endings = (ending for cell in result.cells for ending in cell.endings if ending.steps)
    outcomes = grouped((_shape(ending), ending) for ending in endings)
    for cells in sorted(outcomes.values(), key=lambda alike: _is_quiet(alike[0])):
        pictures = list(_pictures(cells, places))
        if _is_quiet(cells[0]) and len(outcomes) > 1:
            pictures = [Folded("Timeline", pictures)]
        yield Section(_summary(cells[0]), pictures, places.cells(cells))
    for cell in result.cells if verbose else ():
        if details := list(cell_details(cell, places))[1:]:
            yield Folded(f"Every step's rows and plan: {places.cell(cell)}", details)


def _shape(cell: Cell) -> Hashable:
    """What the pictures would show, less the SQL, keys and modes that vary between cells."""
    steps = tuple((step.sent, step.outcome) for step in cell.steps)
    waits = tuple(
        (*_gist(span), span.wait.blocker_step, span.wait.released_by, span.first, span.over)
        for span in spans(cell)
    )
    return (steps, waits)


def _gist(span: Span) -> tuple[Hashable, ...]:
    return (span.step.number, span.wait.blocker, span.wait.lock.subject, span.wait.lock.queued)


def _is_quiet(cell: Cell) -> bool:
    return all(step.outcome is Outcome.OK or step.is_hidden for step in cell.steps)


def _summary(cell: Cell) -> str:
    notable = [
        f"{step.label} {step.outcome}"
        for step in cell.steps
        if step.outcome not in (Outcome.OK, Outcome.NOT_RUN, Outcome.ABORTED) and not step.is_hidden
    ]
    more = [f"and {len(notable) - 3} more"] if len(notable) > 3 else []
    return ", ".join([*notable[:3], *more]).capitalize() or "No wait in this order, with this data"


def _pictures(cells: Sequence[Cell], places: Places) -> Iterator[Part]:
    cell, waits = cells[0], spans(cells[0])
    if len(cells) > 1:
        yield Paragraph(f"SQL, rows, keys and modes are as in {places.cell(cell)}.", Tone.FAINT)
    yield draw_timeline(cell)
    yield from _graphs(cell, waits)
    named = ((step_name(span.step, cell.server.engine), span.wait) for span in waits)
    yield Stack(draw_indexes((name, wait.blocker, wait.lock) for name, wait in named))
    for each in cells:
        evidence = dict.fromkeys(span.wait.lock.evidence for span in spans(each))
        if texts := [Verbatim(text) for text in evidence if text]:
            yield Folded(f"Raw evidence: {places.cell(each)}", texts)


def _graphs(cell: Cell, waits: Sequence[Span]) -> Iterator[Graph]:
    deadlocks = cycles(cell)
    for together in moments(waits):
        gists = set(map(_gist, together))
        if not any(gists <= set(map(_gist, cycle)) for cycle in deadlocks):
            latest = max(together, key=lambda span: span.first).wait.since_step
            yield _graph(f"Who waits for whom after {cell.steps[latest - 1].label}", cell, together)
    for cycle in deadlocks:
        is_whole = cycle[-1].wait.blocker == cycle[0].step.session
        caption = "The deadlock's cycle" if is_whole else "The known part of the deadlock's cycle"
        yield _graph(caption, cell, cycle, victim=cycle[0].step.session)


def _graph(caption: str, cell: Cell, waits: Sequence[Span], victim: str | None = None) -> Graph:
    details = {
        span.step.session: f"{span.step.label}: {shorten(span.step.sql, 100)}" for span in waits
    }
    for wait in (span.wait for span in waits):
        if wait.blocker_step:
            verb = "asked" if wait.lock.queued else "locked"
            taker = cell.steps[wait.blocker_step - 1]
            text = f"{verb} in {taker.label}: {shorten(taker.sql, 100)}"
            details.setdefault(wait.blocker, text)
    sessions = dict.fromkeys([*details, *(span.wait.blocker for span in waits)])
    nodes = [Node(name, name, details.get(name, ""), name == victim) for name in sessions]
    edges = [Edge(span.step.session, span.wait.blocker, span.wait.lock) for span in waits]
    return draw_graph(caption, nodes, edges)
