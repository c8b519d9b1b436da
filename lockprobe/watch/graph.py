"""Who waits for whom in one look, and how much of that a second look bears out."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass, replace

from lockprobe.engines.monitor import Activity, Look
from lockprobe.engines.protocol import Block

_RESTLESS = "Two looks in a row did not show the same blocker, so none is named."
_UNCONFIRMED = (
    "No second look bore out who was in the way. A lock can change hands during a look, so those"
    " that seemed to be are only candidates."
)
_MOVED_ON = "A waiter went on to another statement during the look, so which one waited is unknown."


@dataclass(frozen=True)
class Graph:
    blocks: Mapping[int, list[Block]]
    """By waiter. Never an empty list."""
    activities: Mapping[int, Activity]
    moved_on: Collection[int] = ()

    @classmethod
    def of(cls, look: Look) -> "Graph":
        by_waiter = defaultdict(list)
        # A connection may come or go between two queries of one look.
        for block in (each for each in look.blocks if each.waiter in look.activities):
            is_known = block.blocker is None or block.blocker in look.activities
            by_waiter[block.waiter].append(block if is_known else _unnamed(block))
        blocks = {id: _holders_first(each) for id, each in by_waiter.items()}
        return cls(blocks, look.activities, look.moved_on)

    def identity(self, waiter: int) -> Hashable:
        """The same for as long as one statement waits."""
        return (waiter, self.activities[waiter].statement)

    def identities(self) -> dict[Hashable, int]:
        return {self.identity(waiter): waiter for waiter in self.blocks}

    def transaction(self, id: int) -> Hashable:
        return (id, self.activities[id].transaction)

    def chain(self, waiter: int) -> list[int]:
        """The waiter, then all that stand in its way, nearest first."""
        found = [waiter]
        for id in found:
            found += (each for each in self.blockers(id) if each not in found)
        return found

    def unconfirmed(self, waiter: int) -> "Graph":
        """This graph with no more said of one wait than a single look can vouch for."""
        own = self.blocks[waiter]
        blocks = [each for each in own if each.blocker is None]
        if ahead := frozenset(self.chain(waiter)[1:]):
            blocks.append(replace(_unnamed(own[0]), suspects=ahead, blind_spot=_UNCONFIRMED))
        activity = self.activities[waiter]
        if waiter in self.moved_on:
            member = replace(activity.participant, sql=None, state=None, earlier=())
            activity = replace(activity, participant=member)
            blocks.append(replace(_unnamed(own[0]), blind_spot=_MOVED_ON))
        return Graph({**self.blocks, waiter: blocks}, {**self.activities, waiter: activity})

    def blockers(self, waiter: int) -> Iterator[int]:
        return (each.blocker for each in self.blocks.get(waiter, ()) if each.blocker is not None)

    def roots(self, waiter: int) -> frozenset[Hashable]:
        return frozenset(self.transaction(id) for id in self.chain(waiter) if id not in self.blocks)

    def borne_out_by(self, later: "Graph") -> tuple["Graph", list[int]]:
        """This graph less what `later` does not repeat, and the waiters whose whole chain stands.

        A look is several queries, between which a lock can pass to another. But a transaction that
        blocks a statement both before and after was blocking it all along.
        """
        lasting = later.identities()
        gone = {id for id in self.blocks if self.identity(id) not in lasting}
        blocks = {
            id: each if id in gone else self._repeated(id, later)
            for id, each in self.blocks.items()
        }
        graph = Graph(blocks, self.activities)
        # One that waits only in the later look would pass for a root.
        unsettled = gone | (later.blocks.keys() - blocks.keys())
        return graph, [id for id in blocks if unsettled.isdisjoint(graph.chain(id))]

    def _repeated(self, waiter: int, later: "Graph") -> list[Block]:
        still = set(map(later._edge, later.blocks[waiter]))
        blocks = self.blocks[waiter]
        kept = [each for each in blocks if each.blocker is None or self._edge(each) in still]
        return kept or [_unnamed(blocks[0])]

    def _edge(self, block: Block) -> Hashable:
        blocker = None if block.blocker is None else self.transaction(block.blocker)
        return (blocker, block.lock.subject)


def _unnamed(block: Block) -> Block:
    lock = replace(block.lock, held_mode=None, queued=False)
    return Block(block.waiter, lock, blind_spot=_RESTLESS)


def _holders_first(blocks: list[Block]) -> list[Block]:
    """Those that are only ahead in the queue are named when no holder is in the way."""
    return [block for block in blocks if not block.lock.queued] or blocks
