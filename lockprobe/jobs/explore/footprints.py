"""Which tables a step may read or write. Whatever cannot be bounded may touch anything."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

from lockprobe.model.names import EngineName
from lockprobe.model.script import BoundStep
from lockprobe.model.values import Row
from lockprobe.sql.lexer import VERSIONED
from lockprobe.sql.statement import Statement, split

_BEYOND_CONTROL = r"\(|GLOBAL|PERSIST|PREPARED|@@|SEARCH_PATH"
_WRITING = {"INSERT", "UPDATE", "DELETE", "REPLACE", "MERGE", "FOR", "LOCK"}
_SERVER_STATE = re.compile(r"PG_\w+|INFORMATION_SCHEMA|PERFORMANCE_SCHEMA|MYSQL|SYS|@@.*")
# What may stand before a parenthesis without calling anything that another session could notice.
_HARMLESS = set(
    """
    ABS ALL AND ANY AS AVG BETWEEN BY CAST CHAR COALESCE CONCAT CONFLICT COUNT DATE DECIMAL DISTINCT
    ELSE EXCEPT EXISTS EXTRACT FILTER FLOOR FROM GREATEST HAVING IF IFNULL IN INDEX INTERSECT JOIN
    LATERAL LEAST LENGTH LIKE LOWER MAX MIN MOD NOT NOW NULLIF NUMERIC ON OR OVER REPEAT RETURNING
    ROUND ROW ROW_NUMBER SELECT SET SUBSTRING SUM THEN TRIM UNION UPPER USING VALUE VALUES VARCHAR
    WHEN WHERE
    """.split()  # noqa: SIM905
)


@dataclass(frozen=True)
class Footprint:
    reads: frozenset[str] = frozenset()
    writes: frozenset[str] = frozenset()
    """Locked rows count as written."""
    controls: bool = False
    """It begins, ends or sets up a transaction."""
    only_begins: bool = False
    only_ends: bool = False

    def meets(self, other: "Footprint") -> bool:
        return bool(self.writes & (other.reads | other.writes) or self.reads & other.writes)


class Schema:
    """Names are in upper case and have no schema, which can only make more steps meet."""

    def __init__(self, dependencies: Iterable[Row]) -> None:
        self._tied: dict[str, set[str]] = {}
        self._opaque: set[str] = set()
        for first, is_plain, second in dependencies:
            names = {str(each).upper() for each in (first, second) if each is not None}
            group = names.union(*(self._tied.get(name, ()) for name in names))
            self._tied |= dict.fromkeys(group, group)
            if not is_plain:
                self._opaque |= names

    def named_in(self, step: BoundStep, engine: EngineName) -> set[str]:
        return self._tied.keys() & set(_words(Statement(step.with_stand_in("NULL"), engine)))

    def footprint(self, step: BoundStep, engine: EngineName) -> Footprint | None:
        """None if it could reach anything: DDL, a function, a trigger, a view."""
        sql = step.with_stand_in("NULL")
        # Whether a versioned comment is run depends on the server.
        if VERSIONED.search(sql):
            return None
        reads: set[str] = set()
        writes: set[str] = set()
        statements = split(sql, engine)
        queries = [each for each in statements if not _is_control(each)]
        for statement in queries:
            words = _words(statement)
            named = self._tied.keys() & set(words)
            is_write = not _WRITING.isdisjoint(words)
            # A write checks, locks or changes the rows that foreign keys tie to it.
            reached = named.union(*(self._tied[name] for name in named if is_write))
            if reached & self._opaque or not _is_plain(statement, named):
                return None
            (writes if is_write else reads).update(reached)
        is_bare = len(statements) == 1 and statements[0].is_bare
        return Footprint(
            frozenset(reads),
            frozenset(writes),
            controls=len(queries) < len(statements),
            only_begins=is_bare and statements[0].begins,
            only_ends=is_bare and statements[0].ends,
        )


def _is_control(statement: Statement) -> bool:
    is_control = statement.controls_transaction or statement.verb == "SET"
    return is_control and not (statement.prefix or statement.has(_BEYOND_CONTROL))


def _is_plain(statement: Statement, tables: set[str]) -> bool:
    words = _words(statement)
    if not (statement.is_readable and statement.is_dml) or statement.prefix:
        return False
    if statement.verb in ("SELECT", "WITH") and statement.has("INTO"):
        return False
    if any(_SERVER_STATE.fullmatch(word) for word in words if word not in tables):
        return False
    # A table's name before a parenthesis starts a list of its columns.
    called = {
        word
        for word, following in pairwise(words)
        if following == "(" and word.replace("_", "").isalnum()
    }
    return called <= _HARMLESS | tables


def _words(statement: Statement) -> list[str]:
    """With the quotes taken off names. A string may pass for a name, which does no harm."""
    return [
        word.unquoted.upper() if word.spelling[0] in '"`' else word.text for word in statement.words
    ]
