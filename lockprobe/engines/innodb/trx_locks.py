"""Row lock waits on a MySQL whose `data_locks` is off or out of reach.

INNODB_TRX says who waits and who has locks, but not for whom, so the blocker is found by
elimination.
"""

from collections.abc import Sequence
from dataclasses import replace

from lockprobe.engines.innodb.client import Client
from lockprobe.engines.innodb.connection import Connection
from lockprobe.engines.innodb.status import evidence, read_status, wait_of, wanted_lock
from lockprobe.engines.innodb.status_locks import among
from lockprobe.engines.innodb.trx_cache import TrxCache
from lockprobe.engines.protocol import OUTSIDER, Glance, Record, WaitEdge
from lockprobe.model.locks import Lock
from lockprobe.model.names import LockKind


class TrxLocks:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._cache = TrxCache(connection, has_lock_waits=False)
        self._holders: list[Record] = []

    def glance(self, sessions: Sequence[Client]) -> Glance:
        tables = self._cache.read()
        self._holders = (
            [trx for trx in tables.transactions if trx.trx_lock_structs] if tables else []
        )
        ids = {session.id for session in sessions}
        ours = {
            (trx.trx_mysql_thread_id, trx.trx_requested_lock_id, trx.trx_id, trx.trx_rows_locked)
            for trx in self._holders
            if trx.trx_mysql_thread_id in ids
        }
        return Glance(frozenset(thread for thread, wanted, *_ in ours if wanted), frozenset(ours))

    def edges(self, sessions: Sequence[Client]) -> list[WaitEdge]:
        status = read_status(self._connection, sessions)
        ids = {session.id for session in sessions}
        holders = [trx.trx_mysql_thread_id or OUTSIDER for trx in self._holders]
        edges = []
        for trx in self._holders:
            if trx.trx_requested_lock_id and trx.trx_mysql_thread_id in ids:
                waiter = wait_of(status, trx.trx_mysql_thread_id)
                # The status text leaves out a waiter for a shared lock, which is never a gap's.
                lock = wanted_lock(self._connection, waiter) if waiter else Lock(LockKind.ROW)
                lock = replace(
                    lock, evidence=evidence(status.transactions, trx.trx_mysql_thread_id)
                )
                edges.append(among(WaitEdge(trx.trx_mysql_thread_id, lock), holders))
        return edges
