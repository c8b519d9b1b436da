"""A checkpoint on PostgreSQL, whose statistics count the writes."""

from collections.abc import Collection, Hashable, Iterator, Sequence
from contextlib import suppress

from lockprobe.engines.checkpoint import Checkpoint, Copy
from lockprobe.engines.postgres.connection import REPORT_WRITES, Connection, can_report_writes
from lockprobe.engines.protocol import Record, Refused
from lockprobe.engines.queries import query_file

# Each of these can write without a step, or through a connection that reports it late.
_COUNTS_ARE_COMPLETE = """
    SELECT current_setting('track_counts')::bool
        AND NOT EXISTS (SELECT FROM pg_prepared_xacts WHERE database = current_database())
        AND NOT EXISTS (SELECT FROM pg_event_trigger)
        AND NOT EXISTS (SELECT FROM pg_foreign_data_wrapper)
"""
_DATABASE = "SELECT oid FROM pg_database WHERE datname = current_database()"
_ROWS = """
    SELECT count(*) AS number, quote_literal(array_agg(t.* ORDER BY ctid)) AS literal,
        array_agg(ctid ORDER BY ctid)::text AS places
    FROM ONLY {} AS t
"""
# The writes of all plays add up, until autovacuum would analyse the table in the middle of one.
_NEVER_ANALYSED = "autovacuum_analyze_threshold = 2000000000"
# TRUNCATE would forget what the setup's ANALYZE or VACUUM told the planner.
_NOT_MAINTAINED = """
    SELECT c.oid FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = relnamespace
    WHERE c.oid >= 16384 AND reltuples <> 0 AND relallvisible = 0
        AND (nspname, relname) NOT IN (SELECT schemaname, tablename FROM pg_stats)
"""
_SETVAL = "SELECT format('SELECT setval(%s, %s, %L)', tableoid, last_value, is_called) FROM {}"


def take_checkpoint(keeper: Connection, packed: Collection[Hashable]) -> Checkpoint | None:
    """In a copy of a database the counts start at zero. `packed` came to it with no dead rows."""
    return PostgresCheckpoint(keeper, packed) if _can_count(keeper) else None


def pack(keeper: Connection) -> Collection[Hashable]:
    """Fills the small tables again, without their dead rows, as a checkpoint will. Names them."""
    if not _can_count(keeper):
        return ()
    copies = _copies_of(keeper, [each.oid for each in keeper.query(_NOT_MAINTAINED)])
    while tied := [key for key, each in copies.items() if not copies.keys() >= {*each.referrers}]:
        copies = {key: each for key, each in copies.items() if key not in tied}
    with suppress(Refused):  # A NOT VALID constraint may refuse a row. Then nothing changes.
        if copies:
            keeper.query(";".join(filter(None, _filling(list(copies.values()), is_first=False))))
        return frozenset(copies)
    return ()


def digest(keeper: Connection) -> list[Record]:
    return _of_each(keeper, "rmS", "SELECT sum(hashtext(t.ctid || ROW(t.*)::text)) FROM {} AS t")


class PostgresCheckpoint(Checkpoint):
    def __init__(self, keeper: Connection, packed: Collection[Hashable]) -> None:
        self._keeper = keeper
        keeper.query(REPORT_WRITES)
        [[self._database]] = keeper.query(_DATABASE)
        self._sequences = [sql for (sql,) in _of_each(keeper, "S", _SETVAL)]
        super().__init__()
        # A dead row takes up a place, so without it the next row would get another ctid.
        self._copies = {
            key: copy
            for key, copy in self._copies.items()
            if self._writes[key].inserted == (0 if key in packed else copy.rows.number)
            and not self._writes[key].changed
        }

    def _count_writes(self) -> dict[Hashable, Record]:
        writes = self._keeper.query(query_file("postgres/writes"), [self._database])
        return {each.oid: each for each in writes}

    def _copy(self, keys: Collection[Hashable]) -> dict[Hashable, Copy]:
        return _copies_of(self._keeper, keys)

    def _refill(self, copies: Sequence[Copy], *, is_first: bool) -> None:
        if statements := [*self._sequences, *(_filling(copies, is_first) if copies else ())]:
            self._keeper.query(";".join(filter(None, statements)))


def _can_count(keeper: Connection) -> bool:
    return can_report_writes(keeper.driver) and keeper.query(_COUNTS_ARE_COMPLETE)[0][0]


def _copies_of(keeper: Connection, keys: Collection[Hashable]) -> dict[Hashable, Copy]:
    return {
        table.key: Copy(table, table.referrers, keeper.query(_ROWS.format(table.name))[0])
        for table in keeper.query(query_file("postgres/refills"), [list(keys)])
    }


def _filling(copies: Sequence[Copy], is_first: bool) -> Iterator[str | None]:
    tables = [copy.table for copy in copies]
    yield f"TRUNCATE {', '.join(f'ONLY {table.name}' for table in tables)}"
    if is_first:
        yield from (f"ALTER TABLE {table.name} SET ({_NEVER_ANALYSED})" for table in tables)
    yield from (table.before_rows for table in tables)
    # As one statement, since foreign keys are checked at its end and may form a circle.
    inserts = ", ".join(
        f"_{table.key} AS (INSERT INTO {table.name} ({table.columns}) OVERRIDING SYSTEM VALUE"
        f" SELECT {table.columns} FROM unnest({copy.rows.literal}::{table.name}[]))"
        for table, copy in zip(tables, copies, strict=True)
        if copy.rows.number
    )
    yield f"WITH {inserts} {REPORT_WRITES}" if inserts else REPORT_WRITES
    yield from (table.after_rows for table in tables)


def _of_each(keeper: Connection, kinds: str, query: str) -> list[Record]:
    names = keeper.query(
        "SELECT oid::regclass::text FROM pg_class WHERE oid >= 16384"
        " AND strpos(%s, relkind::text) > 0 AND relispopulated ORDER BY 1",
        [kinds],
    )
    return [keeper.query(query.format(name))[0] for (name,) in names]
