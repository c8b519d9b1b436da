"""Finds the incidents in a text of any supported form, or of several, in one pass."""

import re
from collections.abc import Iterator
from dataclasses import replace

from lockprobe.logs.innodb import sections
from lockprobe.logs.innodb.deadlocks import deadlock_incident
from lockprobe.logs.innodb.records import Schema
from lockprobe.logs.innodb.waits import TransactionList
from lockprobe.logs.lines import Line, Lines, find_time, unescape
from lockprobe.logs.postgres.incidents import PostgresLog
from lockprobe.logs.recording import from_line
from lockprobe.model.errors import InputError
from lockprobe.model.incidents import Incident
from lockprobe.model.scenario import Location

_INNODB_SIGN = re.compile(r"TRANSACTION|DEADLOCK|TOO DEEP|dumping detailed|MONITOR OUTPUT")
_POSTGRES_SIGN = re.compile(
    r"deadlock detected|rocess \d+ (?:waits for|still waiting for|acquired) |canceling statement"
)
_ESCAPED_SIGN = re.compile(r"\\n(?:\*\*\* |-*TRANSACTION [\w(]|DETAIL: | *Detail: |Process \d+ w)")
_RECORDING_START = re.compile(r'\{\s*"format":\s*\d')
_MOST_UNESCAPED = 60_000


class LogReader:
    def __init__(self, lines: Lines, schema: Schema | None = None) -> None:
        self.damaged_records = 0
        self._lines, self._schema = lines, schema
        self._postgres = PostgresLog(lines.name)
        self._status_time: str | None = None
        self._unescaped = 0

    def __iter__(self) -> Iterator[Incident]:
        for line in self._lines:
            text = line.text
            if text.startswith("{") and (_RECORDING_START.match(text) or '"transactions"' in text):
                yield from self._record(line)
            elif _INNODB_SIGN.search(text) or _POSTGRES_SIGN.search(text):
                yield from self._message(line)
        yield from self._postgres.finish()

    def _record(self, line: Line) -> Iterator[Incident]:
        where = Location(self._lines.name, line.number)
        try:
            incident = from_line(line.text)
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
        if incident:
            yield replace(incident, source=where)
        else:
            self.damaged_records += 1

    def _message(self, line: Line) -> Iterator[Incident]:
        text, lines = line.text, self._lines
        is_jsonlog = '"error_severity"' in text
        if not is_jsonlog and line.number > self._unescaped and _ESCAPED_SIGN.search(text):
            self._unescaped = line.number
            for part in reversed(unescape(text).split("\n", _MOST_UNESCAPED)):
                lines.put_back(Line(line.number, part))
        elif is_jsonlog or not _INNODB_SIGN.search(text):
            yield from self._postgres.read(line, lines)
        elif (opened := sections.opened_by(text)) == "deadlock":
            yield from self._deadlock(sections.read_deadlock(line, lines))
        elif opened == "bare deadlock":
            # The status prints a transaction this way for a foreign key error too, with no wait.
            found = self._deadlock(sections.read_bare_deadlock(line, lines))
            yield from (incident for incident in found if incident.waiters)
        elif opened == "list":
            section = replace(sections.read_list(line, lines), time=self._status_time)
            self._status_time = None
            yield from TransactionList(section, lines.name, self._schema).incidents()
        elif text.rstrip().endswith("INNODB MONITOR OUTPUT") and "END OF" not in text:
            self._status_time = find_time(text)
        elif _POSTGRES_SIGN.search(text):
            yield from self._postgres.read(line, lines)

    def _deadlock(self, section: sections.StatusSection) -> Iterator[Incident]:
        if incident := deadlock_incident(section, self._lines.name, self._schema):
            yield incident
