"""Finds the waits that go round in a circle."""

from collections.abc import Sequence
from functools import cache

from lockprobe.engines.protocol import Block


def on_cycles(blocks: Sequence[Block]) -> list[Block]:
    """A prepared transaction is on none: it waits for nothing, whatever its session does."""
    edges = [block for block in blocks if block.blocker and not block.prepared]
    blockers: dict[int | None, set[int | None]] = {}
    for edge in edges:
        blockers.setdefault(edge.waiter, set()).add(edge.blocker)

    @cache
    def behind(waiter: int | None) -> set[int | None]:
        reached, frontier = {waiter}, {waiter}
        while frontier := set().union(*(blockers.get(each, ()) for each in frontier)) - reached:
            reached |= frontier
        return reached

    return [edge for edge in edges if edge.waiter in behind(edge.blocker)]
