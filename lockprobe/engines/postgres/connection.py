"""A connection for lockprobe's own queries."""

from collections import namedtuple
from collections.abc import Mapping, Sequence
from typing import Any

import psycopg
from psycopg.adapt import Transformer
from psycopg.errors import error_from_result
from psycopg.pq import ExecStatus
from psycopg.pq.abc import PGresult
from psycopg.rows import namedtuple_row
from psycopg.sql import Composed

from lockprobe.engines.protocol import Record, Refused
from lockprobe.model.errors import ServerError

# With these a server that has dropped off the network is given up on within a minute.
_DEFAULTS = {
    "connect_timeout": 10,
    "keepalives_idle": 15,
    "keepalives_interval": 5,
    "tcp_user_timeout": 60_000,
}
REPORT_WRITES = "SELECT pg_stat_force_next_flush()"
"""A connection otherwise keeps its counts of writes to itself for up to ten seconds."""


def connect(
    options: Mapping[str, Any], settings: Mapping[str, str], **driver: Any
) -> psycopg.Connection[Any]:
    """Settings go in the start-up packet, so that RESET and DISCARD ALL return to them."""
    flags = ["-c" + f"{name}={value}".replace(" ", "\\ ") for name, value in settings.items()]
    merged = {**_DEFAULTS, **options, "client_encoding": "UTF8"}
    if flags:
        merged["options"] = " ".join([merged.get("options", ""), *flags])
    try:
        return psycopg.connect(autocommit=True, **merged, **driver)
    except psycopg.Error as error:
        raise ServerError(f"cannot connect: {message_of(error)}") from None


def can_report_writes(driver: psycopg.Connection[Any]) -> bool:
    return driver.pgconn.server_version >= 150000


def command(driver: psycopg.Connection[Any], sql: str) -> None:
    """Goes past psycopg, which is slower, and forgets every prepared query when it sees a DROP."""
    _checked(driver.pgconn.exec_(sql.encode()))


def _checked(result: PGresult) -> PGresult:
    if result.status == ExecStatus.FATAL_ERROR:
        raise error_from_result(result)
    return result


def column_names(result: PGresult) -> list[str]:
    return [(result.fname(at) or b"").decode(errors="replace") for at in range(result.nfields)]


def message_of(error: psycopg.Error) -> str:
    return error.diag.message_primary or " ".join(str(error).split())


class Connection:
    def __init__(self, options: Mapping[str, Any], **settings: str) -> None:
        self.driver = connect(options, settings, row_factory=namedtuple_row)
        self._loader = Transformer(self.driver)
        self._prepared: dict[str, tuple[bytes, Record]] = {}

    def ask(self, sql: str, *params: object) -> list[Record]:
        """For what is asked in every play, where a cursor would take longer than the server."""
        pgconn = self.driver.pgconn
        values: list[Any] = [None if each is None else str(each).encode() for each in params]
        try:
            if sql not in self._prepared:
                name = b"q%d" % len(self._prepared)
                _checked(pgconn.prepare(name, sql.encode()))
                columns = column_names(_checked(pgconn.describe_prepared(name)))
                self._prepared[sql] = name, namedtuple("Row", columns)
            name, row = self._prepared[sql]
            result = _checked(pgconn.exec_prepared(name, values))
        except psycopg.Error as error:
            raise self._failure(error) from None
        self._loader.set_pgresult(result)
        return self._loader.load_rows(0, result.ntuples, row._make)

    def query(self, sql: str | Composed, params: Sequence[object] | None = None) -> list[Record]:
        try:
            cursor = self.driver.execute(sql, params)
            return cursor.fetchall() if cursor.description else []
        except psycopg.Error as error:
            raise self._failure(error) from None

    def command(self, sql: str) -> None:
        try:
            command(self.driver, sql)
        except psycopg.Error as error:
            raise self._failure(error) from None

    def close(self) -> None:
        self.driver.close()

    def _failure(self, error: psycopg.Error) -> ServerError:
        if self.driver.closed:
            return ServerError(f"the server was lost: {message_of(error)}")
        return Refused(error.sqlstate or "", message_of(error))
