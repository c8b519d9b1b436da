"""A finding of `explore` as a problem of the user's file, whose steps it numbers afresh."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from lockprobe.jobs.remedies.patch import Patch
from lockprobe.jobs.remedies.problems import Occurrence, cases_in
from lockprobe.matrix.cells import Matrix
from lockprobe.matrix.server_set import ServerHandle
from lockprobe.model.exploration import Finding, FindingKind
from lockprobe.model.locks import Lock
from lockprobe.model.names import LockKind, Outcome
from lockprobe.model.races import Race
from lockprobe.model.remedies import Problem, ProblemKind
from lockprobe.model.results import Cell, Link, StepResult, Wait


def problem_of(finding: Finding) -> Problem:
    return _case(finding, finding.cell).problem


def case_of(handle: ServerHandle, finding: Finding) -> Occurrence:
    cell = finding.cell
    if finding.race:
        # Sent one at a time its steps may meet no lock, and then no plans were read.
        cell = Matrix(all_plans=True).cell(handle, finding.scenario, cell.isolation, cell.params)
    return _case(finding, cell)


def before_patch(finding: Finding, patch: Patch) -> Finding:
    """One of the changed scenario, by the numbers of the user's file. An added step has 0."""
    race = finding.race
    if race:
        steps = {name: patch.old_number(number) or 0 for name, number in race.steps.items()}
        race = replace(race, steps=steps)
    order = tuple(patch.old_number(number) or 0 for number in finding.order)
    return replace(finding, order=order, race=race)


def _case(finding: Finding, ran: Cell) -> Occurrence:
    cell = replace(ran, steps=tuple(_renumbered(step, finding.order) for step in ran.steps))
    kind = ProblemKind(finding.kind)
    if race := finding.race:
        problem = Problem(kind, tuple(sorted(race.steps.values())))
        return Occurrence(problem, cell, tuple(_links(race)) if cell.steps else (), is_race=True)
    if finding.kind is FindingKind.SERIALIZATION:
        failed = [step.number for step in cell.steps if step.outcome is Outcome.SERIALIZATION]
        return Occurrence(Problem(kind, tuple(failed[:1])), cell)
    shown = (case for case in cases_in(cell) if case.problem.kind is kind)
    return next(shown, Occurrence(Problem(kind), cell))


def _renumbered(step: StepResult, order: Sequence[int]) -> StepResult:
    def wait(old: Wait) -> Wait:
        return replace(old, blocker_step=old.blocker_step and order[old.blocker_step - 1])

    return replace(
        step,
        number=order[step.number - 1],
        waits=tuple(map(wait, step.waits)),
        cycle=tuple(Link(order[link.step - 1], wait(link.wait)) for link in step.cycle),
    )


def _links(race: Race) -> Iterator[Link]:
    """Each of the two steps waits for a lock that the other took as it ran."""
    for session, number in race.steps.items():
        party = race.incident.transaction(session)
        lock = (party and party.waits_for) or Lock(LockKind.ROW)
        for other in race.steps.keys() - {session}:
            yield Link(number, Wait(other, lock, race.steps[other]))
