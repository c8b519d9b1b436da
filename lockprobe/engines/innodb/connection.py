"""A connection for lockprobe's own queries."""

import codecs
from collections.abc import Mapping, Sequence
from contextlib import suppress
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import pymysql
from pymysql.constants import CLIENT, FIELD_TYPE
from pymysql.converters import conversions

from lockprobe.engines.protocol import Record, Refused
from lockprobe.model.errors import ServerError

if TYPE_CHECKING:
    Driver = pymysql.Connection[pymysql.cursors.Cursor]

CONNECT_TIMEOUT = 10
_TIMES = (FIELD_TYPE.DATE, FIELD_TYPE.DATETIME, FIELD_TYPE.TIME, FIELD_TYPE.TIMESTAMP)
CONVERSIONS: dict[Any, Any] = {
    key: convert for key, convert in conversions.items() if key not in _TIMES
}
"""Dates and times stay as the server's text."""

# MariaDB cuts statements in mid-character in its process list, and a dump may hold binary values.
# PyMySQL takes no error handler, only the name of a codec.
_LENIENT_UTF8 = codecs.CodecInfo(
    lambda text, errors="": codecs.utf_8_encode(text, "surrogateescape"),
    lambda data, errors="": codecs.utf_8_decode(data, "replace", True),
    name="lockprobe_utf8",
)
codecs.register({_LENIENT_UTF8.name: _LENIENT_UTF8}.get)


def connect(options: Mapping[str, Any], **driver: Any) -> "Driver":
    merged: dict[str, Any] = {"connect_timeout": CONNECT_TIMEOUT, **options, **driver}
    merged |= {"autocommit": True, "charset": "utf8mb4", "conv": CONVERSIONS}
    try:
        connection: Driver = pymysql.connect(**merged)
    except (pymysql.Error, OSError) as error:
        raise ServerError(f"cannot connect: {code_and_message(error)[1]}") from None
    connection.encoding = _LENIENT_UTF8.name
    return connection


def code_and_message(error: Exception) -> tuple[str, str]:
    code, message = error.args if len(error.args) == 2 else (0, str(error))
    return str(code), str(message) or "the connection is closed"


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


class Connection:
    def __init__(self, options: Mapping[str, Any]) -> None:
        self.driver = connect(options)

    def query(self, sql: str, params: Sequence[object] | None = None) -> list[Record]:
        """Column names become attributes in lower case, since the servers differ on case."""
        try:
            with self.driver.cursor() as cursor:
                cursor.execute(sql, params)
                names = [column[0].lower() for column in cursor.description or ()]
                return [SimpleNamespace(**dict(zip(names, row, strict=True))) for row in cursor]
        except pymysql.Error as error:
            code, message = code_and_message(error)
            if not self.driver.open:
                raise ServerError(f"the server was lost: {message}") from None
            raise Refused(code, message) from None

    def look_up(self, sql: str, params: Sequence[str]) -> list[Record]:
        """A query on a table's definition, whose answer a subclass may keep for a moment."""
        return self.query(sql, params)

    def with_same_tls(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """PyMySQL would build a TLS context for each connection, at 25 ms and a megabyte each."""
        driver: Any = self.driver
        rest = {key: value for key, value in options.items() if not key.startswith("ssl")}
        uses_tls = driver.ssl and driver.server_capabilities & CLIENT.SSL
        return rest | ({"ssl": driver.ctx} if uses_tls else {"ssl_disabled": True})

    def close(self) -> None:
        with suppress(pymysql.Error):
            self.driver.close()
