"""Who waits for whom in one look, and how much of that a second look bears out."""

from collections.abc import Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass, replace

from lockprobe.engines.monitor import Activity, Look
from lockprobe.engines.protocol import WaitEdge
from lockprobe.model.relations import grouped, reached

_RESTLESS = "Two looks in a row did not show the same blocker, so none is named."
_UNCONFIRMED = (
    "No second look bore out who was in the way. A lock can change hands during a look, so those"
    " that seemed to be are only candidates."
)
_MOVED_ON = "A waiter went on to another statement during the look, so which one waited is unknown."


@dataclass(frozen=True)
class WaitGraph:
    edges: Mapping[int, list[WaitEdge]]
    """By waiter. Never an empty list."""
    activities: Mapping[int, Activity]
    moved_on: Collection[int] = ()

    @classmethod
    def of(cls, look: Look) -> "WaitGraph":
        # A connection may come or go between two queries of one look.
        known = {None, *look.activities}
        by_waiter = grouped(
            (edge.waiter, edge if edge.blocker in known else edge.unnamed(_RESTLESS))
            for edge in look.edges
            if edge.waiter in known
        )
        edges = {id: _holders_first(each) for id, each in by_waiter.items()}
        return cls(edges, look.activities, look.moved_on)

    def identity(self, waiter: int) -> Hashable:
        """The same for as long as one statement waits."""
        return (waiter, self.activities[waiter].statement)

    def identities(self) -> dict[Hashable, int]:
        return {self.identity(waiter): waiter for waiter in self.edges}

    def transaction(self, id: int) -> Hashable:
        return (id, self.activities[id].transaction)

    def chain(self, waiter: int) -> list[int]:
        """The waiter, then all that stand in its way, nearest first."""
        return reached([waiter], self.blockers)

    def unconfirmed(self, waiter: int) -> "WaitGraph":
        """This graph with no more said of one wait than a single look can vouch for."""
        own = self.edges[waiter]
        edges = [each for each in own if each.blocker is None]
        if ahead := frozenset(self.chain(waiter)[1:]):
            edges.append(replace(own[0].unnamed(_UNCONFIRMED), suspects=ahead))
        activity = self.activities[waiter]
        if waiter in self.moved_on:
            member = replace(activity.participant, sql=None, state=None, earlier=())
            activity = replace(activity, participant=member)
            edges.append(own[0].unnamed(_MOVED_ON))
        return WaitGraph({**self.edges, waiter: edges}, {**self.activities, waiter: activity})

    def blockers(self, waiter: int) -> Iterator[int]:
        return (each.blocker for each in self.edges.get(waiter, ()) if each.blocker is not None)

    def roots(self, waiter: int) -> frozenset[Hashable]:
        return frozenset(self.transaction(id) for id in self.chain(waiter) if id not in self.edges)

    def borne_out_by(self, later: "WaitGraph") -> tuple["WaitGraph", list[int]]:
        """This graph less what `later` does not repeat, and the waiters whose whole chain stands.

        A look is several queries, between which a lock can pass to another. But a transaction that
        blocks a statement both before and after was blocking it all along.
        """
        lasting = later.identities()
        gone = {id for id in self.edges if self.identity(id) not in lasting}
        edges = {
            id: each if id in gone else self._repeated(id, later) for id, each in self.edges.items()
        }
        graph = WaitGraph(edges, self.activities)
        # One that waits only in the later look would pass for a root.
        unsettled = gone | (later.edges.keys() - edges.keys())
        return graph, [id for id in edges if unsettled.isdisjoint(graph.chain(id))]

    def _repeated(self, waiter: int, later: "WaitGraph") -> list[WaitEdge]:
        still = set(map(later._edge, later.edges[waiter]))
        edges = self.edges[waiter]
        kept = [each for each in edges if each.blocker is None or self._edge(each) in still]
        return kept or [edges[0].unnamed(_RESTLESS)]

    def _edge(self, edge: WaitEdge) -> Hashable:
        blocker = None if edge.blocker is None else self.transaction(edge.blocker)
        return (blocker, edge.lock.subject)


def _holders_first(edges: list[WaitEdge]) -> list[WaitEdge]:
    """Those that are only ahead in the queue are named when no holder is in the way."""
    return [edge for edge in edges if not edge.lock.queued] or edges
