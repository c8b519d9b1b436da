"""Tells which pattern an incident shows. Where the evidence fits none, none is named."""

import re
from collections.abc import Sequence
from itertools import combinations

from lockprobe.diagnosis.locks import is_shared
from lockprobe.jobs.explain import patterns
from lockprobe.model.incidents import Incident, IncidentKind, Participant, Pattern
from lockprobe.model.locks import TRANSACTION_END, UNIQUE_KEY, Lock
from lockprobe.model.names import EngineName, LockKind
from lockprobe.sql.statement import Statement

_WHOLE_TABLE = (LockKind.TABLE, LockKind.METADATA)
_DDL = "ALTER|CREATE|DROP|TRUNCATE|RENAME|REINDEX|CLUSTER|VACUUM|LOCK"
_MANY_ROWS = 100
# Only the plainest of statements: whatever does not match is taken to say nothing.
_WRITE = re.compile(
    r'(?:update|delete from) (?!only )(?:[\w"]+\.)?"?(?P<table>\w+)"? [^;]*?'
    r'(?:\bwhere (?P<column>[\w".]+) ?= ?(?P<value>\d+))? ?;?$'
)


def recognise(incident: Incident) -> Pattern | None:
    return _deadlock(incident) if incident.kind is IncidentKind.DEADLOCK else _wait(incident)


def _deadlock(incident: Incident) -> Pattern | None:
    members = incident.transactions
    locks = [each.waits_for for each in members if each.waits_for and each.blocked_by]
    if len(locks) < max(2, len(members)):
        return None
    if incident.engine.traits.logs_records:
        return _by_records(members, locks)
    return _by_waits(members, locks)


def _by_records(members: Sequence[Participant], locks: Sequence[Lock]) -> Pattern | None:
    kinds = {lock.kind for lock in locks}
    held = [lock.held_mode for lock in locks if lock.held_mode and not lock.queued]
    all_shared = bool(held) and all(map(is_shared, held))
    if kinds == {LockKind.GAP}:
        statements = {each.sql for each in members}
        is_same_insert = len(statements) == 1 and None not in statements
        is_race = all_shared and is_same_insert
        return patterns.DUPLICATE_KEY_RACE if is_race else patterns.GAP_THEN_INSERT
    if kinds != {LockKind.ROW}:
        return None
    if _all_differ(locks) and not any(lock.queued for lock in locks):
        return patterns.OPPOSITE_ORDER
    if _all_same(locks) and all_shared:
        have_written = all(each.rows_changed for each in members)
        return patterns.FOREIGN_KEY_PARENT if have_written else patterns.SHARE_THEN_UPDATE
    return None


def _by_waits(members: Sequence[Participant], locks: Sequence[Lock]) -> Pattern | None:
    kinds = {lock.kind for lock in locks}
    if kinds in ({LockKind.TABLE}, {LockKind.ADVISORY}):
        return patterns.OPPOSITE_ORDER if _all_differ(locks) else None
    is_for_snapshot = any(lock.name == TRANSACTION_END for lock in locks)
    if kinds - {LockKind.ROW, LockKind.TRANSACTION} or is_for_snapshot:
        return None
    if kinds == {LockKind.ROW} and _all_same(locks):
        return patterns.SHARE_THEN_UPDATE
    if (kinds == {LockKind.ROW} and _all_differ(locks)) or _aim_at_different_rows(members):
        return patterns.OPPOSITE_ORDER
    # A unique key has no shared lock to upgrade.
    is_key = any(lock.name == UNIQUE_KEY for lock in locks)
    return patterns.OPPOSITE_ORDER if is_key else patterns.ROW_CYCLE


def _wait(incident: Incident) -> Pattern | None:
    waits = [(each, each.waits_for) for each in incident.transactions if each.waits_for]
    on_tables = [(each, lock) for each, lock in waits if lock.kind in _WHOLE_TABLE]
    if ddl := {each.id for each, _ in on_tables if _is_ddl(each.sql, incident.engine)}:
        has_queue = any(ddl.intersection(each.blocked_by) for each, _ in on_tables)
        return patterns.QUEUE_BEHIND_DDL if has_queue else patterns.DDL_WAITS
    kinds = {lock.kind for _, lock in waits}
    if LockKind.GAP in kinds:
        return patterns.INSERT_INTO_LOCKED_GAP
    if kinds == {LockKind.ADVISORY}:
        return patterns.ADVISORY_LOCK
    for waiter, lock in waits:
        is_next_key = lock.kind is LockKind.ROW and lock.held_mode == "X"
        if is_next_key and any(map(_has_scanned, incident.blockers(waiter))):
            return patterns.WIDE_SCAN
    if any((root.state or "").startswith("idle in trans") for root in incident.roots):
        return patterns.IDLE_TRANSACTION
    return None


def _all_same(locks: Sequence[Lock]) -> bool:
    places = {(lock.subject, lock.position) for lock in locks}
    return len(places) == 1 and all(lock.position for lock in locks)


def _all_differ(locks: Sequence[Lock]) -> bool:
    def differ(one: Lock, other: Lock) -> bool:
        places = {one.position, other.position}
        return one.subject != other.subject or (len(places) == 2 and "" not in places)

    return all(differ(one, other) for one, other in combinations(locks, 2))


def _has_scanned(holder: Participant) -> bool:
    locked = holder.rows_locked or 0
    return locked >= max(_MANY_ROWS, 10 * (holder.rows_changed or 0))


def _is_ddl(sql: str | None, engine: EngineName) -> bool:
    return Statement((sql or "")[:2000], engine).has(f"(^|; )({_DDL})")


def _aim_at_different_rows(members: Sequence[Participant]) -> bool:
    """Whether each writes to another table, or looks up another number in the same column."""
    targets = [_WRITE.match(" ".join((each.sql or "")[:4000].lower().split())) for each in members]

    def differ(one: re.Match[str] | None, other: re.Match[str] | None) -> bool:
        if not (one and other):
            return False
        same_column = one["column"] == other["column"]
        return one["table"] != other["table"] or (same_column and one["value"] != other["value"])

    return all(differ(one, other) for one, other in combinations(targets, 2))
