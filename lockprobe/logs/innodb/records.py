"""Turns a logged InnoDB lock into a `Lock`, with as much of its key as can be read."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from lockprobe.logs.innodb.keys import KeyColumn, show
from lockprobe.logs.innodb.quoted_keys import QuotedKeys
from lockprobe.logs.innodb.transaction import Field, IndexRecord, InnodbLock, Transaction
from lockprobe.model.locks import Keys, Lock
from lockprobe.model.names import LockKind

Schema = Mapping[tuple[str, str], Sequence[KeyColumn]]
"""By table and index, in lower case: the columns that each record begins with."""

CLUSTERED = ("PRIMARY", "GEN_CLUST_INDEX")
_SYSTEM_FIELDS = [6, 7]
"""The sizes of the transaction id and the roll pointer, which follow a row's key."""
_SIZES = {"tinyint": 1, "smallint": 2, "mediumint": 3, "int": 4, "bigint": 8, "date": 3}
_NO_SCHEMA = (
    "The log has no column names or types. A key is shown in hex, unless a statement has its"
    " value. --schema decodes them all."
)


class LockReader:
    """Reads the locks of one incident."""

    def __init__(self, schema: Schema | None, members: Sequence[Transaction]) -> None:
        self.schema = schema
        self.quoted = QuotedKeys([each.query for each in members])
        self.notes: list[str] = []

    def wanted(self, lock: InnodbLock, held: InnodbLock | None = None) -> Lock:
        record = lock.records[0] if lock.records else None
        if lock.index and not (record and (record.fields or record.is_supremum)):
            self.notes.append("The dump of a locked record is missing, and with it the key.")
        found = replace(self._lock(lock, record), wanted_mode=lock.mode)
        return replace(found, held_mode=held.mode, queued=held.waiting) if held else found

    def held(self, lock: InnodbLock, wanted: Sequence[InnodbLock]) -> Lock:
        """One lock can cover a page of records. The one that counts is one that is waited for."""
        awaited = {r.heap_no for each in wanted if each.place == lock.place for r in each.records}
        contended = (record for record in lock.records if record.heap_no in awaited)
        record = next(contended, next(iter(lock.records), None))
        return replace(self._lock(lock, record), held_mode=lock.mode)

    def _lock(self, lock: InnodbLock, record: IndexRecord | None) -> Lock:
        name = lock.partition and f"partition {lock.partition}"
        if lock.index is None:
            kind = LockKind.TABLE
        elif lock.is_insert or "gap before rec" in lock.mode or (record and record.is_supremum):
            kind = LockKind.GAP
        else:
            kind = LockKind.ROW
        keys = self._keys(lock, record) if record else None
        position = f"{lock.space}:{lock.page}:{record.heap_no}" if record else ""
        return Lock(kind, lock.table, lock.index, name, keys=keys, position=position)

    def _keys(self, lock: InnodbLock, record: IndexRecord) -> Keys | None:
        columns = (self.schema or {}).get((lock.table.lower(), (lock.index or "").lower()), ())
        names = tuple(column.name for column in columns)
        if record.is_supremum:
            return Keys(names, None)
        if not record.fields:
            return None
        if columns and _fits(record.fields, columns):
            return Keys(names, tuple(map(show, record.fields, columns)))
        fields = _row_key(record.fields) if lock.index in CLUSTERED else record.fields
        self.notes.append(
            _NO_SCHEMA
            if self.schema is None
            else f"The schema has no index {lock.index} on {lock.table} that fits the logged"
            " record, so its keys are in hex, unless a statement has their values."
        )
        return Keys((), tuple(map(self.quoted.show, fields)))


def _fits(fields: Sequence[Field], columns: Sequence[KeyColumn]) -> bool:
    """A schema of another date would give wrong values."""
    rest = [len(each.data or b"") for each in fields[len(columns) :]]
    return (
        len(fields) >= len(columns)
        and rest[:2] in ([], _SYSTEM_FIELDS)
        and all(
            each.data is None or len(each.data) == _SIZES.get(column.type, len(each.data))
            for each, column in zip(fields, columns, strict=False)
        )
    )


def _row_key(fields: Sequence[Field]) -> Sequence[Field]:
    sizes = [len(each.data or b"") for each in fields]
    ends = (at for at in range(1, len(sizes)) if sizes[at : at + 2] == _SYSTEM_FIELDS)
    return fields[: next(ends, None)]
