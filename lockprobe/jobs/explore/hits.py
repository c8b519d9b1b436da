"""Describes a round that ended in a deadlock, from what the server says of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from lockprobe.engines.cycles import on_cycles
from lockprobe.engines.protocol import WaitEdge
from lockprobe.jobs.explore.track import Starter, Track
from lockprobe.model.incidents import Incident, IncidentKind, InnerStatement, Participant
from lockprobe.model.names import LockKind, Outcome


@dataclass(frozen=True)
class Hit:
    incident: Incident
    is_held: bool = False

    @property
    def detail(self) -> int:
        """How many of its two waits the server gave a place for."""
        locks = (each.waits_for for each in self.incident.transactions)
        return sum(bool(lock and (lock.table or lock.name)) for lock in locks)

    @property
    def may_be_on_a_gap(self) -> bool:
        locks = (each.waits_for for each in self.incident.transactions)
        has_gaps = self.incident.engine.traits.locks_scans
        return has_gaps and any(lock is None or lock.kind is LockKind.GAP for lock in locks)


def await_hit(track: Track, lanes: Sequence[Starter]) -> Hit | None:
    """Lets the round come to rest. A cycle that the server leaves standing counts too."""
    edges, victim, inner = on_cycles(track.settle()), None, {}
    backends = {lane.session: track.connections.sessions[lane.session].backend for lane in lanes}
    for name, rival in zip(backends, reversed(backends), strict=True):
        reply = track.connections.replies.get(name)
        if reply and reply.error and reply.error.kind is Outcome.DEADLOCK:
            victim = name
            if edges := track.engine.observer.deadlock(backends[name], [*backends.values()]):
                inner = track.racing.inner_statements(backends[name], backends[rival])
    if not (victim or edges):
        return None
    ids = {name: backend.id for name, backend in backends.items()}
    parties = tuple(_participant(lane, ids, edges, inner.get(ids[lane.session])) for lane in lanes)
    engine = track.engine.server.engine
    return Hit(Incident(IncidentKind.DEADLOCK, engine, parties, victim=victim))


def _is_start_of(sql: str, lane: Starter) -> bool:
    """The server may cut a statement, or give it with the rest of its message."""
    told, sent = (" ".join(text.split()) for text in (sql, lane.sql))
    return sent.startswith(told) or told.startswith(sent)


def _participant(
    lane: Starter, ids: Mapping[str, int], edges: Sequence[WaitEdge], inner: InnerStatement | None
) -> Participant:
    own = ids[lane.session]
    return Participant(
        lane.session,
        sql=lane.sql,
        inner=inner if inner and not _is_start_of(inner.sql, lane) else None,
        waits_for=next((edge.lock for edge in edges if edge.waiter == own), None),
        blocked_by=tuple(name for name in ids if name != lane.session),
        holds=tuple(
            replace(edge.lock, wanted_mode=None)
            for edge in edges
            if edge.blocker == own and edge.lock.table and not edge.lock.queued
        ),
    )
