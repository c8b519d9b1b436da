"""A scenario's connection to PostgreSQL."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

import psycopg
from psycopg.adapt import AdaptersMap
from psycopg.pq import TransactionStatus
from psycopg.sql import quote
from psycopg.types.string import TextLoader

from lockprobe.engines.postgres.backend import PostgresBackend
from lockprobe.engines.postgres.connection import (
    REPORT_WRITES,
    can_report_writes,
    command,
    connect,
    message_of,
)
from lockprobe.engines.postgres.exchange import NO_COPY_DATA, exchange
from lockprobe.engines.protocol import Reply, exhausted
from lockprobe.model.durations import parse_seconds
from lockprobe.model.names import EngineName, Isolation, Outcome
from lockprobe.model.results import Budget, Condition, Rollback, StepError, TransactionState
from lockprobe.model.script import SetupStatement
from lockprobe.model.values import Value
from lockprobe.sql.statement import split

_ERROR_KINDS = {
    "40P01": Outcome.DEADLOCK,
    "40001": Outcome.SERIALIZATION,
    "55P03": Outcome.LOCK_TIMEOUT,
    "57014": Outcome.STATEMENT_TIMEOUT,
    "23505": Outcome.DUPLICATE_KEY,
    "23503": Outcome.FOREIGN_KEY,
    "23001": Outcome.FOREIGN_KEY,  # ON DELETE RESTRICT, from PostgreSQL 18
    "25P02": Outcome.ABORTED,
}
_NO_ROOM = ("53000", "53100", "53200")
_BUDGETS = {Outcome.LOCK_TIMEOUT: "lock_timeout", Outcome.STATEMENT_TIMEOUT: "statement_timeout"}
_TIMEOUTS = (*_BUDGETS.values(), "idle_in_transaction_session_timeout")
_OPEN: dict[int, TransactionState] = {
    TransactionStatus.INTRANS: TransactionState.OPEN,
    TransactionStatus.INERROR: TransactionState.FAILED,
}
_CAN_ANSWER = (TransactionStatus.IDLE, TransactionStatus.INTRANS)
_IS_DML = re.compile(rb"SELECT|INSERT|UPDATE|DELETE|MERGE")
_SILENCES_NOTICES = re.compile("client_min_messages|deadlock_timeout|log_lock_waits|lc_messages")


class PostgresSession:
    def __init__(self, options: Mapping[str, Any], settings: Mapping[str, str]) -> None:
        self.settings = settings
        self._driver = connect(options, settings, prepare_threshold=None, context=_adapters())
        self._driver.add_notice_handler(self._on_notice)
        self.backend = PostgresBackend(self._driver.info.backend_pid)
        self.alters_system = False
        self._sets_timeouts = False
        self._savepoints = 0
        self._first_limits = self._shown(_TIMEOUTS)
        self.isolation = Isolation.READ_COMMITTED
        self.isolation = self._first_level = self._level = self._shown_level()

    @property
    def in_transaction(self) -> bool:
        return self._driver.pgconn.transaction_status in _OPEN

    def execute(self, sql: str) -> Reply:
        lowered = sql.lower()
        if "_timeout" in lowered:
            self._sets_timeouts = True
            limits = {}
        else:
            # Read beforehand, since a timeout leaves the transaction unable to answer.
            limits = self._shown(_BUDGETS.values()) if self._sets_timeouts else self._first_limits
        was_open = self.in_transaction
        self._savepoints = self._savepoints * was_open + _savepoints_added(sql)
        self.backend.gets_notices &= not _SILENCES_NOTICES.search(lowered)
        self.isolation = _chosen_level(sql) or self._level
        self.backend.begin_statement()
        done = exchange(self._driver, sql)
        self.backend.end_statement()
        # No read or write can change the level of the transaction that it is in.
        if not (was_open and self.in_transaction and all(map(_IS_DML.match, done.tags))):
            self._level = self._shown_level()
        # Without `track_counts`, the next reset would not see what it wrote.
        self.alters_system |= b"ALTER SYSTEM" in done.tags or "track_counts" in lowered
        if self.in_transaction:
            self.isolation = self._level
        elif b"PREPARE TRANSACTION" in done.tags:
            self._note_prepared()
        if done.error is None:
            return done.reply
        failure = self._failure(done.error)
        return Reply(
            error=replace(
                failure,
                rolled_back=self._rolled_back(was_open),
                transaction_open=self.in_transaction,
                budget=_budget(failure.kind, done.error, limits),
            )
        )

    def execute_batch(self, sql: str) -> Reply:
        self.backend.begin_statement()
        done = exchange(self._driver, sql)
        if done.error and self.in_transaction:
            exchange(self._driver, "ROLLBACK")
        self.backend.end_statement()
        error = self._failure(done.error) if done.error else None
        return Reply(error=error, completed=len(done.tags))

    def load(self, statement: SetupStatement) -> Reply:
        sql = statement.sql.encode(errors="surrogateescape")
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
                self._driver.execute("ROLLBACK")
        shown = self._shown(_TIMEOUTS)
        return Condition(state, dict(sorted(shown.items() - self._first_limits.items())))

    def reset(self) -> bool:
        """Lets go of every lock and setting. Returns whether the connection is fit to reuse."""
        self.backend, self._sets_timeouts = PostgresBackend(self.backend.id), False
        self.isolation = self._level = self._first_level
        # Twice: a cancel that came too late for its statement may hit the first try.
        for _ in range(2):
            with suppress(psycopg.Error):
                if self.in_transaction:
                    command(self._driver, "ROLLBACK")
                command(self._driver, "DISCARD ALL")
                if can_report_writes(self._driver):
                    command(self._driver, REPORT_WRITES)
                return True
        return False

    def close(self) -> None:
        self._driver.close()

    def _failure(self, error: psycopg.Error) -> StepError:
        if self._driver.pgconn.transaction_status == TransactionStatus.ACTIVE:
            self.close()  # Stuck in a COPY that has no data to go with it.
        code = error.sqlstate or ""
        self.backend.error_detail = error.diag.message_detail or ""
        self.backend.error_context = error.diag.context or ""
        message = message_of(error)
        if code in _NO_ROOM:
            raise exhausted(code, message)
        # A COPY that its client ends has the code of a timeout.
        kind = Outcome.ERROR if NO_COPY_DATA in message else _ERROR_KINDS.get(code, Outcome.ERROR)
        return StepError(kind, code, message)

    def _rolled_back(self, was_open: bool) -> Rollback:
        if self.in_transaction and self._savepoints > 0:
            return Rollback.SAVEPOINT
        return Rollback.TRANSACTION if was_open or self.in_transaction else Rollback.STATEMENT

    def _shown(self, settings: Collection[str]) -> dict[str, str]:
        """SHOW, unlike SELECT, takes no snapshot. A failed transaction refuses it."""
        pgconn, shown = self._driver.pgconn, {}
        for name in settings if pgconn.transaction_status in _CAN_ANSWER else ():
            with suppress(psycopg.Error):
                result = pgconn.exec_(f"SHOW {name}".encode())
                if result.ntuples and (value := result.get_value(0, 0)):
                    shown[name] = value.decode()
        return shown

    def _shown_level(self) -> Isolation:
        """That of the open transaction, or else of the next."""
        shown = self._shown(["transaction_isolation"]).values()
        return next(map(Isolation.parse, shown), self.isolation)

    def _note_prepared(self) -> None:
        with suppress(psycopg.Error):
            newest = self._driver.execute(
                "SELECT transaction::text FROM pg_prepared_xacts"
                " WHERE database = current_database() ORDER BY prepared DESC LIMIT 1"
            )
            self.backend.prepared |= {transaction for (transaction,) in newest}

    def _on_notice(self, notice: psycopg.errors.Diagnostic) -> None:
        if notice.source_function == "ProcSleep":
            self.backend.hear(notice.message_primary or "", notice.context or "")


def _budget(kind: Outcome, error: psycopg.Error, limits: Mapping[str, str]) -> Budget | None:
    if kind not in _BUDGETS:
        return None
    # NOWAIT shares its code with a lock timeout, but only a timeout comes as an interrupt.
    if kind is Outcome.LOCK_TIMEOUT and error.diag.source_function != "ProcessInterrupts":
        return Budget("NOWAIT", 0)
    setting = _BUDGETS[kind]
    return Budget(setting, parse_seconds(limits.get(setting, "0")) or None)


def _savepoints_added(sql: str) -> int:
    verbs = [each.verb for each in split(sql, EngineName.POSTGRES)]
    return verbs.count("SAVEPOINT") - verbs.count("RELEASE")


def _chosen_level(sql: str) -> Isolation | None:
    """For a transaction that waits or ends within its step, when the server cannot be asked."""
    levels = (each.level for each in reversed(split(sql, EngineName.POSTGRES)))
    return next(filter(None, levels), None)


@cache
def _adapters() -> AdaptersMap:
    """All but numbers, booleans and bytes stay text: Python has no date for 'infinity'."""
    native = {"bool", "int2", "int4", "int8", "float4", "float8", "numeric", "bytea"}
    adapters = AdaptersMap(psycopg.adapters)
    for info in psycopg.adapters.types:
        for oid in (info.array_oid, *(() if info.name in native else (info.oid,))):
            adapters.register_loader(oid, TextLoader)
    return adapters
