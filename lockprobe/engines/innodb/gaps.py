"""Finds the keys on both sides of a gap. InnoDB itself names only the record that ends it."""

from collections.abc import Sequence

from lockprobe.engines.innodb.connection import Connection, quoted
from lockprobe.engines.innodb.layout import Layout, Part
from lockprobe.logs.innodb.keys import INTEGER_TYPES, ROW_ID, decode
from lockprobe.logs.innodb.transaction import Field, InnodbLock
from lockprobe.model.locks import IndexEntry, Keys, Stretch
from lockprobe.model.values import Row, Value, literal

# The types whose decoded value is, to SQL, exactly the stored one.
_EXACT_TYPES = INTEGER_TYPES | {
    *("char", "varchar", "binary", "varbinary", "enum", "decimal", "double"),
    *("date", "datetime", "timestamp", "time", "year", "uuid", "inet4", "inet6"),
}
_ENTRIES_EACH_SIDE = 6


class IndexReader:
    """Reads an index with plain SELECTs, which take no row locks."""

    def __init__(self, connection: Connection, lock: InnodbLock, layout: Layout) -> None:
        self._connection = connection
        self._lock = lock
        self._layout = layout
        self._parts = [part for part in layout.parts if part.column != ROW_ID]
        self._columns = ", ".join(quoted(part.column.name) for part in self._parts)

    def full_key(self, fields: Sequence[Field]) -> Row | None:
        """The record's values, completed from the table where InnoDB printed only their start."""
        if not self._is_searchable() or len(fields) < len(self._parts):
            return None
        pairs = list(zip(self._parts, fields, strict=False))
        key = tuple(decode(field, part.column) for part, field in pairs)
        if any(
            isinstance(value, bytes) and part.column.charset
            for part, value in zip(self._parts, key, strict=True)
        ):
            return None
        if not any(field.cut for _, field in pairs):
            return key
        tests = [
            f"LOCATE(X'{field.data.hex()}', CAST({quoted(part.column.name)} AS BINARY)) = 1"
            if field.cut and field.data is not None
            else self._compare(part, "<=>", value)
            for (part, field), value in zip(pairs, key, strict=True)
        ]
        found = self._read(
            f"SELECT {self._columns} FROM {self._from()} WHERE {' AND '.join(tests)} LIMIT 2"
        )
        return found[0] if len(found) == 1 else None

    def row(self, key: Row) -> Keys:
        return Keys(self._names(), _literals(key))

    def gap_before(self, key: Row) -> Keys:
        return self._keys(self._neighbour(key, before=True) or (), key)

    def gap_at_supremum(self, *, is_only_page: bool) -> Keys | None:
        """Every page has a supremum, so this gap is not always at the end of the index."""
        if not self._is_searchable():
            return None
        last = self._neighbour(None, before=True) or ()
        if is_only_page or self._has_no_holes():
            return self._keys(last, None)
        if waiting := self._half_inserted():
            previous = self._neighbour(waiting, before=True) or ()
            return self._keys(previous, self._neighbour(waiting, before=False))
        return Keys(self._names(), None, last=_literals(last))

    def _is_searchable(self) -> bool:
        exact = (part.column.type in _EXACT_TYPES and not part.prefix for part in self._parts)
        return bool(self._parts) and all(exact)

    def _has_no_holes(self) -> bool:
        """Consecutive integer keys leave no room for a new one between two pages."""
        first = self._parts[0].column
        if self._lock.index != self._layout.clustered_index or len(self._parts) > 1:
            return False
        span = f"MAX({self._columns}) - MIN({self._columns}) + 1 = COUNT(*)"
        return first.type in INTEGER_TYPES and bool(
            self._read(f"SELECT {span} FROM {self._from()}")[0][0]
        )

    def _half_inserted(self) -> Row | None:
        """A row goes into the table first, so the waiter's is there but not yet in this index."""
        clustered = self._layout.clustered_index
        if clustered in (None, self._lock.index):
            return None
        names = [quoted(part.column.name) for part in self._parts]
        same = " AND ".join(f"entry.{name} <=> whole.{name}" for name in names)
        found = self._read(
            f"SELECT {self._columns} FROM {self._from('whole', clustered)}"
            f" WHERE (SELECT 1 FROM {self._from('entry')} WHERE {same} LIMIT 1) IS NULL LIMIT 2"
        )
        return found[0] if len(found) == 1 else None

    def _neighbour(self, key: Row | None, *, before: bool) -> Row | None:
        """The nearest entry, be it an uncommitted row or one whose deletion is not committed."""
        tests = [self._beyond(key, before=before)] if key else ["TRUE"]
        order = ", ".join(
            f"{quoted(part.column.name)} {'DESC' if part.descending != before else 'ASC'}"
            for part in self._parts
        )
        nearest = None
        for level in ("READ UNCOMMITTED", "READ COMMITTED"):
            where = " AND ".join(tests)
            query = (
                f"SELECT {self._columns} FROM {self._from()} WHERE {where} ORDER BY {order} LIMIT 1"
            )
            for nearest in self._read(query, level):
                tests.append(self._beyond(nearest, before=not before))
        return nearest

    def _beyond(self, key: Row, *, before: bool) -> str:
        """A test for the entries on one side of the key, in the index's order. NULL sorts first."""
        alternatives: list[str] = []
        equal: list[str] = []
        for part, value in zip(self._parts, key, strict=True):
            name = quoted(part.column.name)
            if part.descending == before:
                test = f"{name} IS NOT NULL" if value is None else self._compare(part, ">", value)
            else:
                test = (
                    "FALSE"
                    if value is None
                    else f"({self._compare(part, '<', value)} OR {name} IS NULL)"
                )
            alternatives.append(" AND ".join([*equal, test]))
            equal.append(self._compare(part, "<=>", value))
        return f"({' OR '.join(alternatives)})"

    def _compare(self, part: Part, operator: str, value: Value) -> str:
        name, members = quoted(part.column.name), part.column.members
        if members and isinstance(value, str):
            return f"{name} + 0 {operator} {members.index(value) + 1 if value in members else 0}"
        return f"{name} {operator} {self._connection.driver.escape(value)}"

    def _from(self, alias: str = "entry", index: str | None = None) -> str:
        lock = self._lock
        partition = f" PARTITION ({quoted(lock.partition)})" if lock.partition else ""
        table = f"{quoted(lock.schema)}.{quoted(lock.table)}{partition}"
        return f"{table} AS {alias} FORCE INDEX ({quoted(index or lock.index or '')})"

    def _read(self, query: str, level: str = "READ UNCOMMITTED") -> list[Row]:
        self._connection.query(f"SET SESSION TRANSACTION ISOLATION LEVEL {level}")
        return [tuple(vars(row).values()) for row in self._connection.query(query)]

    def _names(self) -> tuple[str, ...]:
        return tuple(part.column.name for part in self._parts)

    def _keys(self, previous: Row, record: Row | None) -> Keys:
        below, above = self._walk(previous, before=True), self._walk(record, before=False)
        nearby = Stretch(
            tuple(IndexEntry(_literals(key)) for key in (*reversed(below), *above)),
            gap_at=len(below),
            starts_index=len(below) < _ENTRIES_EACH_SIDE,
            ends_index=len(above) < _ENTRIES_EACH_SIDE,
        )
        end = _literals(record) if record else None
        return Keys(self._names(), end, _literals(previous), nearby=nearby)

    def _walk(self, key: Row | None, *, before: bool) -> list[Row]:
        """This entry and the next few, going away from the gap."""
        found = [key] if key else []
        while 0 < len(found) < _ENTRIES_EACH_SIDE:
            onward = self._neighbour(found[-1], before=before)
            if onward is None:
                break
            found.append(onward)
        return found


def _literals(key: Row) -> tuple[str, ...]:
    return tuple(map(literal, key))
