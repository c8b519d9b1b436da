"""A log's lines, one at a time, without what other tools and people have wrapped them in."""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, TextIO

LONGEST = 2_500_000
"""Characters kept of a line or of a message. A whole InnoDB status fits, escaped or not."""

_TIME = re.compile(
    r"(?<!\d)(?:(?P<date>\d{4}-\d\d-\d\d)[ T] ?|(?P<short>\d{6}) {1,2})"
    r"(?P<clock>\d?\d:\d\d:\d\d(?:\.\d+)?)"
    r"(?P<zone>Z|[+-]\d\d:\d\d| (?:[+-]\d\d(?:\d\d)?|UTC|GMT|MSK|[A-Z]{2,4}T)\b)?"
)
# From the outside in: a quotation, `docker compose logs`, its --timestamps, and syslog.
_WRAPPERS = (
    r" *(?:> ?)+",
    r"[\w.-]+ +\| ?",
    r"\d{4}-\d\d-\d\dT[\d:]{8}\.\d{9}Z ?",
    r"(?:[A-Z][a-z]{2} [ \d]\d [\d:]{8}|\d{4}-\d\d-\d\dT\S+) \S+ [\w.-]+\[\d+\]: ?(?:\[[\d-]+\] )?",
)
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_ESCAPE = re.compile(r"\\([nt\\\"0])")
_ESCAPED = {"n": "\n", "t": "\t", "0": "\0"}


class Line(NamedTuple):
    number: int
    text: str


class Lines(Iterator[Line]):
    """Whoever has read too far can put lines back."""

    def __init__(self, stream: TextIO, name: str) -> None:
        self.name = name
        self.cut = 0
        """How many lines were too long to keep whole."""
        self.is_binary = False
        self._stream = stream
        self._number = 0
        self._returned: deque[Line] = deque()

    def __next__(self) -> Line:
        if self._returned:
            return self._returned.popleft()
        text = self._stream.readline(LONGEST)
        if not text:
            raise StopIteration
        self._number += 1
        if self._number <= 10 and "\0" in text:
            self.is_binary = True
        if len(text) == LONGEST and not text.endswith("\n"):
            self.cut += 1
            while (rest := self._stream.readline(LONGEST)) and not rest.endswith("\n"):
                pass
        if "\x1b" in text:
            text = _COLOUR.sub("", text)
        return Line(self._number, text.rstrip("\r\n"))

    def put_back(self, line: Line) -> None:
        self._returned.appendleft(line)


@dataclass(frozen=True)
class Margin:
    """What stands before every line of a message.

    It is learnt from the first line, because a line of SQL may begin with `>` or `a |` as well.
    """

    pattern: re.Pattern[str]

    @classmethod
    def of(cls, first_line: str) -> "Margin":
        found = ""
        for wrapper in _WRAPPERS:
            if match := re.match(wrapper, first_line):
                found += f"(?:{wrapper})?"
                first_line = first_line[match.end() :]
        indent = len(first_line) - len(first_line.lstrip(" "))
        return cls(re.compile(f"^{found} {{0,{min(indent, 16)}}}"))

    def strip(self, text: str) -> str:
        return self.pattern.sub("", text, count=1)


def unescape(text: str) -> str:
    """Undoes the `mysql` client's batch mode, and an application's logging of a string."""
    return _ESCAPE.sub(lambda found: _ESCAPED.get(found[1], found[1]), text)


def find_time(text: str) -> str | None:
    """In one form for all servers, so that times sort. MySQL 5.5 writes the date as YYMMDD."""
    found = _TIME.search(text, 0, 200)
    if not found:
        return None
    short = found["short"]
    date = found["date"] or f"20{short[:2]}-{short[2:4]}-{short[4:]}"
    zone = (found["zone"] or "").strip().replace("Z", "UTC", found["zone"] == "Z")
    padding = "0" if found["clock"][1] == ":" else ""
    return f"{date} {padding}{found['clock']} {zone}".rstrip()
