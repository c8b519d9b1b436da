"""Compares a cell before and after a change."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from lockprobe.diagnosis.contents import content
from lockprobe.diagnosis.wording import listing, main_verb, plural, sample_rows, step_name
from lockprobe.jobs.check.judge import broken_invariants, judge_cell
from lockprobe.jobs.remedies.patch import Patch
from lockprobe.jobs.remedies.problems import broken_cases, cases_in
from lockprobe.model.names import Outcome
from lockprobe.model.remedies import EffectKind, Problem, ProblemKind, SideEffect
from lockprobe.model.results import Cell, Status, StepResult, WaitEnd
from lockprobe.model.scenario import Scenario

_RAN = (Outcome.OK, Outcome.BLOCKED)
_NO_FAULT_OF_ITS_OWN = (*_RAN, Outcome.ABORTED, Outcome.NOT_RUN)
_REFUSALS = (Outcome.SERIALIZATION, Outcome.DUPLICATE_KEY, Outcome.FOREIGN_KEY)


@dataclass(frozen=True)
class StepChange:
    """Steps go by their numbers in the user's file, though the patch may have added some."""

    scenario: Scenario
    patch: Patch
    before: Cell
    after: Cell
    gives_up: str | None = None
    """The session that is meant to end its wait with a timeout."""

    def failure(self, problem: Problem) -> str | None:
        """Why the problem does not count as cured. All but a wait may give way to a wait."""
        is_wait = problem.kind is ProblemKind.WAIT
        moved = self._new_waits() if is_wait else ()
        harms = [*self.harms(), *(f"the wait only moves: {text}" for text in moved)]
        sessions = {self.before.steps[number - 1].session for number in problem.steps}
        for ending in (each for each in self.after.endings if each.steps):
            if any(step.is_deadlocked for step in ending.steps if step.session in sessions):
                was = problem.kind.replace("_", " ")
                return (
                    "it still deadlocks" if problem.is_deadlock else f"the {was} becomes a deadlock"
                )
            if problem.kind is ProblemKind.INVARIANT and not self._holds(ending):
                return "it is still broken"
            for number in () if problem.is_deadlock else problem.steps:
                step = ending.steps[self.patch.numbers[number - 1] - 1]
                if is_wait and self._is_cut_short(step, ending):
                    continue
                if is_wait and step.waits:
                    return "it still waits"
                if step.outcome not in _RAN:
                    harms.append(f"its outcome is {step.outcome}")
        return next(iter(harms), None)

    def harms(self) -> Iterator[str]:
        yield from self._new_errors(but=self.gives_up)
        yield from self._newly_broken()

    def side_effects(self, aims: Collection[int]) -> Iterator[SideEffect]:
        """`aims` are the steps that the change is meant to free."""
        found = {
            EffectKind.NEW_ERROR: self._new_errors(),
            EffectKind.NEW_WAIT: self._new_waits(),
            EffectKind.ROWS: self._other_rows(),
            EffectKind.LOST_PROTECTION: self._lost_protection(aims),
            EffectKind.ISOLATION: self._pinned_along(),
        }
        for kind, texts in found.items():
            yield from (SideEffect(kind, self.before, text) for text in dict.fromkeys(texts))

    def _holds(self, ending: Cell) -> bool:
        return not any(broken_invariants(self.patch.scenario, ending))

    def _newly_broken(self) -> Iterator[str]:
        if _is_broken(self.patch.scenario, self.after) and not _is_broken(
            self.scenario, self.before
        ):
            yield "it breaks an invariant"

    def _is_cut_short(self, step: StepResult, ending: Cell) -> bool:
        """It is the one that gave up, or it waited for that one alone."""
        if (self.gives_up, Outcome.LOCK_TIMEOUT) not in _errors(ending):
            return False
        return step.session == self.gives_up or all(
            wait.blocker == self.gives_up and wait.lock.queued for wait in step.waits
        )

    def _new_errors(self, but: str | None = None) -> Iterator[str]:
        if self.after.status is not Status.RAN:
            yield f"it could not run: {self.after.reason}"
        known = {*_errors(self.before), (but, Outcome.LOCK_TIMEOUT)}
        for (session, outcome), step in _errors(self.after).items():
            if outcome is Outcome.UNKNOWN:
                yield f"{self._name(step)} has no known outcome: {step.reason}"
            elif (session, outcome) not in known:
                said = f": {step.error.message}" if step.error and outcome is Outcome.ERROR else ""
                yield f"{self._name(step)} now fails with {outcome}{said}"

    def _new_waits(self) -> Iterator[str]:
        # What is left of a deadlock that is gone counts as new.
        still = set(map(self.patch.old_number, _deadlocked(self.after)))
        known = _waits(self.before).keys() - (_deadlocked(self.before) - still)
        for number, step in _waits(self.after).items():
            if self.patch.old_number(number) not in known:
                blockers = listing(wait.blocker for wait in step.waits)
                stuck = any(wait.end is WaitEnd.NEVER for wait in step.waits)
                yield f"{self._name(step)} waits for {blockers}{', to the end' * stuck}"

    def _other_rows(self) -> Iterator[str]:
        engine = self.before.server.engine
        for old, new in self._pairs():
            if not _has_ended(old) and _has_ended(new) and new.rows == ():
                yield f"{self._name(new)} returns no rows"
            if not (_has_ended(old) and _has_ended(new)):
                continue
            # An order that the old query did not ask for is no change.
            as_asked = replace(new, sql=old.sql)
            if old.rows is not None and content(old, engine) != content(as_asked, engine):
                rows = f"{sample_rows(new.rows or ())} instead of {sample_rows(old.rows)}"
                yield f"{self._name(new)} returns {rows}"
            if None not in (old.affected, new.affected) and old.affected != new.affected:
                count = plural(new.affected or 0, "row")
                yield f"{self._name(new)} changes {count} instead of {old.affected:,}"

    def _lost_protection(self, aims: Collection[int]) -> Iterator[str]:
        """What the server used to hold back or refuse, and what the scenario says must not be."""
        yield from self._newly_broken()
        errors = _errors(self.after)
        old_waiters, waiters = (
            {step.session for step in _waits(cell).values()} for cell in (self.before, self.after)
        )
        for old, new in self._pairs():
            if new.outcome not in _RAN:
                continue
            is_aim = old.number in aims
            if old.outcome in _REFUSALS and (old.session, old.outcome) not in errors:
                is_upsert = is_aim and old.outcome is Outcome.DUPLICATE_KEY
                # A session that now waits its turn is kept from the same mistake by a lock.
                if not is_upsert and old.session not in waiters - old_waiters:
                    yield f"{self._name(new)} is no longer refused with {old.outcome}"
            elif old.waits and not is_aim and old.session not in waiters:
                yield f"{self._name(new)} no longer waits for {old.waits[0].blocker}"
        earlier = {new.number: old for old, new in self._pairs()}
        for difference in judge_cell(self.patch.scenario, self.after).differences:
            olds = [earlier[step.number] for step in difference.steps if step.number in earlier]
            is_bond = len(olds) > 1 and all(step.outcome is not Outcome.DEADLOCK for step in olds)
            if is_bond and [step.rows for step in olds] != [step.rows for step in difference.steps]:
                yield f"expected {difference.expected}, but {difference.observed}"

    def _pinned_along(self) -> Iterator[str]:
        for name, settings in self.after.sessions.items():
            is_meant = name in self.patch.pinned
            if not is_meant and settings.isolation is not self.before.sessions[name].isolation:
                yield f"{name} runs at {settings.isolation.sql} too, since it shares that setting"

    def _pairs(self) -> Iterator[tuple[StepResult, StepResult]]:
        kept = (step for step in self.after.steps if step.number in self.patch.numbers)
        return zip(self.before.steps, kept, strict=False)

    def _name(self, step: StepResult) -> str:
        """Of a step that was run after the change."""
        engine = self.before.server.engine
        if number := self.patch.old_number(step.number):
            return step_name(self.before.steps[number - 1], engine)
        return f"{step.session}'s new {main_verb(step.sql, engine)}"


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


def _is_broken(scenario: Scenario, cell: Cell) -> bool:
    return any(case for ending in cell.endings for case in broken_cases(scenario, ending))


def _deadlocked(cell: Cell) -> set[int]:
    problems = (case.problem for ending in cell.endings for case in cases_in(ending))
    return {number for problem in problems if problem.is_deadlock for number in problem.steps}


def _has_ended(step: StepResult) -> bool:
    return step.outcome in _RAN and all(wait.end is not WaitEnd.NEVER for wait in step.waits)
