"""A test suite's databases on PostgreSQL."""

import json
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cached_property
from typing import Any

from psycopg.sql import quote

from lockprobe.engines.postgres.connection import Connection
from lockprobe.engines.postgres.engine import PostgresEngine
from lockprobe.engines.postgres.inspector import PostgresInspector
from lockprobe.engines.postgres.wire.gateway import PostgresGateway
from lockprobe.engines.postgres.wire.relay import PostgresRelay
from lockprobe.engines.protocol import Refused, Reply
from lockprobe.engines.queries import query_file
from lockprobe.engines.relay import Gateway
from lockprobe.engines.suites import MOST_ROWS, Ddl, SuiteCatalog, TextRow
from lockprobe.model.script import SessionSettings
from lockprobe.model.tables import Table

_COMPUTED = "SELECT attrelid::bigint, attname::text FROM pg_attribute WHERE attgenerated <> ''"
_PARTITIONS = "SELECT oid::bigint FROM pg_class WHERE relispartition"
# Past the rows, and past the ids that a replay chooses itself.
_ADVANCE = """SELECT setval(d.refobjid, {0}) FROM pg_attrdef AS a
JOIN pg_depend AS d ON d.objid = a.oid JOIN pg_sequence ON seqrelid = d.refobjid
WHERE adrelid = {1}::regclass UNION ALL SELECT setval(objid, {0})
FROM pg_depend JOIN pg_sequence ON seqrelid = objid WHERE refobjid = {1}::regclass"""
_HEADROOM = 20_000


class PostgresHost:
    settings: SessionSettings | None = None
    before_rows: tuple[str, ...] = ("SET check_function_bodies = off",)
    commit_checks: str | None = "SET CONSTRAINTS ALL IMMEDIATE"

    def __init__(self, engine: PostgresEngine) -> None:
        self._engine = engine

    def open_gateway(self) -> AbstractContextManager[Gateway]:
        return nullcontext(PostgresGateway(self._engine, any_database=True))

    def without_modes(self) -> AbstractContextManager[None]:
        return nullcontext()

    def open_reader(self, database: str) -> "PostgresReader":
        return PostgresReader(self._engine.options | {"dbname": database})

    def insert(self, table: Table, rows: Sequence[TextRow]) -> list[str]:
        if not rows:
            return []
        names = ", ".join(column.sql for column in table.columns)
        values = ", ".join(f"({', '.join(quote(each).strip() for each in row)})" for row in rows)
        automatic = [at for at, column in enumerate(table.columns) if column.automatic]
        ids = [int(row[at] or 0) for row in rows for at in automatic if (row[at] or "").isdigit()]
        advance = _ADVANCE.format(max(ids, default=0) + _HEADROOM, quote(table.sql))
        insert = f"INSERT INTO {table.sql} ({names}) VALUES {values}"
        return [insert, " ".join(advance.split())] if ids else [insert]

    def refill(self, rows: Mapping[Table, Sequence[TextRow]], code: Sequence[Ddl]) -> list[str]:
        statements = ["SET LOCAL session_replication_role = replica"]
        for table, own in rows.items():
            statements += [f"DELETE FROM {table.sql}", *self.insert(table, own)]
        return ["; ".join(statements)]

    def padding(self, table: Table, rows: Sequence[TextRow], count: int) -> list[str]:
        return []


class PostgresReader:
    def __init__(self, options: Mapping[str, Any]) -> None:
        self._options = options

    @cached_property
    def _connection(self) -> Connection:
        return Connection(self._options, lock_timeout="50ms", jit="off")

    def catalog(self) -> SuiteCatalog:
        query = self._connection.query
        computed, partitions = set(map(tuple, query(_COMPUTED))), set(query(_PARTITIONS))
        tables = [
            replace(
                table,
                columns=tuple(c for c in table.columns if (table.identity, c.name) not in computed),
                identity=None,
            )
            for table in PostgresInspector().tables(lambda sql: Reply(rows=tuple(query(sql))))
            if not table.is_view and (table.identity,) not in partitions
        ]
        definitions = query(query_file("postgres/definitions"))
        return SuiteCatalog(tables, tuple(Ddl(*each) for each in definitions))

    def rows(
        self, tables: Sequence[Table], through: PostgresRelay | None = None
    ) -> list[list[TextRow]]:
        sql = f"SELECT to_json(ARRAY[{', '.join(map(_as_json, tables))}])::text"
        text = through.read(sql) if through else self._connection.query(sql)[0][0]
        if text is None:
            raise Refused("", "the suite's connection could not read its tables")
        return [list(map(tuple, rows or ())) for rows in json.loads(text)]

    def close(self) -> None:
        if "_connection" in vars(self):
            self._connection.close()


def _as_json(table: Table) -> str:
    texts = ", ".join(f"{column.sql}::text" for column in table.columns)
    rows = f"SELECT ARRAY[{texts}]::text[] AS texts FROM {table.sql} LIMIT {MOST_ROWS}"
    return f"(SELECT json_agg(texts) FROM ({rows}) AS found)"
