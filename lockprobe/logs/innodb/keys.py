"""Decodes the bytes of an InnoDB index record into column values."""

import re
import struct
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from ipaddress import ip_address
from uuid import UUID

from lockprobe.logs.innodb.transaction import Field
from lockprobe.model.values import Value, literal

INTEGER_TYPES = {"tinyint", "smallint", "mediumint", "int", "bigint"}
LOCK_DATA_VALUE = re.compile(r"'(?:[^']|'')*'|[^, ]+")

_CODECS = {
    "utf8": "utf-8",
    "utf8mb3": "utf-8",
    "utf8mb4": "utf-8",
    "ascii": "ascii",
    "latin1": "cp1252",
    "latin2": "iso8859-2",
    "cp1250": "cp1250",
    "cp1251": "cp1251",
    "gbk": "gbk",
    "ucs2": "utf-16-be",
    "utf16": "utf-16-be",
    "utf32": "utf-32-be",
}
# How many bytes a DECIMAL spends on a group of up to nine digits.
_DECIMAL_GROUP_BYTES = (0, 1, 1, 2, 2, 3, 3, 4, 4, 4)


@dataclass(frozen=True)
class KeyColumn:
    name: str
    type: str
    """Lower case, with no length: `bigint`, `varchar`."""
    unsigned: bool = False
    charset: str | None = None
    precision: int = 0
    scale: int = 0
    """Digits after the point, of a DECIMAL or of a time's seconds."""
    members: tuple[str, ...] = ()


ROW_ID = KeyColumn("DB_ROW_ID", "bigint", unsigned=True)
"""The hidden key of a table that has none of its own."""
EXPRESSION = KeyColumn("expression", "unknown")


def decode(field: Field, column: KeyColumn) -> Value:
    """Bytes that cannot be decoded come back as they are."""
    if field.data is None:
        return None
    try:
        if column.type in _DECODERS:
            return _DECODERS[column.type](field.data, column)
        if column.charset in _CODECS:
            # A cut may fall inside a character.
            text = field.data.decode(_CODECS[column.charset], "ignore" if field.cut else "strict")
            return text.rstrip(" ") if column.type == "char" else text
    except (ValueError, IndexError, OverflowError, struct.error):
        pass
    return field.data


def show(field: Field, column: KeyColumn) -> str:
    return literal(decode(field, column)) + ("..." if field.cut else "")


def show_lock_data(text: str, column: KeyColumn) -> str:
    """LOCK_DATA decodes integers and strings, and leaves other types in hex or as their number."""
    if text.startswith("0x"):
        return show(Field(bytes.fromhex(text[2:])), column)
    if text.isdigit() and column.type in ("date", "enum", "year"):
        sign = 0x800000 if column.type == "date" else 0
        size = {"date": 3, "enum": 2, "year": 1}[column.type]
        return show(Field((int(text) + sign).to_bytes(size)), column)
    if text.startswith("'") and column.type == "char":
        return text[:-1].rstrip(" ") + "'"
    return text


def _signed(data: bytes) -> int:
    """Signed numbers are stored with the top bit flipped, so that their bytes sort."""
    return int.from_bytes(data) - (1 << (8 * len(data) - 1))


def _integer(data: bytes, column: KeyColumn) -> int:
    return int.from_bytes(data) if column.unsigned else _signed(data)


def _fraction(number: int, size: int, column: KeyColumn) -> str:
    """Each byte holds two digits of the seconds' fraction."""
    return f".{number:0{2 * size}}"[: column.scale + 1] if size else ""


def _date(data: bytes, column: KeyColumn) -> str:
    packed = _signed(data)
    return f"{packed >> 9:04}-{packed >> 5 & 15:02}-{packed & 31:02}"


def _clock(packed: int) -> str:
    return f"{packed >> 12:02}:{packed >> 6 & 63:02}:{packed & 63:02}"


def _datetime(data: bytes, column: KeyColumn) -> str:
    packed = _signed(data[:5])
    year, month = divmod(packed >> 22, 13)
    fraction = _fraction(int.from_bytes(data[5:]), len(data) - 5, column)
    return f"{year:04}-{month:02}-{packed >> 17 & 31:02} {_clock(packed & 0x1FFFF)}{fraction}"


def _timestamp(data: bytes, column: KeyColumn) -> str:
    seconds = int.from_bytes(data[:4])
    moment = f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S}"
    fraction = _fraction(int.from_bytes(data[4:]), len(data) - 4, column)
    return (moment if seconds else "0000-00-00 00:00:00") + fraction


def _time(data: bytes, column: KeyColumn) -> str:
    packed, size = _signed(data), len(data) - 3
    whole, part = divmod(abs(packed), 1 << (8 * size))
    return f"{'-' if packed < 0 else ''}{_clock(whole)}{_fraction(part, size, column)}"


def _decimal(data: bytes, column: KeyColumn) -> Decimal:
    negative = not data[0] & 0x80
    data = bytes([data[0] ^ 0x80, *data[1:]])
    if negative:
        data = bytes(byte ^ 0xFF for byte in data)
    whole = column.precision - column.scale
    groups = [whole % 9, *[9] * (whole // 9 + column.scale // 9), column.scale % 9]
    digits = ""
    for group in filter(None, groups):
        size = _DECIMAL_GROUP_BYTES[group]
        digits, data = f"{digits}{int.from_bytes(data[:size]):0{group}}", data[size:]
    return Decimal(f"{'-' if negative else ''}{digits}E-{column.scale}")


def _uuid(data: bytes, column: KeyColumn) -> str:
    """MariaDB stores the five groups of a UUID of version 1 to 5 in reverse, to sort by time."""
    if data[6] & 0x80 and 0 < data[8] < 0x60:
        data = data[12:] + data[10:12] + data[8:10] + data[6:8] + data[:6]
    return str(UUID(bytes=data))


_DECODERS: dict[str, Callable[[bytes, KeyColumn], Value]] = {
    **dict.fromkeys(INTEGER_TYPES, _integer),
    "date": _date,
    "datetime": _datetime,
    "timestamp": _timestamp,
    "time": _time,
    "decimal": _decimal,
    "uuid": _uuid,
    **dict.fromkeys(("inet4", "inet6"), lambda data, _: str(ip_address(data))),
    "year": lambda data, _: data[0] and data[0] + 1900,
    "double": lambda data, _: struct.unpack("<d", data)[0],
    "float": lambda data, _: float(f"{struct.unpack('<f', data)[0]:.6g}"),
    "enum": lambda data, column: ("", *column.members)[int.from_bytes(data)],
    "set": lambda data, _: data,  # It has a charset, but is stored as bits.
}
