"""Reads values as they are on the wire, in text or in binary."""

import struct
from collections.abc import Sequence
from contextlib import suppress
from itertools import zip_longest

import psycopg
from psycopg.adapt import Transformer
from psycopg.postgres import types
from psycopg.pq import Format

from lockprobe.engines.postgres.connection import SpareConnection
from lockprobe.engines.postgres.sender import NATIVE_TYPES
from lockprobe.engines.postgres.wire.requests import ColumnDefinition
from lockprobe.engines.protocol import Record
from lockprobe.engines.rows import ResultSet
from lockprobe.model.values import Value

_NATIVE = {types[name].oid for name in NATIVE_TYPES}
# A float4 has to go by way of its text, or 0.1 would come out as 0.10000000149.
_LOADED_IN_BINARY = _NATIVE - {types["float4"].oid}
_SAME_IN_BINARY = {types[name].oid for name in ("text", "varchar", "bpchar", "name", "json")}
_AT_ONCE = 500
_MOST_UNREAD = 1_000_000
_LOADERS = Transformer()
_UNDESCRIBED = ColumnDefinition("?column?", 0, is_binary=True)


class Values:
    def __init__(self, spare: SpareConnection) -> None:
        self._spare = spare

    def load(
        self, column: ColumnDefinition, cells: Sequence[bytes | None], encoding: str
    ) -> list[Value]:
        """As a session would give them. One that cannot be read stays as its bytes."""
        type = column.type
        if not column.is_binary or type in _SAME_IN_BINARY:
            return [_from_text(type, cell, encoding) for cell in cells]
        if type in _LOADED_IN_BINARY:
            return [_loaded(type, Format.BINARY, cell) for cell in cells]
        if not (type and any(cells)):
            return list(cells)
        parts = (cells[at : at + _AT_ONCE] for at in range(0, len(cells), _AT_ONCE))
        return [value for part in parts for value in self._by_way_of_the_server(type, part)]

    def look_up(self, sql: str, *params: object) -> list[Record]:
        """In the catalogue. It shows only what has been committed."""
        with self._spare.borrow() as connection:
            return connection.query(sql, params)

    def _by_way_of_the_server(self, type: int, cells: Sequence[bytes | None]) -> Sequence[Value]:
        """Python has no value for 'infinity' or '1 month', and psycopg knows no enum's type."""
        places = range(len(cells))
        sql = "SELECT " + ", ".join(f"${at + 1}" for at in places)
        with self._spare.borrow() as connection, suppress(psycopg.Error):
            result = connection.driver.pgconn.exec_params(
                sql.encode(), cells, [type] * len(cells), [Format.BINARY] * len(cells)
            )
            if result.ntuples:
                return [_from_text(type, result.get_value(0, at), "utf-8") for at in places]
        return cells


class Rows:
    """A result set, read some rows at a time, since a column may take a trip to the server."""

    def __init__(self, columns: Sequence[ColumnDefinition], values: Values, encoding: str) -> None:
        self._columns, self._values, self._encoding = columns, values, encoding
        self._result = ResultSet(column.name for column in columns)
        self._unread: list[list[bytes | None]] = []
        self._size = 0

    def add(self, cells: list[bytes | None]) -> None:
        self._unread.append(cells)
        self._size += sum(map(len, filter(None, cells)))
        if len(self._unread) >= _AT_ONCE or self._size > _MOST_UNREAD:
            self.read()

    def read(self) -> ResultSet:
        """All that has been added."""
        rows, self._unread, self._size = self._unread, [], 0
        if rows:
            by_column = [
                self._values.load(column or _UNDESCRIBED, cells, self._encoding)
                for column, cells in zip_longest(self._columns, zip(*rows, strict=True))
            ]
            self._result.extend(zip(*by_column, strict=True) if by_column else [()] * len(rows))
        return self._result


def _from_text(type: int, cell: bytes | None, encoding: str) -> Value:
    if cell is None or type in _NATIVE:
        return _loaded(type, Format.TEXT, cell)
    return cell.decode(encoding, "replace")


def _loaded(type: int, format: Format, cell: bytes | None) -> Value:
    with suppress(ValueError, ArithmeticError, struct.error, psycopg.Error):
        return None if cell is None else _LOADERS.get_loader(type, format).load(cell)
    return cell
