"""Finds what went wrong in a play, and says whether the scenario foresaw it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from lockprobe.jobs.check.judge import ROLLED_BACK, broken_invariants, may_end_with
from lockprobe.jobs.explore.footprints import Dependencies
from lockprobe.model.exploration import FindingKind
from lockprobe.model.names import Outcome
from lockprobe.model.programs import owner
from lockprobe.model.results import Cell
from lockprobe.model.scenario import Scenario
from lockprobe.model.script import AFTER, BoundStep, Guards, Script, StepId
from lockprobe.model.verdicts import Difference
from lockprobe.runner.outcomes import after_results
from lockprobe.runner.stepping.standing import standing_cycles
from lockprobe.runner.stepping.trace import Trace


@dataclass(frozen=True)
class FindingKey:
    kind: FindingKind
    is_expected: bool


@dataclass(frozen=True)
class FindingClassifier:
    """One expected finding excuses its mirror image, but not another of its kind elsewhere."""

    scenario: Scenario
    cell: Cell
    script: Script
    schema: Dependencies

    def keys(self, trace: Trace) -> Iterator[tuple[FindingKey, StepId]]:
        """Each with the step in which it shows, or with a name that is no step's."""
        # The steps of a standing cycle can expect only to be blocked, which excuses no deadlock.
        yield from ((FindingKey(FindingKind.DEADLOCK, False), id) for id in standing_cycles(trace))
        for id, execution in trace.executions.items():
            step, error = execution.step, execution.error_kind
            if error is Outcome.DEADLOCK or execution.cycle:
                waiters = (each.waiter for each in execution.cycle or execution.waited_on_by)
                yield self._key(FindingKind.DEADLOCK, Outcome.DEADLOCK, [step, *waiters]), id
            elif error is Outcome.SERIALIZATION:
                yield self._key(FindingKind.SERIALIZATION, error, self._kin(step)), id
            if execution.waits:
                yield self._key(FindingKind.WAIT, Outcome.BLOCKED, self._kin(step)), id
        for broken in self.broken_invariants(trace):
            yield FindingKey(FindingKind.INVARIANT, False), (AFTER, -broken.where.line)
        if trace.is_finished and not _was_rolled_back(trace):
            for program in (each for each in trace.programs if each.exit_code):
                yield FindingKey(FindingKind.PROGRAM_FAILED, False), (program.session, 0)

    def broken_invariants(self, trace: Trace) -> list[Difference]:
        if not is_judged(trace):
            return []
        after = after_results(self.script, trace, Guards())
        return list(broken_invariants(self.scenario, replace(self.cell, after=after)))

    def _key(self, kind: FindingKind, outcome: Outcome, steps: list[BoundStep]) -> FindingKey:
        numbers = [step.number for step in steps]
        if self.scenario.programs:  # In another order, a statement belongs to no one step.
            names = {owner(step.session) for step in steps}
            numbers = [step.number for step in self.scenario.steps if step.session in names]
        return FindingKey(kind, may_end_with(self.scenario, self.cell, outcome, numbers))

    def _kin(self, step: BoundStep) -> list[BoundStep]:
        """The steps that may be on the same tables. A COMMIT is on all of its session's."""
        own = self._tables(step)
        return [step, *(each for each in self.script.steps if own & self._tables(each))]

    def _tables(self, step: BoundStep) -> set[str]:
        session = (each for each in self.script.steps if each.session == step.session)
        return self.schema.tables(step.with_stand_in("NULL")) or {
            table for each in session for table in self.schema.tables(each.with_stand_in("NULL"))
        }


def is_judged(trace: Trace) -> bool:
    return trace.after is not None and not _was_rolled_back(trace)


def _was_rolled_back(trace: Trace) -> bool:
    """Then that is the finding, whatever the rows and the exit codes are."""
    return any(each.error_kind in ROLLED_BACK for each in trace)
