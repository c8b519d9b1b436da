"""Waits that InnoDB knows nothing of: metadata locks, LOCK TABLES and GET_LOCK."""

import re
from collections.abc import Iterator, Sequence

from lockprobe.engines.innodb.client import Client
from lockprobe.engines.innodb.connection import Connection
from lockprobe.engines.innodb.metadata_conflicts import stops
from lockprobe.engines.protocol import OUTSIDER, Record, TableUse, WaitEdge
from lockprobe.model.locks import Lock
from lockprobe.model.names import EngineName, LockKind
from lockprobe.model.values import literal

WAITING_STATE = re.compile(r"User lock|Waiting for .* (lock|flush)")
_WHOLE_SERVER = {"GLOBAL", "COMMIT", "BACKUP", "BACKUP LOCK"}


class MetadataLocks:
    def __init__(self, connection: Connection, engine: EngineName, blind_spot: str | None) -> None:
        """`blind_spot` says why `metadata_locks` cannot be used, if it cannot."""
        self._connection = connection
        self._engine = engine
        self._blind_spot = blind_spot

    def edges(self, sessions: Sequence[Client]) -> list[WaitEdge]:
        ids = {session.id for session in sessions}
        states = {
            process.id: process.state
            for process in self._connection.query("SHOW PROCESSLIST")
            if process.id in ids and WAITING_STATE.fullmatch(process.state or "")
        }
        # A state alone proves nothing: it lags, and MariaDB's DDL also waits for purge.
        locks = self._locks(sessions) if states and not self._blind_spot else []
        return [
            edge
            for waiter, state in states.items()
            for edge in self._edges_of(waiter, state, locks)
        ]

    def tables(self, session: Client) -> list[TableUse] | None:
        if self._blind_spot:
            return None
        return [
            TableUse(row.object_name, writes=row.lock_type != "SHARED_READ")
            for row in self._locks([session])
            if row.owner == session.id and row.object_type == "TABLE"
        ]

    def _locks(self, sessions: Sequence[Client]) -> list[Record]:
        locks = self._connection.query(
            "SELECT t.PROCESSLIST_ID AS owner, m.OBJECT_TYPE, m.OBJECT_SCHEMA, m.OBJECT_NAME,"
            " m.LOCK_TYPE, m.LOCK_STATUS = 'GRANTED' AS granted"
            " FROM performance_schema.metadata_locks AS m"
            " LEFT JOIN performance_schema.threads AS t ON t.THREAD_ID = m.OWNER_THREAD_ID"
            " WHERE m.LOCK_STATUS IN ('GRANTED', 'PENDING')"
        )
        if self._engine is EngineName.MARIADB:
            _relabel_read_locks(locks, {session.id for session in sessions if session.locks_tables})
        return locks

    def _edges_of(self, waiter: int, state: str, locks: list[Record]) -> Iterator[WaitEdge]:
        wanted = next((row for row in locks if row.owner == waiter and not row.granted), None)
        if wanted is None:
            kind = LockKind.ADVISORY if state == "User lock" else LockKind.METADATA
            why = self._blind_spot or "The server lists no holder for this kind of wait."
            yield WaitEdge(waiter, Lock(kind), blind_spot=f"Its state is '{state}'. {why}")
            return
        others = [row for row in locks if _object(row) == _object(wanted) and row.owner != waiter]
        blockers = [
            row
            for row in others
            if stops(wanted.object_type, wanted.lock_type, row.lock_type, granted=row.granted)
        ]
        if not blockers and self._engine is EngineName.MARIADB:
            # MariaDB keeps the old type of an upgraded lock. Only one session can hold this one.
            blockers = [
                row for row in others if row.granted and row.lock_type == "SHARED_UPGRADABLE"
            ]
        for row in blockers:
            yield WaitEdge(waiter, _lock(wanted, row), row.owner or OUTSIDER)
        if not blockers:
            yield WaitEdge(waiter, _lock(wanted, wanted), OUTSIDER)


def _relabel_read_locks(locks: list[Record], table_lockers: set[int]) -> None:
    """MariaDB shows LOCK TABLES ... READ as a plain read once held, and with no type before."""
    upgrading = {(row.owner, _object(row)) for row in locks if not row.lock_type}
    for row in locks:
        held = row.lock_type == "SHARED_READ" and row.granted and row.owner in table_lockers
        if not row.lock_type or (held and (row.owner, _object(row)) not in upgrading):
            row.lock_type = "SHARED_READ_ONLY"


def _object(row: Record) -> tuple[str | None, ...]:
    return (row.object_type, row.object_schema, row.object_name)


def _lock(wanted: Record, other: Record) -> Lock:
    kind, table, name = LockKind.METADATA, None, None
    if wanted.object_type == "TABLE":
        table = wanted.object_name
    elif wanted.object_type == "USER LEVEL LOCK":
        kind, name = LockKind.ADVISORY, literal(wanted.object_name)
    elif wanted.object_type in _WHOLE_SERVER:
        name = "the whole server"
    else:
        name = f"{wanted.object_type.lower()} {wanted.object_name or wanted.object_schema}"
    rows = (
        f"connection {row.owner}  {'GRANTED' if row.granted else 'PENDING'}  {row.lock_type}"
        f"  {row.object_type} {row.object_name or ''}"
        for row in (wanted, other)
    )
    return Lock(
        kind,
        table,
        name=name,
        wanted_mode=wanted.lock_type,
        held_mode=other.lock_type,
        queued=not other.granted,
        evidence="\n".join(["metadata_locks:", *rows]),
    )
