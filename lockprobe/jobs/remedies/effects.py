"""Compares a cell before and after a change."""

from collections.abc import Collection, Iterator

from lockprobe.diagnosis.contents import content
from lockprobe.diagnosis.wording import listing, plural, sample_rows, step_name
from lockprobe.jobs.check.judge import judge_cell
from lockprobe.jobs.remedies.problems import problems_in
from lockprobe.model.names import Outcome
from lockprobe.model.remedies import EffectKind, Problem, SideEffect
from lockprobe.model.results import Cell, Status, StepResult, WaitEnd
from lockprobe.model.scenario import Scenario

_RAN = (Outcome.OK, Outcome.BLOCKED)
_NO_FAULT_OF_ITS_OWN = (*_RAN, Outcome.ABORTED, Outcome.NOT_RUN)
_REFUSALS = (Outcome.SERIALIZATION, Outcome.DUPLICATE_KEY, Outcome.FOREIGN_KEY)


def failure(problem: Problem, before: Cell, after: Cell) -> str | None:
    """Why the problem does not count as cured. A deadlock may give way to a wait."""
    moved = () if problem.is_deadlock else new_waits(before, after)
    harms = [*new_errors(before, after), *(f"the wait only moves: {text}" for text in moved)]
    for ending in after.endings:
        steps = [ending.steps[number - 1] for number in problem.steps if ending.steps]
        sessions = {step.session for step in steps}
        if any(
            each.outcome is Outcome.DEADLOCK for each in ending.steps if each.session in sessions
        ):
            return "it still deadlocks" if problem.is_deadlock else "the wait becomes a deadlock"
        if not problem.is_deadlock and steps and steps[0].waits:
            return "it still waits"
        if not problem.is_deadlock and steps and steps[0].outcome is not Outcome.OK:
            harms.append(f"its outcome is {steps[0].outcome}")
    return next(iter(harms), None)


def side_effects(
    changed: Scenario, before: Cell, after: Cell, aims: Collection[int]
) -> Iterator[SideEffect]:
    """`aims` are the steps that the change is meant to free."""
    found = {
        EffectKind.NEW_ERROR: new_errors(before, after),
        EffectKind.NEW_WAIT: new_waits(before, after),
        EffectKind.ROWS: _other_rows(before, after),
        EffectKind.LOST_PROTECTION: _lost_protection(changed, before, after, aims),
    }
    for kind, texts in found.items():
        yield from (SideEffect(kind, before, text) for text in dict.fromkeys(texts))


def new_errors(before: Cell, after: Cell) -> Iterator[str]:
    if after.status is not Status.RAN:
        yield f"it could not run: {after.reason}"
    known = _errors(before)
    for (session, outcome), step in _errors(after).items():
        if outcome is Outcome.UNKNOWN:
            yield f"{_name(step, before)} has no known outcome: {step.reason}"
        elif (session, outcome) not in known:
            said = f": {step.error.message}" if step.error and outcome is Outcome.ERROR else ""
            yield f"{_name(step, before)} now fails with {outcome}{said}"


def new_waits(before: Cell, after: Cell) -> Iterator[str]:
    known = _waits(before)
    # What is left of a deadlock that is gone counts as new.
    freed = _deadlocked(before) - _deadlocked(after)
    for number, step in _waits(after).items():
        if number not in known or number in freed:
            blockers = listing(wait.blocker for wait in step.waits)
            stuck = any(wait.end is WaitEnd.NEVER for wait in step.waits)
            yield f"{_name(step, before)} waits for {blockers}{', to the end' * stuck}"


def _other_rows(before: Cell, after: Cell) -> Iterator[str]:
    engine = before.server.engine
    for old, new in zip(before.steps, after.steps, strict=False):
        if not _has_ended(old) and _has_ended(new) and new.rows == ():
            yield f"{_name(old, before)} returns no rows"
        if not (_has_ended(old) and _has_ended(new)):
            continue
        if old.rows is not None and content(old, engine) != content(new, engine):
            rows = f"{sample_rows(new.rows or ())} instead of {sample_rows(old.rows)}"
            yield f"{_name(old, before)} returns {rows}"
        if None not in (old.affected, new.affected) and old.affected != new.affected:
            count = plural(new.affected or 0, "row")
            yield f"{_name(old, before)} changes {count} instead of {old.affected:,}"


def _lost_protection(
    changed: Scenario, before: Cell, after: Cell, aims: Collection[int]
) -> Iterator[str]:
    """What the server used to hold back or refuse, and what the scenario says must not happen."""
    errors, waiters = _errors(after), {step.session for step in _waits(after).values()}
    for old, new in zip(before.steps, after.steps, strict=False):
        if new.outcome not in _RAN:
            continue
        if old.outcome in _REFUSALS and (old.session, old.outcome) not in errors:
            yield f"{_name(old, before)} is no longer refused with {old.outcome}"
        elif old.waits and old.number not in aims and old.session not in waiters:
            yield f"{_name(old, before)} no longer waits for {old.waits[0].blocker}"
    for difference in judge_cell(changed, after).differences:
        olds = [before.steps[step.number - 1] for step in difference.steps]
        is_bond = len(olds) > 1 and all(step.outcome is not Outcome.DEADLOCK for step in olds)
        if is_bond and [step.rows for step in olds] != [step.rows for step in difference.steps]:
            yield f"expected {difference.expected}, but {difference.observed}"


def _errors(cell: Cell) -> dict[tuple[str, Outcome], StepResult]:
    """By session, since an error that only comes a step sooner is not a new one."""
    steps = (step for ending in cell.endings for step in reversed(ending.steps))
    return {
        (step.session, step.outcome): step
        for step in steps
        if step.outcome not in _NO_FAULT_OF_ITS_OWN
    }


def _waits(cell: Cell) -> dict[int, StepResult]:
    return {step.number: step for ending in cell.endings for step in ending.steps if step.waits}


def _deadlocked(cell: Cell) -> set[int]:
    problems = (problem for ending in cell.endings for problem in problems_in(ending))
    return {number for problem in problems if problem.is_deadlock for number in problem.steps}


def _has_ended(step: StepResult) -> bool:
    return step.outcome in _RAN and all(wait.end is not WaitEnd.NEVER for wait in step.waits)


def _name(step: StepResult, before: Cell) -> str:
    return step_name(before.steps[step.number - 1], before.server.engine)
