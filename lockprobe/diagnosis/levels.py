"""Where a pin or its own SQL took a session off its cell's isolation level."""

from collections.abc import Iterator

from lockprobe.model.names import Isolation
from lockprobe.model.programs import owner
from lockprobe.model.results import Cell, StepResult
from lockprobe.sql.statement import only_frames


def level_of(cell: Cell, step: StepResult) -> Isolation:
    return step.isolation or cell.sessions[step.session].isolation


def other_levels(cell: Cell, session: str) -> tuple[Isolation, ...]:
    """Those that its statements ran at, in order. Empty if all ran at the cell's."""
    own = [step for step in cell.steps if owner(step.session) == session and step.isolation]
    if all(step.isolation is cell.isolation for step in own):
        return ()
    work = (s for s in own if not (s.is_housekeeping or only_frames(s.sql, cell.server.engine)))
    levels = tuple(dict.fromkeys(level_of(cell, step) for step in work))
    return () if levels == (cell.isolation,) else levels


def level_facts(cell: Cell, steps: list[StepResult]) -> Iterator[tuple[str, str]]:
    for session, level in dict.fromkeys((step.session, level_of(cell, step)) for step in steps):
        if level is not cell.sessions[session].isolation:
            yield "level", f"{session} runs at {level.sql}, which its own SQL chose"
        elif level is not cell.isolation:
            yield "pinned", f"{session} runs at {level.sql}"
