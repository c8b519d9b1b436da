"""Finds the deadlocks, serialization failures and waits in a play, and says which were foreseen."""

from collections.abc import Iterator
from dataclasses import dataclass

from lockprobe.jobs.check.judge import may_end_with
from lockprobe.jobs.explore.footprints import Schema
from lockprobe.model.exploration import FindingKind
from lockprobe.model.names import Outcome
from lockprobe.model.results import Cell
from lockprobe.model.scenario import Scenario
from lockprobe.model.script import BoundStep, Script
from lockprobe.runner.stepping.standing import standing_cycles
from lockprobe.runner.stepping.trace import Trace


@dataclass(frozen=True)
class FindingKey:
    kind: FindingKind
    is_expected: bool


@dataclass(frozen=True)
class FindingClassifier:
    """One expected mishap excuses its mirror image, but not another of its kind elsewhere."""

    scenario: Scenario
    cell: Cell
    script: Script
    schema: Schema

    def keys(self, trace: Trace) -> Iterator[tuple[FindingKey, int]]:
        """Each with the step in which it shows."""
        for number in standing_cycles(trace):
            # Its steps can expect nothing but to be blocked, which excuses no deadlock.
            yield FindingKey(FindingKind.DEADLOCK, is_expected=False), number
        for number, execution in trace.executions.items():
            error = execution.error_kind
            if error is Outcome.DEADLOCK or execution.cycle:
                cycle = [
                    number,
                    *(each.waiter.number for each in execution.cycle or execution.waited_on_by),
                ]
                yield (
                    FindingKey(FindingKind.DEADLOCK, self._expects(Outcome.DEADLOCK, cycle)),
                    number,
                )
            elif error is Outcome.SERIALIZATION:
                yield (
                    FindingKey(
                        FindingKind.SERIALIZATION, self._expects(error, self._kin(execution.step))
                    ),
                    number,
                )
            if execution.waits:
                yield (
                    FindingKey(
                        FindingKind.WAIT, self._expects(Outcome.BLOCKED, self._kin(execution.step))
                    ),
                    number,
                )

    def _expects(self, outcome: Outcome, numbers: list[int]) -> bool:
        return may_end_with(self.scenario, self.cell, outcome, numbers)

    def _kin(self, step: BoundStep) -> list[int]:
        """The steps that may be on the same tables. A COMMIT is on all of its session's."""
        own = self._tables(step)
        return [
            each.number for each in self.script.steps if each is step or own & self._tables(each)
        ]

    def _tables(self, step: BoundStep) -> set[str]:
        engine = self.cell.server.engine
        session = (each for each in self.script.steps if each.session == step.session)
        return self.schema.named_in(step, engine) or {
            table for each in session for table in self.schema.named_in(each, engine)
        }
