"""A snapshot on MySQL or MariaDB: definitions kept here, and tables moved to another database.

The scratch account reads and runs the definitions, since a routine has the rights of whoever made
it. Only the administrator can reach the tables that were moved.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from lockprobe.engines.innodb.baseline import Baseline
from lockprobe.engines.innodb.connection import Connection, quoted
from lockprobe.engines.innodb.definitions import NOT_UTF8, create_all, read_code, read_definition
from lockprobe.engines.innodb.scratch import Scratch
from lockprobe.engines.protocol import NoSnapshotError, Refused

_TABLES = (
    "SELECT table_name AS name, table_type AS kind, engine FROM information_schema.tables"
    " WHERE table_schema = DATABASE() AND table_type <> 'VIEW' ORDER BY 1"
)
_COLUMNS = (
    "SELECT table_name, column_name,"
    " INSTR(CONCAT_WS('', column_type, column_default), '?') AS doubt"
    " FROM information_schema.columns"
    " WHERE table_schema = DATABASE() AND COALESCE(generation_expression, '') = ''"
)
_LEFT_OUT_BY_LIKE = re.compile(
    r"^  (CONSTRAINT `(?:[^`]|``)*` FOREIGN KEY .*?),?$|^\) ENGINE=\w+ (AUTO_INCREMENT=\d+)",
    re.MULTILINE,
)
# The rows of any other may be somewhere else, where to copy them back would double them.
_HOLD_THEIR_ROWS = {"InnoDB", "MyISAM", "Aria", "MEMORY", "CSV", "ARCHIVE", "BLACKHOLE"}
# MySQL's and MariaDB's. ANALYZE gathers them only when it is asked to.
_HISTOGRAMS = (
    "SELECT table_name, column_name, JSON_EXTRACT(histogram, '$.\"number-of-buckets-specified\"')"
    " AS buckets FROM information_schema.column_statistics WHERE schema_name = DATABASE()"
)
_PERSISTENT = "SELECT table_name FROM mysql.table_stats WHERE db_name = %s"


class InnodbSnapshot:
    """Taking one leaves the scratch database without its tables."""

    def __init__(self, scratch: Scratch, name: str) -> None:
        self._scratch = scratch
        self._name = name
        self.baseline = None if scratch.borrowed else Baseline(scratch.admin)
        with self._as_owner() as owner:
            self._read(owner)
            # A table cannot take its triggers to another database.
            for each in self._code:
                if each.kind == "TRIGGER":
                    owner.query(f"DROP TRIGGER {quoted(each.name)}")
        scratch.admin.query(f"CREATE DATABASE {name}")
        # The empty ones too: a foreign key between the two databases would tie them together.
        if moves := [f"{table} TO {copy}" for _, table, copy in self._places()]:
            scratch.admin.query(f"RENAME TABLE {', '.join(moves)}")

    def load(self) -> None:
        """Into an empty scratch database. Rows go in before the triggers that they would fire."""
        with self._as_owner() as owner:
            owner.query(f"ALTER DATABASE {self._scratch.name} COLLATE {self._collation}")
            create_all(owner, self._sequences)
            for sql in self._restarts:
                owner.query(sql)
            self._create_tables(owner)
            self._copy_rows(self._scratch.admin)
            create_all(owner, self._code)
            for sql in self._histograms:
                owner.query(sql)

    def drop(self) -> None:
        self._scratch.admin.query(f"DROP DATABASE IF EXISTS {self._name}")

    def _read(self, owner: Connection) -> None:
        self._collation = owner.query("SELECT @@collation_database AS name")[0].name
        self._tables, self._sequences, self._restarts, self._filled = [], [], [], set()
        for table in owner.query(_TABLES):
            name = quoted(table.name)
            if table.kind == "SEQUENCE":
                self._sequences.append(read_definition(owner, "SEQUENCE", table.name))
                # What it stores is the end of its cache.
                value = owner.query(f"SELECT NEXTVAL({name}) AS value")[0].value
                self._restarts.append(f"ALTER SEQUENCE {name} RESTART WITH {value}")
            elif table.kind == "BASE TABLE" and table.engine in _HOLD_THEIR_ROWS:
                self._tables.append(read_definition(owner, "TABLE", table.name))
                if owner.query(f"SELECT 1 AS found FROM {name} LIMIT 1"):
                    self._filled.add(table.name)
            else:
                sort = table.engine if table.kind == "BASE TABLE" else table.kind.lower()
                raise NoSnapshotError(f"{table.name} is a {sort} table")
        self._columns = defaultdict(list)
        # The server prints an emoji in an ENUM or a DEFAULT as a question mark.
        self._misprinted = {each.name for each in self._tables if NOT_UTF8 in each.sql}
        for each in owner.query(_COLUMNS):
            self._columns[each.table_name].append(quoted(each.column_name))
            if each.doubt:
                self._misprinted.add(each.table_name)
        self._code = list(read_code(owner))
        self._histograms = list(self._read_histograms(owner))

    def _read_histograms(self, owner: Connection) -> Iterator[str]:
        with suppress(Refused):
            for each in owner.query(_HISTOGRAMS):
                yield (
                    f"ANALYZE LOCAL TABLE {quoted(each.table_name)} UPDATE HISTOGRAM"
                    f" ON {quoted(each.column_name)} WITH {int(each.buckets)} BUCKETS"
                )
        with suppress(Refused):
            for each in self._scratch.admin.query(_PERSISTENT, [self._scratch.name]):
                yield f"ANALYZE LOCAL TABLE {quoted(each.table_name)} PERSISTENT FOR ALL"

    def _places(self) -> Iterator[tuple[str, str, str]]:
        """A table's name, its full name and its copy's, which no search for the table finds."""
        for at, each in enumerate(self._tables):
            yield each.name, f"{self._scratch.name}.{quoted(each.name)}", f"{self._name}.copy{at}"

    def _create_tables(self, owner: Connection) -> None:
        create_all(owner, [each for each in self._tables if each.name not in self._misprinted])
        for each, (name, table, copy) in zip(self._tables, self._places(), strict=True):
            if name in self._misprinted:
                self._scratch.admin.query(f"CREATE TABLE {table} LIKE {copy}")
                for key, counter in _LEFT_OUT_BY_LIKE.findall(each.sql):
                    owner.query(f"ALTER TABLE {table} {counter or f'ADD {key}'}")

    def _copy_rows(self, admin: Connection) -> None:
        # Strict, so that a value which no longer fits its column is an error.
        admin.query(
            "SET SESSION foreign_key_checks = 0,"
            " sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES'"
        )
        try:
            for name, table, copy in self._places():
                if name in self._filled:
                    columns = ", ".join(self._columns[name])
                    # With no index, rows come in the order of the hidden row id, if there is one.
                    admin.query(
                        f"INSERT INTO {table} ({columns}) SELECT {columns} FROM {copy} USE INDEX ()"
                    )
        finally:
            admin.query("SET SESSION sql_mode = ''")

    @contextmanager
    def _as_owner(self) -> Iterator[Connection]:
        with closing(self._scratch.connect_as_owner()) as owner:
            owner.query("SET SESSION foreign_key_checks = 0")
            yield owner
