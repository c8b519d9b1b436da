"""Which tables a statement rewrote or read through, so that its time grows with their size."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from lockprobe.engines.inspection import Storage
from lockprobe.jobs.migration.batches import is_batch
from lockprobe.jobs.migration.catalog import Catalog
from lockprobe.jobs.migration.statement_run import Observation
from lockprobe.model.migration import Evidence
from lockprobe.sql.statement import Statement

# Finding a few rows may take this many more reads without being a search.
_SLACK = 10


@dataclass(frozen=True)
class Work:
    rewritten: tuple[str, ...] = ()
    scanned: tuple[str, ...] = ()
    """Includes the rewritten."""
    evidence: Evidence = Evidence.OBSERVED
    backfilled: tuple[str, ...] = ()
    """Tables in which it locks however many rows match."""
    is_unplaced: bool = False
    """It read through rows, and the server does not say whose."""


def measure(
    statement: Statement, seen: Observation, catalog: Catalog, copies: Collection[str]
) -> Work:
    """`copies` are the names in statements that copied rows: a new table may be as large."""
    walked = seen.after.rows_walked - seen.before.rows_walked
    # LIMIT bounds the rows that match, not those that InnoDB reads and locks to find them.
    searched = walked > 2 * (seen.reply.affected or 0) + _SLACK
    if statement.is_dml and is_batch(statement, catalog.tables, trust_limit=not searched):
        return Work()
    if statement.has("^TRUNCATE|TRUNCATE PARTITION"):  # Its new files and indexes are empty.
        return Work()
    large = {
        key: old
        for key, old in seen.before.storage.items()
        if catalog.is_live(old.table)
        or catalog.has_live_identity(key)
        or old.table.rpartition(".")[2].lower() in copies
    }
    rewritten, scanned = _compare(large, seen)
    named, evidence = catalog.named_in(statement), Evidence.OBSERVED
    # The server walks through its own dictionary in the course of DDL.
    has_walked = walked > 0 and not (statement.verb == "EXECUTE" and seen.queue.waits)
    if has_walked or statement.verb == "VACUUM":
        scanned += named or (each.table for each in seen.blocking.stopped.values() if each.table)
    if declared := seen.declaration:
        if declared.algorithm == "COPY" and declared.table and not rewritten:
            rewritten, evidence = [declared.table], Evidence.DECLARED
        # InnoDB has no record of another engine's table, and spells some names its own way.
        is_unseen = declared.table not in {old.table for old in large.values()}
        if declared.reads and not (rewritten or scanned):
            scanned, evidence = list(declared.reads), Evidence.DECLARED
        elif declared.table and is_unseen and declared.algorithm != "INSTANT":
            scanned, evidence = [declared.table], Evidence.DECLARED
    backfilled = named if statement.locks_rows else []
    if statement.is_opaque or statement.verb == "SELECT":
        written = {each.table for each in seen.locks if each.mode == "RowExclusiveLock"}
        backfilled += (name for name in scanned if name in written)
    everything = _once(rewritten + scanned)
    return Work(
        _once(rewritten), everything, evidence, _once(backfilled), has_walked and not scanned
    )


def _compare(tables: dict[int | str, Storage], seen: Observation) -> tuple[list[str], list[str]]:
    """Those that were rewritten, and those that were only scanned."""
    before, after = seen.before.storage, seen.after.storage
    # Storage that was there already has only changed its name.
    known_rows = {each.rows for each in before.values()}
    known_indexes = {index for each in before.values() for index in each.indexes}
    rewritten, scanned = [], []
    for key, old in tables.items():
        # A partition that is gone may have been reorganized into others.
        heirs = (
            [after[key]]
            if key in after
            else [each for each in after.values() if each.table == old.table]
        )
        if any(each.rows not in known_rows for each in heirs):
            rewritten.append(old.table)
        elif (new := after.get(key)) and (
            new.indexes - known_indexes or (seen.held_open and new.scans > old.scans)
        ):
            scanned.append(old.table)
    return rewritten, scanned


def _once(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))
