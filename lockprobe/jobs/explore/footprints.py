"""Which tables a step's text may read or change. Whatever cannot be bounded may touch anything."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce

from lockprobe.model.names import EngineName
from lockprobe.model.relations import reached
from lockprobe.model.values import Row
from lockprobe.sql.drivers import is_housekeeping
from lockprobe.sql.lexer import VERSIONED
from lockprobe.sql.statement import Statement, split

_BEYOND_THE_SESSION = r"GLOBAL|PERSIST\w*|PREPARED|SEARCH_PATH|SCHEMA|ROLE|AUTHORIZATION|SELECT"
_SERVER_STATE = re.compile(r"pg_\w+|information_schema|performance_schema|mysql|sys")


@dataclass(frozen=True)
class Footprint:
    reads: frozenset[str] = frozenset()
    """All that it may look at, with what foreign keys lead to."""
    changes: frozenset[str] = frozenset()
    draws_on: frozenset[str] = frozenset()
    """The tables and sequences whose next id it may take."""
    locks: bool = False
    """It may lock rows, or leave something behind other than its reply."""
    sees_locks: bool = False
    """It goes around another session's lock, where other statements would wait."""
    controls: bool = False
    """It begins, ends or sets up a transaction."""
    is_opaque: bool = False
    """It may touch anything, as a trigger, a view or a function can."""
    alters: bool = False
    """It may change what later statements do, as DDL can."""

    def __or__(self, other: "Footprint") -> "Footprint":
        return Footprint(**{name: own | vars(other)[name] for name, own in vars(self).items()})


def union(footprints: Iterable[Footprint]) -> Footprint:
    return reduce(Footprint.__or__, footprints, Footprint())


OPAQUE = Footprint(locks=True, is_opaque=True)
ALTERING = replace(OPAQUE, controls=True, alters=True)


class Dependencies:
    """Names are in lower case and have no schema, which can only make more steps meet."""

    def __init__(self, dependencies: Iterable[Row], engine: EngineName) -> None:
        self._engine = engine
        self._parents: dict[str, set[str]] = {}
        self._children: dict[str, set[str]] = defaultdict(set)
        self._opaque: set[str] = set()
        for name, is_plain, parent in dependencies:
            table = str(name).lower()
            self._parents.setdefault(table, set())
            if not is_plain:
                self._opaque.add(table)
            if parent:
                self._parents[table].add(str(parent).lower())
                self._children[str(parent).lower()].add(table)

    def tables(self, sql: str) -> set[str]:
        return self._parents.keys() & Statement(sql, self._engine).names

    def footprint(self, sql: str) -> Footprint:
        # Whether a versioned comment is run depends on the server.
        if VERSIONED.search(sql):
            return ALTERING
        return union(map(self._footprint, split(sql, self._engine)))

    def _footprint(self, statement: Statement) -> Footprint:
        named = frozenset(self._parents.keys() & statement.names)
        if statement.prefix or not statement.is_readable:
            return ALTERING
        is_question = statement.verb in ("SELECT", "SHOW") and not statement.has("SET_CONFIG")
        if is_question and is_housekeeping(statement) and named.isdisjoint(self._opaque):
            return Footprint()
        if statement.controls_transaction or statement.verb == "SET":
            is_own = named.isdisjoint(self._opaque) and not statement.has(_BEYOND_THE_SESSION)
            return Footprint(controls=True) if is_own else ALTERING
        if statement.verb in ("LISTEN", "NOTIFY"):
            return OPAQUE
        if not statement.is_dml or (
            statement.has("INTO") and not statement.has("INSERT|MERGE|REPLACE")
        ):
            return ALTERING
        footprint = self._of_query(statement, named)
        is_plain = footprint.reads.isdisjoint(self._opaque)
        reads_state = any(map(_SERVER_STATE.fullmatch, statement.names - named))
        return footprint if is_plain and not reads_state else OPAQUE

    def _of_query(self, statement: Statement, named: frozenset[str]) -> Footprint:
        skips = statement.has("SKIP LOCKED|NOWAIT")
        if statement.verb == "SELECT" or not statement.has("INSERT|UPDATE|DELETE|REPLACE|MERGE"):
            return Footprint(named, locks=statement.has("FOR|LOCK|:="), sees_locks=skips)
        # A change to a row cascades to those that refer to it, and any write checks its parents.
        below = frozenset(reached(named, self._children.__getitem__))
        changes = below if statement.has("UPDATE|DELETE|REPLACE|MERGE") else named
        parents = {parent for table in changes for parent in self._parents[table]}
        sequences = parents - self._parents.keys()
        draws_on = named | sequences if statement.has("INSERT|REPLACE|MERGE|DEFAULT") else ()
        return Footprint(below | parents, changes, frozenset(draws_on), True, skips)
