"""Finds the statements that a block or a routine holds, but that did not run on these rows.

Each one that is under a condition gets a mark before it, which the session remembers.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import count

from lockprobe.engines.inspection import Ask, Inspector
from lockprobe.jobs.migration.catalog import Catalog
from lockprobe.jobs.migration.changes import MigrationStatement
from lockprobe.model.script import SetupStatement
from lockprobe.sql.routines import quoted_body
from lockprobe.sql.shorten import shorten
from lockprobe.sql.statement import Statement
from lockprobe.sql.words import WordRun

_ROUTINE = r"^CREATE (OR REPLACE )?(PROCEDURE|FUNCTION) (IF NOT EXISTS )?(\S+ \. )?\S+"
_CONDITIONS = {"THEN", "LOOP", "WHILE", "REPEAT"}
_LEAD_IN = {"THEN", "ELSE", "LOOP", "BEGIN", "DO", "REPEAT", "ATOMIC"}
_WORK = (
    r"(ALTER|CREATE|DROP|RENAME|TRUNCATE|LOCK|REINDEX|CLUSTER|REFRESH|OPTIMIZE"
    r"|INSERT|UPDATE|DELETE|MERGE|WITH|EXECUTE|CALL) (?!\()"
)


class Branches:
    def __init__(self, inspector: Inspector, catalog: Catalog) -> None:
        self._inspector = inspector
        self._catalog = catalog
        self._numbers = count()
        self._marks: dict[str, dict[int, str]] = {}
        """By routine, or under "" for the latest block: each mark's number and statement."""
        self._chosen: str | None = None
        """A statement in a string, which a condition may or may not have put into a variable."""

    def marked(self, change: MigrationStatement) -> SetupStatement:
        """What to send in its place."""
        statement, sql = change.statement, change.source.sql
        if statement.verb == "SET" and statement.has(r"IF \(|CASE"):
            strings = (word.unquoted for word in statement.words if word.spelling[-1] in "'\"")
            inner = (Statement(text, statement.engine) for text in strings)
            self._chosen = next((each.sql for each in inner if self._matters(each)), self._chosen)
        routine = statement.find(_ROUTINE)
        if not (routine or statement.starts("DO |BEGIN NOT ATOMIC ")):
            return change.source
        marks = self._marks[routine[-1].unquoted.lower() if routine else ""] = {}
        for start, end in reversed(list(_conditional(statement))):
            if self._matters(Statement(text := sql[start:end], statement.engine)):
                marks[number := next(self._numbers)] = text
                sql = f"{sql[:start]}{self._inspector.mark(number)} {sql[start:]}"
        return replace(change.source, sql=sql)

    def not_run(self, ask: Ask, statement: Statement, *, has_locked: bool) -> str | None:
        """The first that the statement, which has just ended, passed over."""
        if statement.verb == "EXECUTE":
            chosen, self._chosen = self._chosen, None
            return shorten(chosen, 80) if chosen and not has_locked else None
        marks = self._marks.pop("", {})
        if statement.is_opaque or statement.verb == "SELECT":
            called = set(re.findall(r"\w+", statement.sql.lower()))
            for name in called & self._marks.keys():
                marks = marks | self._marks[name]
        missed = (marks[n] for n in reversed(marks) if not self._inspector.is_marked(ask, n))
        return next((shorten(sql, 80) for sql in missed), None)

    def _matters(self, inner: Statement) -> bool:
        if not inner.starts(_WORK) or inner.is_plain_insert:
            return False
        return inner.is_opaque or bool(self._catalog.named_in(inner))


def _conditional(statement: Statement) -> Iterator[tuple[int, int]]:
    """Where each statement of its body starts and ends, from the first condition on."""
    body: WordRun | None = statement[1:]
    if not statement.engine.traits.syntax.bare_blocks:
        is_foreign = statement.has("LANGUAGE") and "plpgsql" not in statement.sql.lower()
        body = None if is_foreign else quoted_body(statement)
    is_conditional = False
    for piece in body.separated(";") if body else ():
        for at, word in enumerate(piece.words):
            may_start = at == 0 or piece.keyword(at - 1) in _LEAD_IN
            if may_start and piece[at : at + 2].starts(_WORK):
                if is_conditional:
                    yield word.start, piece.end
                break
            is_conditional |= word.text in _CONDITIONS
