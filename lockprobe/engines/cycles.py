"""Finds the waits that go round in a circle."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from graphlib import CycleError, TopologicalSorter

from lockprobe.engines.protocol import WaitEdge
from lockprobe.model.relations import grouped, reached


def on_cycles(edges: Sequence[WaitEdge]) -> list[WaitEdge]:
    """A prepared transaction is on none: it waits for nothing, whatever its session does."""
    edges = [edge for edge in edges if edge.blocker and not edge.prepared]
    blockers = grouped((edge.waiter, edge.blocker or 0) for edge in edges)

    with suppress(CycleError):  # Most often there is none, which is much quicker to show.
        TopologicalSorter(blockers).prepare()
        return []

    behind = cache(lambda waiter: set(reached([waiter], lambda id: blockers.get(id, ()))))
    return [edge for edge in edges if edge.waiter in behind(edge.blocker)]
