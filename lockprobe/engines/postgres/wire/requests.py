"""Cuts what a client sends into requests, none of which runs more than one statement."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from lockprobe.engines.postgres.wire.link import ClientLink
from lockprobe.engines.postgres.wire.messages import (
    ENDED_BY_READY,
    LONGEST,
    UNANSWERED,
    BadMessageError,
    Fields,
    FromClient,
)

_MOST_MESSAGES = 100_000
_STATEMENT, _PORTAL = b"S", b"P"
_ENDS_A_REQUEST = {FromClient.EXECUTE, *ENDED_BY_READY, *UNANSWERED}


class ColumnDefinition(NamedTuple):
    name: str
    type: int
    is_binary: bool = False


class Argument(NamedTuple):
    data: bytes | None
    is_binary: bool


@dataclass(eq=False)
class Prepared:
    name: bytes
    sql: str | None
    """None for one that no Parse made, as PREPARE's are."""
    declared: Sequence[int] = ()
    """The types that the client gave its parameters. 0 leaves one to the server."""
    inferred: Sequence[int] = ()
    columns: Sequence[ColumnDefinition] = ()


@dataclass(eq=False)
class Portal:
    name: bytes
    prepared: Prepared | None
    """None for one that no Bind made, as DECLARE's are."""
    arguments: Sequence[Argument] = ()
    result_formats: Sequence[int] = ()
    columns: Sequence[ColumnDefinition] = ()
    rows_sent: int | None = None
    """None until it has been executed."""
    cursor: str | None = None
    """What stands for it in the texts of its statements."""


class PortalRun(NamedTuple):
    portal: Portal
    most_rows: int
    """0 is for all."""


class FunctionCall(NamedTuple):
    function: int
    arguments: Sequence[Argument]


Subject = Prepared | Portal | PortalRun | FunctionCall | str | None


class RequestPart(NamedTuple):
    """A message, and what it is about."""

    data: bytes
    subject: Subject = None

    @property
    def kind(self) -> int:
        return self.data[0]


@dataclass
class ClientRequest:
    parts: list[RequestPart] = field(default_factory=list)
    size: int = 0
    work: PortalRun | FunctionCall | str | None = None
    """What it runs, if anything. A text is that of a plain query."""
    mentioned: list[Prepared] = field(default_factory=list)
    """Those that it parses, describes or binds, each of which locks their tables."""

    def add(self, part: RequestPart) -> None:
        self.parts.append(part)
        self.size += len(part.data)
        subject = part.subject.prepared if isinstance(part.subject, Portal) else part.subject
        if not isinstance(subject, Prepared):
            self.work = self.work if subject is None else subject
        elif part.kind != FromClient.CLOSE and subject not in self.mentioned:
            self.mentioned.append(subject)

    @property
    def executed(self) -> Prepared | None:
        return work.portal.prepared if isinstance(work := self.work, PortalRun) else None

    def goes_on_with(self, prepared: list[Prepared]) -> bool:
        """It binds or begins to execute one of these, and is about no other."""
        if isinstance(work := self.work, PortalRun):
            is_about_them = self.executed in prepared and work.portal.rows_sent is None
        else:
            is_about_them = work is None and not self.is_sync
        return is_about_them and set(self.mentioned) <= set(prepared)

    @property
    def is_sync(self) -> bool:
        return self.parts[0].kind == FromClient.SYNC

    @property
    def synchronizes(self) -> bool:
        """It ends the transaction, unless BEGIN began that."""
        return self.parts[-1].kind in ENDED_BY_READY


class Requests:
    def __init__(self, link: ClientLink) -> None:
        self.statements: dict[bytes, Prepared] = {}
        """Those that the server has accepted."""
        self.portals: dict[bytes, Portal] = {}
        self._link = link
        self._next, self._is_whole = ClientRequest(), False
        self._parsed: dict[bytes, Prepared] = {}
        # A client may parse a statement again, and go by what it was told of it the first time.
        self._prepared = lru_cache(maxsize=100)(Prepared)

    def peek(self, until: float | None = None) -> ClientRequest | None:
        """It stops short of a Sync, which may be a step of its own: the end of a transaction."""
        try:
            while not self._is_whole and (data := self._link.peek(until)):
                if self._next.parts and data[0] in ENDED_BY_READY:
                    self._is_whole = True
                else:
                    self._add(data)
        except BadMessageError as error:
            self._link.reject(error)
        return self._next if self._is_whole else None

    def take(self, *, with_sync: bool) -> ClientRequest:
        request, self._next, self._is_whole, self._parsed = self._next, ClientRequest(), False, {}
        last = request.parts[-1].kind
        # Nothing is answered before a Flush or a Sync, so the client is sure to send more.
        is_unfinished = last == FromClient.EXECUTE or last not in _ENDS_A_REQUEST
        if (
            with_sync
            and is_unfinished
            and (data := self._link.peek())
            and data[0] == FromClient.SYNC
        ):
            self._link.take()
            request.parts.append(RequestPart(data))
        return request

    def _add(self, data: bytes) -> None:
        self._link.take()
        self._next.add(RequestPart(data, self._subject(data[0], Fields(data))))
        if self._next.size > 2 * LONGEST or len(self._next.parts) > _MOST_MESSAGES:
            raise BadMessageError("more than can be kept for one statement, with no Sync or Flush")
        self._is_whole = data[0] in _ENDS_A_REQUEST

    def _subject(self, kind: int, fields: Fields) -> Subject:
        match kind:
            case FromClient.QUERY:
                return self._link.text(fields.string())
            case FromClient.PARSE:
                name, sql = fields.string(), self._link.text(fields.string())
                self._parsed[name] = self._prepared(name, sql, tuple(fields.numbers(4)))
                return self._parsed[name]
            case FromClient.BIND:
                name, prepared = fields.string(), self._statement(fields.string())
                self.portals[name] = Portal(name, prepared, _arguments(fields), fields.numbers(2))
                return self.portals[name]
            case FromClient.EXECUTE:
                portal = self._portal(fields.string())
                return PortalRun(portal, max(0, fields.number(4, signed=True)))
            case FromClient.DESCRIBE | FromClient.CLOSE:
                sort, name = fields.take(1), fields.string()
                if sort not in (_STATEMENT, _PORTAL):
                    raise BadMessageError("a message about neither a statement nor a portal")
                return self._statement(name) if sort == _STATEMENT else self._portal(name)
            case FromClient.FUNCTION_CALL:
                return FunctionCall(fields.number(4), _arguments(fields))
            case FromClient.PASSWORD:
                raise BadMessageError("a password after its login")
        return None

    def _statement(self, name: bytes) -> Prepared:
        return self._parsed.get(name) or self.statements.get(name) or Prepared(name, None)

    def _portal(self, name: bytes) -> Portal:
        return self.portals.setdefault(name, Portal(name, None))


def is_binary(formats: Sequence[int], at: int) -> bool:
    """With no formats all is text, and one stands for all."""
    return any(formats if len(formats) == 1 else formats[at : at + 1])


def _arguments(fields: Fields) -> list[Argument]:
    formats = fields.numbers(2)
    return [Argument(data, is_binary(formats, at)) for at, data in enumerate(fields.values())]
