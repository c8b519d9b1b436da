"""Keys and what they lead to: one step in a group, or any number of steps in a graph."""

from collections.abc import Callable, Iterable
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


def grouped(pairs: Iterable[tuple[K, V]]) -> dict[K, list[V]]:
    """Each key once, in order of first appearance, with all of its values."""
    groups: dict[K, list[V]] = {}
    for key, value in pairs:
        groups.setdefault(key, []).append(value)
    return groups


def reached(starts: Iterable[K], onward: Callable[[K], Iterable[K]]) -> list[K]:
    """These and all that they lead to, each once and the nearest first."""
    found = list(dict.fromkeys(starts))
    seen = set(found)
    for each in found:
        for other in onward(each):
            if other not in seen:
                seen.add(other)
                found.append(other)
    return found
