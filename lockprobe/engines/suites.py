"""What `scan` needs from an engine: to host a test suite, read its data, and load that again."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol

from lockprobe.engines.relay import Gateway
from lockprobe.model.script import SessionSettings
from lockprobe.model.tables import Table

MOST_ROWS = 1000
"""Of one table, as a transaction found it."""
TextRow = tuple[str | None, ...]
"""In the order of its table's columns, as text that the engine reads back."""


@dataclass(frozen=True)
class Ddl:
    sql: str
    table: str | None = None
    """The one that it is part of."""
    is_late: bool = False
    """It comes after the rows."""
    code: str | None = None
    """The name of the routine, view or trigger that it makes."""


@dataclass(frozen=True)
class SuiteCatalog:
    tables: Sequence[Table]
    """Those that hold rows, without their computed columns."""
    definitions: tuple[Ddl, ...]


class Reader(Protocol):
    """Of one of the suite's databases. It connects at need, and gives up on a lock with Refused."""

    def catalog(self) -> SuiteCatalog: ...

    def rows(self, tables: Sequence[Table], through: Any = None) -> list[list[TextRow]]:
        """What is committed or, `through` a relay, what that connection sees."""

    def close(self) -> None: ...


class SuiteHost(Protocol):
    """Only for a server that lockprobe started."""

    settings: SessionSettings | None
    """For the suite's connections, which must meet no limit of lockprobe's."""
    before_rows: tuple[str, ...]
    """What a setup starts with, so that its tables and rows may come in any order."""
    commit_checks: str | None
    """Takes the locks that a COMMIT would, without committing."""

    def open_gateway(self) -> AbstractContextManager[Gateway]:
        """One that lets programs into every database."""

    def without_modes(self) -> AbstractContextManager[None]:
        """Meanwhile a wait need not tell how its blocker holds the lock, if that is dear to ask."""

    def open_reader(self, database: str) -> Reader: ...

    def insert(self, table: Table, rows: Sequence[TextRow]) -> list[str]:
        """For an empty table. Ids that are generated afterwards do not meet these."""

    def refill(self, rows: Mapping[Table, Sequence[TextRow]], code: Sequence[Ddl]) -> list[str]:
        """Replaces the rows of these tables, with no foreign key checked and no trigger run."""

    def padding(self, table: Table, rows: Sequence[TextRow], count: int) -> list[str]:
        """Adds rows with keys of their own. Nothing, where a table's size changes no row lock."""
