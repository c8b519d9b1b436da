"""Finds the waits that go round in a circle."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from graphlib import CycleError, TopologicalSorter

from lockprobe.engines.protocol import WaitEdge


def on_cycles(edges: Sequence[WaitEdge]) -> list[WaitEdge]:
    """A prepared transaction is on none: it waits for nothing, whatever its session does."""
    edges = [edge for edge in edges if edge.blocker and not edge.prepared]
    blockers: dict[int | None, set[int | None]] = {}
    for edge in edges:
        blockers.setdefault(edge.waiter, set()).add(edge.blocker)

    with suppress(CycleError):  # Most often there is none, which is much quicker to show.
        TopologicalSorter(blockers).prepare()
        return []

    @cache
    def behind(waiter: int | None) -> set[int | None]:
        reached, frontier = {waiter}, {waiter}
        while frontier := set().union(*(blockers.get(each, ()) for each in frontier)) - reached:
            reached |= frontier
        return reached

    return [edge for edge in edges if edge.waiter in behind(edge.blocker)]
