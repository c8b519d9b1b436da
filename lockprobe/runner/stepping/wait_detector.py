"""Decides, on the server's word alone, when every statement in flight is truly stuck."""

from collections.abc import Collection, Hashable
from dataclasses import replace
from time import monotonic

from lockprobe.engines.cycles import on_cycles
from lockprobe.engines.protocol import OUTSIDER, WaitEdge
from lockprobe.runner.stepping.connections import Connections

# How long to wait for evidence that may never come: a notice that the scenario has silenced, or
# the holder of a lock that the server does not show. It never turns a step into `blocked`.
PATIENCE = 1.0


class WaitDetector:
    def __init__(self, connections: Connections) -> None:
        self.glimpses: dict[int, list[WaitEdge]] = {}
        """Each waiter's latest waits that two looks agreed on, even if they could not last."""
        self._connections = connections
        self._fingerprint: Hashable = None
        self._since = 0.0
        self._edges: list[WaitEdge] | None = None

    def look(self, unseen: Collection[str]) -> list[WaitEdge] | None:
        """The waits, or None if anything can still move.

        A wait of an `unseen` session is worth a glimpse even while other statements still run.
        """
        connections = self._connections
        observer, backends = connections.engine.observer, connections.backends
        flying = {connections[name].backend.id for name in connections.flights}
        sought = {connections[name].backend.id for name in unseen} - self.glimpses.keys()
        glance = observer.glance(backends)
        # A session's next statement may wait just as its last did, but for another mode.
        fingerprint = (glance.fingerprint, *connections.flights.values())
        if fingerprint != self._fingerprint:
            self._fingerprint, self._since, self._edges = fingerprint, monotonic(), None
        patience_is_out = monotonic() - self._since > PATIENCE
        # Any statement that still runs may free the others: a deadlock victim rolling back, say.
        all_wait = flying <= glance.waiting
        if not all_wait and glance.waiting.isdisjoint(sought):
            return None
        edges = self._edges or [each for each in observer.edges(backends) if each.waiter in flying]
        if not (glance.is_checked() or patience_is_out):
            return None
        # No view of the locks is a snapshot. The same picture twice, with no statement ending in
        # between, cannot be pieced together from different moments.
        if observer.glance(backends).fingerprint != glance.fingerprint:
            return None
        # Until a waiter's deadlock check has passed, the next step could make it the victim.
        if not (glance.is_told() or patience_is_out) or connections.has_landed():
            return None
        ours = {backend.id for backend in backends}
        edges = [_inside(edge, ours) for edge in edges]
        waiters = {edge.waiter for edge in edges}
        self.glimpses |= {id: [each for each in edges if each.waiter == id] for id in waiters}
        # An outsider such as purge lets go unasked.
        if waiters != flying or any(edge.blocker == OUTSIDER for edge in edges):
            return None
        if (cycle := on_cycles(edges)) and observer.will_break(cycle):
            return None
        if any(edge.blind_spot for edge in edges) and not patience_is_out:
            return None
        self._edges = edges
        return edges


def _inside(edge: WaitEdge, ours: set[int]) -> WaitEdge:
    """Keeps nothing about connections that are not the scenario's."""
    if edge.blind_spot or edge.blocker in ours:
        return edge
    if edge.suspects & ours:
        return replace(edge, suspects=edge.suspects & ours)
    return WaitEdge(edge.waiter, replace(edge.lock, evidence=""), OUTSIDER)
