"""Which entries of an index a transaction has locked, where the server lists them cheaply.

The lists are never complete: a row that a transaction wrote is locked with no lock object, and the
status text stops after ten of them. So an entry that is not listed may be locked all the same.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from lockprobe.engines.innodb.client import InnodbBackend
from lockprobe.engines.innodb.connection import Connection
from lockprobe.engines.innodb.data_locks import lock_data_values
from lockprobe.engines.innodb.layout import Layout
from lockprobe.engines.innodb.status import has_few_locks, read_status, read_status_with_locks
from lockprobe.logs.innodb.keys import show
from lockprobe.logs.innodb.transaction import InnodbLock, Transaction
from lockprobe.model.locks import Stretch
from lockprobe.model.relations import grouped

_Held = tuple[tuple[str, ...], str]
"""An entry's key, and the mode of one lock on it."""


class HeldRecords:
    def __init__(self, connection: Connection, *, has_data_locks: bool, borrowed: bool) -> None:
        self._connection = connection
        self._has_data_locks = has_data_locks
        self._borrowed = borrowed

    def mark(
        self,
        stretch: Stretch,
        holder: int,
        wanted: InnodbLock,
        layout: Layout,
        backends: Sequence[InnodbBackend],
    ) -> Stretch:
        """Adds the modes in which the holder's connection is shown to have locked each entry."""
        status = read_status(self._connection, backends)
        if not has_few_locks(status):
            return stretch
        if not (self._has_data_locks or self._borrowed):
            status = read_status_with_locks(self._connection, backends)
        source = self._from_data_locks if self._has_data_locks else _from_status
        theirs = (trx for trx in status.transactions if trx.thread_id == holder)
        modes = grouped({held for trx in theirs for held in source(trx, wanted, layout)})
        entries = (
            replace(entry, held_modes=tuple(sorted(modes.get(entry.key, ()))))
            for entry in stretch.entries
        )
        return replace(stretch, entries=tuple(entries))

    def _from_data_locks(
        self, holder: Transaction, wanted: InnodbLock, layout: Layout
    ) -> Iterator[_Held]:
        if not holder.id.isdigit():
            return
        for row in self._connection.query(
            "SELECT LOCK_MODE AS mode, LOCK_DATA AS data FROM performance_schema.data_locks"
            " WHERE ENGINE_TRANSACTION_ID = %s AND LOCK_STATUS = 'GRANTED' AND OBJECT_SCHEMA = %s"
            " AND OBJECT_NAME = %s AND INDEX_NAME = %s"
            " AND COALESCE(SUBPARTITION_NAME, PARTITION_NAME) <=> %s",
            [int(holder.id), wanted.schema, wanted.table, wanted.index, wanted.partition],
        ):
            if row.data and row.data != "supremum pseudo-record" and "INSERT" not in row.mode:
                yield lock_data_values(row.data, layout), row.mode


def _from_status(holder: Transaction, wanted: InnodbLock, layout: Layout) -> Iterator[_Held]:
    for lock in holder.holds:
        # An insert intention that was granted stays listed, but stops nobody.
        if _index_of(lock) == _index_of(wanted) and not (lock.waiting or lock.is_insert):
            for record in (each for each in lock.records if not each.is_supremum):
                pairs = zip(record.fields, layout.parts, strict=False)
                yield tuple(show(field, part.column) for field, part in pairs), lock.mode


def _index_of(lock: InnodbLock) -> tuple[str | None, ...]:
    return (lock.schema, lock.table, lock.partition, lock.index)
