"""What a schema change does on MySQL and MariaDB, where DDL commits by itself."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from math import ceil

from lockprobe.engines.innodb import online_ddl
from lockprobe.engines.innodb.catalog import read_tables
from lockprobe.engines.innodb.engine import InnodbEngine
from lockprobe.engines.innodb.live.connection import LiveConnection
from lockprobe.engines.innodb.storage import read_storage
from lockprobe.engines.inspection import (
    Ask,
    Declaration,
    Examiner,
    Held,
    Inspector,
    RowSearch,
    StorageSnapshot,
    rows_of,
)
from lockprobe.model.endpoint import Endpoint
from lockprobe.model.names import EngineName
from lockprobe.model.results import Budget, StepError
from lockprobe.model.tables import Table
from lockprobe.sql.statement import Statement

_ONE_DAY = 86400
"""The shorter of the two servers' defaults for lock_wait_timeout."""
_ADMIT_READERS = {"SHARED_NO_WRITE", "SHARED_READ_ONLY"}
_BAD_ROWS = {
    *("1048", "1062", "1138", "1264", "1265", "1292", "1366", "1406", "1451", "1452", "1526"),
    *("3140", "3819", "4025"),
}
_INDEXES = (
    "SELECT table_name, index_name, column_name FROM information_schema.statistics"
    " WHERE table_schema = DATABASE() ORDER BY seq_in_index"
)
_WALKS = (
    "SHOW SESSION STATUS WHERE Variable_name IN"
    " ('Handler_read_next', 'Handler_read_prev', 'Handler_read_rnd_next')"
)


def inspector_for(engine: InnodbEngine) -> Inspector:
    return InnodbInspector(engine)


def read_row_counts(endpoint: Endpoint, database: str) -> dict[str, int]:
    with closing(LiveConnection(endpoint.options)) as connection:
        connection.query("SET SESSION TRANSACTION READ ONLY")
        rows = connection.query(
            "SELECT table_name, table_rows FROM information_schema.tables"
            " WHERE table_schema = %s AND table_rows IS NOT NULL",
            [database],
        )
        return {row.table_name: int(row.table_rows) for row in rows}


class InnodbInspector(Inspector):
    prepare = "DO 0"
    lenient = "SET SESSION foreign_key_checks = 0"
    # BEGIN would end a LOCK TABLES.
    hold_open = "SET autocommit = 0"
    let_go = "SET autocommit = 1"

    def __init__(self, engine: InnodbEngine) -> None:
        self._engine = engine.server.engine
        self._scratch = engine.scratch
        self._own_walks = 0
        if self._engine is EngineName.MYSQL:
            # A statement that loses a deadlock on tables starts again, for ever and never at rest,
            # unless its session has some other lock. Then it gets the error.
            self.prepare_probes = "DO GET_LOCK(CONCAT('lockprobe ', CONNECTION_ID()), 0)"

    def tables(self, ask: Ask) -> list[Table]:
        return read_tables(ask, self._engine)

    def insert(self, table: Table, columns: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
        values = ", ".join(f"({', '.join(row)})" for row in rows)
        # IGNORE would also let in values that do not fit.
        same = f"{table.sql}.{columns[0]}" if columns else ""
        tail = f" ON DUPLICATE KEY UPDATE {same} = {same}" if columns else ""
        return f"INSERT INTO {table.sql} ({', '.join(columns)}) VALUES {values}{tail}"

    def lock_every_row(self, table: Table, *, to_delete: bool) -> str:
        return f"SELECT COUNT(*) FROM {table.sql} USE INDEX () FOR UPDATE"

    def use(self, ask: Ask, tables: Collection[Table], wanted: Collection[Held]) -> None:
        rows_of(ask, "SET SESSION lock_wait_timeout = 0; BEGIN")
        uses = []
        for table in tables:
            modes = {held.mode for held in wanted if held.table == table.name}
            # A view would bring back the locks on its tables.
            if modes <= _ADMIT_READERS and not (table.is_view and wanted):
                writes = "" if modes or table.is_view else " FOR UPDATE"
                uses.append(f"SELECT 1 FROM {table.sql} LIMIT 0{writes}")
        # An error is a table that the migration has locked, or a view that it has broken.
        if uses and ask("; ".join(uses)).error:
            for sql in uses:
                ask(sql)

    def timeout(self, ask: Ask, statement: Statement) -> Budget | None:
        # Not innodb_lock_wait_timeout, which is for rows, nor MySQL's limit on a SELECT.
        limits = self._limits(ask)
        for name in limits:
            if own := re.search(rf" {name.upper()} = ([\d.]+) ", statement.prefix):
                limits[name] = float(own[1])
        if wait := online_ddl.own_wait(statement):
            return Budget(wait[0].text, float(wait[1].text) if wait[1:] else 0)
        if not limits.get("max_statement_time", 1):
            del limits["max_statement_time"]
        setting = min(limits, key=limits.__getitem__)
        return Budget(setting, limits[setting]) if limits[setting] < _ONE_DAY else None

    @contextmanager
    def patient(self, ask: Ask, *, in_transaction: bool) -> Iterator[None]:
        # No default has this value, so a routine that sets a limit of its own keeps it.
        forever = _ONE_DAY + 1
        limits = self._limits(ask)
        rows_of(ask, "SET SESSION " + ", ".join(f"{name} = {forever}" for name in limits))
        yield
        for name, value in self._limits(ask).items():
            if value == forever:
                rows_of(ask, f"SET SESSION {name} = {limits[name]:.15g}")

    def limit_waits(self, seconds: float) -> str:
        return f"SET SESSION lock_wait_timeout = {ceil(seconds)}"

    def searched(self, ask: Ask, statement: Statement, searches: Sequence[RowSearch]) -> list[str]:
        # Not from the plan: on a few rows that all match, it has no index even where one would do.
        indexes: dict[str, dict[object, list[str]]] = {}
        for (table,) in rows_of(ask, "SHOW TABLES"):
            indexes[str(table)] = defaultdict(list)
        for table, index, column in rows_of(ask, _INDEXES):
            indexes[str(table)][index].append(str(column).lower())
        return [
            table
            for search in searches
            for table, own in indexes.items()
            if search.columns and table.lower() == search.table and not _is_served(search, own)
        ]

    def mark(self, number: int) -> str:
        return f"SET @lockprobe_mark_{number} = 1;"

    def is_marked(self, ask: Ask, number: int) -> bool:
        return bool(rows_of(ask, f"SELECT @lockprobe_mark_{number} IS NOT NULL")[0][0])

    def footprint(self, ask: Ask, statement: Statement) -> StorageSnapshot:
        walked = self._rows_walked(ask) if statement.is_dml or statement.is_opaque else 0
        if statement.is_dml:
            return StorageSnapshot({}, walked)
        # InnoDB's dictionary takes the PROCESS privilege, which only `admin` is sure to have.
        storage = read_storage(self._scratch.admin, self._engine, self._scratch.name)
        return StorageSnapshot(storage, walked)

    def keeps_tables_locked(self, statement: Statement) -> bool:
        return statement.starts("LOCK TABLES? ") or statement.has("^FLUSH .*(READ LOCK|FOR EXPORT)")

    def declare(
        self, ask: Ask, statement: Statement, tables: Collection[Table], examiner: Examiner
    ) -> Declaration | None:
        return online_ddl.declare(ask, statement, tables, examiner)

    def lasts(self, mode: str | None) -> bool:
        # An online ALTER also waits for an exclusive lock, and lets go of it before it works.
        return mode != "EXCLUSIVE"

    def blames_rows(self, error: StepError) -> bool:
        return error.code in _BAD_ROWS

    def _limits(self, ask: Ask) -> dict[str, float]:
        names = ["lock_wait_timeout"]
        if self._engine is EngineName.MARIADB:
            names.append("max_statement_time")
        values = rows_of(ask, f"SELECT {', '.join(f'@@SESSION.{name}' for name in names)}")[0]
        return {name: float(str(value)) for name, value in zip(names, values, strict=True)}

    def _rows_walked(self, ask: Ask) -> int:
        """Asks twice, to learn how many rows the asking itself counts for."""
        first, second = (sum(int(str(row[1])) for row in rows_of(ask, _WALKS)) for _ in range(2))
        self._own_walks += 2 * (second - first)
        return second - self._own_walks


def _is_served(search: RowSearch, indexes: Mapping[object, list[str]]) -> bool:
    needed = len(search.columns) if search.is_for_a_batch else 1
    # Every other index ends in the primary key.
    keys = ([*dict.fromkeys(own + indexes.get("PRIMARY", []))] for own in indexes.values())
    return any(len(search.columns.intersection(key[:needed])) == needed for key in keys)
