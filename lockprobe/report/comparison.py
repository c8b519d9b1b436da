"""The table at the top of a report: a column for each server and level, a row for each step."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from itertools import groupby

from lockprobe.diagnosis.contents import content
from lockprobe.diagnosis.levels import other_levels
from lockprobe.diagnosis.wording import main_verb, plural
from lockprobe.model.names import Isolation, Outcome
from lockprobe.model.results import Cell, ScenarioResult, Status, StepResult
from lockprobe.model.scenario import Step
from lockprobe.model.values import literal
from lockprobe.report.blocks import ColumnHead, Entry, Row, TableBlock, Tone
from lockprobe.report.places import Places
from lockprobe.sql.shorten import clip

LEVEL_NAMES = {
    Isolation.READ_UNCOMMITTED: ("READ UNCOMMITTED", "READ UNC.", "RU"),
    Isolation.READ_COMMITTED: ("READ COMMITTED", "READ COMM.", "RC"),
    Isolation.REPEATABLE_READ: ("REPEATABLE READ", "REP. READ", "RR"),
    Isolation.SERIALIZABLE: ("SERIALIZABLE", "SERIAL.", "SER"),
}
_LONGEST_VALUE = 12


def comparison(result: ScenarioResult) -> TableBlock:
    """Leaves out the steps that are `ok`, with the same result, everywhere."""
    places = Places(result)
    sweeps = by_params(result)

    def rows_of(label: str, entry: Callable[[Cell], Entry]) -> list[Row]:
        lines = [[absent(cell) or entry(cell) for cell in cells] for cells in sweeps]
        return sweep_rows(label, places, sweeps, lines)

    rows = []
    for step in result.scenario.steps:
        # Across params too where the scenario itself cares: that is how a remedy shows.
        compared = [*sweeps, result.cells] if step.rows else sweeps
        with_result = any(results_differ(step, cells) for cells in compared)
        if with_result or not _is_always_ok(step, result.cells):
            rows += rows_of(_label(step, result.cells), partial(_entry, step, with_result))
    rows = rows or rows_of("every step", lambda _: Entry("ok", Tone.GOOD))
    for session in dict.fromkeys(step.session for step in result.scenario.steps):
        if any(other_levels(cell, session) for cell in result.cells):
            rows += rows_of(f"{session} runs at", partial(_level, session))
    for session in result.scenario.programs:
        lines = [[absent(cell) or _exit(cell, session) for cell in cells] for cells in sweeps]
        if any(
            each.exit_code
            for cell in result.cells
            for each in cell.programs
            if each.session == session
        ):
            rows += sweep_rows(f"{session} exits with", places, sweeps, lines)
    return TableBlock(["step", *places.swept], column_heads(places, sweeps[0]), rows)


def column_heads(places: Places, cells: Sequence[Cell]) -> list[ColumnHead]:
    return [ColumnHead(places.server(cell.server), LEVEL_NAMES[cell.isolation]) for cell in cells]


def by_params(result: ScenarioResult) -> list[list[Cell]]:
    return [list(cells) for _, cells in groupby(result.cells, lambda cell: cell.params)]


def results_differ(step: Step, cells: Sequence[Cell]) -> bool:
    """Only where the SQL is the same: GET_LOCK and pg_advisory_lock are bound to differ."""
    seen: dict[str, set[Hashable]] = {}
    for cell in cells:
        engine = cell.server.engine
        if cell.steps and (found := content(cell.result(step.number), engine)) is not None:
            seen.setdefault(step.sql[engine].value, set()).add(found)
    return any(len(contents) > 1 for contents in seen.values())


def result_summary(result: StepResult) -> str:
    rows = result.rows
    if rows is None:
        return "" if result.affected is None else plural(result.affected, "row")
    if rows == (("",),):  # What a function that returns void gives.
        return ""
    if len(rows) == 1 and len(rows[0]) == 1 and len(literal(rows[0][0])) <= _LONGEST_VALUE:
        return f"= {literal(rows[0][0])}"
    return plural(len(rows) + result.rows_left_out, "row")


def sweep_rows(
    label: str, places: Places, sweeps: list[list[Cell]], lines: list[list[Entry]]
) -> list[Row]:
    return [
        Row(["" if at else label, *(cells[0].params[name] for name in places.swept)], line)
        for at, (cells, line) in enumerate(zip(sweeps, lines, strict=True))
    ]


def _level(session: str, cell: Cell) -> Entry:
    levels = other_levels(cell, session)
    if not levels:
        return Entry(LEVEL_NAMES[cell.isolation][1], Tone.FAINT)
    return Entry(", ".join(LEVEL_NAMES[level][1] for level in levels), Tone.WARNING)


def _exit(cell: Cell, session: str) -> Entry:
    program = cell.program(session)
    if program.exit_code is None:
        return Entry("limit" if program.limit else "waiting", Tone.FAINT)
    return Entry(str(program.exit_code), Tone.BAD if program.exit_code else Tone.GOOD)


def _label(step: Step, cells: Sequence[Cell]) -> str:
    ran = [cell for cell in cells if cell.steps]
    if any(each.session == step.session for each in ran[0].programs):
        until = step.until and f"until {clip(step.until[ran[0].server.engine].value, 30)}"
        stretch = step.name or until or "finish"
        return (
            f"{step.session}: the rest"
            if step.is_implied
            else f"{step.number} {step.session}: {stretch}"
        )
    verbs = (main_verb(cell.result(step.number).sql, cell.server.engine) for cell in ran)
    return f"{step.number} {step.session}: {step.name or next(verbs)}"


def _is_always_ok(step: Step, cells: Sequence[Cell]) -> bool:
    endings = (ending for cell in cells for ending in cell.endings if ending.steps)
    return all(ending.result(step.number).outcome is Outcome.OK for ending in endings)


def absent(cell: Cell) -> Entry | None:
    if cell.status is Status.FAILED:
        return Entry("FAILED", Tone.BAD)
    return Entry("n/a", Tone.FAINT) if cell.status is Status.NOT_APPLICABLE else None


def _entry(step: Step, with_result: bool, cell: Cell) -> Entry:
    results = [ending.result(step.number) for ending in cell.endings]
    outcome = results[0].outcome
    if any(result.outcome is not outcome for result in results):
        return Entry("VARIES", Tone.WARNING)
    if outcome in (Outcome.NOT_RUN, Outcome.ABORTED):
        return Entry(outcome.replace("_", " "), Tone.FAINT)
    text = "ok" if outcome is Outcome.OK else outcome.upper()
    if with_result and (summary := result_summary(results[0])):
        text = f"{text} {summary}" if summary.startswith("=") else f"{text}, {summary}"
    return Entry(
        text, {Outcome.OK: Tone.GOOD, Outcome.BLOCKED: Tone.WARNING}.get(outcome, Tone.BAD)
    )
