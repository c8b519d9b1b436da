"""Which tables a step may read or write. Whatever cannot be bounded may touch anything."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from lockprobe.model.names import EngineName
from lockprobe.model.script import BoundStep
from lockprobe.model.values import Row
from lockprobe.scenario.sql import READS_AND_WRITES, scan, split

_CONTROL = {"BEGIN", "START", "COMMIT", "ROLLBACK", "END", "ABORT", "SAVEPOINT", "RELEASE", "SET"}
_BEYOND_CONTROL = {"(", "GLOBAL", "PERSIST", "STATEMENT", "ATOMIC", "PREPARED", "@@", "SEARCH_PATH"}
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
    control: tuple[str, ...] = ()
    """Its statements that begin, end or set up a transaction, in upper case."""
    queries: bool = False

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
        return self._tied.keys() & set(_words(step.with_stand_in("NULL"), engine))

    def footprint(self, step: BoundStep, engine: EngineName) -> Footprint | None:
        """None if it could reach anything: DDL, a function, a trigger, a view."""
        sql = step.with_stand_in("NULL")
        # MySQL runs what stands in a versioned comment.
        if "/*!" in sql or "/*M!" in sql:
            return None
        reads: set[str] = set()
        writes: set[str] = set()
        control = []
        pieces = split(sql, engine)
        for piece in pieces:
            words = _words(piece.sql, engine)
            if words and words[0] in _CONTROL and _BEYOND_CONTROL.isdisjoint(words):
                control.append(" ".join(words))
                continue
            named = self._tied.keys() & set(words)
            is_write = not _WRITING.isdisjoint(words)
            # A write checks, locks or changes the rows that foreign keys tie to it.
            reached = named.union(*(self._tied[name] for name in named if is_write))
            if reached & self._opaque or not self._is_plain(words, named):
                return None
            (writes if is_write else reads).update(reached)
        return Footprint(
            frozenset(reads), frozenset(writes), tuple(control), len(control) < len(pieces)
        )

    def _is_plain(self, words: list[str], tables: set[str]) -> bool:
        if (
            not words
            or words[0] not in READS_AND_WRITES
            or (words[0] in ("SELECT", "WITH") and "INTO" in words)
        ):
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


@lru_cache(maxsize=1024)
def _words(sql: str, engine: EngineName) -> list[str]:
    """With the quotes taken off names. MySQL's strings may pass for names, which does no harm."""
    found, readable = scan(sql, engine)

    def unquoted(text: str) -> str:
        return text[1:-1].replace(text[0] * 2, text[0]).upper() if text[0] in '"`' else "?"

    return (
        [unquoted(sql[word.start : word.end]) if word.text == "?" else word.text for word in found]
        if readable
        else []
    )
