"""Deadlocks in a log that shows each lock's index, record and mode, as InnoDB's does."""

from collections.abc import Sequence

from lockprobe.diagnosis.locks import is_shared
from lockprobe.jobs.explain.fits import PatternFit, by_history, named, one_of, unsettled
from lockprobe.jobs.explain.parties import ParsedParty, is_upsert
from lockprobe.jobs.explain.patterns import gaps, rows, tables, waits
from lockprobe.logs.innodb.records import CLUSTERED
from lockprobe.model.incidents import Pattern
from lockprobe.model.locks import AUTO_INC, Lock
from lockprobe.model.names import LockKind

# A transaction's states: it has found its row and is changing it, or it is past a search's first.
_CHANGING, _SCANNING = "updating or deleting", "fetching rows"


def fit(parties: Sequence[ParsedParty]) -> PatternFit:
    for party in parties:
        if party.lock.wanted_mode == AUTO_INC:
            return named(tables.AUTO_INC, party)
    if any(each.lock.kind not in (LockKind.ROW, LockKind.GAP) for each in parties):
        return PatternFit()
    if not any(each.lock.held_mode for each in parties):
        return _without_holds(parties)
    at_gaps = [each for each in parties if each.lock.kind is LockKind.GAP]
    if len(at_gaps) == len(parties):
        return _between_gaps(parties)
    if found := _through_foreign_key(parties):
        return found
    is_one = _is_one_record(parties)
    at_one = None if is_one is False else _at_one_record(parties)
    if at_one and is_one:
        return at_one
    at_several = _gap_and_row(at_gaps[0]) if at_gaps else _between_rows(parties)
    return unsettled(at_one, at_several) if at_one else at_several


def _without_holds(parties: Sequence[ParsedParty]) -> PatternFit:
    """An abridged log, or a summary that may not even tell a gap from a row."""
    first = parties[0]
    inserters = [each for each in parties if each.inserts or each.lock.kind is LockKind.GAP]
    fits = [_through_foreign_key(parties) or PatternFit()]
    if len(inserters) == len(parties):
        fits += [_between_gaps(parties), named(gaps.DUPLICATE_KEY_RACE, first)]
    elif inserters:
        fits.append(_gap_and_row(inserters[0]))
    if all(each.lock.kind is LockKind.ROW for each in parties):
        fits.append(_between_rows(parties))
    if _is_one_record(parties) is not False and len(inserters) < len(parties):
        fits += [
            named(gaps.BEHIND_OWN_WAITER, first),
            PatternFit() if inserters else _upgrade(first),
        ]
    return unsettled(*fits)


def _is_one_record(parties: Sequence[ParsedParty]) -> bool | None:
    """Whether all wait at the same record. None if the log has no dumps, and nothing else tells."""
    locks = [each.lock for each in parties]
    if len({(lock.table, lock.index, lock.name) for lock in locks}) > 1:
        return False
    if all(lock.position for lock in locks):
        return len({lock.position for lock in locks}) == 1
    if any(
        each.lock.wanted_mode == waiter.lock.held_mode and not waiter.lock.queued
        for waiter in parties
        for each in waiter.blockers
    ):
        return False  # Nobody waits for a lock that it has.
    # The count includes the lock that it waits for, so only its place in a queue is in the way.
    return any(each.member.rows_locked == 1 for each in parties) or None


def _through_foreign_key(parties: Sequence[ParsedParty]) -> PatternFit | None:
    """A trigger's statement would be shown in place of the one that set it off."""
    led_on = [each for each in parties if _waits_in_unnamed_table(each)]
    for party in led_on:
        if party.statement.verb != "DELETE" and is_shared(party.lock.wanted_mode):
            # An UPDATE may have changed a parent's key, and be looking for its children.
            is_parent = party.statement.verb == "INSERT" or party.lock.index in CLUSTERED
            return one_of([rows.FOREIGN_KEY_CHECK, *([] if is_parent else [rows.CASCADE])], party)
    # MySQL 9 runs a cascade as a search of its own, in whatever state that is.
    changing = (e for e in led_on if e.member.state == _CHANGING or e.statement.verb == "DELETE")
    return next((named(rows.CASCADE, each) for each in changing), None)


def _waits_in_unnamed_table(party: ParsedParty) -> bool:
    """A SELECT may read a view, or be cut off before it names its table."""
    if party.lock.kind is not LockKind.ROW or party.table in party.statement.names:
        return False
    return bool(party.target) and not party.statement.has("SELECT")


def _at_one_record(parties: Sequence[ParsedParty]) -> PatternFit | None:
    for waiter in parties:
        holders = [each for each in waiter.blockers if each.lock.kind is LockKind.ROW]
        if waiter.lock.kind is LockKind.ROW and waiter.meets_shared_lock and holders:
            return _upgrade(waiter)
    for holder in parties:
        ahead = holder.blockers[0].lock
        # An old server does not print what is in the second transaction's way.
        may_queue = holder.lock.held_mode is None and ahead.held_mode is not None
        is_in_the_way = holder.lock.kind is LockKind.ROW or _covers_gap(ahead.wanted_mode)
        if holder.lock.queued or (may_queue and is_in_the_way):
            return named(gaps.BEHIND_OWN_WAITER, holder)
    return None


def _upgrade(waiter: ParsedParty, *others: Pattern) -> PatternFit:
    """Three kinds of statement leave a shared lock on a row."""
    patterns = [rows.SHARE_THEN_UPDATE, rows.DUPLICATE_THEN_UPDATE]
    if _covers_gap(waiter.lock.held_mode):
        # A foreign key check locks the record alone, and so does a duplicate in the primary key.
        is_clustered = waiter.lock.index in CLUSTERED
        patterns = patterns if is_clustered else patterns[::-1]
    elif all(each.member.rows_changed != 0 for each in waiter.blockers):
        patterns.insert(0, rows.FOREIGN_KEY_PARENT)
    return by_history([*others, *patterns], waiter, waiter.blockers)


def _between_gaps(parties: Sequence[ParsedParty]) -> PatternFit:
    movers = [each for each in parties if each.statement.verb == "UPDATE"]
    is_shared_gap = any(each.meets_shared_lock for each in parties)
    party = (movers or parties)[0]
    if len(movers) == len(parties) and not is_shared_gap:
        return named(_move(party), party)
    patterns = [gaps.GAP_THEN_INSERT, *map(_move, movers[:1])]
    # In the primary key, a duplicate's check leaves no shared lock on a gap.
    may_check = is_shared_gap and party.lock.index not in CLUSTERED
    upserts = any(each.may_upsert or any(map(is_upsert, each.earlier)) for each in parties)
    if upserts or may_check:
        patterns.insert(0, gaps.UNIQUE_CHECK_GAP)
    if (upserts or is_shared_gap) and not movers and _is_one_record(parties) is not False:
        patterns.insert(0 if is_shared_gap else len(patterns), gaps.DUPLICATE_KEY_RACE)
    return by_history(patterns, party, parties)


def _move(party: ParsedParty) -> Pattern:
    """To another partition, a row is moved by an insert."""
    is_inserted = party.lock.name and party.member.state == "inserting"
    return gaps.MOVES_PARTITION if is_inserted else gaps.MOVES_ENTRY


def _gap_and_row(inserter: ParsedParty) -> PatternFit:
    holder = inserter.blockers[0]
    patterns = [gaps.GAP_AND_ROW]
    if inserter.statement.verb == "UPDATE":
        patterns = [_move(inserter)]
    if holder.inserts or holder.may_upsert or any(map(is_upsert, holder.earlier)):
        patterns.insert(0, gaps.UNIQUE_CHECK_GAP)
    elif inserter.meets_shared_lock:
        patterns.append(gaps.UNIQUE_CHECK_GAP)
    return by_history(patterns, inserter, [holder])


def _between_rows(parties: Sequence[ParsedParty]) -> PatternFit:
    if found := _between_indexes(parties):
        return found
    for party in parties:
        if party.meets_shared_lock:
            return _upgrade(party, rows.OPPOSITE_ORDER)
    if scanner := next((each for each in parties if each.has_scanned), None):
        return one_of([waits.WIDE_SCAN, rows.OPPOSITE_ORDER], scanner)
    if all(each.is_in_routine for each in parties):
        return named(rows.ROUTINE_ORDER, parties[0])
    # A row that is yet to be inserted cannot be locked beforehand.
    at_keys = [each for each in parties if each.inserts and each.waits_in_target]
    if len(at_keys) == len(parties):
        return named(rows.KEY_ORDER, parties[0])
    also = [named(rows.KEY_ORDER, each) for each in at_keys]
    for party in parties:
        if party.member.tables_in_use and _may_merge(party):
            also.append(named(rows.INDEX_MERGE, party))
        if party.is_in_routine:
            also.append(named(rows.ROUTINE_ORDER, party))
        if party.member.state == _SCANNING and party.lock.index in CLUSTERED:
            also.append(named(waits.WIDE_SCAN, party))
    order = named(rows.OPPOSITE_ORDER, parties[0])
    return unsettled(order, *also) if also else order


def _between_indexes(parties: Sequence[ParsedParty]) -> PatternFit | None:
    locks = [each.lock for each in parties]
    if len({lock.table for lock in locks}) > 1 or len({lock.index for lock in locks}) == 1:
        return None
    party = next(each for each in parties if each.lock.index not in CLUSTERED)
    if party.inserts:
        return None
    merging = [each for each in parties if _may_merge(each)]
    is_changing = party.member.state == _CHANGING
    if party in merging and not is_changing and party.member.tables_in_use:
        return named(rows.INDEX_MERGE, party)
    is_one_row = _is_one_row(party.lock, party.blockers[0].lock)
    # A change of a unique column may wait for another row's entry, to check for a duplicate.
    is_own_entry = is_changing and not is_shared(party.lock.wanted_mode)
    patterns = [rows.TWO_INDEXES] if is_own_entry or is_one_row is not False else []
    if not (is_own_entry or is_one_row):
        patterns.append(rows.OPPOSITE_ORDER)
    found = one_of(patterns, party)
    return unsettled(named(rows.INDEX_MERGE, merging[0]), found) if merging else found


def _may_merge(party: ParsedParty) -> bool:
    """A merge opens its table once more for each index."""
    is_open_once = party.member.tables_in_use == 1
    return not is_open_once and party.waits_in_target and len(party.searched_columns) > 1


def _is_one_row(entry: Lock, row: Lock) -> bool | None:
    """An index entry has its row's primary key."""
    fields, key = (lock.keys and lock.keys.record for lock in (entry, row))
    return set(key) <= set(fields) if fields and key and row.index in CLUSTERED else None


def _covers_gap(mode: str | None) -> bool:
    """Of a lock on a record."""
    return mode in ("S", "X")
