"""The two ways to make a pair of steps overlap: a held start, and free running."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from time import monotonic

from lockprobe.engines.protocol import Reply
from lockprobe.jobs.explore.hits import Hit, await_hit
from lockprobe.jobs.explore.track import Starter, Track, joined, outcome_of
from lockprobe.model.names import Isolation
from lockprobe.model.script import SessionSettings
from lockprobe.sql.statement import only_frames, split

_HOLDER = "lockprobe's holder"
# Not every lock has a queue, and the server does not always describe the survivor's wait.
_HELD_TRIES = 4
_SEES_LOCKS = re.compile(r"SKIP\s+LOCKED|NOWAIT", re.IGNORECASE)
_SAVEPOINT = "SAVEPOINT lockprobe_round"
_BATCH_SECONDS, _BATCH_CHARACTERS = 0.01, 200_000
_SINGLES_AFTER_DOUBT = 50
# Enough to tell a rate by.
_SECONDS_AFTER_A_HIT, _MOST_HITS = 0.25, 10


@dataclass(frozen=True)
class _DryRun:
    """One step sent whole, and then the other."""

    course: Hashable
    """Differs between two rehearsals if the steps no longer do the same."""
    has_failed: bool
    is_clear: bool
    """The first did not wait."""
    hold_up: str | None
    """SQL that takes the lock for which the second waited."""


class Rounds:
    def __init__(self, track: Track) -> None:
        self.count = 0
        self.hits: list[Hit] = []
        self._track = track

    def run(self, seconds: float) -> bool:
        """False if rolling back did not bring back the start, so that the rounds prove nothing.

        A sequence does not roll back, and a table that dead rows have swollen gets another plan.
        """
        track = self._track
        before = [self._rehearse(first) for first in (0, 1)]
        if track.rewinds and any(each.has_failed for each in before):
            return False
        # A step that goes around locks would take the holder for a rival.
        if not any(map(_SEES_LOCKS.search, track.texts)):
            for first, rehearsal in enumerate(before):
                if rehearsal.hold_up and not self.hits:
                    self._hold(rehearsal.hold_up, 1 - first)
        self._run_freely(seconds, all(each.is_clear for each in before))
        return not track.rewinds or all(
            self._rehearse(first).course == each.course for first, each in enumerate(before)
        )

    def _rehearse(self, first: int) -> _DryRun:
        track = self._track
        lanes = track.line_up(wrapped=True)
        ahead, behind = lanes[first], lanes[1 - first]
        reply = track.ask(ahead.session, ahead.sql)
        track.send(behind.session, behind.sql)
        waiter, plans, hold_up = track.connections.sessions[behind.session], None, None
        lock = next(
            (each.lock for each in track.settle() if each.waiter == waiter.backend.id), None
        )
        if reply and not reply.error:
            if lock:
                hold_up = track.racing.take(lock, waiter, partial(track.ask, ahead.session))
            plans = track.rewinds and self._plans(ahead)
        place = lock and (lock.subject, lock.keys)
        return _DryRun(
            (*(lane.outcomes for lane in lanes), reply and outcome_of(reply), plans, place),
            has_failed=track.has_failed or bool(reply and reply.error),
            is_clear=reply is not None,
            hold_up=hold_up,
        )

    def _plans(self, lane: Starter) -> Hashable:
        engine, plans = self._track.engine, []
        for statement in split(lane.sql, engine.server.engine):
            if statement.is_dml and lane.session not in self._track.connections.flights:
                reply = self._track.ask(lane.session, engine.dialect.explain(statement.sql))
                plans.append(reply and engine.dialect.read_plan(statement.sql, reply))
        return tuple(plans)

    def _hold(self, hold_up: str, first: int) -> None:
        """Brings about the overlap that matters, which a busy machine would rarely let happen.

        A third session takes the first lock at which one step would wait for the other. That step
        is sent first, so it heads the queue, and the other takes all that it can on its way to
        that lock. If the first needs any of that later, letting go closes a cycle. The third
        session only delays them, as the scheduler might have.
        """
        track = self._track
        for _ in range(_HELD_TRIES):
            lanes, sessions = track.line_up(), track.connections.sessions
            if _HOLDER not in sessions:
                settings = SessionSettings(Isolation.READ_COMMITTED)
                sessions[_HOLDER] = track.engine.open_session(settings)
            held = track.ask(_HOLDER, joined(["BEGIN", hold_up]))
            if not (held and held.rows):
                return
            for lane in (lanes[first], lanes[1 - first]):
                track.ask(lane.session, lane.sql)
            track.send(_HOLDER, "ROLLBACK")
            hit = await_hit(track, lanes)
            self._note(1, hit and replace(hit, is_held=True))
            if hit.detail == len(lanes) if hit else not track.rewinds:
                return

    def _run_freely(self, seconds: float, is_clear: bool) -> None:
        track, lanes = self._track, self._track.line_up()
        may_loop = track.rewinds and is_clear and all(map(self._way_back, lanes))
        longest = max(len(joined([*lane.body, *self._way_back(lane)])) for lane in lanes)
        laps, singles, until = 2, 0, monotonic() + seconds
        while True:
            started = monotonic()
            if may_loop and not singles:
                singles = 0 if self._batch(lanes, laps) else _SINGLES_AFTER_DOUBT
                fitting = round(laps * _BATCH_SECONDS / (monotonic() - started))
                laps = max(2, min(fitting, 2 * laps, _BATCH_CHARACTERS // longest))
            else:
                singles = max(0, singles - 1)
                self._single(lanes)
            if self.hits:
                until = min(until, started + _SECONDS_AFTER_A_HIT)
            if monotonic() > min(until, track.deadline) or len(self.hits) >= _MOST_HITS:
                return
            lanes = track.line_up(lanes)

    def _single(self, lanes: Sequence[Starter]) -> None:
        """A session that has ended holds nothing, so the way that it ends can cause no deadlock."""
        track = self._track
        for lane in lanes if self.count % 2 else reversed(lanes):
            if track.rewinds:
                track.send_batch(lane.session, joined([*lane.body, "ROLLBACK"]))
            else:
                track.send(lane.session, lane.sql)
        self._note(1, await_hit(track, lanes))

    def _batch(self, lanes: Sequence[Starter], laps: int) -> bool:
        """Each session repeats its step with no pause. Says whether the result can be trusted."""
        track = self._track
        start = [_SAVEPOINT] if track.racing.savepoints_free_locks else []
        lap = {lane.session: [*lane.body, *self._way_back(lane)] for lane in lanes}
        batches = [
            [*start, *lap[each.session] * (laps - 1), each.sql, "ROLLBACK"] for each in lanes
        ]
        for name, sql in zip(lap, [*map(joined, batches)], strict=True):
            track.send_batch(name, sql)
        hit = await_hit(track, lanes)
        # Rolling back an insert leaves its waiter a gap lock, which may stop the next lap.
        if hit and hit.may_be_on_a_gap:
            return False
        for name, statements in lap.items():
            completed = track.connections.replies.get(name, Reply()).completed
            laps = min(laps, max(0, completed - len(start)) // len(statements) + 1)
        self._note(laps, hit)
        return True

    def _way_back(self, lane: Starter) -> list[str]:
        """What takes a session back to just before its step. Empty if it would redo other work."""
        if self._track.racing.savepoints_free_locks:
            return [f"ROLLBACK TO {_SAVEPOINT}"]
        is_framing = only_frames(joined(lane.preamble), self._track.engine.server.engine)
        return ["ROLLBACK", *lane.preamble] if is_framing else []

    def _note(self, rounds: int, hit: Hit | None) -> None:
        self.count += rounds
        self.hits += [hit] if hit else []
