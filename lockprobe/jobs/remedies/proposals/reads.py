"""Reads that should lock the rows which their session goes on to write."""

from collections.abc import Iterator
from dataclasses import replace

from lockprobe.jobs.remedies.problems import Occurrence
from lockprobe.jobs.remedies.proposals.editing import add_step, begin, commit
from lockprobe.jobs.remedies.proposals.proposal import Proposal
from lockprobe.jobs.remedies.proposals.rows import lock_rows_of
from lockprobe.jobs.remedies.proposals.saved import following
from lockprobe.jobs.remedies.sources import Sources, places
from lockprobe.jobs.remedies.written import Written
from lockprobe.model.remedies import ProblemKind
from lockprobe.scenario.rewrite import Edit

_COST = "the transactions take turns from the read on"


def locking_read(sources: Sources, case: Occurrence) -> Iterator[Proposal]:
    """For a lost update or a double claim: nothing keeps the rows as they were read."""
    is_broken = case.problem.kind is ProblemKind.INVARIANT
    # Where a locking read goes past the snapshot, it also spares the write its refusal.
    is_refused = case.problem.kind is ProblemKind.SERIALIZATION and sources.traits.locks_latest_rows
    if not (is_broken or is_refused):
        return
    seen = (each for each in sources.work_of(case.steps) if each.statement.is_plain_read)
    twins = (twin for each in seen for twin in sources.alike(each))
    writes = {read: found for read in twins if (found := _writes_after(sources, read))}
    if not writes:
        return
    edits = (edit for read, found in writes.items() for edit in _locked(sources, read, found[-1]))
    reads = list(writes)
    alone = " in a transaction," * any(not sources.transaction(read) for read in reads)
    proposal = Proposal(
        "locking-read", f"Read FOR UPDATE{alone} in {places(reads)}", _COST, tuple(edits)
    )
    unsaved = next((read for read in reads if read.step and not read.step.save), None)
    if unsaved and is_broken:
        advice = (
            f"If step {writes[unsaved][0].number} depends on what step {unsaved.number} reads, no"
            f" lock can help while that is written out. Give step {unsaved.number} 'save: NAME',"
            " and use ${NAME} there."
        )
        proposal = replace(proposal, handicap=advice)
    yield following(proposal, sources, case, reads)


def _writes_after(sources: Sources, read: Written) -> list[Written]:
    """Those to the same table that a lock could last until."""
    transaction = sources.transaction(read)
    return [
        each
        for each in sources.later(read)
        if read.table and each.table == read.table and each.statement.verb != "SELECT"
        if (each in transaction if transaction else not sources.transaction(each))
    ]


def _locked(sources: Sources, read: Written, last_write: Written) -> Iterator[Edit | None]:
    yield from begin(sources, read)
    table = sources.schema.table(read.table)
    # A query that sums rows up cannot lock them on every engine.
    is_summary = table and read.query and read.query.summarizes
    if table and is_summary and (query := lock_rows_of(sources, table, [read])):
        is_first = sources.of_step(read.number)[0] is read
        yield add_step(sources, read, query) if is_first else read.prepend(f"{query};")
    else:
        yield read.append(read.statement, "FOR UPDATE")
    yield from commit(sources, read, last_write)


def exclusive_read(sources: Sources, case: Occurrence) -> Iterator[Proposal]:
    """Two that share a row's lock can neither of them write it."""
    takers = [link.wait.blocker_step for link in case.on_rows if case.problem.is_deadlock]
    shared = {
        read: clause.strength
        for taker in sources.work_of(takers)
        for read in sources.alike(taker)
        for clause in read.statement.locking_clauses
        if clause.strength.has("SHARE") and _writes_after(sources, read)
    }
    if shared:
        yield Proposal(
            "locking-read",
            f"Read FOR UPDATE in {places(list(shared))}",
            _COST,
            tuple(read.reword(words, "FOR UPDATE") for read, words in shared.items()),
        )
