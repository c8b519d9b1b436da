"""What a schema change does on PostgreSQL, where nearly any can be held open and looked at."""

import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from lockprobe.engines.inspection import (
    Ask,
    Held,
    Inspector,
    Storage,
    StorageSnapshot,
    rows_of,
)
from lockprobe.engines.queries import query_file
from lockprobe.logs.postgres.locks import MODES
from lockprobe.model.errors import ServerError
from lockprobe.model.results import Budget, StepError
from lockprobe.model.tables import Column, ForeignKey, Table
from lockprobe.sql.statement import Statement

# Not 0, so that a statement that turns a timeout off can be told from one that leaves it alone.
_FOREVER = 2**31 - 1


def inspector_for(_engine: object) -> Inspector:
    return PostgresInspector()


class PostgresInspector(Inspector):
    prepare = "SET client_min_messages = log"
    hold_open = "BEGIN"
    let_go = "COMMIT"

    def tables(self, ask: Ask) -> list[Table]:
        if rows_of(ask, "SHOW track_counts")[0][0] != "on":
            raise ServerError("track_counts is off, so no scan would be seen. Turn it on.")
        found = [json.loads(str(row[0])) for row in rows_of(ask, query_file("postgres/tables"))]
        names = {each["identity"]: each["name"] for each in found}
        return [_table(each, names) for each in found]

    def insert(self, table: Table, columns: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
        if not columns:
            return f"INSERT INTO {table.sql} SELECT FROM generate_series(1, {len(rows)})"
        values = ", ".join(f"({', '.join(row)})" for row in rows)
        return (
            f"INSERT INTO {table.sql} ({', '.join(columns)}) VALUES {values} ON CONFLICT DO NOTHING"
        )

    def lock_every_row(self, table: Table, *, to_delete: bool) -> str:
        strength = "UPDATE" if to_delete else "NO KEY UPDATE"
        return f"SELECT count(*) FROM (SELECT FROM {table.sql} FOR {strength}) AS locked"

    def use(self, ask: Ask, tables: Collection[Table], wanted: Collection[Held]) -> None:
        rows_of(ask, query_file("postgres/use_tables"))

    def timeout(self, ask: Ask, statement: Statement) -> Budget | None:
        # The session starts with both at 0, so any other value is the migration's.
        if not (limits := _timeouts(ask)):
            return None
        setting = min(limits, key=limits.__getitem__)
        return Budget(setting, limits[setting] / 1000)

    @contextmanager
    def patient(self, ask: Ask, *, in_transaction: bool) -> Iterator[None]:
        scope = "LOCAL" if in_transaction else "SESSION"
        limits = _timeouts(ask)
        for setting in limits:
            rows_of(ask, f"SET {scope} {setting} = {_FOREVER}")
        yield
        for setting, value in limits.items():
            # An error here only means that the statement has failed its transaction.
            ask(
                f"SELECT set_config(name, '{value}', {in_transaction}) FROM pg_catalog.pg_settings"
                f" WHERE name = '{setting}' AND setting = '{_FOREVER}'"
            )

    def footprint(self, ask: Ask, statement: Statement) -> StorageSnapshot:
        rows: Sequence[Any] = rows_of(ask, query_file("postgres/footprint"))
        return StorageSnapshot(
            {
                # A partitioned index has no file, which shows as 0.
                oid: Storage(name, file, frozenset(map(int, indexes.split())) - {0}, scans)
                for oid, name, file, indexes, scans in rows
            }
        )

    def locks(self, ask: Ask, session: int) -> list[Held]:
        rows: Sequence[Any] = rows_of(
            ask, query_file("postgres/table_locks").format(session=session)
        )
        strongest: dict[tuple[str, str | None], Held] = {}
        for held in sorted((Held(*row) for row in rows), key=_strength):
            strongest[held.table, held.index] = held
        # An index is worth naming only where it is locked harder than its table.
        return [
            held
            for held in strongest.values()
            if (whole := strongest.get((held.table, None))) in (None, held)
            or (whole and _strength(held) > _strength(whole))
        ]

    def refuses_transaction(self, error: StepError) -> bool:
        # The second is a COMMIT inside a procedure or a DO block.
        return error.code in ("25001", "2D000")

    def blames_rows(self, error: StepError) -> bool:
        return error.code.startswith(("22", "23"))


def _strength(held: Held) -> int:
    return MODES.index(held.mode)


def _timeouts(ask: Ask) -> dict[str, int]:
    """Those that are set, in milliseconds."""
    rows = rows_of(
        ask,
        "SELECT name, setting FROM pg_catalog.pg_settings"
        " WHERE name IN ('lock_timeout', 'statement_timeout') AND setting <> '0' ORDER BY name",
    )
    return {str(name): int(str(setting)) for name, setting in rows}


def _table(found: dict[str, Any], names: dict[int, str]) -> Table:
    found["columns"] = tuple(
        Column(**each | {"choices": tuple(each["choices"])}) for each in found["columns"]
    )
    found["foreign_keys"] = tuple(
        ForeignKey(tuple(key["columns"]), names[key["parent"]], tuple(key["parent_columns"]))
        for key in found["foreign_keys"]
        if key["parent"] in names
    )
    found["unique_keys"] = tuple(map(tuple, found["unique_keys"]))
    found["checks"] = tuple(found["checks"])
    return Table(**found)
