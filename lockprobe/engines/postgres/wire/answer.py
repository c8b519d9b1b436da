"""Sends a request, and follows the server's answer to it as that goes to the client."""

from collections import deque
from collections.abc import Sequence

import psycopg

from lockprobe.engines.postgres.exchange import Exchange
from lockprobe.engines.postgres.wire.copying import CopiedIn
from lockprobe.engines.postgres.wire.link import Link
from lockprobe.engines.postgres.wire.messages import (
    FLUSH,
    SYNC,
    BadMessageError,
    Client,
    Fields,
    Server,
    as_error,
    message,
    strings,
)
from lockprobe.engines.postgres.wire.requests import (
    Column,
    Execution,
    Part,
    Portal,
    Prepared,
    Request,
    Requests,
    is_binary,
)
from lockprobe.engines.postgres.wire.values import Rows, Values
from lockprobe.engines.rows import ResultSet
from lockprobe.engines.wire import GoneError

_UNANSWERED = (Client.FLUSH, Client.COPY_DATA, Client.COPY_DONE, Client.COPY_FAIL)
_ENDED_BY_READY = (Client.SYNC, Client.QUERY, Client.FUNCTION_CALL)
_LAST_WORDS = {
    *(Server.PARSE_COMPLETE, Server.BIND_COMPLETE, Server.CLOSE_COMPLETE),
    *(Server.ROW_DESCRIPTION, Server.NO_DATA),
    *(Server.COMMAND_COMPLETE, Server.EMPTY_QUERY, Server.PORTAL_SUSPENDED),
}
"""Each ends the answer to one message of the extended protocol."""
_CLIENT_HAS_GONE = message(Client.COPY_FAIL, strings(b"the client has gone"))


class Answer:
    def __init__(self, link: Link, requests: Requests, values: Values) -> None:
        self.done = Exchange()
        self.status: bytes | None = None
        """The state of the transaction, if the server has given it."""
        self.is_suspended = False
        self.rows_sent = 0
        self.copied: list[CopiedIn] = []
        self._link, self._requests, self._values = link, requests, values
        self._awaited: deque[Part] = deque()
        self._rows: Rows | None = None
        self._lines: ResultSet | None = None
        self._lines_are_binary = False
        self._is_copying = False

    def get(self, request: Request, *, is_skipped: bool) -> bool:
        """False if the server has nothing to say to it."""
        answered = (part for part in request.parts if part.kind not in _UNANSWERED)
        self._awaited.extend(
            part for part in answered if part.kind == Client.SYNC or not is_skipped
        )
        is_answered = bool(self._awaited)
        data = b"".join(part.data for part in request.parts)
        try:
            self._link.send(data if request.synchronizes else data + FLUSH, self._listen)
            while self._awaited:
                self._listen()
                if self._is_copying:
                    self._copy_in()
        except GoneError:
            # A server that ends the connection says why first.
            lost = psycopg.OperationalError("the server closed the connection unexpectedly")
            self.done.error, self.status = self.done.error or lost, b"I"
        return is_answered

    def _listen(self) -> None:
        sent = self._link.pass_back()
        if not self._awaited:
            return
        asked, fields = self._awaited[0], Fields(sent)
        match sent[0]:
            case Server.DATA_ROW:
                self._rows = self._rows or self._start_rows(_columns_of(asked))
                self._rows.add(fields.values())
                self.rows_sent += 1
            case Server.ROW_DESCRIPTION:
                self._describe(asked, [self._column(fields) for _ in range(fields.number(2))])
            case Server.PARAMETER_TYPES if isinstance(asked.subject, Prepared):
                asked.subject.inferred = fields.numbers(4)
            case Server.PARSE_COMPLETE if isinstance(asked.subject, Prepared):
                self._requests.statements[asked.subject.name] = asked.subject
            case Server.CLOSE_COMPLETE if isinstance(asked.subject, Prepared):
                self._requests.statements.pop(asked.subject.name, None)
            case Server.CLOSE_COMPLETE if isinstance(asked.subject, Portal):
                self._requests.portals.pop(asked.subject.name, None)
            case Server.COMMAND_COMPLETE:
                self._end_rows(asked)
                tag = fields.string()
                # It replays as an INSERT, whose rows are counted.
                self.done.add_tag(tag.replace(b"COPY", b"INSERT 0") if self.copied else tag)
            case Server.PORTAL_SUSPENDED:
                self._end_rows(asked)
                self.is_suspended = True
            case Server.COPY_IN:
                self._is_copying = True
            case Server.COPY_OUT:
                self._lines, self._lines_are_binary = ResultSet(["line"]), bool(fields.number(1))
            case Server.COPY_DATA if self._lines:
                line = fields.rest()
                self._lines.extend(
                    [(line if self._lines_are_binary else self._link.text(line)[:-1],)]
                )
            case Server.ERROR:
                self.done.error = self.done.error or as_error(sent, self._link.encoding)
                self._is_copying = False
                # The server now passes over all but a Sync.
                while self._awaited and self._awaited[0].kind not in _ENDED_BY_READY:
                    self._awaited.popleft()
            case Server.READY:
                self.status = fields.take(1)
                self._awaited.popleft()
        if sent[0] in _LAST_WORDS and asked.kind not in _ENDED_BY_READY:
            self._awaited.popleft()

    def _column(self, fields: Fields) -> Column:
        name, _origin = self._link.text(fields.string()), fields.take(6)
        type, _size = fields.number(4), fields.take(6)
        return Column(name, type, bool(fields.number(2)))

    def _describe(self, asked: Part, columns: list[Column]) -> None:
        match asked.subject:
            case Prepared() as prepared:
                prepared.columns = columns
            case Portal() as portal:
                portal.columns = columns
                if portal.prepared:  # A client may describe only the first of its portals.
                    portal.prepared.columns = columns
            case _:
                self._rows = self._start_rows(columns)

    def _start_rows(self, columns: Sequence[Column]) -> Rows:
        return Rows(columns, self._values, self._link.encoding)

    def _end_rows(self, asked: Part) -> None:
        if not self._rows and (columns := _columns_of(asked)):
            self._rows = self._start_rows(columns)
        if result := self._lines or (self._rows and self._rows.read()):
            self.done.add_rows(result)
        self._rows = self._lines = None

    def _copy_in(self) -> None:
        """The server ignores a Sync until the data is over, so the client will send another."""
        owes_sync = self._awaited[-1].kind == Client.SYNC
        if owes_sync:
            self._awaited.pop()
        self.copied.append(CopiedIn())
        while self._is_copying:
            data = self._link.peek(listens=False)
            if data is None and not self._link.is_over:
                self._listen()
                continue
            self._link.take()
            self._send_copy_message(data or _CLIENT_HAS_GONE)
        if owes_sync:
            self._await_sync()

    def _send_copy_message(self, data: bytes) -> None:
        copied = self.copied[-1]
        match data[0]:
            case Client.COPY_DATA:
                copied.add(Fields(data).rest())
                self._link.send(data, self._listen)
            case Client.COPY_DONE | Client.COPY_FAIL:
                self._is_copying = False
                copied.is_done = data[0] == Client.COPY_DONE
                copied.is_given_up = not copied.is_done
                self._link.send(data + FLUSH, self._listen)
            case Client.FLUSH | Client.SYNC:
                pass  # The server would ignore them, unless it has just failed.
            case _:
                self._link.reject(BadMessageError("another message in the middle of a COPY"))

    def _await_sync(self) -> None:
        while self._awaited:
            self._listen()
        while (data := self._link.peek()) and data[0] in _UNANSWERED:
            self._link.take()
        if data and data[0] == Client.SYNC:
            self._link.take()
            self._awaited.append(Part(SYNC))
            self._link.send(data, self._listen)


def _columns_of(asked: Part) -> Sequence[Column]:
    if not isinstance(asked.subject, Execution):
        return ()
    portal = asked.subject.portal
    return portal.columns or [
        column._replace(is_binary=is_binary(portal.result_formats, at))
        for at, column in enumerate(portal.prepared.columns if portal.prepared else ())
    ]
