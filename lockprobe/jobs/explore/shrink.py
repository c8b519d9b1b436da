"""Cuts an order down to the steps that its finding needs."""

from collections.abc import Callable, Sequence

from lockprobe.model.names import Outcome
from lockprobe.model.script import BoundStep, Saved, StepId
from lockprobe.runner.script_runner import ScriptRunner
from lockprobe.runner.stepping.trace import Trace


def shrink(
    runner: ScriptRunner, witness: Trace, shows_it: Callable[[Trace], bool]
) -> list[BoundStep]:
    """No single step of the result can be left out."""
    order = [execution.step for execution in witness]
    broken = _broken(witness)
    is_shorter = True
    while is_shorter:
        is_shorter = False
        for step in reversed(order):
            rest = [each for each in order if each is not step]
            if _is_self_contained(rest):
                trace = runner.play(rest)
                if (
                    shows_it(trace)
                    and _broken(trace) <= broken
                    and len(trace.executions) == len(rest)
                ):
                    order, is_shorter = rest, True
    return order


def _broken(trace: Trace) -> set[StepId]:
    return {id for id, each in trace.executions.items() if each.error_kind is Outcome.ERROR}


def _is_self_contained(order: Sequence[BoundStep]) -> bool:
    saved = set()
    for step in order:
        if any(isinstance(part, Saved) and part.name not in saved for part in step.parts):
            return False
        saved.add(step.save)
    return bool(order)
