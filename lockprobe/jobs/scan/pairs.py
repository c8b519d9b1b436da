"""Which shapes could conflict, going by the tables that their statements may lock."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

from lockprobe.jobs.scan.shapes import Shape
from lockprobe.jobs.scan.transactions import NAMED_LOCK, Sample, Sent
from lockprobe.model.names import Isolation

_NAMES = "named locks"


@dataclass(frozen=True)
class Reach:
    """The tables in which one statement may lock."""

    changed: frozenset[str] = frozenset()
    removed: frozenset[str] = frozenset()
    """Those of `changed` where its lock also stops the check of a foreign key."""
    added: frozenset[str] = frozenset()
    keyed: frozenset[str] = frozenset()
    """Those of `added` where another's new row could have the same key."""
    checked: frozenset[str] = frozenset()
    swept: frozenset[str] = frozenset()
    """Where it may lock more than the rows that it matches."""

    def meets(self, other: "Reach") -> bool:
        return bool(
            self.changed & (other.changed | other.added)
            or other.changed & self.added
            or self.keyed & other.keyed
            or self.removed & other.checked
            or other.removed & self.checked
        )


@dataclass(frozen=True)
class Pair:
    shapes: tuple[Shape, Shape]
    may_deadlock: bool
    may_stall: bool


def pairs_of(shapes: Sequence[Shape]) -> Iterator[Pair]:
    reaches = {shape: _reaches(shape.samples[0]) for shape in shapes}
    for pair in combinations_with_replacement(shapes, 2):
        ways = [
            (reaches[holder], reaches[other])
            for holder, other in (pair, pair[::-1])
            if holder.samples[0].transaction.is_explicit
        ]
        may_deadlock = any(_may_cycle(*way) for way in ways)
        may_stall = any(
            held.swept & (wanted.added | wanted.changed)
            for holder, other in ways
            for held in holder
            for wanted in other
        )
        if may_deadlock or may_stall:
            yield Pair(pair, may_deadlock, may_stall)


def _may_cycle(first: Sequence[Reach], second: Sequence[Reach]) -> bool:
    """The second may hold a lock, or a place in a queue, by the very statement that waits."""
    meetings = [(i, j) for i, a in enumerate(first) for j, b in enumerate(second) if a.meets(b)]
    return any(i < later and j >= earlier for i, j in meetings for later, earlier in meetings)


def _reaches(sample: Sample) -> list[Reach]:
    found = [reach(sample, each) for each in (*sample.lead, *sample.statements) if each.locks]
    is_deferred = any("DEFERRED" in each.sql for each in sample.schema.definitions)
    if is_deferred and sample.transaction.commits:
        found.append(Reach(checked=frozenset().union(*(each.checked for each in found))))
    return found


def reach(sample: Sample, sent: Sent) -> Reach:
    schema, statement, mentions = sample.schema, sent.statement, sample.mentions[sent]
    traits, named = sent.engine.traits, frozenset(mentions.tables)
    if NAMED_LOCK.search(sent.sql):
        named |= {_NAMES}
        return Reach(named, named)
    if schema.runs_code(statement.names):
        everything = frozenset([*schema.tables, _NAMES])
        return Reach(everything, everything, checked=everything, swept=named)
    parents = frozenset(
        parent
        for table in mentions.tables[:1]
        for columns, parent, _ in schema.foreign_keys[table]
        if statement.verb in ("INSERT", "REPLACE", "UPDATE") and statement.names & set(columns)
    )
    if statement.is_plain_insert and not statement.locks_rows:
        keys = [key for table in named for key in schema.unique_keys[table]]
        chosen = any((table, key[0]) not in sample.generated for table in named for key in keys)
        return Reach(added=named, keyed=named if chosen else frozenset(), checked=parents)
    changed = frozenset(schema.below(named)) if statement.has("DELETE|REPLACE") else named
    selected = {(each.table, each.column) for each in mentions.values if each.selects}
    by_key = sent.count and any(
        all((table, column) in selected for column in key)
        for table in named
        for key in schema.unique_keys[table]
    )
    # At READ COMMITTED a scan lets go of the rows that do not match.
    has_gaps = traits.locks_scans and sample.transaction.level is not Isolation.READ_COMMITTED
    sweeps = statement.verb == "LOCK" or (has_gaps and not by_key)
    keeps_keys = statement.verb == "UPDATE" and not any(
        (each.column,) in schema.unique_keys[each.table] and not each.selects
        for each in mentions.values
    )
    is_weak = traits.key_share_locks and (keeps_keys or statement.has("NO KEY UPDATE"))
    nothing: frozenset[str] = frozenset()
    return Reach(
        changed,
        nothing if is_weak else changed,
        checked=parents,
        swept=named if sweeps else nothing,
    )
