"""Follows the parties of incidents through the statements that PostgreSQL logged around them."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import inf

from lockprobe.logs.accounts import Account, Accounts, Reopenable, account_at, is_quoted_as, texts
from lockprobe.logs.history import ConnectionHistory, StatementPlace
from lockprobe.logs.postgres.entries import read_entry
from lockprobe.logs.postgres.entry import LogEntry
from lockprobe.logs.postgres.stretches import BETWEEN_SESSIONS, Stretches
from lockprobe.model.incidents import Incident, Participant
from lockprobe.model.names import EngineName, LockKind
from lockprobe.model.relations import grouped
from lockprobe.scenario.splices import Splice, spliced
from lockprobe.sql.lexer import scan
from lockprobe.sql.statement import Statement

_ENGINE = EngineName.POSTGRES
_LOGGED = re.compile(
    r"(?:duration: (?P<ms>[\d.]+) ms(?:  |$))?"
    r"(?:(?P<step>statement|execute fetch|execute|bind|parse)(?: .*?)?: (?P<sql>(?s:.*)))?"
)
_SEVERITY = re.compile(r'\b(LOG|WARNING|ERROR|FATAL)[:,"]')
_PARAMETER = re.compile(r"(\$\d+) = (NULL|'(?:[^']|'')*+')")
_VIRTUAL_ID = re.compile(r"(?<![\d/.])\d+/[1-9]\d*(?![\d/])")

_SOME_ONLY = (
    "nothing shows that all are logged, as with log_statement=all or log_min_duration_statement=0"
)
_NO_VALUES = "the log leaves out the values of parameters; see log_parameter_max_length"
_SEVERAL = "its message had several transactions, and the log does not say which one waited"
_PIPELINE = (
    "what it executed just before may have been in one pipeline, and so in one transaction;"
    " %v in log_line_prefix would tell"
)
_NO_SESSION = "it may have taken its advisory lock before the log begins"


@dataclass(frozen=True)
class _Message:
    text: str
    """As logged, without its values."""
    sql: str
    places: list[StatementPlace]
    may_be_pipelined: bool = False


@dataclass
class _Bookmark:
    """A party, and what its connection was running at the incident."""

    party: Participant
    connection: "_LoggedProcess"
    message: _Message | None = None


class _LoggedProcess:
    def __init__(self, room: int, *, is_new: bool = False) -> None:
        self.history = ConnectionHistory(_ENGINE, room, is_new=is_new)
        self.is_new = is_new
        self.logs_any = self.logs_all = False
        self.session: str | None = None
        self._running: _Message | None = None
        self._bound = ("", "")
        self._waiting: list[_Bookmark] = []
        """Those whose statement has yet to be logged."""
        self._executed_alone = False

    def mark(self, party: Participant) -> _Bookmark:
        mark, latest = _Bookmark(party, self), self.history.latest
        if party.sql and not (self._running and is_quoted_as(self._running.text, party.sql)):
            self._waiting.append(mark)
        elif self._running:
            mark.message = self._running
        elif latest and (self.history.open or latest.sent.sql in self.history.session.locks):
            mark.message = _Message(latest.sent.sql, latest.sent.sql, [latest])
        return mark

    def read(self, entry: LogEntry, label: str | None, *, is_error: bool) -> None:
        logged = _LOGGED.match(entry.message)
        if logged and logged["ms"]:
            self._running = None
        if logged and logged["sql"] is not None:
            self._read_statement(logged, entry.detail, label)
        elif entry.statement and is_error:
            if not (self._running and self._running.text == entry.statement):
                self._add(entry.statement, self._with_values(entry.statement), label)
            self.history.session.message_failed()
            self._running = None

    def interrupt(self) -> None:
        self._add_unlogged()
        self.history.interrupt()
        self._running = None

    def _read_statement(self, logged: re.Match[str], detail: str, label: str | None) -> None:
        step, text, ms = logged["step"], logged["sql"].strip(), logged["ms"]
        self.logs_any = True
        # The threshold is in whole milliseconds.
        self.logs_all = self.logs_all or (float(ms) < 1 if ms else _is_beneath_mod(text))
        if step == "bind":
            self._bound = (text, bind(text, detail))
        elif step in ("statement", "execute"):
            message = self._add(text, bind(text, detail), label, is_extended=step == "execute")
            self._running = None if ms else message

    def _add(self, text: str, sql: str, label: str | None, is_extended: bool = False) -> _Message:
        if self._waiting and not is_quoted_as(text, self._waiting[0].party.sql or ""):
            self._add_unlogged()
        is_extended = is_extended or text == self._bound[0]
        latest = self.history.latest
        is_labelled = bool(label and latest and latest.sent.label)
        may_be_pipelined = is_extended and self._executed_alone and not is_labelled
        message = _Message(text, sql, self.history.add(sql, label=label), may_be_pipelined)
        self._executed_alone = is_extended and any(
            not each.transaction.has_begin for each in message.places
        )
        for mark in self._waiting:
            mark.message = message
        self._waiting = []
        return message

    def _add_unlogged(self) -> None:
        if self._waiting:
            party = self._waiting[0].party
            # Only while it waits for a table can a statement be too new for log_statement.
            if self._running and not (party.waits_for and party.waits_for.kind is LockKind.TABLE):
                self.history.interrupt()
            text = party.sql or ""
            self._add(text, self._with_values(text), None)

    def _with_values(self, text: str) -> str:
        return self._bound[1] if is_quoted_as(self._bound[0], text) else text


def follow(log: Reopenable, incidents: Mapping[int, Incident], room: int) -> Accounts:
    """Only for the incidents that were found in this very log."""
    ahead = sorted(
        (each.source.line, number, place)
        for number, each in incidents.items()
        if each.engine is _ENGINE and each.source and each.source.file == log.name
        for place in range(len(each.transactions))
    )[::-1]
    if not ahead:
        return {}
    places = grouped((incidents[n].transactions[place].id, line) for line, n, place in ahead)
    stretches = Stretches(log, places)
    connections: dict[str, _LoggedProcess] = defaultdict(lambda: _LoggedProcess(room))
    marks: dict[tuple[int, str], _Bookmark] = {}

    def mark_up_to(line: float) -> None:
        while ahead and ahead[-1][0] <= line:
            _, number, place = ahead.pop()
            party = incidents[number].transactions[place]
            marks[number, party.id] = connections[party.id].mark(party)

    with log.lines(stretches.signs) as lines:
        for line, pid, follows_gap in stretches.select(lines):
            mark_up_to(line.number)
            if pid is None:
                connections = defaultdict(lambda: _LoggedProcess(room, is_new=True))
                continue
            if follows_gap:
                connections[pid].interrupt()
            if (entry := read_entry(line, lines)) and entry.pid == pid:
                connections[pid] = _read(entry, connections[pid], room)
    mark_up_to(inf)
    for mark in marks.values():
        mark.connection.interrupt()
    return {
        key: _account(mark, incidents[key[0]])
        for key, mark in marks.items()
        if mark.connection.logs_any
    }


def bind(sql: str, detail: str) -> str:
    """The log has each value as a literal already."""
    if not detail.lower().startswith("parameters: "):
        return sql
    values = dict(_PARAMETER.findall(detail))
    blanks = (word for word in scan(sql, _ENGINE.traits.syntax)[0] if word.text in values)
    return spliced(sql, (Splice(word.start, word.end, values[word.text]) for word in blanks))


def _read(entry: LogEntry, connection: _LoggedProcess, room: int) -> _LoggedProcess:
    """Returns the connection that has the process id from now on."""
    severity = _SEVERITY.search(entry.raw)
    if not severity:
        return connection
    prefix = entry.raw[: severity.start()]
    session = re.search(rf"\b[0-9a-f]{{8}}\.{int(entry.pid or 0):x}\b", prefix)
    if session and connection.session not in (None, session[0]):
        connection = _LoggedProcess(room, is_new=True)
    connection.session = session[0] if session else None
    label = _VIRTUAL_ID.search(prefix)
    connection.read(entry, label[0] if label else None, is_error=severity[1] == "ERROR")
    is_over = severity[1] == "FATAL" or entry.message.startswith(BETWEEN_SESSIONS)
    return _LoggedProcess(room, is_new=True) if is_over else connection


def _is_beneath_mod(text: str) -> bool:
    """Only log_statement=all logs it."""
    statement = Statement(text, _ENGINE)
    is_read = statement.verb == "SELECT" and not statement.has("INTO")
    return ";" not in statement.keywords[:-1] and (is_read or statement.is_framing)


def _account(mark: _Bookmark, incident: Incident) -> Account:
    party, message = mark.party, mark.message
    if not (message and message.places):
        return Account(party, "the log does not show what it was running")
    if not mark.connection.logs_all:
        return _by_label(replace(party, sql=party.sql and message.sql), message.places[0])
    found = _of_message(party, message)
    earlier = found.party.earlier
    if found.gap:
        return found
    if any("$1" in sql and Statement(sql, _ENGINE).has(r"\$1") for sql in earlier):
        gap = _NO_VALUES
    elif message.may_be_pipelined and not message.places[0].transaction.has_begin:
        gap = _PIPELINE
    elif _lacks_advisory_lock(found.party, incident) and not mark.connection.is_new:
        gap = _NO_SESSION
    else:
        return found
    return Account(replace(found.party, is_whole=False), gap)


def _of_message(party: Participant, message: _Message) -> Account:
    places = message.places
    work = [each for each in places if not Statement(each.sent.sql, _ENGINE, most=5).is_framing]
    if len(work) < 2:
        return account_at(party, (work or places)[0], _ENGINE)
    if work[0].transaction is not work[-1].transaction:
        return Account(party, _SEVERAL)
    # The log does not say which of them waited.
    found = account_at(party, work[0], _ENGINE)
    run = work[0].transaction.statements[work[0].at : work[-1].at + 1]
    later = found.party.later[len(run) - 1 :]
    return replace(found, party=replace(found.party, sql="; ".join(texts(run)), later=later))


def _by_label(party: Participant, place: StatementPlace) -> Account:
    """With BEGIN and COMMIT missing, only the virtual transaction id ties statements together."""
    label = place.sent.label if party.sql else None
    earlier, later = (
        texts([each for each in side if label and each.label == label])
        for side in (place.before, place.after)
    )
    return Account(replace(party, earlier=earlier, later=later), _SOME_ONLY)


def _lacks_advisory_lock(party: Participant, incident: Incident) -> bool:
    wanted = (each.waits_for for each in incident.waiters if party.id in each.blocked_by)
    holds_one = any(lock and lock.kind is LockKind.ADVISORY for lock in wanted)
    before = party.earlier if party.waits_for else (*party.earlier, party.sql or "")
    return holds_one and not any("advisory" in sql.lower() for sql in before)
