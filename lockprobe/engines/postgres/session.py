"""A scenario's connection to PostgreSQL."""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Any

import psycopg
from psycopg.adapt import AdaptersMap
from psycopg.pq import TransactionStatus
from psycopg.pq.abc import PGresult
from psycopg.sql import quote
from psycopg.types.string import TextLoader

from lockprobe.engines.postgres.connection import (
    REPORT_WRITES,
    can_report_writes,
    checked,
    connect,
)
from lockprobe.engines.postgres.exchange import exchange
from lockprobe.engines.postgres.sender import NATIVE_TYPES, Sender
from lockprobe.engines.protocol import Reply
from lockprobe.model.results import Condition, StepError, TransactionState
from lockprobe.model.script import SetupStatement
from lockprobe.model.values import Value

_OPEN: dict[int, TransactionState] = {
    TransactionStatus.INTRANS: TransactionState.OPEN,
    TransactionStatus.INERROR: TransactionState.FAILED,
}
_CAN_ANSWER = (TransactionStatus.IDLE, TransactionStatus.INTRANS)
# DISCARD ALL leaves a setting with a dot in its name as '', where a new connection lacks it.
OUTLASTS_A_RESET = re.compile(
    r"""\b(?:
        (?:re)?set \s+ (?:local\s+|session\s+)? "?\w+"?\.
        | set_config \s* \( (?! \s* '\w+' \s* ,)
        | alter \s+ (?:role|user|database) \s | dblink_connect | load \s+ '
        # SQL that is put together could be any of these, unless its verb is spelt out.
        | execute \b (?! \s+ (?:
            function | procedure | on
            | (?:format\s*\(\s*)? ' \s* (?:select|insert|update|delete|create|lock)
        ) \b)
    )""",
    re.IGNORECASE | re.VERBOSE,
)


class PostgresSession(Sender):
    def __init__(self, options: Mapping[str, Any], settings: Mapping[str, str]) -> None:
        self.settings = settings
        self.leaves_traces = False
        """After its SQL, a connection that is reset may differ from a new one."""
        self._driver = connect(options, settings, prepare_threshold=None, context=_adapters())
        self._driver.add_notice_handler(self._hear)
        super().__init__(self._driver.info.backend_pid)

    @property
    def in_transaction(self) -> bool:
        return self._driver.pgconn.transaction_status in _OPEN

    def execute(self, sql: str) -> Reply:
        self.leaves_traces |= bool(OUTLASTS_A_RESET.search(sql))
        self._begin(sql)
        return self._end(sql, exchange(self._driver, sql))

    def execute_batch(self, sql: str) -> Reply:
        self.leaves_traces |= bool(OUTLASTS_A_RESET.search(sql))
        self.backend.begin_statement()
        done = exchange(self._driver, sql)
        if done.error and self.in_transaction:
            exchange(self._driver, "ROLLBACK")
        self.backend.end_statement()
        error = self._failure(done.error) if done.error else None
        return Reply(error=error, completed=len(done.tags))

    def load(self, statement: SetupStatement) -> Reply:
        sql = statement.sql.encode(errors="surrogateescape")
        self.leaves_traces |= bool(OUTLASTS_A_RESET.search(statement.sql))
        self.backend.begin_statement()
        try:
            if statement.data is None:
                self.alters_system |= self._driver.execute(sql).statusmessage == "ALTER SYSTEM"
            else:
                with self._driver.cursor().copy(sql) as copy:
                    copy.write(statement.data.encode(errors="surrogateescape"))
        except psycopg.Error as error:
            return Reply(error=self._failure(error))
        finally:
            self.backend.end_statement()
        return Reply()

    def literal(self, value: Value) -> str:
        return quote(value, self._driver)

    def condition(self) -> Condition:
        state = _OPEN.get(self._driver.pgconn.transaction_status, TransactionState.NONE)
        with suppress(psycopg.Error):
            if self.in_transaction:
                self._command("ROLLBACK")
        return Condition(state, self._changed_limits())

    def reset(self) -> bool:
        """Lets go of every lock and setting. Returns whether the connection is fit to reuse."""
        self._start_afresh()
        # Twice: a cancel that came too late for its statement may hit the first try.
        for _ in range(2):
            with suppress(psycopg.Error):
                if self.in_transaction:
                    self._command("ROLLBACK")
                self._command("DISCARD ALL")
                if can_report_writes(self._driver):
                    self._command(REPORT_WRITES)
                return True
        return False

    def close(self) -> None:
        self._driver.close()

    def _command(self, sql: str) -> PGresult:
        return checked(self._driver.pgconn.exec_(sql.encode()))

    def _failure(self, error: psycopg.Error) -> StepError:
        if self._driver.pgconn.transaction_status == TransactionStatus.ACTIVE:
            self.close()  # Stuck in a COPY that has no data to go with it.
        return super()._failure(error)

    def _ask(self, sql: str) -> str | None:
        if self._driver.pgconn.transaction_status in _CAN_ANSWER:
            with suppress(psycopg.Error):
                result = self._command(sql)
                if result.ntuples and (value := result.get_value(0, 0)):
                    return value.decode()
        return None


@cache
def _adapters() -> AdaptersMap:
    """All but numbers, booleans and bytes stay text: Python has no date for 'infinity'."""
    adapters = AdaptersMap(psycopg.adapters)
    for info in psycopg.adapters.types:
        for oid in (info.array_oid, *(() if info.name in NATIVE_TYPES else (info.oid,))):
            adapters.register_loader(oid, TextLoader)
    return adapters
