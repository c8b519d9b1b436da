"""Takes a log out of the JSON in which a container runtime or a log service has put it.

The JSON is not parsed as a whole. So it may be one object to a line or an array, indented or not,
and cut off anywhere.
"""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import pairwise

from lockprobe.logs.blocks import Block

JSONLOG_SIGN = '"error_severity"'
"""Every record of PostgreSQL's jsonlog has it."""
_START = re.compile(r'(?:.*\n){0,2}? *(?:\[\s*)?\{\s*"')
_PAYLOAD = re.compile(
    r'"(log|message|Message|MESSAGE|msg|text|textPayload|line|_raw|LogFileData)" ?: ?'
    r'("(?:[^"\\\n]++|\\.)*+")'
)
_TIME = re.compile(r'"(@?timestamp|time|ts|__REALTIME_TIMESTAMP)" ?: ?"?(\d[\d:.T -]*)')
_PUNCTUATION = ('"', "{", "}", "[", "]")
# An object with one of these outside its text is an error, and no mere envelope.
_FACTS = re.compile(
    r"eadlock (?:found|detected)|ock wait timeout|could not seri|eLock\b|in relation|TRANSACTION"
)
_MOST_REVERSED = 10_000_000
"""Characters. A longer log that has its newest entry first is turned round in parts."""

_Entry = tuple[int, str]


def has_envelopes(start: str) -> bool:
    """Its first line may be cut, or be a Markdown fence."""
    found = _START.match(start)
    return bool(found and not _is_own_record(start[found.end() - 1 :].partition("\n")[0]))


def unwrapped(blocks: Iterable[Block]) -> Iterator[Block]:
    """The text of the entries, oldest first."""
    backwards: list[_Entry] = []
    size = 0
    for block in blocks:
        entries = list(_entries(block))
        trend = _trend(block.text) if _PAYLOAD.search(block.text) else 1
        is_backwards = trend < 0 or (trend == 0 and bool(backwards))
        if backwards and (size > _MOST_REVERSED or not is_backwards):
            yield _joined(backwards[::-1])
            backwards, size = [], 0
        if is_backwards:
            backwards += entries
            size += sum(len(text) + 100 for _, text in entries)
        else:
            yield _joined(entries)
    yield _joined(backwards[::-1])


def _entries(block: Block) -> Iterator[_Entry]:
    for number, line in zip(block.numbers, block.text.split("\n"), strict=False):
        parts = _PAYLOAD.split(line)
        rest, names, values = "".join(parts[::3]), parts[1::3], parts[2::3]
        if _FACTS.search(rest) or _is_own_record(line):
            yield number, line
        elif names:
            # Some collectors keep the text twice, under two names.
            own = (value for name, value in zip(names, values, strict=True) if name == names[0])
            yield from ((number, _decoded(value)) for value in own)
        elif line.startswith('{"') or not line.lstrip().startswith(_PUNCTUATION):
            yield number, line


def _is_own_record(line: str) -> bool:
    """Of PostgreSQL's jsonlog, or of a recording."""
    return JSONLOG_SIGN in line or '"transactions"' in line


def _decoded(string: str) -> str:
    with suppress(ValueError):
        # Half of a surrogate pair is valid JSON, but cannot be printed.
        string = json.loads(string).encode(errors="replace").decode()
    return string.removesuffix("\n")


def _trend(text: str) -> int:
    """Negative if the times mostly fall."""
    found = _TIME.findall(text)
    times = [time for name, time in found if name == found[0][0]]
    return sum((one < other) - (one > other) for one, other in pairwise(times))


def _joined(entries: list[_Entry]) -> Block:
    return Block(
        "".join(f"{text}\n" for _, text in entries),
        [number for number, text in entries for _ in range(text.count("\n") + 1)],
    )
