"""Finds the cycles of waits that the server left standing, and that only a timeout would end."""

from collections.abc import Sequence

from lockprobe.model.script import StepId
from lockprobe.runner.stepping.trace import ObservedWait, Trace


def standing_cycles(
    trace: Trace, *, suspects_too: bool = False
) -> dict[StepId, list[ObservedWait]]:
    """By the step that closed each. Its own wait comes first."""
    waits = [
        each
        for execution in trace
        for each in execution.waits
        if each.settled and not each.prepared and (each.certain or suspects_too)
    ]
    waits.sort(key=lambda each: (each.settled[0], trace[each.waiter].mark))
    cycles: dict[StepId, list[ObservedWait]] = {}
    for place, closer in enumerate(waits):
        ongoing = [each for each in waits[:place] if closer.settled[0] in each.settled]
        if way_back := _path(closer.blocker, closer.waiter.session, ongoing):
            cycles.setdefault(closer.waiter.id, [closer, *way_back])
    return cycles


def _path(start: str, goal: str, waits: Sequence[ObservedWait]) -> list[ObservedWait]:
    """The shortest chain of waits from one session to another."""
    paths: dict[str, list[ObservedWait]] = {start: []}
    reached = [start]
    for session in reached:
        for each in waits:
            if each.waiter.session == session and each.blocker not in paths:
                paths[each.blocker] = [*paths[session], each]
                reached.append(each.blocker)
    return paths.get(goal, [])
