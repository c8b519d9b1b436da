"""Finds the incidents in a text of any supported form, or of several, in one pass."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TextIO

from lockprobe.logs import unread
from lockprobe.logs.envelopes import JSONLOG_SIGN
from lockprobe.logs.innodb import sections
from lockprobe.logs.innodb.deadlocks import deadlock_incident
from lockprobe.logs.innodb.records import Schema
from lockprobe.logs.innodb.waits import TransactionList
from lockprobe.logs.lines import Line, Lines, find_time, unescape
from lockprobe.logs.pasted import TABLE_SIGNS, PastedTables
from lockprobe.logs.postgres import structured, translated
from lockprobe.logs.postgres.incidents import PostgresLog
from lockprobe.logs.recording import from_line
from lockprobe.model.errors import InputError
from lockprobe.model.incidents import Incident
from lockprobe.model.scenario import Location

# Only a line with one of these words is looked at. Every lock mode of PostgreSQL ends in `eLock`.
_SIGNS = (
    *("TRANSACTION", "LOCK", "MONITOR OUTPUT", "eLock", "canceling statement", '"format"'),
    *TABLE_SIGNS,
    *unread.SIGNS,
)
_POSTGRES = re.compile(
    r"deadlock detected|canceling statement|could not obtain "
    r"|rocess \d+ (?:waits for|still waiting for|acquired|detected deadlock) "
)
_ESCAPED = re.compile(
    r"(?:\\n|#012)(?:\*\*\* |-*TRANSACTION [\w(]|DETAIL: | *Detail: |(?:\\t|#011)?Process \d+ w)"
)
_RECORDING_START = re.compile(r'\{\s*"format":\s*\d')
_PARTIES = re.compile(r'"transactions": ?\[')
_MOST_UNESCAPED = 60_000


class LogReader:
    def __init__(self, stream: TextIO, name: str, schema: Callable[[], Schema | None]) -> None:
        """`schema` is asked only for InnoDB's incidents: it may be a dump of any engine."""
        self.lines = Lines(stream, name, _SIGNS)
        self.mentions = unread.FailureMentions(self.lines)
        self.tables = PastedTables()
        self.damaged_records = 0
        self._schema = schema
        self._postgres = PostgresLog(name)
        self._status_time: str | None = None
        self._unescaped = 0

    def __iter__(self) -> Iterator[Incident]:
        while line := self.lines.next_with_sign():
            text = line.text
            if text.startswith("{") and (_RECORDING_START.match(text) or _PARTIES.search(text)):
                yield from self._record(line)
            elif (pasted := self.tables.read(line, self.lines)) is not None:
                yield from pasted
            else:
                yield from self._message(line)
        yield from self._postgres.finish()

    def _record(self, line: Line) -> Iterator[Incident]:
        where = Location(self.lines.name, line.number)
        try:
            incident = from_line(line.text)
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
        if incident:
            yield replace(incident, source=where)
        else:
            self.damaged_records += 1

    def _message(self, line: Line) -> Iterator[Incident]:
        text, lines = line.text, self.lines
        if (
            line.number != self._unescaped
            and _ESCAPED.search(text)
            and not structured.has_own_escapes(text)
        ):
            self._unescaped = line.number
            for part in reversed(unescape(text).split("\n", _MOST_UNESCAPED)):
                lines.put_back(Line(line.number, part))
            return
        self.mentions.see(line)
        if JSONLOG_SIGN not in text and (opened := sections.opened_by(text)):
            yield from self._section(line, opened)
        elif text.rstrip().endswith("INNODB MONITOR OUTPUT") and "END OF" not in text:
            self._status_time = find_time(text)
        elif translated.is_translated(text):
            if entry := translated.read_deadlock(line, lines):
                yield from self._postgres.take(entry)
            else:
                self.mentions.see_translation(line)
        elif _POSTGRES.search(text):
            yield from self._postgres.read(line, lines)

    def _section(self, first: Line, kind: str) -> Iterator[Incident]:
        if kind == "deadlock":
            yield from self._deadlock(sections.read_deadlock(first, self.lines))
        elif kind == "bare":
            # The status prints a transaction this way for a foreign key error too, with no wait.
            found = self._deadlock(sections.read_bare_deadlock(first, self.lines))
            yield from (incident for incident in found if incident.waiters)
        else:
            section = replace(sections.read_list(first, self.lines), time=self._status_time)
            self._status_time = None
            yield from TransactionList(section, self.lines.name, self._schema()).incidents()

    def _deadlock(self, section: sections.StatusSection) -> Iterator[Incident]:
        if incident := deadlock_incident(section, self.lines.name, self._schema()):
            yield incident
