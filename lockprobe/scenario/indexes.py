"""Finds the secondary indexes that a statement defines."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lockprobe.model.names import EngineName
from lockprobe.scenario.splices import Splice
from lockprobe.sql.statement import split
from lockprobe.sql.words import WordRun

_SORTS = ("UNIQUE", "FULLTEXT", "SPATIAL")
_NO_NAME = ("(", "ON", "USING", "NULLS")


@dataclass(frozen=True)
class Index:
    table: str
    name: str
    """Made of the table and the columns, if it is given none."""
    start: int
    removal: Splice | None
    """None if the statement does nothing else."""


def indexes(sql: str, engine: EngineName) -> Iterator[Index]:
    # Most of a dump is rows, which are not worth tokenizing.
    if sql.startswith("INSERT") or not re.search("(?i)index|key|unique", sql):
        return
    for statement in split(sql, engine):
        if statement.has_at(0, "CREATE"):
            at = statement.skip(1, "OR REPLACE", *_SORTS, "TEMPORARY", "TEMP", "UNLOGGED")
            if statement.has_at(at, "INDEX"):
                yield _created(statement, at + 1)
            elif statement.has_at(at, "TABLE"):
                table = statement.unqualified(statement.skip(at + 1, "IF NOT EXISTS"))
                yield from _listed(statement.name(table), statement.parenthesized(), "", engine)
        elif statement.has_at(0, "ALTER TABLE"):
            table = statement.unqualified(statement.skip(2, "IF EXISTS", "ONLY"))
            yield from _listed(statement.name(table), statement[table + 1 :], "ADD", engine)


def _created(statement: WordRun, at: int) -> Index:
    on = statement.skip(statement.place_of("ON") + 1, "ONLY")
    table = statement.name(statement.unqualified(on))
    name = _name(statement, statement.skip(at, "CONCURRENTLY", "IF NOT EXISTS"), table)
    return Index(table, name, statement.start, None)


def _listed(table: str, listing: WordRun, lead: str, engine: EngineName) -> Iterator[Index]:
    items = listing.separated()
    for place, item in enumerate(items):
        if item.has_at(0, lead) and (name := _defined(item[item.skip(0, lead) :], table, engine)):
            yield Index(table, name, item.start, _removal(items, place))


def _defined(item: WordRun, table: str, engine: EngineName) -> str | None:
    if item.has_at(0, "CONSTRAINT") and item.has_at(2, "UNIQUE"):
        return item.name(1)
    openers = (*_SORTS, "KEY", "INDEX") if engine.traits.syntax.inline_indexes else ("UNIQUE",)
    if item.keyword(0) not in openers:
        return None
    return _name(item, item.skip(0, *openers, "IF NOT EXISTS"), table)


def _name(definition: WordRun, at: int, table: str) -> str:
    if definition.keyword(at) not in _NO_NAME:
        return definition.name(at)
    return "_".join([table, *(key.name(0) for key in definition.parenthesized().separated())])


def _removal(items: Sequence[WordRun], place: int) -> Splice | None:
    """Takes one of the commas with it."""
    if place:
        return Splice(items[place - 1].end, items[place].end)
    return Splice(items[0].start, items[1].start) if len(items) > 1 else None
