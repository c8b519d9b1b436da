"""Finds the words with which a statement asks for locks, or declines to wait for them."""

from collections.abc import Iterator
from dataclasses import dataclass

from lockprobe.sql.words import WordRun

_STRENGTHS = ("FOR UPDATE", "FOR NO KEY UPDATE", "FOR SHARE", "FOR KEY SHARE", "LOCK IN SHARE MODE")
_DDL = ("ALTER", "CREATE", "DROP", "OPTIMIZE", "RENAME", "TRUNCATE")


@dataclass(frozen=True)
class LockingClause:
    """`FOR UPDATE OF jobs SKIP LOCKED`."""

    whole: WordRun
    strength: WordRun
    policy: WordRun
    """`SKIP LOCKED`, `NOWAIT` or MariaDB's `WAIT 5`. Empty if it just waits."""


def locking_clauses(statement: WordRun) -> Iterator[LockingClause]:
    keywords = statement.keywords
    # CREATE POLICY has a FOR UPDATE too, but before any query.
    query = keywords.index("SELECT") if "SELECT" in keywords else len(keywords)
    for start in range(0 if statement.has_at(0, "TABLE") else query, len(keywords)):
        if strength := next((each for each in _STRENGTHS if statement.has_at(start, each)), None):
            tables = start + len(strength.split())
            policy = _after_tables(statement, tables)
            waits_a_while = statement.has_at(policy, "WAIT")
            end = policy + 2 if waits_a_while else statement.skip(policy, "SKIP LOCKED", "NOWAIT")
            yield LockingClause(
                statement[start:end], statement[start:tables], statement[policy:end]
            )


def table_nowait(statement: WordRun) -> WordRun | None:
    """The NOWAIT of LOCK TABLE, or the one that MariaDB's DDL takes after the table's name."""
    at = len(statement) - 1
    if statement.keyword(0) in _DDL:
        table = statement.skip(statement.place_of("TABLE", "ON") + 1, "IF EXISTS")
        at = statement.unqualified(table) + 1
        at = statement.place_of(")") + 1 if statement.has_at(at, "(") else at
    elif not statement.has_at(0, "LOCK") or statement.has_at(at - 1, "TABLE"):
        return None
    return statement[at : at + 1] if statement.has_at(at, "NOWAIT") else None


def _after_tables(statement: WordRun, at: int) -> int:
    separator = "OF"
    while statement.has_at(at, separator):
        at, separator = statement.unqualified(at + 1) + 1, ","
    return at
