"""The vocabulary of scenario files and reports."""

import re
from enum import StrEnum

from lockprobe.model.errors import InputError, suggest
from lockprobe.model.traits import TRAITS, Traits


class EngineName(StrEnum):
    POSTGRES = "postgres"
    MYSQL = "mysql"
    MARIADB = "mariadb"

    @property
    def traits(self) -> Traits:
        return TRAITS[self]

    @property
    def product(self) -> str:
        return self.traits.product

    @property
    def kin(self) -> tuple["EngineName", ...]:
        """The engines of its family, itself among them."""
        return tuple(each for each in EngineName if each.traits.family == self.traits.family)


GROUPS = {engine.traits.family: engine.kin for engine in EngineName if len(engine.kin) > 1}
"""The selectors that stand for several engines."""


class Isolation(StrEnum):
    READ_UNCOMMITTED = "read-uncommitted"
    READ_COMMITTED = "read-committed"
    REPEATABLE_READ = "repeatable-read"
    SERIALIZABLE = "serializable"

    @classmethod
    def parse(cls, text: str) -> "Isolation":
        """Accepts `READ COMMITTED` and `read_committed` too."""
        word = "-".join(text.lower().replace("_", " ").split())
        try:
            return cls(word)
        except ValueError:
            raise InputError(f"'{text}' is not an isolation level. {suggest(word, cls)}") from None

    @property
    def sql(self) -> str:
        return self.replace("-", " ").upper()


SNAPSHOT_LEVELS = (Isolation.REPEATABLE_READ, Isolation.SERIALIZABLE)


class Outcome(StrEnum):
    OK = "ok"
    BLOCKED = "blocked"
    NOT_RUN = "not_run"
    UNKNOWN = "unknown"
    # The rest are the kinds of error.
    DEADLOCK = "deadlock"
    SERIALIZATION = "serialization"
    LOCK_TIMEOUT = "lock_timeout"
    STATEMENT_TIMEOUT = "statement_timeout"
    DUPLICATE_KEY = "duplicate_key"
    FOREIGN_KEY = "foreign_key"
    ABORTED = "aborted"
    ERROR = "error"


class LockKind(StrEnum):
    """Named by what is contended, whatever the server calls the lock."""

    ROW = "row"
    GAP = "gap"
    TABLE = "table"
    METADATA = "metadata"
    ADVISORY = "advisory"
    TRANSACTION = "transaction"


def version_matches(wanted: str, actual: str) -> bool:
    """`8.4` matches `8.4.2` but not `8.40`; an empty version matches any."""
    return not wanted or f"{actual}.".startswith(f"{wanted}.")


def version_order(text: str) -> list[int]:
    """A sort key under which 9.6 comes before 10."""
    return [int(number) for number in re.findall(r"[0-9]+", text)]


def series(engine: EngineName, version: str) -> str:
    """`15` for PostgreSQL 15.20, `8.4` for MySQL 8.4.2."""
    return ".".join(version.split(".")[: engine.traits.series_parts])
