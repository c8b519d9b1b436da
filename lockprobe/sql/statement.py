"""One statement of the user's, and what sort it is."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import accumulate

from lockprobe.model.names import EngineName, Isolation
from lockprobe.sql.lexer import QUOTED, Word, scan
from lockprobe.sql.locking import LockingClause, locking_clauses
from lockprobe.sql.nesting import Nesting
from lockprobe.sql.words import WordRun

_BEGIN = r"BEGIN(?! NOT ATOMIC)|START TRANSACTION"
_END = r"COMMIT|END|ROLLBACK|ABORT"
_SETTING = r"SET|RESET|DISCARD|SHOW|DEALLOCATE|PREPARE(?! TRANSACTION)"
# With a partitioned table, CLUSTER and REINDEX refuse too, which their text does not show.
_STANDS_ALONE = (
    r"(VACUUM|DISCARD ALL|ALTER SYSTEM|(CREATE|DROP) (DATABASE|TABLESPACE|SUBSCRIPTION)"
    r"|(COMMIT|ROLLBACK) PREPARED|ALTER DATABASE \S+ SET TABLESPACE|CLUSTER( VERBOSE)?(?= $)"
    r"|REINDEX (\( [^)]*\) )?(SCHEMA|DATABASE|SYSTEM)|(CREATE|DROP) (UNIQUE )?INDEX CONCURRENTLY"
    r"|(REINDEX|ALTER TABLE .* DETACH PARTITION)( .*)? CONCURRENTLY) "
)
_PLAIN_VERB = re.compile(r"\s*(?!(?i:SET)\b)([A-Za-z]+)(?:\s|$)")
_LEVEL = re.compile("READ[ -](UN)?COMMITTED|REPEATABLE[ -]READ|SERIALIZABLE")
_EVENTS = {
    "INSERT": {"INSERT"},
    "UPDATE": {"UPDATE"},
    "DELETE": {"DELETE"},
    "REPLACE": {"INSERT", "DELETE"},
    "MERGE": {"INSERT", "UPDATE", "DELETE"},
}
_BEFORE_A_TABLE = {"INTO", "FROM", "ONLY", "IGNORE", "LOW_PRIORITY", "HIGH_PRIORITY", "QUICK"}


class Statement(WordRun):
    """It is cut into words only when asked for more than its verb, which often tells its sort."""

    def __init__(
        self, sql: str, engine: EngineName, offset: int = 0, most: int | None = None
    ) -> None:
        """`offset` is its place in a longer text, from whose start its words are then counted.

        `most` limits the words that are read, since a dump's INSERT has a million.
        """
        self.sql, self.engine, self.offset, self._most = sql, engine, offset, most
        if plain := _PLAIN_VERB.match(sql):
            self.verb = plain[1].upper()
        else:
            self.verb = next((word.text for word in self.words if word.text != "("), "")

    @cached_property
    def _scanned(self) -> tuple[list[Word], bool]:
        words, is_readable = scan(self.sql, self.engine.traits.syntax, self._most)
        if self.offset:
            words = [word._replace(start=word.start + self.offset) for word in words]
        return words, is_readable

    @cached_property
    def words(self) -> Sequence[Word]:  # type: ignore[override]
        words = self._scanned[0]
        has_prefix = [word.text for word in words[:2]] == ["SET", "STATEMENT"]
        return words[WordRun(words).place_of("FOR") + 1 :] if has_prefix else words

    @property
    def prefix(self) -> str:
        """MariaDB's `SET STATEMENT ... FOR`, which does not count among the words."""
        whole = self._scanned[0]
        return WordRun(whole[: len(whole) - len(self.words)]).text

    @property
    def is_readable(self) -> bool:
        return self._scanned[1]

    def is_sort(self, pattern: str) -> bool:
        """`starts`, for a pattern that spells out every verb that it can start with."""
        return self.verb in pattern and self.starts(pattern)

    # Its part in a transaction

    @property
    def begins(self) -> bool:
        return self.is_sort(f"({_BEGIN}|XA START|XA BEGIN) ")

    @property
    def ends(self) -> bool:
        ending = f"({_END}|PREPARE TRANSACTION|XA COMMIT|XA ROLLBACK) "
        return self.is_sort(ending) and not self.has("TO")

    @property
    def commits(self) -> bool:
        return self.verb in ("COMMIT", "END")

    @property
    def rolls_back(self) -> bool:
        return self.verb in ("ROLLBACK", "ABORT")

    @property
    def chains(self) -> bool:
        """It ends one transaction and begins the next."""
        return self.ends and self.has("AND CHAIN")

    @property
    def is_bare(self) -> bool:
        """It begins or ends a transaction, with no option."""
        return self.is_sort(f"({_BEGIN}|{_END}) (WORK |TRANSACTION )?$")

    @property
    def controls_transaction(self) -> bool:
        return self.verb in ("SAVEPOINT", "RELEASE") or self.is_sort(f"({_BEGIN}|{_END}) ")

    @property
    def is_framing(self) -> bool:
        """It manages the session or its transaction, and is no work on a table."""
        return self.controls_transaction or self.is_sort(f"({_SETTING}|UNLOCK) ")

    @property
    def commits_first(self) -> bool:
        """It ends any open transaction before it runs, as DDL does on some engines."""
        return self.engine.traits.ddl_commits and self.is_sort(
            r"(?!(CREATE|DROP) (OR \w+ )?TEMPORARY )"
            r"(ALTER|CREATE|DROP|RENAME|TRUNCATE|LOCK|FLUSH|ANALYZE|OPTIMIZE|REPAIR|CHECK) "
        )

    @property
    def stands_alone(self) -> bool:
        """The server refuses it inside a transaction."""
        return not self.engine.traits.ddl_commits and self.is_sort(_STANDS_ALONE)

    @property
    def autocommit(self) -> bool | None:
        """What it sets its own session's to, if anything."""
        found = self.verb == "SET" and self.find(r"(?<! @ )AUTOCOMMIT :?= (\w+|\?)")
        if not found or self.has(r"GLOBAL|PERSIST\w*"):
            return None
        return found[-1].unquoted.upper() not in ("0", "OFF", "FALSE")

    @cached_property
    def level(self) -> Isolation | None:
        """The one that it chooses for a single transaction."""
        if not self.is_sort(f"({_BEGIN}|SET (LOCAL |SESSION )?TRANSACTION(_ISOLATION)?) "):
            return None
        return self.named_level

    @property
    def named_level(self) -> Isolation | None:
        found = _LEVEL.search(" ".join(word.unquoted for word in self.words).upper())
        return found and Isolation.parse(found[0])

    # Its work

    @property
    def is_dml(self) -> bool:
        return self.verb in _EVENTS or self.verb in ("SELECT", "WITH")

    @property
    def is_plain_read(self) -> bool:
        return self.verb == "SELECT" and not self.locking_clauses

    @property
    def is_plain_insert(self) -> bool:
        return self.verb in ("INSERT", "REPLACE") and not self.has("SELECT|TABLE")

    @property
    def is_opaque(self) -> bool:
        """What it does is in a routine or a string."""
        return self.is_sort(r"(DO|CALL|EXECUTE|BEGIN NOT ATOMIC) ")

    @property
    def locks_rows(self) -> bool:
        """It may lock rows that are there already."""
        return self.is_dml and self.has("UPDATE|DELETE|MERGE|SHARE|REPLACE(?! \\()")

    @cached_property
    def locking_clauses(self) -> list[LockingClause]:
        return list(locking_clauses(self))

    # Its tables

    @cached_property
    def names(self) -> frozenset[str]:
        """In lower case, all that could be a table's name."""
        return frozenset(word.unquoted.lower() for word in self.words if word.spelling[-1] != "'")

    def writes(self) -> Iterator[tuple[str, str]]:
        """Each event, as a trigger calls it, with the table that follows its verb."""
        run = WordRun([word for word in self.words if word.text not in _BEFORE_A_TABLE])
        is_upsert = self.has("DUPLICATE KEY UPDATE|DO UPDATE")
        for at, verb in enumerate(run.keywords[:-1]):
            also = {"UPDATE"} if is_upsert and verb == "INSERT" else set()
            for event in _EVENTS.get(verb, set()) | also:
                yield event, run.name(run.unqualified(at + 1)).lower()

    @cached_property
    def fingerprint(self) -> str:
        """The same for statements that differ only in values, in how many, or in comments."""
        syntax = self.engine.traits.syntax
        text = " ".join(QUOTED if word.is_value(syntax) else word.spelling for word in self.words)
        text = re.sub(r"(?:[-.] )?\?|\$\d+", QUOTED, text.upper())
        text = re.sub(r"\?(?: , \?)+", QUOTED, text)
        return re.sub(r"(\([^()]*\))(?: , \1)+", r"\1", text)


@lru_cache(maxsize=1024)
def split(sql: str, engine: EngineName) -> tuple[Statement, ...]:
    return tuple(Statement(text, engine, offset) for offset, text in pieces(sql, engine))


@lru_cache(maxsize=8)
def split_once(sql: str, engine: EngineName) -> tuple[Statement, ...]:
    """For what is on its way to a server: it may be huge, and will not come again."""
    return tuple(Statement(text, engine) for _, text in pieces(sql, engine))


def pieces(sql: str, engine: EngineName) -> Iterator[tuple[int, str]]:
    """Each statement's place and text. Text that cannot be read is one: the server judges it."""
    if ";" not in sql:
        if text := sql.strip():
            yield sql.index(text[0]), text
        return
    words, readable = scan(sql, engine.traits.syntax)
    start, nesting = 0, Nesting(engine)
    for word in (*(words if readable else ()), None):
        if word and (word.text != ";" or nesting.depth > 0):
            nesting.add(word.text)
            continue
        text = sql[start : word.start if word else None]
        if nesting.words or (not readable and text.strip()):
            yield start + len(text) - len(text.lstrip()), text.strip()
        start, nesting = word.end if word else 0, Nesting(engine)


def main_statement(sql: str, engine: EngineName) -> Statement:
    """The UPDATE of `BEGIN; UPDATE ...`, and the COMMIT of `COMMIT; BEGIN`."""
    statements = split(sql, engine) or (Statement("", engine),)
    work = (each for each in statements if not each.is_framing)
    endings = (each for each in statements if each.ends)
    return (*work, *endings, statements[-1])[0]


def only_frames(sql: str, engine: EngineName) -> bool:
    return all(each.is_framing for each in split(sql, engine))


def is_ordered(sql: str, engine: EngineName) -> bool:
    """Only the last query's own ORDER BY counts: one in a subquery promises nothing."""
    queries = [each.keywords for each in split(sql, engine) if each.has("SELECT|RETURNING")]
    query = queries[-1] if queries else []
    depths = list(accumulate((word == "(") - (word == ")") for word in query))
    # The whole query may stand in parentheses.
    placed = [
        (depth, word) for depth, word in zip(depths, query, strict=True) if word not in ("(", ")")
    ]
    return bool(placed) and (min(placed)[0], "ORDER") in placed
