"""Keeps up with what each database holds, reading only the tables that may have changed."""

from collections.abc import Iterable
from functools import lru_cache
from threading import Lock

from lockprobe.engines.relay import Relay
from lockprobe.engines.suites import Ddl, Reader, SuiteHost, TextRow
from lockprobe.jobs.scan.schema import Schema
from lockprobe.jobs.scan.transactions import State
from lockprobe.model.errors import ServerError
from lockprobe.model.names import EngineName
from lockprobe.sql.statement import Statement

Writes = set[tuple[str, bool]]
"""Names that may be a table's, each with whether the write can cascade."""
_EVERYTHING = ("*", True)
_LONGEST_START = 1000


class Database:
    """What has been committed. Each of its connections has a thread."""

    def __init__(self, schemas: dict[tuple[Ddl, ...], Schema]) -> None:
        self._schemas = schemas
        self._schema: Schema | None = None
        self._rows: dict[str, list[TextRow]] = {}
        self._writes: Writes = set()
        self._lock = Lock()

    def note(self, writes: Writes, *, has_ddl: bool) -> None:
        with self._lock:
            self._writes |= writes
            self._schema = None if has_ddl else self._schema

    def read(self, reader: Reader, skipping: Writes) -> State:
        """The caller has written to the tables in `skipping`, and reads them itself."""
        with self._lock:
            if self._schema is None:
                catalog = reader.catalog()
                self._schema = self._schemas.setdefault(catalog.definitions, Schema(catalog))
                self._rows = {}
            schema, writes, self._writes = self._schema, self._writes, set()
            for name in _touched(schema, writes):
                self._rows.pop(name, None)
            stale = schema.tables.keys() - self._rows.keys() - _touched(schema, skipping)
            self._rows |= _read(reader, schema, stale)
            return State(schema, dict(self._rows))


class View:
    """What one connection sees. Only its own uncommitted writes are read through it."""

    def __init__(self, host: SuiteHost, relay: Relay, name: str, database: Database) -> None:
        self.name = name
        self._relay, self._database, self._reader = relay, database, host.open_reader(name)
        self._writes: Writes = set()
        self._unread: Writes = set()
        self._rows: dict[str, list[TextRow]] = {}
        self._has_ddl = False

    def note(self, writers: Iterable[Statement]) -> None:
        for each in writers:
            writes = _writes_of(each)
            self._writes |= writes
            self._unread |= writes
            self._has_ddl |= not (is_work(each) or each.verb == "TRUNCATE")

    def undo_some(self) -> None:
        self._unread |= self._writes

    def publish(self) -> None:
        """Has the tables that it wrote to read again, for every connection."""
        self._database.note(self._writes, has_ddl=self._has_ddl)

    def end(self, *, commits: bool) -> None:
        if commits or self._has_ddl:
            self.publish()
        self._writes, self._unread, self._rows, self._has_ddl = set(), set(), {}, False

    def state(self) -> State | None:
        try:
            committed = self._database.read(self._reader, self._writes)
            stale = _touched(committed.schema, self._unread)
            self._rows |= _read(self._reader, committed.schema, stale, self._relay)
        except ServerError:
            return None
        self._unread = set()
        return State(committed.schema, {**committed.data, **self._rows})

    def close(self) -> None:
        """With the suite's connection, or it would keep the database from being dropped."""
        self.end(commits=False)
        self._reader.close()


def is_work(statement: Statement) -> bool:
    """Any other may change the schema."""
    verbs = ("LOCK", "DECLARE", "FETCH", "MOVE")
    return statement.is_dml or statement.is_opaque or statement.verb in verbs


def _writes_of(statement: Statement) -> Writes:
    if statement.is_opaque or not is_work(statement):
        return {_EVERYTHING}
    if statement.verb == "INSERT":
        return _inserted_into(statement.sql.partition("(")[0][:_LONGEST_START], statement.engine)
    return {(name, statement.verb != "UPDATE") for name in statement.names}


@lru_cache(maxsize=1024)
def _inserted_into(start: str, engine: EngineName) -> Writes:
    """Its start is enough, and comes again and again."""
    statement = Statement(start, engine)
    is_whole = statement.is_readable and len(start) < _LONGEST_START
    tables = {(table, False) for _, table in statement.writes()}
    return tables if tables and is_whole else {_EVERYTHING}


def _touched(schema: Schema, writes: Writes) -> set[str]:
    if not writes:
        return set()
    if _EVERYTHING in writes or schema.runs_code({name for name, _ in writes}):
        return set(schema.tables)
    known = [(name, cascades) for name, cascades in writes if name in schema.tables]
    removed = [name for name, cascades in known if cascades and schema.cascades]
    return {name for name, _ in known} | schema.below(removed)


def _read(
    reader: Reader, schema: Schema, names: set[str], through: Relay | None = None
) -> dict[str, list[TextRow]]:
    rows = reader.rows([schema.tables[name] for name in names], through) if names else []
    return dict(zip(names, rows, strict=True))
