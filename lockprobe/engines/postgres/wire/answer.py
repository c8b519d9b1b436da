"""Sends a request, and follows the server's answer to it as that goes to the client."""

from collections import deque
from collections.abc import Sequence
from functools import lru_cache

import psycopg

from lockprobe.engines.postgres.exchange import Exchange
from lockprobe.engines.postgres.wire.copying import CopiedIn
from lockprobe.engines.postgres.wire.link import ClientLink
from lockprobe.engines.postgres.wire.messages import (
    ENDED_BY_READY,
    FLUSH,
    SYNC,
    UNANSWERED,
    BadMessageError,
    Fields,
    FromClient,
    FromServer,
    as_error,
    message,
    strings,
)
from lockprobe.engines.postgres.wire.requests import (
    ClientRequest,
    ColumnDefinition,
    Portal,
    PortalRun,
    Prepared,
    RequestPart,
    Requests,
    is_binary,
)
from lockprobe.engines.postgres.wire.values import Rows, Values
from lockprobe.engines.rows import ResultSet
from lockprobe.engines.wire import GoneError

_LAST_WORDS = {
    *(FromServer.PARSE_COMPLETE, FromServer.BIND_COMPLETE, FromServer.CLOSE_COMPLETE),
    *(FromServer.ROW_DESCRIPTION, FromServer.NO_DATA),
    *(FromServer.COMMAND_COMPLETE, FromServer.EMPTY_QUERY, FromServer.PORTAL_SUSPENDED),
}
"""Each ends the answer to one message of the extended protocol."""
_CLIENT_HAS_GONE = message(FromClient.COPY_FAIL, strings(b"the client has gone"))


class Answer:
    def __init__(self, link: ClientLink, requests: Requests, values: Values) -> None:
        self.done = Exchange()
        self.status: bytes | None = None
        """The state of the transaction, if the server has given it."""
        self.is_suspended = False
        self.rows_sent = 0
        self.copied: list[CopiedIn] = []
        self._link, self._requests, self._values = link, requests, values
        self._awaited: deque[RequestPart] = deque()
        self._rows: Rows | None = None
        self._lines: ResultSet | None = None
        self._lines_are_binary = False
        self._is_copying = False

    def get(self, request: ClientRequest, *, is_skipped: bool) -> bool:
        """False if the server has nothing to say to it."""
        answered = (part for part in request.parts if part.kind not in UNANSWERED)
        self._awaited.extend(
            part for part in answered if part.kind == FromClient.SYNC or not is_skipped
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
            case FromServer.DATA_ROW:
                self._rows = self._rows or self._start_rows(_columns_of(asked))
                self._rows.add(fields.values())
                self.rows_sent += 1
            case FromServer.ROW_DESCRIPTION:
                self._describe(asked, _described(sent, self._link.encoding))
            case FromServer.PARAMETER_TYPES if isinstance(asked.subject, Prepared):
                asked.subject.inferred = fields.numbers(4)
            case FromServer.PARSE_COMPLETE if isinstance(asked.subject, Prepared):
                self._requests.statements[asked.subject.name] = asked.subject
            case FromServer.CLOSE_COMPLETE if isinstance(asked.subject, Prepared):
                self._requests.statements.pop(asked.subject.name, None)
            case FromServer.CLOSE_COMPLETE if isinstance(asked.subject, Portal):
                self._requests.portals.pop(asked.subject.name, None)
            case FromServer.COMMAND_COMPLETE:
                self._end_rows(asked)
                tag = fields.string()
                # It replays as an INSERT, whose rows are counted.
                self.done.add_tag(tag.replace(b"COPY", b"INSERT 0") if self.copied else tag)
            case FromServer.PORTAL_SUSPENDED:
                self._end_rows(asked)
                self.is_suspended = True
            case FromServer.COPY_IN:
                self._is_copying = True
            case FromServer.COPY_OUT:
                self._lines, self._lines_are_binary = ResultSet(["line"]), bool(fields.number(1))
            case FromServer.COPY_DATA if self._lines:
                line = fields.rest()
                self._lines.extend(
                    [(line if self._lines_are_binary else self._link.text(line)[:-1],)]
                )
            case FromServer.ERROR:
                self.done.error = self.done.error or as_error(sent, self._link.encoding)
                self._is_copying = False
                # The server now passes over all but a Sync.
                while self._awaited and self._awaited[0].kind not in ENDED_BY_READY:
                    self._awaited.popleft()
            case FromServer.READY:
                self.status = fields.take(1)
                self._awaited.popleft()
        if sent[0] in _LAST_WORDS and asked.kind not in ENDED_BY_READY:
            self._awaited.popleft()

    def _describe(self, asked: RequestPart, columns: Sequence[ColumnDefinition]) -> None:
        match asked.subject:
            case Prepared() as prepared:
                prepared.columns = columns
            case Portal() as portal:
                portal.columns = columns
                if portal.prepared:  # A client may describe only the first of its portals.
                    portal.prepared.columns = columns
            case _:
                self._rows = self._start_rows(columns)

    def _start_rows(self, columns: Sequence[ColumnDefinition]) -> Rows:
        return Rows(columns, self._values, self._link.encoding)

    def _end_rows(self, asked: RequestPart) -> None:
        if not self._rows and (columns := _columns_of(asked)):
            self._rows = self._start_rows(columns)
        if result := self._lines or (self._rows and self._rows.read()):
            self.done.rows = result
        self._rows = self._lines = None

    def _copy_in(self) -> None:
        """The server ignores a Sync until the data is over, so the client will send another."""
        owes_sync = self._awaited[-1].kind == FromClient.SYNC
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
            case FromClient.COPY_DATA:
                copied.add(Fields(data).rest())
                self._link.send(data, self._listen)
            case FromClient.COPY_DONE | FromClient.COPY_FAIL:
                self._is_copying = False
                copied.is_done = data[0] == FromClient.COPY_DONE
                copied.is_given_up = not copied.is_done
                self._link.send(data + FLUSH, self._listen)
            case FromClient.FLUSH | FromClient.SYNC:
                pass  # The server would ignore them, unless it has just failed.
            case _:
                self._link.reject(BadMessageError("another message in the middle of a COPY"))

    def _await_sync(self) -> None:
        while self._awaited:
            self._listen()
        while (data := self._link.peek()) and data[0] in UNANSWERED:
            self._link.take()
        if data and data[0] == FromClient.SYNC:
            self._link.take()
            self._awaited.append(RequestPart(SYNC))
            self._link.send(data, self._listen)


@lru_cache(maxsize=256)
def _described(description: bytes, encoding: str) -> tuple[ColumnDefinition, ...]:
    fields, columns = Fields(description), []
    for _ in range(fields.number(2)):
        name, _origin = fields.string().decode(encoding, "replace"), fields.take(6)
        type, _size = fields.number(4), fields.take(6)
        columns.append(ColumnDefinition(name, type, bool(fields.number(2))))
    return tuple(columns)


def _columns_of(asked: RequestPart) -> Sequence[ColumnDefinition]:
    if not isinstance(asked.subject, PortalRun):
        return ()
    portal = asked.subject.portal
    return portal.columns or [
        column._replace(is_binary=is_binary(portal.result_formats, at))
        for at, column in enumerate(portal.prepared.columns if portal.prepared else ())
    ]
