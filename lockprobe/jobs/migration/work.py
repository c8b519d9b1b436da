"""Which tables a statement rewrote or read through, so that its time grows with their size."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from lockprobe.engines.inspection import Storage
from lockprobe.jobs.migration.batches import Batch
from lockprobe.jobs.migration.catalog import Catalog
from lockprobe.jobs.migration.statement_run import Observation
from lockprobe.model.migration import FEW_ROWS, Evidence
from lockprobe.sql.statement import Statement

# A batch may read each of its rows this often, and this many more, without being a search.
_READS_FOR_A_ROW, _SLACK = 4, 10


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
    batch_rows: int = 0
    """For a real batch, the most that it writes."""
    remark: str = ""
    """Why it is a scan, where its text says otherwise."""


def measure(
    statement: Statement, seen: Observation, catalog: Catalog, counts: Mapping[str, int]
) -> Work:
    """`counts` are the rows that the tables have here."""
    if statement.has("^TRUNCATE|TRUNCATE PARTITION"):  # Its new files and indexes are empty.
        return Work()
    large = {
        key: old
        for key, old in seen.before.storage.items()
        if catalog.is_live(old.table)
        or catalog.has_live_identity(key)
        or old.table.rpartition(".")[2].lower() in catalog.copies
    }
    if seen.batch:
        return _of_a_batch(statement, seen.batch, seen, large, catalog, counts)
    walked = seen.after.rows_walked - seen.before.rows_walked
    rewritten, scanned = _compare(large, seen)
    if statement.is_dml:
        looked_up = _looked_up(large, seen) - {*catalog.named_in(statement)}
        scanned = [name for name in scanned if name not in looked_up] or scanned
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


def reach(statement: Statement, seen: Observation, work: Work, catalog: Catalog) -> set[str]:
    """The tables whose sizes its time may turn on, with those that no counter names."""
    tables = set(work.scanned)
    if tables and statement.is_dml and statement.has("DELETE"):
        tables |= catalog.with_children(work.backfilled)
    if tables and seen.after.rows_walked > seen.before.rows_walked:
        tables |= {each.table for each in seen.blocking.stopped.values() if each.table}
    return tables


def _looked_up(tables: Mapping[int | str, Storage], seen: Observation) -> set[str]:
    """Those that it only read a row at a time, as the check of a foreign key does."""
    pairs = ((old, seen.after.storage.get(key, old)) for key, old in tables.items())
    return {
        old.table
        for old, new in pairs
        if (new.walks, new.rows_written) == (old.walks, old.rows_written)
        and new.rows_read - old.rows_read <= new.scans - old.scans
    }


def _of_a_batch(
    statement: Statement,
    batch: Batch,
    seen: Observation,
    large: Mapping[int | str, Storage],
    catalog: Catalog,
    counts: Mapping[str, int],
) -> Work:
    """It is one only if, as written and narrowed to one row, it read no table through."""
    own = [batch.table.name] if batch.table else []
    matched = min([batch.rows, *(counts[name] for name in own if name in counts)])
    runs = [(seen.before, seen.after, max(matched, seen.reply.affected or 0))]
    runs += [(*seen.narrowed, 1)] if seen.narrowed else []
    named = [each.name for each in catalog.large if each.bare_name.lower() in statement.names]
    scanned: list[str] = []
    for before, after, rows in runs:
        allowed = _READS_FOR_A_ROW * rows + _SLACK
        stops_early = batch.rests_on_limit and rows > 1
        for key in large.keys() & before.storage.keys() & after.storage.keys():
            old, new = before.storage[key], after.storage[key]
            read, walks = new.rows_read - old.rows_read, new.walks - old.walks
            count = counts.get(old.table, 0)
            # A walk that ends at its first row only asks whether there is one.
            has_no_index = walks and not stops_early and (read != walks or count == 1)
            if has_no_index or read > max(allowed, min(count // 2, FEW_ROWS)):
                scanned.append(old.table)
        if after.rows_walked - before.rows_walked > allowed:
            waited_on = [each.table for each in seen.blocking.stopped.values() if each.table]
            others = [name for name in named if name not in own]
            scanned += others or [name for name in waited_on if name not in own] or named
    remark = "Its text bounds the rows that it changes, but not those that the server reads."
    if not scanned and (scanned := [name for name in seen.searched if name in named]):
        remark = (
            "It stops once it has found enough rows, but no index leads to them: where few match, "
            "as in a late batch, it passes over all the others."
        )
    if not scanned:
        now = seen.after.storage
        written = sum(now[key].rows_written - large[key].rows_written for key in large.keys() & now)
        return Work(batch_rows=max(batch.rows, written, seen.reply.affected or 0) if named else 0)
    backfilled = own if statement.locks_rows else []
    return Work(scanned=_once(sorted(scanned)), backfilled=_once(backfilled), remark=remark)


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
