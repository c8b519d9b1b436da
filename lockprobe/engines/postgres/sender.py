"""What is kept up around each statement, whether a scenario or a program sends it."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import replace

import psycopg

from lockprobe.engines.postgres.backend import PostgresBackend
from lockprobe.engines.postgres.connection import message_of
from lockprobe.engines.postgres.exchange import NO_COPY_DATA, Exchange
from lockprobe.engines.protocol import Reply, exhausted
from lockprobe.model.durations import parse_seconds
from lockprobe.model.names import EngineName, Isolation, Outcome
from lockprobe.model.results import Budget, Rollback, StepError
from lockprobe.sql.statement import split_once

NATIVE_TYPES = {"bool", "int2", "int4", "int8", "float4", "float8", "numeric", "bytea"}
"""In a reply, a value of any other type is the server's text."""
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
_KEEPS_THE_LEVEL = re.compile(
    rb"SELECT|INSERT|UPDATE|DELETE|MERGE|SAVEPOINT|RELEASE|ROLLBACK|SET CONSTRAINTS"
)
_SILENCE_NOTICES = ("client_min_messages", "deadlock_timeout", "log_lock_waits", "lc_messages")
_NEWEST_PREPARED = (
    "SELECT transaction::text FROM pg_prepared_xacts"
    " WHERE database = current_database() ORDER BY prepared DESC LIMIT 1"
)


class Sender(ABC):
    def __init__(self, pid: int) -> None:
        self.backend = PostgresBackend(pid)
        self.alters_system = False
        self._sets_timeouts = False
        self._savepoints = 0
        self._was_open = False
        self._limits = self._first_limits = self._shown(_TIMEOUTS)
        self.isolation = Isolation.READ_COMMITTED
        self.isolation = self._first_level = self._shown_level()
        self._level: Isolation | None = self._first_level
        """None after a transaction, until another statement comes: often none does."""

    @property
    @abstractmethod
    def in_transaction(self) -> bool: ...

    @abstractmethod
    def _ask(self, sql: str) -> str | None:
        """The first value of the answer. None if the connection is in no state to give one."""

    def _begin(self, sql: str) -> None:
        if "_timeout" in (lower := sql.lower()):
            self._sets_timeouts, self._limits = True, {}
        elif self._sets_timeouts:
            # Read beforehand, since a timeout leaves the transaction unable to answer.
            self._limits = self._shown(_BUDGETS.values()) or self._limits
        self._was_open = self.in_transaction
        self._savepoints *= self._was_open
        self._note_settings(lower)
        self.isolation = self._level = self._level or self._shown_level()
        for each in split_once(sql, EngineName.POSTGRES):
            if each.is_dml:
                continue
            self._savepoints += (each.verb == "SAVEPOINT") - (each.verb == "RELEASE")
            # The server cannot be asked about a transaction that waits or ends within its step.
            self.isolation = each.level or self.isolation
        self.backend.begin_statement()

    def _end(self, sql: str, done: Exchange) -> Reply:
        self.backend.end_statement()
        is_within = self._was_open and all(map(_KEEPS_THE_LEVEL.match, done.tags))
        if not (self.in_transaction and (is_within or sql.strip().upper() == "BEGIN")):
            self._level = None
        # Without `track_counts`, the next reset would not see what it wrote.
        self.alters_system |= b"ALTER SYSTEM" in done.tags or "track_counts" in sql.lower()
        if self.in_transaction:
            self.isolation = self._level = self._level or self._shown_level()
        elif b"PREPARE TRANSACTION" in done.tags and (newest := self._ask(_NEWEST_PREPARED)):
            self.backend.prepared.add(newest)
        if done.error is None:
            return done.reply
        failure = self._failure(done.error)
        return Reply(
            error=replace(
                failure,
                rolled_back=self._rolled_back(),
                transaction_open=self.in_transaction,
                budget=_budget(failure.kind, done.error, self._limits),
            )
        )

    def _note_settings(self, lower: str) -> None:
        self.backend.gets_notices &= not any(name in lower for name in _SILENCE_NOTICES)

    def _hear(self, notice: psycopg.errors.Diagnostic) -> None:
        if notice.source_function == "ProcSleep":
            self.backend.hear(notice.message_primary or "", notice.context or "")

    def _start_afresh(self) -> None:
        self.backend = PostgresBackend(self.backend.id)
        self._sets_timeouts, self._limits = False, self._first_limits
        self.isolation = self._level = self._first_level

    def _changed_limits(self) -> dict[str, str]:
        return dict(sorted(self._shown(_TIMEOUTS).items() - self._first_limits.items()))

    def _failure(self, error: psycopg.Error) -> StepError:
        code = error.sqlstate or ""
        self.backend.error_detail = error.diag.message_detail or ""
        self.backend.error_context = error.diag.context or ""
        message = message_of(error)
        if code in _NO_ROOM:
            raise exhausted(code, message)
        # A COPY that its client ends has the code of a timeout.
        is_given_up = NO_COPY_DATA in message or message.startswith("COPY from stdin failed")
        kind = Outcome.ERROR if is_given_up else _ERROR_KINDS.get(code, Outcome.ERROR)
        return StepError(kind, code, message)

    def _rolled_back(self) -> Rollback:
        if self.in_transaction and self._savepoints > 0:
            return Rollback.SAVEPOINT
        return Rollback.TRANSACTION if self._was_open or self.in_transaction else Rollback.STATEMENT

    def _shown(self, settings: Collection[str]) -> dict[str, str]:
        """SHOW, unlike SELECT, takes no snapshot. A failed transaction refuses it."""
        return {name: value for name in settings if (value := self._ask(f"SHOW {name}"))}

    def _shown_level(self) -> Isolation:
        """That of the open transaction, or else of the next."""
        shown = self._ask("SHOW transaction_isolation")
        return Isolation.parse(shown) if shown else self.isolation


def _budget(kind: Outcome, error: psycopg.Error, limits: Mapping[str, str]) -> Budget | None:
    if kind not in _BUDGETS:
        return None
    # NOWAIT shares its code with a lock timeout, but only a timeout comes as an interrupt.
    if kind is Outcome.LOCK_TIMEOUT and error.diag.source_function != "ProcessInterrupts":
        return Budget("NOWAIT", 0)
    setting = _BUDGETS[kind]
    return Budget(setting, parse_seconds(limits.get(setting, "0")) or None)
