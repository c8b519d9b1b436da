"""Sends a step's SQL as one message, and reads its results as they come.

A cursor would hold every row at once, and gives up on a COPY.
"""

from dataclasses import dataclass, field
from typing import Any

import psycopg
from psycopg.abc import PQGen
from psycopg.adapt import Transformer
from psycopg.errors import error_from_result
from psycopg.generators import fetch, send
from psycopg.pq import ExecStatus
from psycopg.pq.abc import PGconn
from psycopg.waiting import Wait

from lockprobe.engines.postgres.connection import column_names
from lockprobe.engines.protocol import Reply
from lockprobe.engines.rows import ResultSet

NO_COPY_DATA = "a step has no rows to send. Use INSERT, or COPY in a setup file"
_CHUNK = 100
_WRITES = (b"INSERT", b"UPDATE", b"DELETE", b"MERGE")


@dataclass
class Exchange:
    rows: ResultSet | None = None
    affected: int | None = None
    """The last result set, and the count of the last write."""
    error: psycopg.Error | None = None
    tags: list[bytes] = field(default_factory=list)
    """The server's word for each statement that it completed."""

    @property
    def reply(self) -> Reply:
        return self.rows.as_reply(self.affected) if self.rows else Reply(affected=self.affected)

    def add_tag(self, tag: bytes) -> None:
        self.tags.append(tag)
        if tag.startswith(_WRITES):
            self.affected = int(tag.split()[-1])


def exchange(driver: psycopg.Connection[Any], sql: str) -> Exchange:
    done = Exchange()
    try:
        driver.pgconn.send_query(sql.encode())
        driver.pgconn.set_chunked_rows_mode(_CHUNK)
        driver.wait(_read(driver, done))
    except psycopg.Error as error:
        # A server that ends the connection says why first.
        done.error = done.error or error
    return done


def _read(driver: psycopg.Connection[Any], done: Exchange) -> PQGen[None]:
    pgconn = driver.pgconn
    rows: ResultSet | None = None
    yield from send(pgconn)
    while result := (yield from fetch(pgconn)):
        match result.status:
            case ExecStatus.TUPLES_CHUNK | ExecStatus.TUPLES_OK:
                rows = rows or ResultSet(column_names(result))
                loader = Transformer(driver)
                loader.set_pgresult(result)
                rows.extend(loader.load_rows(0, result.ntuples, tuple))
            case ExecStatus.COPY_OUT:
                rows = yield from _copied_lines(pgconn, is_binary=bool(result.binary_tuples))
            case ExecStatus.COPY_IN:
                pgconn.put_copy_end(NO_COPY_DATA.encode())
                yield from send(pgconn)
            case ExecStatus.FATAL_ERROR:
                done.error = done.error or error_from_result(result)
        if rows and result.status != ExecStatus.TUPLES_CHUNK:
            done.rows, rows = rows, None
        if tag := result.command_status:
            done.add_tag(tag)


def _copied_lines(pgconn: PGconn, *, is_binary: bool) -> PQGen[ResultSet]:
    lines = ResultSet(["line"])
    while True:
        size, data = pgconn.get_copy_data(1)
        if size < 0:
            return lines
        if size:
            line = bytes(data)
            lines.extend([(line if is_binary else line.decode(errors="replace")[:-1],)])
        elif (yield Wait.R):
            pgconn.consume_input()
