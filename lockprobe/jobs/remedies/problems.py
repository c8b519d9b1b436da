"""The waits and deadlocks of a cell."""

from lockprobe.model.names import Outcome
from lockprobe.model.remedies import Problem
from lockprobe.model.results import Cell, Link


def problems_in(cell: Cell) -> dict[Problem, tuple[Link, ...]]:
    """Each with its waits. One that is part of a deadlock is no problem of its own."""
    found = {}
    for step in cell.steps:
        if step.outcome is Outcome.DEADLOCK:
            numbers = sorted({step.number, *(link.step for link in step.cycle)})
            own = tuple(Link(step.number, wait) for wait in step.waits)
            found[Problem(tuple(numbers), is_deadlock=True)] = step.cycle or own
    deadlocked = {number for problem in found for number in problem.steps}
    for step in cell.steps:
        if step.waits and step.number not in deadlocked:
            found[Problem((step.number,))] = tuple(Link(step.number, wait) for wait in step.waits)
    return found
