"""Reads an XA statement: its verb, and the name of its transaction."""

import re
from dataclasses import dataclass

from lockprobe.model.names import EngineName
from lockprobe.sql.lexer import scan

_MAY_BE_XA = re.compile(r"xa(?<!\wxa)\b")
_OPTIONS = {"JOIN", "RESUME", "SUSPEND", "FOR", "MIGRATE", "ONE", "PHASE", ",", ";"}
_NUMERAL = re.compile(r"(?:0(?P<bare>[xb])|(?P<quoted>[XxBb])')(?P<digits>\w*)'?")
_ESCAPES = {"0": "\0", "b": "\b", "n": "\n", "r": "\r", "t": "\t", "Z": "\x1a"}


@dataclass(frozen=True)
class Xid:
    gtrid: bytes
    bqual: bytes = b""
    format_id: int = 1

    def __str__(self) -> str:
        """As SQL, which reads the same in every character set and `sql_mode`."""
        if (self.bqual, self.format_id) == (b"", 1):
            return _literal(self.gtrid)
        return f"{_literal(self.gtrid)}, {_literal(self.bqual)}, {self.format_id}"


def read_xa(sql: str) -> tuple[str, Xid] | None:
    """None for other SQL, and for XA RECOVER, which names no transaction."""
    tokens = scan(sql, EngineName.MYSQL.traits.syntax)[0] if _MAY_BE_XA.search(sql.lower()) else ()
    if len(tokens) < 3 or tokens[0].text != "XA":
        return None
    parts = [word.spelling for word in tokens[2:] if word.text not in _OPTIONS]
    try:
        gtrid, bqual, number = (*parts, *("''", "1")[len(parts) - 1 :])
        format_id = int(number) if number.isdigit() else int.from_bytes(unquoted(number))
        return tokens[1].text, Xid(unquoted(gtrid), unquoted(bqual), format_id)
    except ValueError:
        return None


def unquoted(literal: str) -> bytes:
    """The bytes that a string, or a hexadecimal or binary numeral, stands for."""
    if numeral := _NUMERAL.fullmatch(literal):
        bits = 4 if (numeral["bare"] or numeral["quoted"]) in "Xx" else 1
        digits = numeral["digits"]
        return int(digits or "0", 2**bits).to_bytes((len(digits) * bits + 7) // 8)
    quote, body = literal[0], literal[1:-1]
    if quote not in "'\"":
        raise ValueError(literal)

    def unescape(found: re.Match[str]) -> str:
        escaped = found[0][1]
        return found[0] if escaped in "%_" else _ESCAPES.get(escaped, escaped)

    return re.sub(rf"(?s)\\.|{quote}{quote}", unescape, body).encode(errors="surrogateescape")


def _literal(data: bytes) -> str:
    return f"'{data.decode()}'" if re.fullmatch(rb"[\w .:-]*", data) else f"X'{data.hex()}'"
