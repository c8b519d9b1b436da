"""Row and table lock waits on MySQL, from `performance_schema.data_locks`.

The status text cannot serve here: MySQL leaves out a transaction that has only shared locks.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache

from lockprobe.engines.innodb.client import Client
from lockprobe.engines.innodb.connection import Connection
from lockprobe.engines.innodb.layout import Layout, read_layout
from lockprobe.engines.innodb.status import evidence, read_status, wait_of, wanted_lock
from lockprobe.engines.protocol import OUTSIDER, Glance, Record, Refused, WaitEdge
from lockprobe.logs.innodb.keys import LOCK_DATA_VALUE, show_lock_data
from lockprobe.logs.innodb.status import InnodbStatus
from lockprobe.model.locks import AUTO_INC, Keys, Lock, Partition
from lockprobe.model.names import LockKind


@dataclass(frozen=True)
class _LockPair:
    waiter: int
    wanted_id: str
    blocker: int
    held_id: str
    held_by_trx: str


class DataLocks:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def glance(self, sessions: Sequence[Client]) -> Glance:
        waits, _ = self._waits(sessions)
        return Glance(frozenset(wait.waiter for wait in waits), frozenset(waits))

    def edges(self, sessions: Sequence[Client]) -> list[WaitEdge]:
        waits, status = self._waits(sessions)
        row = cache(self._row)
        edges = []
        for wait in waits:
            wanted, held = row(wait.wanted_id), row(wait.held_id)
            # The tables are not one snapshot. A wait with a part missing is over.
            if not (wanted and held):
                continue
            waiter = wait_of(status, wait.waiter)
            rows = [_row_text(wait.waiter, wanted), _row_text(wait.blocker, held)]
            text = evidence(status.transactions, wait.waiter, wait.blocker)
            lock = replace(
                wanted_lock(self._connection, waiter) if waiter else self._lock(wanted),
                wanted_mode=wanted.mode.replace("AUTO_INC", AUTO_INC),
                held_mode=held.mode.replace("AUTO_INC", AUTO_INC),
                queued=held.status != "GRANTED",
                evidence="\n".join([text, "data_locks:", *rows]).strip(),
            )
            prepared = wait.held_by_trx if wait.blocker == OUTSIDER else None
            edges.append(WaitEdge(wait.waiter, lock, wait.blocker, prepared=prepared))
        return edges

    def _waits(self, sessions: Sequence[Client]) -> tuple[list[_LockPair], InnodbStatus]:
        pairs = self._connection.query(
            "SELECT REQUESTING_ENGINE_LOCK_ID AS wanted, BLOCKING_ENGINE_LOCK_ID AS held,"
            " REQUESTING_ENGINE_TRANSACTION_ID AS waiter, BLOCKING_ENGINE_TRANSACTION_ID AS blocker"
            " FROM performance_schema.data_lock_waits"
        )
        if not pairs:
            return [], InnodbStatus((), truncated=False)
        status = read_status(self._connection, sessions)
        # Never by the thread ids in these tables: for a record lock they name whichever thread last
        # touched the lock object, which may be the waiter, or a bystander that split the page.
        # A prepared XA transaction is listed with no thread, and its old one has moved on.
        listed = {trx.id: trx.thread_id or OUTSIDER for trx in status.transactions}
        owner = cache(
            lambda trx: listed[str(trx)] if str(trx) in listed else self._table_lock_owner(trx)
        )
        ours = {session.id for session in sessions}
        return [
            _LockPair(
                owner(pair.waiter), pair.wanted, owner(pair.blocker), pair.held, str(pair.blocker)
            )
            for pair in pairs
            if owner(pair.waiter) in ours
        ], status

    def _table_lock_owner(self, trx: int) -> int:
        """Slow where the transaction has many locks, since the server reads each one's record."""
        rows = self._connection.query(
            "SELECT PROCESSLIST_ID AS id FROM performance_schema.threads WHERE THREAD_ID = ("
            " SELECT THREAD_ID FROM performance_schema.data_locks"
            " WHERE ENGINE_TRANSACTION_ID = %s AND LOCK_TYPE = 'TABLE' LIMIT 1)",
            [trx],
        )
        return (rows[0].id if rows else None) or OUTSIDER

    def _row(self, lock_id: str) -> Record:
        """By the table's key. Any other search makes the server read every locked record."""
        rows = self._connection.query(
            "SELECT ENGINE_LOCK_ID AS id, LOCK_TYPE AS type, LOCK_MODE AS mode,"
            " LOCK_STATUS AS status, OBJECT_SCHEMA AS schema_name, OBJECT_NAME AS table_name,"
            " COALESCE(SUBPARTITION_NAME, PARTITION_NAME) AS part, INDEX_NAME AS index_name,"
            " LOCK_DATA AS data FROM performance_schema.data_locks"
            " WHERE ENGINE_LOCK_ID = %s AND ENGINE = 'INNODB'",
            [lock_id],
        )
        return rows[0] if rows else None

    def _lock(self, wanted: Record) -> Lock:
        """For a waiter that the status text leaves out."""
        partition = Partition(wanted.part, wanted.table_name) if wanted.part else None
        lock = Lock(LockKind.TABLE, wanted.table_name, partition=partition)
        if wanted.type == "TABLE":
            return lock
        kind = LockKind.GAP if "INSERT_INTENTION" in wanted.mode else LockKind.ROW
        page_and_heap_no = ":".join(wanted.id.split(":")[-3:-1])
        keys = self._keys(wanted)
        return replace(
            lock, kind=kind, index=wanted.index_name, keys=keys, position=page_and_heap_no
        )

    def _keys(self, wanted: Record) -> Keys | None:
        with suppress(Refused):
            layout = read_layout(
                self._connection, wanted.schema_name, wanted.table_name, wanted.index_name
            )
            if layout and wanted.data == "supremum pseudo-record":
                return Keys(layout.names, None)
            if layout and wanted.data:
                values = lock_data_values(wanted.data, layout)
                return Keys(layout.names[: len(values)], values)
        return None


def lock_data_values(data: str, layout: Layout) -> tuple[str, ...]:
    pairs = zip(LOCK_DATA_VALUE.findall(data), layout.parts, strict=False)
    return tuple(show_lock_data(text, part.column) for text, part in pairs)


def _row_text(connection_id: int, row: Record) -> str:
    on = ".".join(filter(None, (row.table_name, row.index_name)))
    return f"connection {connection_id}  {row.status}  {row.mode}  {on}  {row.data or ''}".rstrip()
