"""The problems of a cell, each with the evidence for its cause."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from lockprobe.jobs.check.judge import ROLLED_BACK, broken_invariants
from lockprobe.model.names import LockKind, Outcome
from lockprobe.model.remedies import Problem, ProblemKind
from lockprobe.model.results import Cell, Link, StepResult
from lockprobe.model.scenario import Scenario


@dataclass(frozen=True)
class Occurrence:
    """One problem as one cell showed it. Steps have the numbers of the user's file."""

    problem: Problem
    cell: Cell
    links: tuple[Link, ...] = ()
    """The waits of one step, or of one deadlock."""
    is_race: bool = False

    @cached_property
    def steps(self) -> Mapping[int, StepResult]:
        """Those that were run to bring it about."""
        return {step.number: step for step in self.cell.steps}

    @property
    def on_rows(self) -> list[Link]:
        return [link for link in self.links if link.wait.lock.kind in (LockKind.ROW, LockKind.GAP)]

    @property
    def on_tables(self) -> list[Link]:
        kinds = (LockKind.TABLE, LockKind.METADATA)
        return [link for link in self.links if link.wait.lock.kind in kinds]

    @property
    def involved(self) -> list[int]:
        """The steps that wait or fail, and those that took what they wait for."""
        takers = (link.wait.blocker_step for link in self.links)
        return sorted({*self.problem.steps, *filter(None, takers)})


def cases_in(cell: Cell) -> Iterator[Occurrence]:
    """A wait that is part of a deadlock is no problem of its own."""
    deadlocked: set[int] = set()
    for step in cell.steps:
        if step.is_deadlocked:
            numbers = sorted({step.number, *(link.step for link in step.cycle)})
            deadlocked.update(numbers)
            problem = Problem(ProblemKind.DEADLOCK, tuple(numbers))
            yield Occurrence(problem, cell, step.cycle or _links(step))
    for step in cell.steps:
        if step.waits and step.number not in deadlocked:
            yield Occurrence(Problem(ProblemKind.WAIT, (step.number,)), cell, _links(step))
        if step.outcome is Outcome.DUPLICATE_KEY and step.conflicting_step:
            yield Occurrence(Problem(ProblemKind.DUPLICATE_KEY, (step.number,)), cell)


def broken_cases(scenario: Scenario, cell: Cell) -> Iterator[Occurrence]:
    """Where the server rolled a session back, that is the problem, whatever the rows are."""
    is_intact = not any(step.outcome in ROLLED_BACK for step in cell.steps)
    is_judged = is_intact and any(query.sent for query in cell.after)
    if is_judged and any(broken_invariants(scenario, cell)):
        yield Occurrence(Problem(ProblemKind.INVARIANT), cell)


def _links(step: StepResult) -> tuple[Link, ...]:
    return tuple(Link(step.number, wait) for wait in step.waits)
