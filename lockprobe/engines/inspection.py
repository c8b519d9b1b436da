"""What the rehearsal of a schema change needs from an engine, beyond what the runner does."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Protocol

from lockprobe.engines.protocol import Refused, Reply
from lockprobe.model.errors import ServerError
from lockprobe.model.results import Budget, StepError
from lockprobe.model.tables import Table
from lockprobe.model.values import Row
from lockprobe.sql.statement import Statement

Ask = Callable[[str], Reply]
"""Runs SQL to its end, on one session."""


def rows_of(ask: Ask, sql: str) -> tuple[Row, ...]:
    reply = ask(sql)
    if reply.error:
        raise Refused(reply.error.code, reply.error.message)
    if reply.rows_left_out:
        raise ServerError("the catalog is larger than lockprobe can hold")
    return reply.rows or ()


@dataclass(frozen=True)
class Storage:
    """A table's place on disk and its counters, at one moment."""

    table: str
    rows: Hashable
    """Changes when the rows are written anew."""
    indexes: frozenset[Hashable]
    scans: int = 0
    walks: int = 0
    """The scans that used no index."""
    rows_read: int = 0
    rows_written: int = 0


@dataclass(frozen=True)
class StorageSnapshot:
    storage: Mapping[int | str, Storage]
    """For each table or partition."""
    rows_walked: int = 0
    """By the session, on a server that does not count for each table."""


@dataclass(frozen=True)
class RowSearch:
    """A query that ends when it has found enough rows. Its names are in lower case."""

    table: str
    columns: frozenset[str]
    """Those that it tests."""
    is_for_a_batch: bool
    """Then the rows that earlier batches have done lie in its way, unless an index has them all."""


@dataclass(frozen=True)
class Held:
    table: str
    mode: str
    index: str | None = None


@dataclass(frozen=True)
class Declaration:
    """How the server says it would run DDL that cannot be held open."""

    table: str | None = None
    algorithm: str | None = None
    lock_level: str | None = None
    locks: Sequence[Held] = ()
    stand_in: str | None = None
    """SQL that takes the locks which the statement has while it works, and keeps them."""
    reads: Sequence[str] = ()
    """Tables that it reads from end to end."""


class Examiner(Protocol):
    """Puts questions to the server about a statement, with no effect on the database."""

    def wanted_mode(self, sql: str, table: Table, settings: str) -> str | None:
        """The lock that it waits for while a writer is using the table. None if it is refused."""


class Inspector(Protocol):
    """The answers given here are those of a server with nothing special to say."""

    prepare: str
    """SQL for the migration's session."""
    prepare_probes: str | None = None
    """The same for the workload's."""
    lenient: str
    """SQL for a session that runs migrations which production has had, whatever it had set."""
    hold_open: str
    let_go: str
    """These two stand around a statement that would commit by itself."""

    def require_counters(self, ask: Ask) -> None:
        """Raises ServerError if `footprint` would not show a scan."""
        return

    def tables(self, ask: Ask) -> list[Table]:
        """May wait for a table that is locked."""

    def insert(self, table: Table, columns: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
        """An INSERT that passes over duplicates."""

    def lock_every_row(self, table: Table, *, to_delete: bool) -> str: ...

    def use(self, ask: Ask, tables: Collection[Table], wanted: Collection[Held]) -> None:
        """Opens a transaction that has a writer's lock on each table, or else a reader's.

        It keeps out of the way of the locks that the migration has `wanted` so far.
        """

    def timeout(self, ask: Ask, statement: Statement) -> Budget | None:
        """The limit that the migration has put on this statement's wait for a table."""

    def patient(self, ask: Ask, *, in_transaction: bool) -> AbstractContextManager[None]:
        """Lifts the migration's timeouts, so that its wait lasts to be seen."""

    def limit_waits(self, seconds: float) -> str:
        """SQL that sets the session's limit on a wait for a table."""

    def spare_session(self, ask: Ask, sql: str, *, in_transaction: bool) -> None:
        """After `sql`, keeps a limit that it has set from ending the session at our pace."""
        return

    def preferring_indexes(self, ask: Ask) -> AbstractContextManager[None]:
        """Inside a transaction, has a small table planned for as a large one would be."""
        return nullcontext()

    def searched(self, ask: Ask, statement: Statement, searches: Sequence[RowSearch]) -> list[str]:
        """The tables in which no index serves these, and any number of rows may be passed over."""

    def mark(self, number: int) -> str:
        """A statement for a routine's body, with no effect but on `is_marked`."""

    def is_marked(self, ask: Ask, number: int) -> bool: ...

    def footprint(self, ask: Ask, statement: Statement) -> StorageSnapshot:
        """Asked of the migration's own session, which sees what it has not committed."""

    def locks(self, ask: Ask, session: int) -> list[Held] | None:
        """The strongest that it has or wants on each table. None if only its waits show them."""
        return None

    def keeps_tables_locked(self, statement: Statement) -> bool:
        """Whether its locks outlast the transaction."""
        return False

    def declare(
        self, ask: Ask, statement: Statement, tables: Collection[Table], examiner: Examiner
    ) -> Declaration | None:
        return None

    def lasts(self, mode: str | None) -> bool:
        """Whether a table lock that a statement waits for is sure to be kept while it works."""
        return True

    def refuses_transaction(self, error: StepError) -> bool:
        return False

    def blames_rows(self, error: StepError) -> bool: ...
