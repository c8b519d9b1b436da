"""The messages of the protocol: their kinds, their framing and their fields."""

from collections.abc import Mapping
from enum import IntEnum
from struct import Struct

import psycopg

from lockprobe.engines.wire import Stream

LONGEST = 64 * 1024 * 1024
"""For what a client sends. A request is kept whole until its turn."""
_HEADER = 5
_KIND_AND_SIZE = Struct("!BI").unpack_from


class FromClient(IntEnum):
    BIND = ord("B")
    CLOSE = ord("C")
    COPY_DATA = ord("d")
    COPY_DONE = ord("c")
    COPY_FAIL = ord("f")
    DESCRIBE = ord("D")
    EXECUTE = ord("E")
    FLUSH = ord("H")
    FUNCTION_CALL = ord("F")
    PARSE = ord("P")
    PASSWORD = ord("p")
    QUERY = ord("Q")
    SYNC = ord("S")
    TERMINATE = ord("X")


class FromServer(IntEnum):
    AUTHENTICATION = ord("R")
    BACKEND_KEY = ord("K")
    BIND_COMPLETE = ord("2")
    CLOSE_COMPLETE = ord("3")
    COMMAND_COMPLETE = ord("C")
    COPY_DATA = ord("d")
    COPY_IN = ord("G")
    COPY_OUT = ord("H")
    DATA_ROW = ord("D")
    EMPTY_QUERY = ord("I")
    ERROR = ord("E")
    NO_DATA = ord("n")
    NOTICE = ord("N")
    NOTIFICATION = ord("A")
    PARAMETER_STATUS = ord("S")
    PARAMETER_TYPES = ord("t")
    PARSE_COMPLETE = ord("1")
    PORTAL_SUSPENDED = ord("s")
    READY = ord("Z")
    ROW_DESCRIPTION = ord("T")


_FROM_CLIENTS = frozenset(FromClient)
ENDED_BY_READY = (FromClient.SYNC, FromClient.QUERY, FromClient.FUNCTION_CALL)
UNANSWERED = (FromClient.FLUSH, FromClient.COPY_DATA, FromClient.COPY_DONE, FromClient.COPY_FAIL)


class BadMessageError(Exception):
    """The text says what was sent, and follows "it sent"."""


class Fields:
    """Reads the fields of a message in turn."""

    def __init__(self, data: bytes, at: int = _HEADER) -> None:
        self._data, self._at = data, at

    def take(self, size: int) -> bytes:
        start, self._at = self._at, self._at + size
        if size < 0 or self._at > len(self._data):
            raise BadMessageError("a message that ends in the middle of a field")
        return self._data[start : self._at]

    def rest(self) -> bytes:
        return self.take(len(self._data) - self._at)

    def number(self, size: int, *, signed: bool = False) -> int:
        return int.from_bytes(self.take(size), signed=signed)

    def numbers(self, size: int) -> list[int]:
        return [self.number(size) for _ in range(self.number(2))]

    def string(self) -> bytes:
        return self.take(self._data.find(0, self._at) - self._at + 1 or -1)[:-1]

    def value(self) -> bytes | None:
        size = self.number(4, signed=True)
        return None if size == -1 else self.take(size)

    def values(self) -> list[bytes | None]:
        return [self.value() for _ in range(self.number(2))]


def read_message(stream: Stream) -> bytes:
    """All of it, so that it can be passed on. Its first byte is its kind."""
    return stream.read(1 + int.from_bytes(stream.peek(_HEADER)[1:]))


def read_messages(stream: Stream) -> list[bytes]:
    """At least one, and all that are at hand with it, up to the end of an answer."""
    while not has_message(stream):
        stream.fill()
    data, start, kind, messages = stream.peek(stream.buffered), 0, 0, []
    while kind != FromServer.READY and start + _HEADER <= len(data):
        kind, size = _KIND_AND_SIZE(data, start)
        if (end := start + 1 + size) > len(data):
            break
        messages.append(data[start:end])
        start = end
    stream.read(start)
    return messages


def read_client_message(stream: Stream, longest: int = LONGEST) -> bytes:
    return stream.read(_checked_size(stream.peek(_HEADER), longest))


def has_message(stream: Stream) -> bool:
    """The server sends whenever its buffer is full, and may keep a message's end until asked."""
    size = stream.buffered
    return size >= _HEADER and size > _KIND_AND_SIZE(stream.peek(_HEADER))[1]


def has_client_message(stream: Stream) -> bool:
    size = stream.buffered
    return size >= _HEADER and size >= _checked_size(stream.peek(_HEADER), LONGEST)


def _checked_size(header: bytes, longest: int) -> int:
    size = int.from_bytes(header[1:])
    if header[0] not in _FROM_CLIENTS:
        raise BadMessageError(f"a message of the unknown kind {header[0]:#04x}")
    if not 4 <= size <= longest:
        raise BadMessageError(
            f"a message of {size:,} bytes, where the limits are 4 and {longest:,}"
        )
    return 1 + size


def message(kind: int, *fields: bytes) -> bytes:
    return bytes([kind]) + sized(b"".join(fields))


def sized(body: bytes) -> bytes:
    return (4 + len(body)).to_bytes(4) + body


def strings(*texts: bytes) -> bytes:
    return b"".join(text + b"\0" for text in texts)


def fatal(code: str, text: str) -> bytes:
    fields = ("SFATAL", "VFATAL", f"C{code}", f"Mlockprobe: {text}", "")
    return message(FromServer.ERROR, strings(*(each.encode() for each in fields)))


def as_error(report: bytes, encoding: str) -> psycopg.Error:
    """An error or a notice, as the driver would give it."""
    fields = report[_HEADER:].decode(encoding, "replace").encode().split(b"\0")
    return psycopg.Error(info={each[0]: each[1:] for each in fields if each})


def startup_packet(version: int, parameters: Mapping[bytes, bytes]) -> bytes:
    pairs = (strings(*pair) for pair in parameters.items())
    return sized(b"".join([version.to_bytes(4), *pairs, b"\0"]))


FLUSH = message(FromClient.FLUSH)
SYNC = message(FromClient.SYNC)
TERMINATE = message(FromClient.TERMINATE)

# In place of a protocol version, the first packet of a connection may have one of these.
CANCEL_REQUEST, TLS_REQUEST, GSS_REQUEST = 80877102, 80877103, 80877104
