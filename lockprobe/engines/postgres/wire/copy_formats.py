"""Reads COPY's text and CSV. Python's csv module cannot tell NULL from an empty string."""

import re
from collections.abc import Mapping

from lockprobe.model.values import Value

_ESCAPE = re.compile(rb"\\(?:([0-7]{1,3})|x([0-9a-fA-F]{1,2})|(.))", re.DOTALL)
_CONTROLS = dict(zip(b"bfnrtv", b"\b\f\n\r\t\v", strict=True))
_END_OF_DATA = ["\\."]


def written_rows(text: str, options: Mapping[str, str], encoding: str) -> list[list[Value]]:
    """`options` are COPY's, by their names in upper case."""
    if options["FORMAT"] == "CSV":
        delimiter, null = re.escape(options.get("DELIMITER", ",")), options.get("NULL", "")
        quote = re.escape(options.get("QUOTE", '"'))
        escape = re.escape(options.get("ESCAPE", "")) or quote
        escaped = f"{escape}[{quote}{escape}]"
        in_quotes = f"{quote}(?:{escaped}|[^{quote}])*+{quote}"
        lines = _lines(text, rf"[^{quote}{delimiter}\r\n]++|{in_quotes}", delimiter)

        def read(cell: str) -> str:
            return re.sub(in_quotes, lambda part: re.sub(escaped, _second, part[0][1:-1]), cell)
    else:
        delimiter, null = re.escape(options.get("DELIMITER", "\t")), options.get("NULL", "\\N")
        lines = _lines(text, rf"[^\\{delimiter}\r\n]++|\\.", delimiter)

        def read(cell: str) -> str:
            return unescaped(cell, encoding)

    first = 1 if "HEADER" in options else 0
    return [[None if cell == null else read(cell) for cell in line] for line in lines[first:]]


def unescaped(written: str, encoding: str) -> str:
    def byte(found: re.Match[bytes]) -> bytes:
        octal, hexadecimal, other = found.groups()
        if other:
            return bytes([_CONTROLS.get(other[0], other[0])])
        return bytes([int(octal, 8) & 0xFF if octal else int(hexadecimal, 16)])

    return _ESCAPE.sub(byte, written.encode(encoding, "replace")).decode(encoding, "replace")


def _lines(text: str, piece: str, delimiter: str) -> list[list[str]]:
    """The cells of each whole line, as they are written. A cell is any number of pieces."""
    cell = re.compile(rf"((?:{piece})*+)(?:{delimiter}|(\r\n?|\n))", re.DOTALL)
    lines, line, at = [], [], 0
    while found := cell.match(text, at):
        line.append(found[1])
        at = found.end()
        if found[2]:
            if line == _END_OF_DATA:
                break
            lines.append(line)
            line = []
    return lines


def _second(pair: re.Match[str]) -> str:
    return pair[0][1]
