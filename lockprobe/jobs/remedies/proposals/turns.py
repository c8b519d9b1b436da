"""One lock that all the sessions of a deadlock take first, so that they never meet."""

from collections.abc import Iterator

from lockprobe.diagnosis.wording import listing
from lockprobe.jobs.remedies.problems import Occurrence
from lockprobe.jobs.remedies.proposals.editing import add_step, run_first
from lockprobe.jobs.remedies.proposals.parties import Contender, parties_of
from lockprobe.jobs.remedies.proposals.proposal import Proposal
from lockprobe.jobs.remedies.proposals.rows import (
    locking_query,
    value_order,
    values_for,
)
from lockprobe.jobs.remedies.sources import Sources
from lockprobe.jobs.remedies.written import Written
from lockprobe.model.names import LockKind
from lockprobe.model.tables import ForeignKey, Table
from lockprobe.scenario.rewrite import Edit


def parent_first(sources: Sources, case: Occurrence) -> Iterator[Proposal]:
    """Sessions that meet among the children of one row can queue on that row instead."""
    parties = parties_of(sources, case)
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


def _parent_locks(sources: Sources, party: Contender) -> Iterator[tuple[str, str]]:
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


def take_turns(sources: Sources, case: Occurrence) -> Iterator[Proposal]:
    """A lock by name keeps the transactions apart, whatever they lock and in whatever order."""
    parties = parties_of(sources, case)
    if len(parties) < 2 or any(party.wanted.kind is LockKind.ADVISORY for party in parties):
        return
    take, release = sources.traits.named_lock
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
