"""Reads the InnoDB status, and turns a transaction's wait in it into a lock."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

from lockprobe.engines.innodb.client import Client
from lockprobe.engines.innodb.connection import Connection
from lockprobe.engines.innodb.layout import read_layout
from lockprobe.engines.protocol import OUTSIDER, Refused, WaitEdge
from lockprobe.logs.innodb.keys import show
from lockprobe.logs.innodb.status import Deadlock, InnodbStatus, parse_latest_deadlock, parse_status
from lockprobe.logs.innodb.transaction import InnodbLock, Transaction
from lockprobe.model.locks import Keys, Lock, Partition
from lockprobe.model.names import LockKind


def status_text(connection: Connection) -> str:
    return str(connection.query("SHOW ENGINE INNODB STATUS")[0].status)


def read_counter(connection: Connection, name: str) -> int | None:
    query = "SELECT `COUNT` AS value FROM information_schema.INNODB_METRICS WHERE NAME = %s"
    return next((row.value for row in connection.query(query, [name])), None)


def read_status(connection: Connection, sessions: Sequence[Client]) -> InnodbStatus:
    return parse_status(status_text(connection), _sent(sessions))


def read_status_with_locks(connection: Connection, sessions: Sequence[Client]) -> InnodbStatus:
    """The setting is global, so this is only for a server of lockprobe's own."""
    before = connection.query("SELECT @@innodb_status_output_locks AS is_on")[0].is_on
    connection.query("SET GLOBAL innodb_status_output_locks = ON")
    try:
        return read_status(connection, sessions)
    finally:
        connection.query("SET GLOBAL innodb_status_output_locks = %s", [int(before)])


def has_few_locks(status: InnodbStatus) -> bool:
    """To list a lock, the server reads its record while it holds up other transactions' locking."""
    return sum(trx.row_locks for trx in status.transactions) <= 1000


def read_deadlock(connection: Connection, sessions: Sequence[Client]) -> Deadlock | None:
    return parse_latest_deadlock(status_text(connection), _sent(sessions))


def wait_of(status: InnodbStatus, session_id: int) -> Transaction | None:
    """DDL runs more than one transaction on a connection, but only one can be waiting."""
    waiters = (trx for trx in status.transactions if trx.waits_for)
    return next((trx for trx in waiters if trx.thread_id == session_id), None)


def wanted_lock(connection: Connection, waiter: Transaction) -> Lock:
    wanted = waiter.waits_for
    assert wanted
    partition = Partition(wanted.partition, wanted.table) if wanted.partition else None
    lock = Lock(LockKind.TABLE, wanted.table, wanted_mode=wanted.mode, partition=partition)
    if wanted.index is None:
        return lock
    if wanted.is_insert:
        # The records around a gap come and go. How far the statement has got tells its gaps apart.
        kind, position = LockKind.GAP, str(waiter.undo_entries)
    else:
        heap_no = wanted.records[0].heap_no if wanted.records else ""
        kind, position = LockKind.ROW, f"{wanted.page}:{heap_no}"
    keys = _keys(connection, waiter.thread_id, wanted)
    return replace(lock, kind=kind, index=wanted.index, keys=keys, position=position)


def cycle_link(connection: Connection, waiter: Transaction, blocker: Transaction) -> WaitEdge:
    """One wait of a deadlock."""
    # MariaDB lists what the waiter ran into. MySQL lists what each transaction holds.
    trx_id = blocker.waits_for.trx_id if blocker.waits_for else blocker.id
    theirs = [lock for lock in waiter.conflicts if lock.trx_id == trx_id] or blocker.holds
    granted = [lock for lock in theirs if not lock.waiting]
    stopping = (lock for lock in granted if waiter.waits_for and lock.stops(waiter.waits_for))
    held = next(stopping, granted[0] if granted else None)
    lock = replace(
        wanted_lock(connection, waiter),
        held_mode=held.mode if held else None,
        queued=held is None,
        evidence=evidence([waiter, blocker], waiter.thread_id, blocker.thread_id),
    )
    return WaitEdge(waiter.thread_id or OUTSIDER, lock, blocker.thread_id)


def evidence(transactions: Sequence[Transaction], *session_ids: int | None) -> str:
    """Only these sessions' entries: the rest of the text holds other clients' SQL and rows."""
    return "\n".join(
        trx.text for trx in transactions if trx.thread_id and trx.thread_id in session_ids
    )


@lru_cache(maxsize=256)
def _keys(connection: Connection, thread_id: int | None, wanted: InnodbLock) -> Keys | None:
    """Kept, since one wait is seen after every step, and its table cannot change meanwhile."""
    with suppress(Refused):
        layout = read_layout(connection, wanted.schema, wanted.table, wanted.index or "")
        record = wanted.records[0] if wanted.records else None
        if layout and record and record.is_supremum:
            return Keys(layout.names, None)
        if layout and record and len(record.fields) >= len(layout.parts):
            pairs = zip(record.fields, layout.parts, strict=False)
            return Keys(layout.names, tuple(show(field, part.column) for field, part in pairs))
    return None


def _sent(sessions: Sequence[Client]) -> dict[int, str]:
    return {session.id: session.statement for session in sessions}
