"""Finds the fewest selectors that give each cell its value."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cache
from itertools import combinations, count, islice
from typing import Generic, TypeVar

from lockprobe.model.scenario import Point, Selector
from lockprobe.scenario.selectors import beats, matches

V = TypeVar("V", bound=Hashable)

# The search is exponential. Past this many tries, a greedy choice stands in for the best one.
_MOST_TRIES = 20_000


def fit(
    required: Mapping[Point, V],
    free: Mapping[Point, V],
    candidates: Sequence[Selector],
    unmatched: V,
) -> dict[Selector, V] | None:
    """`free` points may get any value, but keep their own where that costs no extra selector."""
    search = _SelectorSearch(required, free, candidates, unmatched)
    shortest = search.shortest()
    return search.greedy() if shortest is None else shortest


class _SelectorSearch(Generic[V]):
    """Sets of points are the bits of an integer."""

    def __init__(
        self,
        required: Mapping[Point, V],
        free: Mapping[Point, V],
        candidates: Sequence[Selector],
        unmatched: V,
    ) -> None:
        points = [*required, *free]
        self._unmatched = unmatched
        self._values = list(required.values())
        self._wanted = _masks_by_value(self._values, 0)
        self._preferred = _masks_by_value(list(free.values()), len(required))
        self._masks = {
            selector: sum(1 << at for at, point in enumerate(points) if matches(selector, point))
            for selector in candidates
        }
        self._beats = cache(beats)

    def shortest(self) -> dict[Selector, V] | None:
        tries = _MOST_TRIES
        for depth in count():
            tried = list(islice(self._extend({}, depth), tries))
            tries -= len(tried)
            if solutions := [rules for rules, is_right in tried if is_right]:
                return min(solutions, key=self._reach)
            if not tries or depth > len(self._values):
                break
        return None

    def greedy(self) -> dict[Selector, V] | None:
        rules: dict[Selector, V] = {}
        while wrong := self._wrong(rules):
            options = (rules | {selector: value} for selector, value in self._fixes(rules, wrong))
            best = min(options, key=lambda option: self._wrong(option).bit_count(), default=None)
            if best is None:
                return None
            rules = best
        for selector in list(rules):
            rest = {other: value for other, value in rules.items() if other != selector}
            rules = rules if self._wrong(rest) else rest
        return rules

    def _extend(
        self, rules: dict[Selector, V], room: int
    ) -> Iterator[tuple[dict[Selector, V], bool]]:
        wrong = self._wrong(rules)
        yield rules, not wrong
        if wrong and room:
            for selector, value in self._fixes(rules, wrong):
                yield from self._extend(rules | {selector: value}, room - 1)

    def _fixes(self, rules: Mapping[Selector, V], wrong: int) -> list[tuple[Selector, V]]:
        """Any solution has a rule that gives the first wrong point its value."""
        first = wrong & -wrong
        place = first.bit_length() - 1
        values = [self._values[place]] if place < len(self._values) else list(self._wanted)
        unused = (each for each, mask in self._masks.items() if mask & first and each not in rules)
        return [(selector, value) for selector in unused for value in values]

    def _given(self, rules: Mapping[Selector, V]) -> dict[V, int]:
        given = {self._unmatched: -1}
        for selector in rules:
            given[self._unmatched] &= ~self._masks[selector]
        for selector, value in rules.items():
            mask = self._masks[selector]
            for other in rules:
                if self._beats(other, selector):
                    mask &= ~self._masks[other]
            given[value] = given.get(value, 0) | mask
        return given

    def _wrong(self, rules: Mapping[Selector, V]) -> int:
        given = self._given(rules)
        wrong = _missed(self._wanted, given)
        # A tie is an error even in a cell that nobody has run.
        for first, second in combinations(given.values(), 2):
            wrong |= first & second
        return wrong

    def _reach(self, rules: Mapping[Selector, V]) -> tuple[int, int]:
        """How much the rules claim beyond what was seen, and then how much there is to read."""
        changed = _missed(self._preferred, self._given(rules))
        terms = sum(
            bool(each.engine) + bool(each.version) + bool(each.isolation) + len(each.params)
            for each in rules
        )
        return changed.bit_count(), terms


def _masks_by_value(values: Sequence[V], first_place: int) -> dict[V, int]:
    masks: dict[V, int] = {}
    for place, value in enumerate(values, first_place):
        masks[value] = masks.get(value, 0) | 1 << place
    return masks


def _missed(wanted: Mapping[V, int], given: Mapping[V, int]) -> int:
    return sum(mask & ~given.get(value, 0) for value, mask in wanted.items())
