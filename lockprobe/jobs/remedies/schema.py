"""The tables that a scenario's setup leaves, as the server's catalog has them."""

from collections.abc import Iterable, Iterator, Sequence

from lockprobe.engines import inspector_for
from lockprobe.engines.protocol import Reply
from lockprobe.matrix.server_set import ServerHandle
from lockprobe.model.locks import Lock
from lockprobe.model.relations import reached
from lockprobe.model.script import Script
from lockprobe.model.tables import ForeignKey, Table
from lockprobe.runner.script_runner import ScriptRunner


class Tables:
    def __init__(self, tables: Sequence[Table]) -> None:
        self.all = tables
        self._tables = {
            name.lower(): table for table in tables for name in (table.bare_name, table.name)
        }
        self.columns = {
            table.bare_name.lower(): [column.name.lower() for column in table.columns]
            for table in tables
        }

    def table(self, name: str | None) -> Table | None:
        return self._tables.get((name or "").lower())

    def locked(self, lock: Lock) -> Table | None:
        return self.table(lock.partition.parent if lock.partition else lock.table)

    def parents(self, table: Table) -> Iterator[tuple[ForeignKey, Table]]:
        for key in table.foreign_keys:
            if (parent := self.table(key.parent)) and parent is not table:
                yield key, parent

    def children(self, table: Table) -> Iterator[tuple[ForeignKey, Table]]:
        for child in self.all:
            yield from ((key, child) for key, parent in self.parents(child) if parent is table)

    def is_ancestor(self, ancestor: Table, table: Table) -> bool:
        return ancestor in reached([table], lambda each: dict(self.parents(each)).values())[1:]


def read_schema(handle: ServerHandle, script: Script) -> Tables:
    runner = ScriptRunner(handle.engine(), script, handle.stop)

    def ask(sql: str) -> Reply:
        return Reply(rows=tuple(runner.read_catalog(sql)))

    return Tables(inspector_for(runner.engine).tables(ask))


def main_key(table: Table) -> tuple[str, ...]:
    """The unique key that is most like a primary one. Empty if it has none."""

    def unlikeness(key: tuple[str, ...]) -> tuple[bool, bool, int]:
        columns = list(map(table.column, key))
        return (
            any(column.nullable for column in columns),
            not any(column.automatic for column in columns),
            min(map(table.columns.index, columns)),
        )

    return min(column_keys(table), key=unlikeness, default=())


def column_keys(table: Table) -> list[tuple[str, ...]]:
    """Its unique keys, but for those on expressions."""
    return [key for key in table.unique_keys if key and all(key)]


def key_among(table: Table, columns: Iterable[str]) -> tuple[str, ...]:
    """A unique key that has only these columns, which are in lower case. Empty if none has."""
    known = set(columns)
    keys = (main_key(table), *column_keys(table))
    return next((key for key in keys if key and known >= set(map(str.lower, key))), ())
