"""A transaction as it was recorded."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from time import time

from lockprobe.engines.protocol import Reply
from lockprobe.jobs.scan.mentions import Mentions
from lockprobe.jobs.scan.schema import Data, Schema
from lockprobe.model.names import EngineName, Isolation
from lockprobe.model.scanning import Party
from lockprobe.model.scenario import Location
from lockprobe.model.values import literal
from lockprobe.scenario.splices import Splice, spliced
from lockprobe.sql.queries import insert_of
from lockprobe.sql.shorten import shorten
from lockprobe.sql.statement import Statement

MOST_STATEMENTS = 200
_NO_REPLY = Reply()
_NAMED_LOCK = re.compile(r"\b(pg_\w*advisory\w*|get_lock|release_lock)\s*\(")


@dataclass(eq=False)
class Sent:
    statement: Statement
    reply: Reply = _NO_REPLY
    source: Location | None = None
    locks: bool = False
    last_id: int = 0

    @property
    def sql(self) -> str:
        return self.statement.sql

    @property
    def engine(self) -> EngineName:
        return self.statement.engine

    @property
    def named_lock(self) -> str | None:
        """The function by which it takes or frees one, in lower case."""
        lower = self.sql.lower()
        found = _NAMED_LOCK.search(lower) if "lock" in lower else None
        return found and found[1]

    @property
    def count(self) -> int | None:
        return count_of(self.reply)


def count_of(reply: Reply) -> int | None:
    return reply.affected if reply.rows is None else len(reply.rows) + reply.rows_left_out


@dataclass(frozen=True)
class State:
    schema: Schema
    data: Data


@dataclass(eq=False)
class RecordedTransaction:
    lead: list[Sent]
    """The reads just before it, on which it may rest, and the named locks that it is under."""
    test: str | None = None
    origin: Location | None = None
    statements: list[Sent] = field(default_factory=list)
    level: Isolation = Isolation.READ_COMMITTED
    is_explicit: bool = True
    commits: bool = True
    state: State | None = None
    """As its first lock found the database."""
    flaw: str | None = None
    """Why it cannot be replayed."""
    doubt: str | None = None
    """Why the application might not send just this."""
    at: float = field(default_factory=time)

    @property
    def locks(self) -> bool:
        return any(each.locks for each in self.statements)

    def add(self, sent: Sent) -> None:
        if len(self.statements) < MOST_STATEMENTS:
            self.statements.append(sent)
        else:
            self.flaw = f"it has more than {MOST_STATEMENTS} statements"

    def party(self, sent: Sent | None = None) -> Party:
        sent = sent or next(each for each in self.statements if each.locks)
        return Party(self.test, sent.source, shorten(sent.sql))


class Sample:
    """A transaction made ready to replay, as one of those that stand for its shape."""

    def __init__(self, transaction: RecordedTransaction, state: State) -> None:
        self.transaction, self.schema, self.data = transaction, state.schema, state.data
        self.generated: set[tuple[str, str]] = set()
        """The tables and columns for which the server chose the values."""
        self.statements = [self._with_ids(each) for each in _needed(transaction.statements)]
        self.mentions = {each: Mentions(each.statement, self.schema) for each in self.statements}
        locked = {t for each in self.statements if each.locks for t in self.mentions[each].tables}
        near = self.schema.below(locked).union(*map(self.schema.parents, locked))
        leads = {each: Mentions(each.statement, self.schema) for each in transaction.lead}
        self.lead = [each for each in leads if each.locks or near.intersection(leads[each].tables)]
        self.mentions |= {each: leads[each] for each in self.lead}

    @cached_property
    def tables(self) -> set[str]:
        """All that a replay needs."""
        schema = self.schema
        if any(schema.runs_code(each.statement.names) for each in self.mentions):
            return set(schema.tables)
        named = {table for each in self.mentions.values() for table in each.tables}
        removals = (each for each in self.statements if each.statement.has("DELETE|REPLACE"))
        removed = [table for each in removals for table in self.mentions[each].tables]
        return schema.above(named | schema.below(removed))

    def _with_ids(self, sent: Sent) -> Sent:
        """An INSERT names the ids that it was given, since later statements may hold them."""
        insert, reply = insert_of(sent.statement), sent.reply
        if not insert or (name := insert.table.lower()) not in self.schema.tables:
            return sent
        if insert.on_conflict or not insert.columns or sent.count != len(insert.rows):
            return sent
        returned = [each.lower() for each in reply.columns]
        for column in self.schema.tables[name].columns:
            key = column.name.lower()
            if key in insert.columns or (key,) not in self.schema.unique_keys[name]:
                continue
            if key in returned:
                ids = [row[returned.index(key)] for row in reply.rows or ()]
            elif column.automatic and sent.last_id:
                ids = [sent.last_id + at for at in range(len(insert.rows))]
            else:
                continue
            self.generated.add((name, key))
            places = [sent.statement.words[sent.statement.place_of("(")].end]
            places += (row.start + 1 for row in insert.rows)
            texts = zip(places, [column.sql, *map(literal, ids)], strict=True)
            added = (Splice(at, at, f"{text}, ") for at, text in texts)
            return replace(sent, statement=Statement(spliced(sent.sql, added), sent.engine))
        return sent


def _needed(statements: list[Sent]) -> Iterator[Sent]:
    """A savepoint changes no lock unless something goes on after a rollback to it."""
    last = max(at for at, each in enumerate(statements) if each.statement.verb not in _SAVEPOINTS)
    undone = {
        savepoint_name(s.statement) for s in statements[:last] if s.statement.verb == "ROLLBACK"
    }
    for each in statements[: last + 1]:
        verb = each.statement.verb
        if verb not in _SAVEPOINTS or savepoint_name(each.statement) in undone:
            yield each


_SAVEPOINTS = ("SAVEPOINT", "RELEASE", "ROLLBACK")


def savepoint_name(statement: Statement) -> str:
    return statement.name(len(statement) - 1).lower()
