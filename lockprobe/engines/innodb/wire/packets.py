"""MySQL's framing, and the fields within a message."""

import struct
from typing import Any

from pymysql.constants import ER

from lockprobe.engines.wire import Stream

OK, LOCAL_FILE, EOF, ERR = b"\x00", b"\xfb", b"\xfe", b"\xff"
FULL = 0xFFFFFF
"""A packet of this length is not the last of its message."""
_HEADER = struct.Struct("<I").unpack_from
"""Three bytes of length, and then the packet's number."""
_MALFORMED = 1835
_NULL = 0xFB
_WIDTHS = {0xFC: 2, 0xFD: 3, 0xFE: 8}


class BadMessageError(Exception):
    """The conversation cannot go on from here. `code` is the server's number for the like."""

    def __init__(self, problem: str, code: int = _MALFORMED) -> None:
        super().__init__(problem)
        self.code = code


class PacketStream:
    """Whole messages over one connection. Those that are passed on keep their framing."""

    def __init__(self, stream: Stream, longest: int = 0) -> None:
        self.stream = stream
        self.longest = longest
        """The limit on a client's message."""
        self.sequence = 0
        """The number of the next packet, in either direction. Each command starts at 0."""

    @property
    def has_packet(self) -> bool:
        """Whether a whole one has arrived."""
        buffered = self.stream.buffered
        return buffered >= 4 and buffered >= 4 + _size(self.stream.peek(4))

    def read(self) -> bytes:
        """From the server, which is trusted."""
        message = packet = self._packet()
        while len(packet) == FULL:
            message += (packet := self._packet())
        return message

    def read_checked(self) -> bytes:
        """From a client. What it claims is checked before any of it is waited for."""
        message, size = b"", FULL
        while size == FULL:
            header = self.stream.peek(4)
            size, expected, self.sequence = _size(header), self.sequence, (header[3] + 1) % 256
            if header[3] != expected:
                raise BadMessageError(
                    f"packet {header[3]} came in place of {expected}", ER.NET_PACKETS_OUT_OF_ORDER
                )
            if len(message) + size > self.longest:
                raise too_long("a message", self.longest)
            message += self._packet()
        return message

    def pass_arrivals(self, to: "PacketStream") -> None:
        """Copies the whole messages that are at hand, up to one that may be an EOF or an error."""
        data, at = self.stream.peek(self.stream.buffered), 0
        while at + 4 < len(data) and data[at + 4] < EOF[0]:
            header = _HEADER(data, at)[0]
            if (size := header & FULL) == FULL or at + 4 + size > len(data):
                break
            at += 4 + size
            to.sequence = ((header >> 24) + 1) % 256
        to.stream.write(self.stream.read(at))

    def write(self, message: bytes) -> None:
        for start in range(0, len(message) + 1, FULL):
            packet = message[start : start + FULL]
            self.stream.write((len(packet) | self.sequence << 24).to_bytes(4, "little") + packet)
            self.sequence = (self.sequence + 1) % 256

    def send(self, message: bytes) -> None:
        self.write(message)
        self.stream.flush()

    def send_error(self, code: int, problem: str) -> None:
        self.send(ERR + code.to_bytes(2, "little") + f"#HY000lockprobe: {problem}".encode())

    def _packet(self) -> bytes:
        header = self.stream.read(4)
        self.sequence = (header[3] + 1) % 256
        return self.stream.read(_size(header))


class Fields:
    """Reads a message from left to right."""

    def __init__(self, message: bytes, at: int = 0) -> None:
        self._message = message
        self.at = at

    def __bool__(self) -> bool:
        return self.at < len(self._message)

    def take(self, size: int) -> bytes:
        start, self.at = self.at, self.at + size
        if self.at > len(self._message):
            raise BadMessageError("a message ends too soon")
        return self._message[start : self.at]

    def integer(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def unpack(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(layout, self.take(struct.calcsize(layout)))

    def count(self) -> int:
        """A number whose first byte tells its width."""
        first = self.integer(1)
        return self.integer(_WIDTHS[first]) if first in _WIDTHS else first

    def counted(self) -> bytes:
        return self.take(self.count())

    def counted_or_null(self) -> bytes | None:
        if self and self._message[self.at] == _NULL:
            self.at += 1
            return None
        return self.counted()

    def until_nul(self) -> bytes:
        """Some clients leave the NUL off a message's last field."""
        end = self._message.find(b"\0", self.at)
        start, end = self.at, len(self._message) if end < 0 else end
        self.at = end + 1
        return self._message[start:end]

    def rest(self) -> bytes:
        return self._message[self.at :]


def too_long(what: str, limit: int) -> BadMessageError:
    problem = f"{what} is over {limit:,} bytes, which is the max_allowed_packet"
    return BadMessageError(problem, ER.NET_PACKET_TOO_LARGE)


def is_eof(message: bytes) -> bool:
    """A row starts with the same byte if its first value is 16 MB long."""
    return len(message) < 9 and message[:1] == EOF


def _size(header: bytes) -> int:
    return int(_HEADER(header)[0] & FULL)
