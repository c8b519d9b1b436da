"""Follows each wait from when it is first seen to the step that ends it."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from lockprobe.engines.cycles import on_cycles
from lockprobe.engines.protocol import OUTSIDER, WaitEdge
from lockprobe.model.locks import Lock
from lockprobe.model.names import Outcome
from lockprobe.model.results import WaitEnd
from lockprobe.model.script import BoundStep
from lockprobe.runner.stepping.trace import Execution, ObservedWait, Trace

_GIVING_UP = (Outcome.DEADLOCK, Outcome.LOCK_TIMEOUT, Outcome.STATEMENT_TIMEOUT)
_OUTSIDER = "It waited for a connection that is not one of the scenario's."


class WaitTracker:
    def __init__(
        self, trace: Trace, names: dict[int, str], describe: Callable[[WaitEdge], Lock]
    ) -> None:
        self._latest = trace.latest
        self._trace = trace
        self._names = names
        self._describe = describe
        self._open: list[ObservedWait] = []
        self._active: set[str] = set()
        self._victims: set[str] = set()
        self._fleeting: list[WaitEdge] = []
        self._inferred: list[WaitEdge] = []
        self._ended_pause: str | None = None

    @property
    def has_waits(self) -> bool:
        return bool(self._open)

    def note_activity(self, session: str) -> None:
        self._active.add(session)

    def note_end_of_pause(self, session: str) -> None:
        self._ended_pause = session

    def settle(self, edges: Sequence[WaitEdge]) -> None:
        """Takes the complete list of waits at a moment when nothing is running."""
        current = [each for edge in _nearest(edges) for each in self._record(edge)]
        over = [each for each in self._open if each not in current]
        # A statement that was woken may let go of one lock on its way to waiting for the next.
        self._active |= {each.waiter.session for each in over}
        if self._ended_pause and not self._was_freed(self._ended_pause):
            self._latest[self._ended_pause].gave_up = True
        for wait in (*over, *self.record_unsettled()):
            self._close(wait)
        now, last_step = len(self._trace.history), self._last_step()
        for wait in current:
            wait.last_step = last_step
            wait.settled = range(wait.settled.start or now, now + 1)
        self._open, self._fleeting, self._inferred, self._ended_pause = current, [], [], None
        self._active.clear()
        self._victims.clear()

    def keep(self, edges: Sequence[WaitEdge]) -> None:
        """Records waits that never settled, because the statement gave up first."""
        for edge in _nearest(edges):
            execution = self._latest[self._names[edge.waiter]]
            known = {each.blocker for each in self._open if each.waiter is execution.step}
            if self._names.get(edge.blocker or OUTSIDER) not in known:
                self._open += [each for each in self._record(edge) if each not in self._open]

    def infer(self, edges: Sequence[WaitEdge]) -> None:
        """Waits whose blockers were looked up only after the statement gave up."""
        self._inferred += edges

    def note_fleeting(self, edges: Sequence[WaitEdge]) -> None:
        """Waits of a statement that has ended, which were over before all came to rest."""
        self._fleeting += edges

    def record_unsettled(self) -> list[ObservedWait]:
        """The inferred waits, and the fleeting ones of a statement that has no others."""
        if not (self._inferred or self._fleeting):
            return []
        edges = self._without_latecomers()
        told = {each.waiter for each in edges}
        edges += (each for each in self._with_releasers() if each.waiter not in told)
        found = [each for edge in _nearest(edges) for each in self._record(edge)]
        for wait in found:
            execution = self._latest[wait.waiter.session]
            execution.gave_up |= not (wait.blocker in self._active or execution.was_granted)
        return found

    def record_deadlock(self, victim: Execution, links: Sequence[WaitEdge]) -> None:
        self._victims.add(victim.step.session)
        victim.gave_up = True
        if not links:
            victim.cycle = [each for each in self._open if each.waiter is victim.step]
            victim.waited_on_by = self._leading_to(victim.step.session)
            return
        cycle = [self._link(victim, link) for link in links]
        start = next(place for place, each in enumerate(cycle) if each.waiter is victim.step)
        victim.cycle = cycle[start:] + cycle[:start]

    def _was_freed(self, session: str) -> bool:
        """A blocker that times out may be slower to answer than the statement that this frees."""
        blockers = {each.blocker for each in self._open if each.waiter.session == session}
        behind = {each.waiter.session for each in self._leading_to(session)}
        return bool(blockers) and blockers <= self._active - behind

    def _without_latecomers(self) -> list[WaitEdge]:
        """A session that moved may have got the lock since. One that stood still had it."""
        edges = [
            edge
            for edge in _nearest(self._inferred)
            # A look at the wait itself wins.
            if not any(
                each.blocker == self._names[edge.blocker or OUTSIDER]
                or each.lock.same_as(edge.lock)
                for each in self._open
                if each.waiter.session == self._names[edge.waiter]
            )
        ]
        sure = [each for each in edges if self._names[each.blocker or OUTSIDER] not in self._active]
        return [
            edge
            for edge in edges
            if edge in sure
            or not any(each.waiter == edge.waiter and each.lock.same_as(edge.lock) for each in sure)
        ]

    def _with_releasers(self) -> list[WaitEdge]:
        edges = []
        for edge in _nearest(self._fleeting):
            named = {edge.blocker} if edge.blocker else edge.suspects
            # Only a session that has run since can have let go. If none has, it was an outsider.
            suspects = frozenset(each for each in named if self._names[each] in self._active)
            # The victim's cycle tells of a wait that needed only its rollback.
            if any(self._names[each] in self._victims for each in suspects):
                continue
            if edge.blocker or len(suspects) == 1:
                edges.append(replace(edge, blocker=min(suspects or named), suspects=frozenset()))
            elif suspects:
                edges.append(replace(edge, suspects=suspects))
        return [each for each in edges if not self._latest[self._names[each.waiter]].waits]

    def _record(self, edge: WaitEdge) -> list[ObservedWait]:
        execution = self._latest[self._names[edge.waiter]]
        if edge.blind_spot or edge.blocker == OUTSIDER:
            execution.unexplained = edge.blind_spot or _OUTSIDER
            return []
        suspects = sorted(self._names[each] for each in edge.suspects or [edge.blocker or OUTSIDER])
        found = []
        for name in suspects:
            wait = self._continued(execution, name, edge.lock)
            if wait is None:
                wait = self._observe(execution, name, self._describe(edge))
                wait.rivals, wait.certain = frozenset(suspects) - {name}, not edge.suspects
                wait.alone = False
            if wait not in execution.waits:
                execution.waits.append(wait)
            wait.prepared = bool(edge.prepared)
            wait.alone |= len(suspects) == 1
            found.append(wait)
        return found

    def _continued(self, execution: Execution, blocker: str, lock: Lock) -> ObservedWait | None:
        for each in self._open:
            if each.waiter is execution.step and each.blocker == blocker:
                # A blocker that was ahead in the queue has got the lock, perhaps on a new version.
                is_promoted = each.lock.queued and not lock.queued
                if (is_promoted and each.lock.subject == lock.subject) or each.lock.same_as(lock):
                    return each
        return None

    def _link(self, victim: Execution, link: WaitEdge) -> ObservedWait:
        execution = self._latest[self._names[link.waiter]]
        blocker = self._names[link.blocker or OUTSIDER]
        for each in self._open:
            # PostgreSQL's report names the row of the victim's wait only.
            same_lock = each.lock.same_as(link.lock) or not (link.lock.table or link.lock.name)
            if each.waiter is execution.step and each.blocker == blocker and same_lock:
                return each
        wait = self._observe(execution, blocker, link.lock)
        # A survivor that needed only the victim's rollback does not count as blocked.
        if execution is victim or not (blocker == victim.step.session or execution.waits):
            execution.waits.append(wait)
        self._open.append(wait)
        return wait

    def _leading_to(self, session: str) -> list[ObservedWait]:
        found: list[ObservedWait] = []
        reached = [session]
        for blocker in reached:
            for each in self._open:
                if each.blocker == blocker and each.waiter.session not in reached:
                    found.append(each)
                    reached.append(each.waiter.session)
        return found

    def _last_step(self) -> BoundStep:
        return next(reversed(self._trace.executions.values())).step

    def _observe(self, execution: Execution, blocker: str, lock: Lock) -> ObservedWait:
        history = self._trace.history
        mark = execution.landed_mark or len(history)
        return ObservedWait(execution.step, blocker, lock, history, mark)

    def _close(self, wait: ObservedWait) -> None:
        wait.end_step = self._last_step()
        execution = self._trace[wait.waiter]
        # A statement may be freed from this wait, only to fail in its next.
        went_on = any(each.mark > wait.mark for each in execution.waits)
        was_freed = went_on and wait not in execution.cycle and wait.blocker in self._active
        gave_up = execution.gave_up or execution.error_kind in _GIVING_UP
        if gave_up and not was_freed:
            wait.end = WaitEnd.FAILED
            return
        wait.end = WaitEnd.RELEASED
        if wait.blocker in self._active:
            wait.released_by = self._latest[wait.blocker].step
        elif wait.prepared:
            wait.released_by = wait.end_step


def _nearest(edges: Sequence[WaitEdge]) -> list[WaitEdge]:
    """One block for each pair.

    Those ahead in the queue count only if no holder is in the way, or if they are part of a cycle.
    """
    if len(edges) < 2:
        return list(edges)
    held_up = {edge.waiter for edge in edges if not edge.lock.queued}
    pairs = {(edge.waiter, edge.blocker) for edge in edges if not edge.lock.queued}
    cyclic = on_cycles(edges) if len(pairs) < len(edges) else []
    wanted = (
        edge
        for edge in edges
        if not (edge.lock.queued and edge.waiter in held_up)
        or ((edge.waiter, edge.blocker) not in pairs and edge in cyclic)
    )
    return list({(edge.waiter, edge.blocker, edge.suspects): edge for edge in wanted}.values())
