"""The columns and keys that CREATE TABLE, ALTER TABLE and CREATE INDEX give a table."""

from dataclasses import dataclass

from lockprobe.sql.statement import Statement
from lockprobe.sql.words import WordRun

_SORTS = ("PRIMARY", "FOREIGN", "UNIQUE", "FULLTEXT", "SPATIAL")
_NO_NAME = ("(", "ON", "USING", "NULLS")


@dataclass(frozen=True)
class Key:
    sort: str
    """Its first keyword, such as PRIMARY or INDEX."""
    name: str
    """Its own, or else its constraint's. Empty if it is given none."""
    constraint: str
    parts: list[WordRun]


@dataclass(frozen=True)
class Item:
    """One of a table's columns and constraints, one action of an ALTER, or a whole CREATE INDEX."""

    whole: WordRun
    added: WordRun
    """Without the verb. Empty if it adds nothing."""
    key: Key | None


@dataclass(frozen=True)
class Definition:
    table: str
    items: list[Item]
    options: WordRun | None = None
    """What follows the items, if it makes the table."""


def definition_of(statement: Statement) -> Definition | None:
    inline = statement.engine.traits.syntax.inline_indexes
    at = statement.skip(1, "OR REPLACE", "TEMPORARY", "TEMP", "UNLOGGED", "ONLINE", "IGNORE")
    if statement.verb == "CREATE" and statement.has_at(statement.skip(at, *_SORTS), "INDEX"):
        table = statement.unqualified(statement.skip(statement.place_of("ON") + 1, "ONLY"))
        index = Item(statement, statement[at:], _key(statement[at:], inline=True))
        return Definition(statement.name(table), [index])
    if statement.verb not in ("CREATE", "ALTER") or not statement.has_at(at, "TABLE"):
        return None
    table = statement.unqualified(statement.skip(at + 1, "IF NOT EXISTS", "IF EXISTS", "ONLY"))
    if statement.verb == "CREATE":
        items = [Item(run, run, _key(run, inline)) for run in statement.parenthesized().separated()]
        return Definition(statement.name(table), items, statement[statement.place_of(")") + 1 :])
    items = []
    for run in statement[table + 1 :].separated():
        added = run[1:] if run.has_at(0, "ADD") else run[:0]
        items.append(Item(run, added, _key(added, inline)))
    return Definition(statement.name(table), items)


def _key(words: WordRun, inline: bool) -> Key | None:
    name, at = "", words.skip(0, "CONSTRAINT")
    if at and words.keyword(at) not in _SORTS:
        name, at = words.name(at), at + 1
    sort = words.keyword(at)
    if sort not in ((*_SORTS, "KEY", "INDEX") if inline else ("PRIMARY", "FOREIGN", "UNIQUE")):
        return None
    at = words.skip(at + 1, "KEY", "INDEX", "CONCURRENTLY", "IF NOT EXISTS")
    own = name if words.keyword(at) in _NO_NAME else words.name(at)
    return Key(sort, own, name, words.parenthesized().separated())
