"""Reads INNODB_TRX and the two tables that share its cache, and proves that the read is fresh."""

import random
import secrets
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from lockprobe.engines.innodb.connection import Connection
from lockprobe.engines.protocol import Record
from lockprobe.model.errors import ServerError
from lockprobe.model.relations import grouped

# The cache refreshes only when nobody has read it for 100 ms.
_QUIET_SECONDS = 0.105
_ATTEMPTS = 3


@dataclass(frozen=True)
class LockTables:
    transactions: list[Record]
    waits: Mapping[str, list[str]] = field(default_factory=dict)
    """The ids of the locks that stop each request. MySQL 8 has no INNODB_LOCK_WAITS."""
    modes: Mapping[str, str] = field(default_factory=dict)

    def owners(self, lock_id: str) -> list[Record]:
        """A lock's id starts with its transaction's, which all that only read have in common."""
        return self._by_id.get(lock_id.partition(":")[0], [])

    @cached_property
    def _by_id(self) -> dict[str, list[Record]]:
        return grouped((str(trx.trx_id), trx) for trx in self.transactions)


class TrxCache:
    def __init__(self, connection: Connection, *, has_lock_waits: bool) -> None:
        self._connection = connection
        self._has_lock_waits = has_lock_waits
        self._quiet_from = 0.0

    def read(self) -> LockTables | None:
        """None if another client polls so often that the cache never refreshes."""
        for attempt in range(_ATTEMPTS):
            # The jitter parts two readers that keep spoiling each other's turn.
            jitter = random.uniform(0, _QUIET_SECONDS) if attempt else 0
            time.sleep(max(0, self._quiet_from - time.monotonic()) + jitter)
            tables = self._read_once()
            self._quiet_from = time.monotonic() + _QUIET_SECONDS
            if tables:
                return tables
        return None

    def _read_once(self) -> LockTables | None:
        """A fresh cache lists this connection's own transaction as running this very query."""
        mark = secrets.token_hex(8)
        self._connection.query("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        self._connection.query("START TRANSACTION WITH CONSISTENT SNAPSHOT")
        try:
            tables = self._marked_tables(mark)
        except BaseException:
            # An interrupt closes the connection, and must not turn into an error about that.
            with suppress(ServerError):
                self._connection.query("ROLLBACK")
            raise
        self._connection.query("COMMIT")
        return tables

    def _marked_tables(self, mark: str) -> LockTables | None:
        def marked(columns: str) -> list[Record]:
            rows = self._connection.query(f"SELECT {columns} FROM information_schema.INNODB_TRX")
            return rows if any(mark in (row.trx_query or "") for row in rows) else []

        transactions = marked(f"/* {mark} */ *")
        if not (transactions and self._has_lock_waits):
            return LockTables(transactions) if transactions else None
        locks = self._connection.query(
            "SELECT lock_id, lock_mode FROM information_schema.INNODB_LOCKS"
        )
        # A queue of n has n²/2 pairs. Sent as rows, they take so long that the cache refreshes.
        waits = self._connection.query(
            "SET STATEMENT group_concat_max_len = 16777216 FOR"
            " SELECT requested_lock_id AS wanted, GROUP_CONCAT(blocking_lock_id) AS blocking"
            " FROM information_schema.INNODB_LOCK_WAITS GROUP BY requested_lock_id"
        )
        # Had the cache refreshed in between, the mark would be gone.
        if not marked("trx_query"):
            return None
        return LockTables(
            transactions,
            {row.wanted: row.blocking.split(",") for row in waits},
            {row.lock_id: row.lock_mode for row in locks},
        )
