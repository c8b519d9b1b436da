"""Reads just enough of the user's SQL to split it and to tell what sort of statement it is.

The text itself is never regenerated: every piece is a slice of what the user wrote.
"""

from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import accumulate
from typing import TYPE_CHECKING, ClassVar

from lockprobe.model.names import EngineName

if TYPE_CHECKING:
    from sqlglot.tokens import Tokenizer

READS_AND_WRITES = {"SELECT", "INSERT", "UPDATE", "DELETE", "REPLACE", "MERGE", "WITH"}

_ROUTINES = {"FUNCTION", "PROCEDURE", "TRIGGER", "EVENT"}
_NOT_ROUTINES = {"TABLE", "VIEW", "INDEX"}
_BLOCKS_WITHOUT_BEGIN = {"IF", "LOOP", "WHILE", "REPEAT", "FOR"}


@dataclass(frozen=True)
class Word:
    text: str
    """Upper case. A string or a quoted name is `?`, so that it never passes for a keyword."""
    start: int
    end: int


@dataclass(frozen=True)
class Piece:
    """One statement of a longer text, without its semicolon."""

    sql: str
    start: int


@lru_cache(maxsize=4096)
def words(sql: str, engine: EngineName) -> tuple[Word, ...]:
    """The tokens outside comments. Text that does not tokenize has none: the server judges it."""
    found, readable = _tokenize(sql, engine)
    return tuple(found) if readable else ()


def scan(sql: str, engine: EngineName, offset: int = 0) -> tuple[list[Word], bool]:
    """Single words, for as far as the text can be read, and whether that is to its end."""
    found, readable = _tokenize(sql, engine)
    singles = []
    for word in found:
        if " " in word.text:  # ORDER BY, SQL SECURITY
            first, *rest = word.text.split()
            singles.append(Word(first, offset + word.start, offset + word.start + len(first)))
            singles += (
                Word(part, offset + word.end - len(part), offset + word.end) for part in rest
            )
        else:
            singles.append(Word(word.text, offset + word.start, offset + word.end))
    return singles, readable


def _tokenize(sql: str, engine: EngineName) -> tuple[list[Word], bool]:
    # The package first: two threads that each start from a submodule can deadlock in the import.
    import sqlglot

    tokenizer = _tokenizer(engine.is_innodb)(dialect=_dialect(engine.is_innodb))
    readable = True
    try:
        tokenizer.tokenize(sql)
    except sqlglot.errors.TokenError:
        readable = False
    found = []
    for token in tokenizer.tokens:
        quoted = token.token_type.name.endswith(("STRING", "IDENTIFIER"))
        found.append(Word("?" if quoted else token.text.upper(), token.start, token.end + 1))
    return found, readable


def keywords(sql: str, engine: EngineName) -> list[str]:
    return [part for word in words(sql, engine) for part in word.text.split()]


def verb(sql: str, engine: EngineName) -> str:
    """The first keyword: `SELECT`, `COMMIT`. Empty if there is none."""
    return next((word for word in keywords(sql, engine) if word != "("), "")


def is_ordered(sql: str, engine: EngineName) -> bool:
    """Only the last query's own ORDER BY counts: one in a subquery promises nothing."""
    statements = [keywords(piece.sql, engine) for piece in split(sql, engine)]
    queries = [each for each in statements if "SELECT" in each or "RETURNING" in each]
    query = queries[-1] if queries else []
    depths = list(accumulate((word == "(") - (word == ")") for word in query))
    # The whole query may stand in parentheses.
    placed = [
        (depth, word) for depth, word in zip(depths, query, strict=True) if word not in ("(", ")")
    ]
    return bool(placed) and (min(placed)[0], "ORDER") in placed


def split(sql: str, engine: EngineName) -> list[Piece]:
    """Splits at semicolons, except those inside a routine's BEGIN ... END."""
    if ";" not in sql:
        return [Piece(sql.strip(), len(sql) - len(sql.lstrip()))] if sql.strip() else []
    tokens = words(sql, engine)
    if not tokens:
        return [Piece(sql.strip(), 0)]
    pieces = []
    start, nesting = 0, Nesting(engine)
    for word in (*tokens, None):
        if word and (word.text != ";" or nesting.depth > 0):
            nesting.add(word.text)
            continue
        text = sql[start : word.start if word else None]
        # MySQL runs what stands in a versioned comment.
        if nesting.words or (engine.is_innodb and ("/*!" in text or "/*M!" in text)):
            pieces.append(Piece(text.strip(), start + len(text) - len(text.lstrip())))
        start, nesting = word.end if word else 0, Nesting(engine)
    return pieces


class Nesting:
    """Counts a statement's open parentheses and blocks, in which a semicolon does not end it."""

    def __init__(self, engine: EngineName) -> None:
        self.depth = 0
        self.words: list[str] = []
        self._engine = engine

    def add(self, word: str) -> None:
        previous = self.words[-1] if self.words else ""
        self.words.append(word)
        if word in ("(", ")"):
            self.depth += 1 if word == "(" else -1
        elif self.words == ["BEGIN", "NOT", "ATOMIC"]:
            self.depth += 1
        elif previous != "." and (change := self._block_change(previous, word)):
            self.depth += change if self._has_body() else 0

    def _block_change(self, previous: str, word: str) -> int:
        if word == "END":
            return 0 if previous == "XA" else -1
        if not self._engine.is_innodb:
            return word == "CASE" or (previous, word) == ("BEGIN", "ATOMIC")
        if previous == "END":
            # END IF closes a block whose opening was not counted; END CASE is counted already.
            return word in _BLOCKS_WITHOUT_BEGIN
        return word in ("BEGIN", "CASE") and previous != "XA"

    def _has_body(self) -> bool:
        head = self.words[:16]
        made = next((word for word in head if word in _ROUTINES | _NOT_ROUTINES), None)
        return (head[0] == "CREATE" and made in _ROUTINES) or head[:3] == ["BEGIN", "NOT", "ATOMIC"]


def _dialect(innodb: bool) -> str:
    return "mysql" if innodb else "postgres"


@cache
def _tokenizer(innodb: bool) -> "type[Tokenizer]":
    from sqlglot.dialects.dialect import Dialect

    base = Dialect.get_or_raise(_dialect(innodb)).tokenizer_class

    class EveryWord(base):  # type: ignore[valid-type,misc]
        # sqlglot would swallow all that follows SHOW, CALL or LOCK TABLES as one string.
        COMMANDS: ClassVar[set[object]] = set()

    return EveryWord
