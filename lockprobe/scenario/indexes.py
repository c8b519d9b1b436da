"""Finds the secondary indexes that a statement defines."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lockprobe.model.names import EngineName
from lockprobe.scenario.splices import Splice
from lockprobe.sql.definitions import definition_of
from lockprobe.sql.statement import split
from lockprobe.sql.words import WordRun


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
    for definition in filter(None, map(definition_of, split(sql, engine))):
        table, runs = definition.table, [item.whole for item in definition.items]
        for place, key in enumerate(item.key for item in definition.items):
            if key and key.sort not in ("PRIMARY", "FOREIGN"):
                made_up = "_".join([table, *(part.name(0) for part in key.parts)])
                name = key.constraint or key.name or made_up
                yield Index(table, name, runs[place].start, _removal(runs, place))


def _removal(items: Sequence[WordRun], place: int) -> Splice | None:
    """Takes one of the commas with it."""
    if place:
        return Splice(items[place - 1].end, items[place].end)
    return Splice(items[0].start, items[1].start) if len(items) > 1 else None
