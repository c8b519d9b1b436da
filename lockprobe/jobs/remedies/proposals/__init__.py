"""The changes that fit a cause. Each is only a guess until it has been run."""

from collections.abc import Iterator

from lockprobe.jobs.remedies.problems import Occurrence
from lockprobe.jobs.remedies.proposals import (
    clauses,
    ddl,
    indexes,
    lock_order,
    reads,
    row_order,
    settings,
    turns,
    upserts,
)
from lockprobe.jobs.remedies.proposals.proposal import Proposal
from lockprobe.jobs.remedies.sources import Sources

# Of two remedies that do equally well, the one that stands higher here is shown first.
_PROPOSERS = (
    indexes.index,
    indexes.composite_index,
    clauses.no_key_update,
    ddl.concurrently,
    ddl.attach_partition,
    ddl.delete_for_truncate,
    row_order.order_by,
    row_order.ordered_cascade,
    upserts.upsert,
    reads.locking_read,
    reads.exclusive_read,
    lock_order.lock_order,
    turns.parent_first,
    ddl.table_first,
    row_order.by_primary_key,
    settings.server_setting,
    settings.read_committed,
    upserts.natural_key,
    clauses.skip_locked,
    ddl.lock_timeout,
    turns.take_turns,
)


def proposals(sources: Sources, case: Occurrence) -> Iterator[Proposal]:
    for proposer in _PROPOSERS:
        yield from proposer(sources, case)
