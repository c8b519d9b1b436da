"""Locks that a transaction takes earlier than it needs them, so that no cycle can form."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lockprobe.diagnosis.wording import listing, step_list
from lockprobe.jobs.remedies.problems import Case
from lockprobe.jobs.remedies.proposals.editing import add_step, run_first
from lockprobe.jobs.remedies.proposals.proposal import Proposal
from lockprobe.jobs.remedies.proposals.rows import (
    condition_of,
    lock_records,
    lock_rows_of,
    locking_query,
    value_order,
    values_for,
)
from lockprobe.jobs.remedies.sources import Sources
from lockprobe.jobs.remedies.written import Written
from lockprobe.model.locks import Lock
from lockprobe.model.names import LockKind
from lockprobe.model.tables import ForeignKey, Table
from lockprobe.scenario.rewrite import Edit

_COST = "the transactions take turns, and all other code that locks these rows must keep the order"
_NAMED_LOCKS = {
    "postgres": ("SELECT pg_advisory_lock(1)", "SELECT pg_advisory_unlock(1)"),
    "innodb": ("DO GET_LOCK('turn', 3600)", "DO RELEASE_LOCK('turn')"),
}
"""How each family takes a lock that lasts for the session, and lets it go."""


@dataclass(frozen=True)
class _Party:
    """A session of a cycle."""

    taker: Written
    held: Lock
    waiter: Written
    wanted: Lock

    @property
    def session(self) -> str:
        return self.taker.session

    @property
    def upgrades(self) -> bool:
        """It holds a share of what it now wants for itself."""
        read = self.taker.statement
        shares = read.is_plain_read or any(
            each.strength.has("SHARE") for each in read.locking_clauses
        )
        return self.held.same_as(self.wanted) or (shares and self.held.table == self.wanted.table)


def _parties(sources: Sources, case: Case) -> list[_Party]:
    """Empty unless the whole cycle is known."""
    parties = []
    for link in case.links if case.problem.is_deadlock else ():
        session = case.steps[link.step].session
        awaited = next((each.wait for each in case.links if each.wait.blocker == session), None)
        waiters = sources.work_of([link.step]) or sources.of_step(link.step)
        if not (awaited and waiters):
            return []
        takers = sources.work_of([awaited.blocker_step]) or waiters
        if awaited.lock.queued:
            # It has only asked for that lock, so any earlier statement may have taken a share.
            earlier = (each.number for each in sources.transaction(waiters[-1]))
            takers = sources.work_of(earlier) or takers
        parties.append(_Party(takers[0], awaited.lock, waiters[-1], link.wait.lock))
    return sorted({each.session: each for each in parties}.values(), key=lambda each: each.session)


def lock_order(sources: Sources, case: Case) -> Iterator[Proposal]:
    """One session that takes first what it waited for breaks the cycle. All do, if need be."""
    parties = [] if case.is_race else _parties(sources, case)
    strays = [each for each in parties if not _keeps_the_order(sources, each)]
    # Two that share a lock and then both want it alone must both change.
    sharers = [each for each in parties if each.upgrades]
    for group in [sharers] if sharers else [[each] for each in strays]:
        yield from _reordered(sources, group)
    if len(parties) > max(1, len(sharers)):
        yield from _reordered(sources, parties, is_fallback=True)


def _keeps_the_order(sources: Sources, party: _Party) -> bool:
    """A parent comes before its children, and within a table a lower key before a higher."""
    held, wanted = map(sources.schema.locked, (party.held, party.wanted))
    if held and wanted and held is not wanted:
        return sources.schema.is_ancestor(held, wanted)
    first, second = (lock.keys.record if lock.keys else None for lock in (party.held, party.wanted))
    if not (first and second) or party.held.index != party.wanted.index:
        return False
    return list(map(value_order, first)) < list(map(value_order, second))


def _reordered(
    sources: Sources, group: Sequence[_Party], *, is_fallback: bool = False
) -> Iterator[Proposal]:
    edits: list[Edit | None] = []
    for party in group:
        locks = _in_order(sources, group) if is_fallback else [party.wanted]
        queries = [_query(sources, party, lock) for lock in locks]
        if None in queries:
            return
        is_portable = party.wanted.kind is LockKind.ROW and sources.is_shared(
            party.waiter, party.waiter.statement
        )
        distinct = list(dict.fromkeys(filter(None, queries)))
        edits += run_first(sources, party.taker, distinct, is_portable=is_portable)
    names = listing(party.session for party in group)
    what = listing(_name(sources, lock) for lock in _in_order(sources, group))
    steps = step_list(sorted(party.taker.number for party in group))
    yield Proposal(
        "lock-order",
        f"Have {names} lock {what} first, before {steps}",
        _COST,
        tuple(edits),
        is_fallback=is_fallback or any(_is_one_of_many(sources, each) for each in group),
    )


def _is_one_of_many(sources: Sources, party: _Party) -> bool:
    """It waited in a search whose rows no other query can name, so only that one row is known."""
    waiter = party.waiter
    searches = (party.wanted.table or "").lower() in waiter.statement.names
    return searches and party.wanted.kind is LockKind.ROW and condition_of(sources, waiter) is None


def _in_order(sources: Sources, group: Sequence[_Party]) -> list[Lock]:
    """Parents first, and otherwise by name."""
    schema, locks = sources.schema, [party.wanted for party in group]
    tables = list(filter(None, map(schema.locked, locks)))

    def rank(lock: Lock) -> tuple[int, str]:
        table = schema.locked(lock)
        above = {each.name for each in tables if table and schema.is_ancestor(each, table)}
        return len(above), lock.table or ""

    return sorted(locks, key=rank)


def _name(sources: Sources, lock: Lock) -> str:
    table = sources.schema.locked(lock)
    return f"the {'rows of' if lock.kind is LockKind.ROW else 'table'} {table and table.name}"


def _query(sources: Sources, party: _Party, lock: Lock) -> str | None:
    """Takes the lock, with all else that the rest of the transaction wants in that table."""
    if not (table := sources.schema.locked(lock)):
        return None
    if lock.kind is LockKind.TABLE and sources.traits.lists_table_locks and lock.wanted_mode:
        mode = " ".join(re.findall("[A-Z][a-z]+", lock.wanted_mode.removesuffix("Lock")))
        return f"LOCK TABLE {sources.table_name(table)} IN {mode.upper()} MODE"
    insert = party.waiter.insert if party.waiter.table == table.bare_name.lower() else None
    # A row that is yet to be inserted can be locked only in the one order in which it was met.
    if lock.kind is not LockKind.ROW or (insert and not insert.on_conflict):
        return None
    transaction = sources.transaction(party.taker) or sources.of_step(party.taker.number)
    rest = transaction[transaction.index(party.taker) :]
    own = [each for each in rest if each.table == table.bare_name.lower()]
    # At SERIALIZABLE, a plain read may be what took the lock.
    lockers = [
        each for each in own if each.query and (each.statement.locks_rows or each is party.taker)
    ]
    # The rows of a trigger or a foreign key are named by no statement.
    both = ((party.taker, party.held), (party.waiter, party.wanted))
    here = [(written, each) for written, each in both if sources.schema.locked(each) is table]
    query = lock_rows_of(sources, table, lockers)
    saved = {f"${{{each.step.save}}}" for each in rest if each.step and each.step.save}
    is_named = bool(here) and here[-1][0] in lockers
    if query and is_named and not any(name in query for name in saved):
        return query
    return lock_records(sources, table, [each for _, each in here] or [lock])


def parent_first(sources: Sources, case: Case) -> Iterator[Proposal]:
    """Sessions that meet among the children of one row can queue on that row instead."""
    parties = _parties(sources, case)
    contended = [sources.schema.locked(party.wanted) for party in parties]
    options = [dict(_parent_locks(sources, party)) for party in parties]
    for name in options[0] if options else ():
        is_new = case.is_race or sources.schema.table(name) not in contended
        if is_new and all(name in each for each in options):
            edits = (
                edit
                for party, each in zip(parties, options, strict=True)
                for edit in run_first(sources, party.taker, [each[name]])
            )
            yield Proposal(
                "parent-first",
                f"Have {listing(party.session for party in parties)} lock the parent row in"
                f" {name} first",
                "all work on one parent's children takes turns, and other code must lock it too",
                tuple(edits),
            )


def _parent_locks(sources: Sources, party: _Party) -> Iterator[tuple[str, str]]:
    table = sources.schema.table(party.taker.table)
    for key, parent in sources.schema.parents(table) if table else ():
        if table and (condition := _parent_condition(sources, party.taker, table, key)):
            yield parent.name, locking_query(sources, parent, [condition])


def _parent_condition(
    sources: Sources, child: Written, table: Table, key: ForeignKey
) -> str | None:
    """The parents that the statement names, in its WHERE or its VALUES."""
    tests = []
    for column, theirs in zip(key.columns, key.parent_columns, strict=True):
        values = sorted(
            {child.text(each) for each in values_for(child, table, column)}, key=value_order
        )
        if not values:
            return None
        tests.append(f"{sources.spelling(theirs)} IN ({', '.join(values)})")
    return " AND ".join(tests)


def take_turns(sources: Sources, case: Case) -> Iterator[Proposal]:
    """A lock by name keeps the transactions apart, whatever they lock and in whatever order."""
    parties = _parties(sources, case)
    if len(parties) < 2 or any(party.wanted.kind is LockKind.ADVISORY for party in parties):
        return
    take, release = _NAMED_LOCKS[sources.traits.family]
    edits: list[Edit | None] = []
    for party in parties:
        transaction = sources.transaction(party.taker) or sources.of_step(party.taker.number)
        # Outside the transaction, so that its snapshot is taken only once its turn has come.
        edits.append(add_step(sources, transaction[0], take, is_portable=False))
        edits.append(add_step(sources, transaction[-1], release, after=True, is_portable=False))
    yield Proposal(
        "take-turns",
        f"Have {listing(party.session for party in parties)} hold one advisory lock around their"
        " transactions",
        "they never overlap, even on unrelated rows, and a pooler must keep each on its connection",
        tuple(edits),
        is_fallback=True,
    )
