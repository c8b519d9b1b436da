"""The two ways to make a pair of steps overlap: a held start, and free running."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from time import monotonic

from lockprobe.engines.cycles import on_cycles
from lockprobe.engines.protocol import WaitEdge
from lockprobe.jobs.explore.track import Lane, Track, joined, outcome_of
from lockprobe.model.incidents import Incident, IncidentKind, Participant
from lockprobe.model.locks import Lock
from lockprobe.model.names import Isolation, LockKind, Outcome
from lockprobe.model.races import InnerStatement
from lockprobe.model.script import SessionSettings
from lockprobe.sql.statement import split

_HOLDER = "lockprobe's holder"
_SAVEPOINT = "SAVEPOINT lockprobe_round"
_BATCH_SECONDS = 0.01
_BATCH_CHARACTERS = 200_000
_LOOK_AFTER = 0.1
_DOUBTFUL_ROUNDS = 50
# PostgreSQL describes the survivor's wait only if that lasted a millisecond.
_HELD_TRIES = 5
_SEES_LOCKS = re.compile(r"SKIP\s+LOCKED|NOWAIT", re.IGNORECASE)


@dataclass(frozen=True)
class Hit:
    incident: Incident
    inner: dict[str, InnerStatement]
    is_held: bool

    @property
    def detail(self) -> int:
        """How many of its waits the server gave a place for."""
        locks = (each.waits_for for each in self.incident.transactions)
        return sum(bool(lock and (lock.table or lock.name)) for lock in locks)


@dataclass
class Score:
    rounds: int = 0
    hits: list[Hit] = field(default_factory=list)


@dataclass(frozen=True)
class Rehearsal:
    """One step sent whole, and then the other."""

    course: Hashable
    """Differs between two rehearsals if the steps no longer do the same."""
    has_failed: bool
    is_clear: bool
    """The first did not wait."""
    contended: Lock | None
    """What the second waited for."""


class Rounds:
    def __init__(self, track: Track, texts: Sequence[str]) -> None:
        """`texts` are all the SQL that the two steps may run."""
        self.score = Score()
        self._track = track
        self._may_hold = not any(map(_SEES_LOCKS.search, texts))

    def rehearse(self) -> list[Rehearsal]:
        return [self._rehearse(first) for first in (0, 1)]

    def hold(self, rehearsals: Sequence[Rehearsal]) -> None:
        """Makes the overlap that matters certain, where free running would leave it to luck.

        A third session locks the first row at which one step would wait for the other. That step
        is sent first, so it heads the queue, and the other takes all that it can on its way to
        that row. If the first needs any of that later, letting go closes a cycle. The third
        session only delays them, as the scheduler might have.
        """
        for first, rehearsal in enumerate(rehearsals):
            for _ in range(_HELD_TRIES if rehearsal.contended and self._may_hold else 0):
                hit = rehearsal.contended and self._held_round(rehearsal.contended, 1 - first)
                if not hit or hit.detail == len(hit.incident.transactions):
                    break
            if self.score.hits:
                return

    def run_freely(self, rehearsals: Sequence[Rehearsal], until: float, enough: int) -> None:
        track, lanes = self._track, self._track.line_up()
        may_loop = track.rewinds and all(each.is_clear for each in rehearsals)
        may_loop = may_loop and all(map(self._restart, lanes))
        most = max(
            1, _BATCH_CHARACTERS // max(len(joined(e.preamble + e.body)) + 50 for e in lanes)
        )
        laps, singles = min(4, most), 0
        while True:
            if may_loop and not singles:
                started = monotonic()
                singles = 0 if self._batch(lanes, laps) else _DOUBTFUL_ROUNDS
                fitting = round(laps * _BATCH_SECONDS / (monotonic() - started))
                laps = min(max(4, fitting), 2 * laps, most)
            else:
                singles = max(0, singles - 1)
                self._single(lanes)
            if monotonic() > until or len(self.score.hits) >= enough:
                return
            lanes = track.line_up(lanes)

    def _rehearse(self, first: int) -> Rehearsal:
        track = self._track
        lanes = track.line_up(wrapped=True)
        ahead, behind = lanes[first], lanes[1 - first]
        reply = track.ask(ahead.session, ahead.sql)
        track.send(behind.session, behind.sql)
        waiter = track.connections.sessions[behind.session].backend.id
        contended = next((edge.lock for edge in track.settle() if edge.waiter == waiter), None)
        plans = self._plans(ahead) if track.rewinds and reply and not reply.error else None
        return Rehearsal(
            (*(lane.outcomes for lane in lanes), reply and outcome_of(reply), plans),
            has_failed=track.has_failed or bool(reply and reply.error),
            is_clear=reply is not None,
            contended=contended,
        )

    def _plans(self, lane: Lane) -> Hashable:
        engine, plans = self._track.engine, []
        for statement in split(lane.sql, engine.server.engine):
            if statement.is_dml and lane.session not in self._track.connections.flights:
                reply = self._track.ask(lane.session, engine.dialect.explain(statement.sql))
                plans.append(reply and engine.dialect.read_plan(statement.sql, reply))
        return tuple(plans)

    def _held_round(self, row: Lock, first: int) -> Hit | None:
        track = self._track
        lanes = track.line_up()
        sessions = track.connections.sessions
        if _HOLDER not in sessions:
            settings = SessionSettings(Isolation.READ_COMMITTED)
            sessions[_HOLDER] = track.engine.open_session(settings)
        locking = track.racing.lock_row(row, sessions[_HOLDER].literal)
        held = locking and track.ask(_HOLDER, joined(["BEGIN", locking]))
        if not (held and held.rows):
            return None
        for lane in (lanes[first], lanes[1 - first]):
            track.ask(lane.session, lane.sql)
        track.send(_HOLDER, "ROLLBACK")
        return self._count(1, self._outcome(lanes, is_held=True))

    def _single(self, lanes: Sequence[Lane]) -> None:
        track = self._track
        for lane in lanes if self.score.rounds % 2 else reversed(lanes):
            if track.rewinds:
                track.send_batch(lane.session, joined([*lane.body, "ROLLBACK"]))
            else:
                track.send(lane.session, lane.sql)
        self._count(1, self._outcome(lanes))

    def _batch(self, lanes: Sequence[Lane], laps: int) -> bool:
        """Each session repeats its step with no pause. Says whether the result can be trusted."""
        track = self._track
        start = [_SAVEPOINT] if track.racing.savepoints_free_locks else []
        each_lap = {lane.session: [*lane.body, *self._restart(lane)] for lane in lanes}
        batches = {
            lane.session: joined(
                start + each_lap[lane.session] * (laps - 1) + [lane.sql, "ROLLBACK"]
            )
            for lane in lanes
        }
        for name, sql in batches.items():
            track.send_batch(name, sql)
        hit = self._outcome(lanes)
        if hit and _may_be_our_doing(hit) and track.engine.server.engine.traits.locks_scans:
            return False
        done = (
            (reply.completed - len(start)) // len(each_lap[name]) + 1 if reply else 0
            for name in batches
            for reply in [track.replies.get(name)]
        )
        self._count(max(1, min(laps, *done)), hit)
        return True

    def _restart(self, lane: Lane) -> list[str]:
        """What takes a session back to just before its step. Empty if the rival would notice."""
        if self._track.racing.savepoints_free_locks:
            return [f"ROLLBACK TO {_SAVEPOINT}"]
        preamble = split(joined(lane.preamble), self._track.engine.server.engine)
        return ["ROLLBACK", *lane.preamble] if all(each.is_framing for each in preamble) else []

    def _count(self, rounds: int, hit: Hit | None) -> Hit | None:
        self.score.rounds += rounds
        self.score.hits += [hit] if hit else []
        return hit

    def _outcome(self, lanes: Sequence[Lane], *, is_held: bool = False) -> Hit | None:
        track = self._track
        if track.rewinds and not is_held:
            track.let_run(_LOOK_AFTER)
        edges, victim, inner = on_cycles(track.settle()), None, {}
        backends = {
            lane.session: track.connections.sessions[lane.session].backend for lane in lanes
        }
        for name, rival in zip(backends, reversed(backends), strict=True):
            reply = track.replies.get(name)
            if reply and reply.error and reply.error.kind is Outcome.DEADLOCK:
                victim = name
                if edges := track.engine.observer.deadlock(backends[name], [*backends.values()]):
                    inner = track.racing.inner_statements(backends[name], backends[rival])
        if not (victim or edges):
            return None
        names = {backend.id: name for name, backend in backends.items()}
        incident = Incident(
            IncidentKind.DEADLOCK,
            track.engine.server.engine,
            tuple(_participant(lane, names, edges) for lane in lanes),
            victim=victim,
        )
        sent = {lane.session: " ".join(lane.sql.split()) for lane in lanes}
        nested = {
            names[id]: each
            for id, each in inner.items()
            if not sent[names[id]].startswith(" ".join(each.sql.split()))
        }
        return Hit(incident, nested, is_held)


def _may_be_our_doing(hit: Hit) -> bool:
    """Rolling back an insert turns a waiter's lock into a gap lock, which stops the next round."""
    locks = (each.waits_for for each in hit.incident.transactions)
    return any(lock is None or lock.kind is LockKind.GAP for lock in locks)


def _participant(lane: Lane, names: dict[int, str], edges: Sequence[WaitEdge]) -> Participant:
    own = next(id for id, name in names.items() if name == lane.session)
    return Participant(
        lane.session,
        sql=lane.sql,
        waits_for=next((edge.lock for edge in edges if edge.waiter == own), None),
        blocked_by=tuple(name for id, name in names.items() if id != own),
        holds=tuple(
            replace(edge.lock, wanted_mode=None)
            for edge in edges
            if edge.blocker == own and edge.lock.table and not edge.lock.queued
        ),
    )
