"""A test suite's databases on MySQL and MariaDB."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

import pymysql
from pymysql.converters import escape_string

from lockprobe.engines.innodb.catalog import read_tables
from lockprobe.engines.innodb.connection import Connection, code_and_message, quoted
from lockprobe.engines.innodb.definitions import read_code, read_definition
from lockprobe.engines.innodb.engine import InnodbEngine
from lockprobe.engines.innodb.wire.gateway import InnodbGateway
from lockprobe.engines.innodb.wire.relay import InnodbRelay
from lockprobe.engines.protocol import Refused, Reply
from lockprobe.engines.relay import Gateway
from lockprobe.engines.suites import MOST_ROWS, Ddl, SuiteCatalog, TextRow
from lockprobe.model.names import EngineName
from lockprobe.model.scenario import Location
from lockprobe.model.script import Fill, SessionSettings
from lockprobe.model.tables import Column, Table

_COMPUTED = (
    "SELECT table_name, column_name FROM information_schema.columns"
    " WHERE table_schema = DATABASE() AND COALESCE(generation_expression, '') <> ''"
)
_OF_THIS_DATABASE = re.compile(r"(?<=ENGINE=InnoDB) AUTO_INCREMENT=\d+| DEFINER=\S+")
_IS_BINARY = re.compile("binary|blob|geom|point|polygon|linestring")
_IS_NUMBER = re.compile("int|decimal|float|double")
_IS_TEXT = re.compile("char|text|binary|blob")
_DEFAULT_LOCK_TIMEOUT = 50
_ONE_DAY = 86400
_PADDING_FROM = 1_000_000
_NO_CHECKS = "SET foreign_key_checks = 0, sql_mode = 'NO_AUTO_VALUE_ON_ZERO'"


class InnodbHost:
    before_rows: tuple[str, ...] = (_NO_CHECKS,)
    commit_checks: str | None = None

    def __init__(self, engine: InnodbEngine) -> None:
        self._engine = engine
        self.settings: SessionSettings | None = SessionSettings(
            engine.server.default_isolation, _DEFAULT_LOCK_TIMEOUT, _ONE_DAY
        )

    @contextmanager
    def open_gateway(self) -> Iterator[Gateway]:
        gateway = InnodbGateway(self._engine, any_database=True)
        with self._engine.scratch.opened_up():
            yield gateway

    @contextmanager
    def without_modes(self) -> Iterator[None]:
        self._engine.observer.need_modes(needed=False)
        try:
            yield
        finally:
            self._engine.observer.need_modes(needed=True)

    def open_reader(self, database: str) -> "InnodbReader":
        options = self._engine.scratch.options | {"database": database}
        return InnodbReader(options, self._engine.server.engine)

    def insert(self, table: Table, rows: Sequence[TextRow]) -> list[str]:
        names = ", ".join(column.sql for column in table.columns)
        values = ", ".join(f"({', '.join(map(_literal, table.columns, row))})" for row in rows)
        return [f"INSERT INTO {table.sql} ({names}) VALUES {values}"] if rows else []

    def refill(self, rows: Mapping[Table, Sequence[TextRow]], code: Sequence[Ddl]) -> list[str]:
        triggers = [each for each in code if each.sql.upper().startswith("CREATE TRIGGER")]
        statements = [
            _NO_CHECKS,
            *(f"DROP TRIGGER IF EXISTS {quoted(str(t.code))}" for t in triggers),
        ]
        for table, own in rows.items():
            # DELETE would leave entries that bound the gaps until they are purged.
            statements += [f"TRUNCATE {table.sql}", *self.insert(table, own)]
        analyze = f"ANALYZE LOCAL TABLE {', '.join(table.sql for table in rows)}"
        return [*statements, analyze, "SET sql_mode = DEFAULT", *(each.sql for each in triggers)]

    def padding(self, table: Table, rows: Sequence[TextRow], count: int) -> list[str]:
        columns = {
            column.sql: _filler(column, table, rows[0][at] if rows else None)
            for at, column in enumerate(table.columns)
        }
        insert, *_ = self._engine.dialect.fill(Fill(table.sql, count, columns, Location("", 0)))
        return [insert.replace("INSERT", "INSERT IGNORE", 1)]


class InnodbReader:
    def __init__(self, options: Mapping[str, Any], engine: EngineName) -> None:
        self._options, self._engine = options, engine

    @cached_property
    def _connection(self) -> Connection:
        connection = Connection(self._options)
        connection.query("SET lock_wait_timeout = 1, sql_mode = ''")
        return connection

    def catalog(self) -> SuiteCatalog:
        computed = set(self._ask(_COMPUTED).rows or ())
        tables = [
            replace(t, columns=tuple(c for c in t.columns if (t.name, c.name) not in computed))
            for t in read_tables(self._ask, self._engine)
            if not t.is_view
        ]
        made = (read_definition(self._connection, "TABLE", table.name) for table in tables)
        definitions = [
            *(Ddl(each.sql, each.name) for each in made),
            *(Ddl(each.sql, None, True, each.name) for each in read_code(self._connection)),
        ]
        portable = (replace(each, sql=_OF_THIS_DATABASE.sub("", each.sql)) for each in definitions)
        return SuiteCatalog(tables, tuple(portable))

    def rows(
        self, tables: Sequence[Table], through: InnodbRelay | None = None
    ) -> list[list[TextRow]]:
        sql = " UNION ALL ".join(
            f"(SELECT {at}, CAST(JSON_ARRAY({', '.join(map(_as_text, table.columns))}) AS BINARY)"
            f" FROM {table.sql} USE INDEX () LIMIT {MOST_ROWS})"
            for at, table in enumerate(tables)
        )
        answer = (through.read if through else self._ask)(sql).rows
        if answer is None:
            raise Refused("", "the suite's connection could not read its tables")
        found: list[list[TextRow]] = [[] for _ in tables]
        for at, row in answer:
            assert isinstance(row, bytes | str)
            found[int(str(at))].append(tuple(json.loads(row)))
        return found

    def close(self) -> None:
        if "_connection" in vars(self):
            self._connection.close()

    def _ask(self, sql: str) -> Reply:
        try:
            with self._connection.driver.cursor() as cursor:
                cursor.execute(sql)
                return Reply(rows=tuple(cursor))
        except pymysql.Error as error:
            raise Refused(*code_and_message(error)) from None


def _as_text(column: Column) -> str:
    if _IS_BINARY.search(column.type):
        return f"HEX({column.sql})"
    # CONCAT, or MariaDB would put a JSON column in as a document.
    value = f"{column.sql} + 0" if column.type == "flag" else f"CONCAT({column.sql}, '')"
    return f"CONCAT(CAST({value} AS CHAR CHARACTER SET utf8mb4), '')"


def _literal(column: Column, text: str | None) -> str:
    if text is None:
        return "NULL"
    if _IS_BINARY.search(column.type):
        return f"x'{text}'"
    is_number = column.type == "flag" or _IS_NUMBER.search(column.type)
    return text if is_number else f"'{escape_string(text)}'"


def _filler(column: Column, table: Table, sample: str | None) -> str:
    """An expression of `n` that no test's value equals. IGNORE makes the rest fit."""
    if _IS_NUMBER.search(column.type) and not _IS_BINARY.search(column.type):
        keys = (*table.unique_keys, *(key.columns for key in table.foreign_keys))
        is_key = any(column.name in key for key in keys)
        return f"{_PADDING_FROM} + n" if is_key or sample is None else f"{sample} + 1000 + n"
    if column.type == "uuid":
        return "UUID()"
    if column.type == "json" or any("json_valid" in c and column.sql in c for c in table.checks):
        return "'{}'"
    if _IS_TEXT.search(column.type):
        return "LEFT(SHA2(n, 256), 32)"
    return _literal(column, sample) if sample else "NULL" if column.nullable else "0"
