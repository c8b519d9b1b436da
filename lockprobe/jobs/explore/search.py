"""Walks the tree of orders on the real server, one order from each class of equivalent ones.

This is a search with sleep sets. Once a step has been tried first at some point, it sleeps in the
sibling branches until a step that it depends on has run: before that, running it would only give
an order that was covered already.
"""

import heapq
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import count

from lockprobe.jobs.explore.independence import Independence, Moment
from lockprobe.model.script import BoundStep
from lockprobe.runner.script_runner import ScriptRunner
from lockprobe.runner.stepping.trace import Trace

# Where the server decides a race, an order may take several tries to fall the same way again.
_MOST_TRIES = 10


@dataclass(frozen=True, order=True)
class _Branch:
    switches: int
    """How often it leaves a session that could have gone on. Most faults need only one or two."""
    serial: int
    start: tuple[BoundStep, ...] = field(compare=False)
    asleep: frozenset[BoundStep] = field(compare=False)
    tries: int = 1


class Search:
    def __init__(self, runner: ScriptRunner, independence: Independence) -> None:
        self.lost_branches = 0
        """Those whose start could not be played again, because the server decided a race."""
        self._runner = runner
        self._independence = independence
        self._serials = count()
        self._frontier = [self._branch(0, (), frozenset())]

    @property
    def is_exhausted(self) -> bool:
        return not self._frontier

    def traces(self) -> Iterator[Trace]:
        while self._frontier:
            branch = heapq.heappop(self._frontier)
            walk = _Walk(branch, self._independence)
            trace = self._runner.play(self._runner.script.steps, scheduler=walk.watching)
            if walk.is_lost and branch.tries < _MOST_TRIES:
                heapq.heappush(self._frontier, replace(branch, tries=branch.tries + 1))
            elif walk.is_lost:
                self.lost_branches += 1
            for sibling in walk.siblings:
                heapq.heappush(self._frontier, self._branch(*sibling))
            if self._independence.learn_from(trace):
                self._frontier, self.lost_branches = [self._branch(0, (), frozenset())], 0
            yield trace

    def _branch(
        self, switches: int, start: tuple[BoundStep, ...], asleep: frozenset[BoundStep]
    ) -> _Branch:
        return _Branch(switches, next(self._serials), start, asleep)


class _Walk:
    """Schedules one run: the branch's start, then the same session for as long as it can go on."""

    def __init__(self, branch: _Branch, independence: Independence) -> None:
        self.siblings: list[tuple[int, tuple[BoundStep, ...], frozenset[BoundStep]]] = []
        self.is_lost = False
        self._branch = branch
        self._independence = independence
        self._asleep = branch.asleep
        self._sent: list[BoundStep] = []
        self._trace = Trace()

    def watching(self, trace: Trace) -> "_Walk":
        self._trace = trace
        return self

    def choose(self, ready: Mapping[str, BoundStep], waiting: Collection[str]) -> str | None:
        step: BoundStep | None
        if len(self._sent) < len(self._branch.start):
            step = ready.get(self._branch.start[len(self._sent)].session)
            self.is_lost = step is None
        else:
            awake = [each for each in ready.values() if each not in self._asleep]
            step = self._go_on(awake, someone_waits=bool(waiting))
        if step is None:
            return None
        self._sent.append(step)
        return step.session

    def _go_on(self, awake: list[BoundStep], *, someone_waits: bool) -> BoundStep | None:
        is_invisible = self._independence.is_invisible
        if not awake or any(map(is_invisible, awake)):
            return next(filter(is_invisible, awake), None)
        current = next(
            (step.session for step in reversed(self._sent) if not is_invisible(step)), None
        )
        awake.sort(key=lambda step: step.session != current)
        latest = self._trace.latest
        moment = Moment([name for name in latest if latest[name].in_transaction], someone_waits)

        def still_asleep(place: int) -> frozenset[BoundStep]:
            sleepers = (*self._asleep, *awake[:place])
            return frozenset(
                each for each in sleepers if self._independence.commute(each, awake[place], moment)
            )

        switches = self._branch.switches + (awake[0].session == current)
        for place in range(1, len(awake)):
            self.siblings.append((switches, (*self._sent, awake[place]), still_asleep(place)))
        self._asleep = still_asleep(0)
        return awake[0]
