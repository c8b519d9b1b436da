"""Follows each wait from when it is first seen to the step that ends it."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from lockprobe.engines.cycles import on_cycles
from lockprobe.engines.protocol import OUTSIDER, Block
from lockprobe.model.locks import Lock
from lockprobe.model.names import Outcome
from lockprobe.model.results import WaitEnd
from lockprobe.runner.trace import Attempt, Sighting, Trace

_GIVING_UP = (Outcome.DEADLOCK, Outcome.LOCK_TIMEOUT, Outcome.STATEMENT_TIMEOUT)
_OUTSIDER = "It waited for a connection that is not one of the scenario's."


class Ledger:
    def __init__(
        self, trace: Trace, names: dict[int, str], describe: Callable[[Block], Lock]
    ) -> None:
        self.latest: dict[str, Attempt] = {}
        """Each session's last step to be sent."""
        self._trace = trace
        self._names = names
        self._describe = describe
        self._open: list[Sighting] = []
        self._active: set[str] = set()
        self._victims: set[str] = set()
        self._fleeting: list[Block] = []

    @property
    def has_waits(self) -> bool:
        return bool(self._open)

    def note_activity(self, session: str) -> None:
        self._active.add(session)

    def settle(self, blocks: Sequence[Block]) -> None:
        """Takes the complete list of waits at a moment when nothing is running."""
        current = [each for block in _nearest(blocks) for each in self._record(block)]
        over = [each for each in self._open if each not in current]
        # A statement that was woken may let go of one lock on its way to waiting for the next.
        self._active |= {each.waiter.session for each in over}
        for sighting in (*over, *self._record_fleeting()):
            self._close(sighting)
        now = len(self._trace.history)
        for sighting in current:
            sighting.last_step = next(reversed(self._trace.attempts))
            sighting.settled = range(sighting.settled.start or now, now + 1)
        self._open, self._fleeting = current, []
        self._active.clear()
        self._victims.clear()

    def keep(self, blocks: Sequence[Block]) -> None:
        """Records waits that never settled, because the statement gave up first."""
        for block in _nearest(blocks):
            attempt = self.latest[self._names[block.waiter]]
            known = {each.blocker for each in self._open if each.waiter is attempt.turn}
            if self._names.get(block.blocker or OUTSIDER) not in known:
                self._open += [each for each in self._record(block) if each not in self._open]

    def note_fleeting(self, blocks: Sequence[Block]) -> None:
        """Waits of a statement that has ended, which were over before all came to rest."""
        self._fleeting += blocks

    def record_deadlock(self, victim: Attempt, links: Sequence[Block]) -> None:
        self._victims.add(victim.turn.session)
        victim.gave_up = True
        if not links:
            victim.cycle = [each for each in self._open if each.waiter is victim.turn]
            victim.waited_on_by = self._leading_to(victim.turn.session)
            return
        cycle = [self._link(victim, link) for link in links]
        start = next(place for place, each in enumerate(cycle) if each.waiter is victim.turn)
        victim.cycle = cycle[start:] + cycle[:start]

    def _record_fleeting(self) -> list[Sighting]:
        blocks = []
        for block in _nearest(self._fleeting):
            named = {block.blocker} if block.blocker else block.suspects
            # Only a session that has run since can have let go. If none has, it was an outsider.
            suspects = frozenset(each for each in named if self._names[each] in self._active)
            # The victim's cycle tells of a wait that needed only its rollback.
            if any(self._names[each] in self._victims for each in suspects):
                continue
            if block.blocker or len(suspects) == 1:
                blocks.append(replace(block, blocker=min(suspects or named), suspects=frozenset()))
            elif suspects:
                blocks.append(replace(block, suspects=suspects))
        blocks = [each for each in blocks if not self.latest[self._names[each.waiter]].sightings]
        found = [each for block in _nearest(blocks) for each in self._record(block)]
        for sighting in found:
            self.latest[sighting.waiter.session].gave_up |= sighting.blocker not in self._active
        return found

    def _record(self, block: Block) -> list[Sighting]:
        attempt = self.latest[self._names[block.waiter]]
        if block.blind_spot or block.blocker == OUTSIDER:
            attempt.unexplained = block.blind_spot or _OUTSIDER
            return []
        suspects = sorted(
            self._names[each] for each in block.suspects or [block.blocker or OUTSIDER]
        )
        found = []
        for name in suspects:
            sighting = self._continued(attempt, name, block.lock)
            if sighting is None:
                sighting = self._sight(attempt, name, self._describe(block))
                sighting.rivals, sighting.certain = frozenset(suspects) - {name}, not block.suspects
                sighting.alone = False
            if sighting not in attempt.sightings:
                attempt.sightings.append(sighting)
            sighting.prepared = bool(block.prepared)
            sighting.alone |= len(suspects) == 1
            found.append(sighting)
        return found

    def _continued(self, attempt: Attempt, blocker: str, lock: Lock) -> Sighting | None:
        for each in self._open:
            if each.waiter is attempt.turn and each.blocker == blocker:
                # A blocker that was ahead in the queue has got the lock, perhaps on a new version.
                promoted = (
                    each.lock.queued and not lock.queued and each.lock.subject == lock.subject
                )
                if promoted or each.lock.same_as(lock):
                    return each
        return None

    def _link(self, victim: Attempt, link: Block) -> Sighting:
        attempt, blocker = (
            self.latest[self._names[link.waiter]],
            self._names[link.blocker or OUTSIDER],
        )
        for each in self._open:
            # PostgreSQL's report names the row of the victim's wait only.
            same_lock = each.lock.same_as(link.lock) or not (link.lock.table or link.lock.name)
            if each.waiter is attempt.turn and each.blocker == blocker and same_lock:
                return each
        sighting = self._sight(attempt, blocker, link.lock)
        # A survivor that needed only the victim's rollback does not count as blocked.
        if attempt is victim or not (blocker == victim.turn.session or attempt.sightings):
            attempt.sightings.append(sighting)
        self._open.append(sighting)
        return sighting

    def _leading_to(self, session: str) -> list[Sighting]:
        found: list[Sighting] = []
        reached = [session]
        for blocker in reached:
            for each in self._open:
                if each.blocker == blocker and each.waiter.session not in reached:
                    found.append(each)
                    reached.append(each.waiter.session)
        return found

    def _sight(self, attempt: Attempt, blocker: str, lock: Lock) -> Sighting:
        history = self._trace.history
        return Sighting(attempt.turn, blocker, lock, history, len(history))

    def _close(self, sighting: Sighting) -> None:
        sighting.end_step = next(reversed(self._trace.attempts))
        attempt = self._trace.attempts[sighting.waiter.number]
        # A statement may be freed from this wait, only to fail in its next.
        went_on = any(each.mark > sighting.mark for each in attempt.sightings)
        was_freed = went_on and sighting not in attempt.cycle and sighting.blocker in self._active
        gave_up = attempt.gave_up or attempt.error_kind in _GIVING_UP
        if gave_up and not was_freed:
            sighting.end = WaitEnd.FAILED
            return
        sighting.end = WaitEnd.RELEASED
        if sighting.blocker in self._active:
            sighting.released_by = self.latest[sighting.blocker].turn.number
        elif sighting.prepared:
            sighting.released_by = sighting.end_step


def _nearest(blocks: Sequence[Block]) -> list[Block]:
    """One block for each pair.

    Those ahead in the queue count only if no holder is in the way, or if they are part of a cycle.
    """
    held_up = {block.waiter for block in blocks if not block.lock.queued}
    pairs = {(block.waiter, block.blocker) for block in blocks if not block.lock.queued}
    queued = [each for each in on_cycles(blocks) if (each.waiter, each.blocker) not in pairs]
    wanted = (
        block
        for block in blocks
        if block in queued or not (block.lock.queued and block.waiter in held_up)
    )
    return list({(block.waiter, block.blocker, block.suspects): block for block in wanted}.values())
