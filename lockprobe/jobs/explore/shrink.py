"""Cuts an order down to the steps and the switches that its finding needs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from lockprobe.jobs.explore.budget import SearchBudget
from lockprobe.model.names import Outcome
from lockprobe.model.script import BoundStep, Saved, StepId
from lockprobe.runner.script_runner import ScriptRunner
from lockprobe.runner.stepping.trace import Trace
from lockprobe.sql.statement import split

Steps = list[BoundStep]


@dataclass(frozen=True)
class Shrinker:
    runner: ScriptRunner
    budget: SearchBudget
    shows_it: Callable[[Trace], bool]

    def whole(self, witness: Trace) -> Steps:
        steps = {step.id: step for step in self.runner.script.steps}
        return [steps[id] for id in witness.executions]

    def fewest_steps(self, witness: Trace, culprit: StepId) -> Steps:
        """No single step of the result can be left out, unless the budget ran out."""
        execution = witness.executions[culprit]
        enough = execution.landed_mark or len(witness.history)
        order = [step for step in self.whole(witness) if witness[step].mark <= enough]
        return self._drop_steps(order, witness, lambda step, rest: True)

    def fewest_switches(self, witness: Trace) -> Steps:
        """For a broken invariant, which leaving out a step could break by itself."""
        order = self.whole(witness)
        while merged := next((each for each in _merges(order) if self._works(each, witness)), None):
            order = merged
        return self._drop_steps(order, witness, self._is_idle)

    def _drop_steps(
        self, order: Steps, witness: Trace, may_go: Callable[[BoundStep, Steps], bool]
    ) -> Steps:
        is_shorter = True
        while is_shorter:
            is_shorter = False
            for step in reversed(order):
                rest = [each for each in order if each is not step]
                if self._works(rest, witness) and may_go(step, rest):
                    order, is_shorter = rest, True
        return order

    def _is_idle(self, step: BoundStep, rest: Steps) -> bool:
        """Without it the sessions still keep the invariant if they run one after another."""
        statements = split(step.text, self.runner.engine.server.engine)
        if any(each.is_framing or each.locking_clauses for each in statements):
            return False
        sessions = list(dict.fromkeys(each.session for each in rest))
        trace = self._play(sorted(rest, key=lambda each: sessions.index(each.session)))
        return trace is not None and trace.is_finished and not self.shows_it(trace)

    def _works(self, order: Steps, witness: Trace) -> bool:
        trace = self._play(order)
        return (
            trace is not None
            and [each.step for each in trace] == order
            and _broken(trace) <= _broken(witness)
            and self.shows_it(trace)
        )

    def _play(self, order: Steps) -> Trace | None:
        script = self.runner.script
        if self.budget.is_spent or not (order and _is_self_contained([*order, *script.after])):
            return None
        self.budget.runs += 1
        return self.runner.play(order, with_after=True)


def _merges(order: Steps) -> Iterator[Steps]:
    """Each way to swap two neighbouring turns so that there are fewer."""
    turns = [list(steps) for _, steps in groupby(order, lambda step: step.session)]
    for at in range(len(turns) - 1):
        swapped = [*turns[:at], turns[at + 1], turns[at], *turns[at + 2 :]]
        sessions = [turn[0].session for turn in swapped]
        if len(list(groupby(sessions))) < len(turns):
            yield [step for turn in swapped for step in turn]


def _broken(trace: Trace) -> set[StepId]:
    return {id for id, each in trace.executions.items() if each.error_kind is Outcome.ERROR}


def _is_self_contained(order: Sequence[BoundStep]) -> bool:
    saved = set()
    for step in order:
        if any(isinstance(part, Saved) and part.name not in saved for part in step.parts):
            return False
        saved.add(step.save)
    return True
