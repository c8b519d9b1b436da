"""A scenario's connection to MySQL or MariaDB."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from time import monotonic
from typing import Any

import pymysql
from pymysql.constants import CLIENT, COMMAND, SERVER_STATUS
from pymysql.cursors import SSCursor

from lockprobe.engines.innodb.client import InnodbBackend
from lockprobe.engines.innodb.connection import code_and_message, connect
from lockprobe.engines.innodb.levels import SESSION_TRACK, LevelTracker
from lockprobe.engines.innodb.xa import XaTransactions
from lockprobe.engines.protocol import Reply, exhausted
from lockprobe.engines.rows import ResultSet
from lockprobe.model.names import EngineName, Outcome
from lockprobe.model.results import Budget, Condition, Rollback, StepError, TransactionState
from lockprobe.model.script import SetupStatement
from lockprobe.model.values import Value
from lockprobe.sql.statement import Statement, pieces

_ERROR_KINDS = {
    "1213": Outcome.DEADLOCK,
    "3058": Outcome.DEADLOCK,  # between GET_LOCK calls, on MySQL
    "1020": Outcome.SERIALIZATION,  # under MariaDB's innodb_snapshot_isolation
    "1205": Outcome.LOCK_TIMEOUT,
    "3572": Outcome.LOCK_TIMEOUT,  # NOWAIT, on MySQL
    "3024": Outcome.STATEMENT_TIMEOUT,
    "1969": Outcome.STATEMENT_TIMEOUT,
    **dict.fromkeys(("1022", "1062", "1586"), Outcome.DUPLICATE_KEY),
    **dict.fromkeys(("1216", "1217", "1451", "1452"), Outcome.FOREIGN_KEY),
}
_NO_ROOM = ("3", "1021", "1037", "1041", "1114", "1206", "3675")
# What MariaDB says however a wait for the AUTO-INC lock has failed.
_NO_AUTO_INC = "1467"
_MULTI_STATEMENTS_ON = bytes(2)
_LOCK_TIMEOUTS = ("innodb_lock_wait_timeout", "lock_wait_timeout")
_STATEMENT_TIMEOUTS = {
    EngineName.MYSQL: ("max_execution_time", 1000),
    EngineName.MARIADB: ("max_statement_time", 1),
}

_READS_A_TABLE = re.compile(r"\bFROM\b", re.I)
# A false alarm from either of these only costs a query.
_CHANGES_ROWS = re.compile(r"(?<!ON )\b(?:DELETE|UPDATE|REPLACE|CALL)\b", re.I)
_UPSERTS = re.compile(r"DUPLICATE\s+KEY", re.I)
_REACHES_OUT = re.compile(r"\b(?:GLOBAL|PERSIST|DATABASE|SCHEMA|USER|ROLE|SETUP_\w+)\b", re.I)


class InnodbSession:
    def __init__(
        self,
        options: Mapping[str, Any],
        engine: EngineName,
        guard: float | None,
        xa: XaTransactions,
    ) -> None:
        """`guard` is the statement timeout, where it is lockprobe's own."""
        self._engine = engine
        self._guard = guard
        self._xa = xa
        # FOUND_ROWS: an UPDATE counts the rows that it matched, as on PostgreSQL.
        self._driver = connect(options, client_flag=CLIENT.FOUND_ROWS | SESSION_TRACK)
        id: int = self._driver.thread_id()  # type: ignore[no-untyped-call]
        self.backend = InnodbBackend(id, lambda trx: xa.sessions_by_trx.get(trx) == id)
        self.changes_rows = False
        self.upserts = False
        self.reaches_out = False
        self.cancelled = False
        self._takes_batches = False
        self._first_limits: dict[str, float] = {}
        self._levels = LevelTracker()
        self.isolation = self._levels.level

    @property
    def in_transaction(self) -> bool:
        # With autocommit off, a SELECT opens a transaction that the driver does not hear of.
        return self._status_says_open() or not self._driver.get_autocommit()

    def configure(self, *statements: str) -> StepError | None:
        """lockprobe's own settings, which do not count as the scenario's changes."""
        errors = [self._execute_one(sql).error for sql in statements]
        self._first_limits = self._limits()
        self.isolation = self._levels.level
        return next(filter(None, errors), None)

    def execute(self, sql: str) -> Reply:
        last, affected, self.cancelled = Reply(), None, False
        for _, text in pieces(sql, self._engine):
            if self.cancelled:
                break
            reply = self._xa.send(self.backend.id, text, self._execute_one)
            if reply.error:
                return reply
            if reply.rows is not None:
                last = reply
            if reply.affected is not None:
                affected = reply.affected
        return replace(last, affected=affected)

    def execute_batch(self, sql: str) -> Reply:
        driver: Any = self._driver
        self.backend.statement, self.backend.running, completed = sql, True, 0
        try:
            if not self._takes_batches:
                driver._execute_command(COMMAND.COM_SET_OPTION, _MULTI_STATEMENTS_ON)
                driver._read_packet()
                self._takes_batches = True
            driver.query(sql)
            completed = 1
            while driver._result.has_next:
                driver.next_result()
                completed += 1
        except pymysql.Error as error:
            failure = self._failed(*code_and_message(error), was_open=True, started=monotonic())
            with suppress(pymysql.Error):
                driver.query("ROLLBACK")
            return replace(failure, completed=completed)
        finally:
            self.backend.running = False
        return Reply(completed=completed)

    def load(self, statement: SetupStatement) -> Reply:
        return self._xa.send(self.backend.id, statement.sql, self._execute_one)

    def literal(self, value: Value) -> str:
        return str(self._driver.escape(value))

    def condition(self) -> Condition:
        state = TransactionState.OPEN if self._is_truly_open() else TransactionState.NONE
        changed = sorted(self._limits().items() - self._first_limits.items())
        if changed:  # SET ... = DEFAULT goes back to the server's value, not to lockprobe's.
            defaults = self._limits("global")
            changed = [(name, value) for name, value in changed if value != defaults.get(name)]
        return Condition(state, {name: f"{value:.15g}" for name, value in changed})

    def close(self) -> None:
        """Lets go of its locks first: after a bare close they linger for a moment."""
        self._xa.let_go(self.backend.id, self._execute_one)
        for sql in ("ROLLBACK", "UNLOCK TABLES", "DO RELEASE_ALL_LOCKS()"):
            with suppress(pymysql.Error):
                self._driver.query(sql)
        with suppress(pymysql.Error):
            self._driver.close()

    def _execute_one(self, sql: str) -> Reply:
        self.backend.statement = sql
        self.changes_rows |= bool(_CHANGES_ROWS.search(sql))
        self.upserts |= bool(_UPSERTS.search(sql))
        self.reaches_out |= bool(_REACHES_OUT.search(sql))
        statement = Statement(sql, self._engine, most=50)
        if statement.starts("(UN)?LOCK TABLES? "):
            self.backend.locks_tables = statement.verb == "LOCK"
        was_open = self.in_transaction and not statement.commits_first
        self.isolation = self._levels.level
        self.backend.running, started = True, monotonic()
        try:
            with self._driver.cursor(SSCursor) as cursor:
                cursor.execute(sql)
                reply = self._read(cursor, statement)
        except pymysql.Error as error:
            return self._failed(*code_and_message(error), was_open=was_open, started=started)
        finally:
            self.backend.running = False
        if reply.rows is not None and not self.in_transaction and _READS_A_TABLE.search(sql):
            self._levels.end_transaction()
        # A timeout makes SLEEP and GET_LOCK return early, with no error.
        is_timed = self._engine is EngineName.MARIADB or reply.rows is not None
        if self._guard and is_timed and monotonic() - started >= self._guard:
            budget = self._statement_budget()
            if budget.seconds == self._guard:
                cut_short = StepError(Outcome.STATEMENT_TIMEOUT, "", "It was cut short.")
                return Reply(error=replace(cut_short, budget=budget))
        return reply

    def _read(self, cursor: SSCursor, statement: Statement) -> Reply:
        is_write = not cursor.description and statement.is_dml and statement.verb != "SELECT"
        reply = Reply(affected=cursor.rowcount if is_write else None)
        while True:  # A CALL may give several result sets.
            if cursor.description:
                rows = ResultSet(column[0] for column in cursor.description)
                rows.extend(cursor.fetchall_unbuffered())
                reply = rows.as_reply()
            else:
                self._read_ok_packet()
            if not cursor.nextset():
                return reply

    def _read_ok_packet(self) -> None:
        message: bytes = self._driver._result.message  # type: ignore[attr-defined]
        self._levels.read(message, is_open=self._status_says_open())

    def _failed(self, code: str, message: str, *, was_open: bool, started: float) -> Reply:
        if code in _NO_ROOM:
            raise exhausted(code, message)
        kind, is_open = _ERROR_KINDS.get(code, Outcome.ERROR), self._is_truly_open()
        if not is_open:
            self._levels.end_transaction()
        if code == _NO_AUTO_INC and monotonic() - started >= self._limits()[_LOCK_TIMEOUTS[0]]:
            kind = Outcome.LOCK_TIMEOUT
        rolled_back = Rollback.TRANSACTION if was_open and not is_open else Rollback.STATEMENT
        error = StepError(kind, code, message, rolled_back, is_open)
        if kind is Outcome.STATEMENT_TIMEOUT:
            return Reply(error=replace(error, budget=self._statement_budget()))
        if kind is not Outcome.LOCK_TIMEOUT:
            return Reply(error=error)
        # MariaDB has one code for NOWAIT and for both of the limits.
        if code == "3572" or (
            self._engine is EngineName.MARIADB
            and Statement(self.backend.statement, self._engine).has("NOWAIT")
        ):
            return Reply(error=replace(error, budget=Budget("NOWAIT", 0)))
        limits = self._limits()
        row, metadata = (Budget(name, limits.get(name)) for name in _LOCK_TIMEOUTS)
        return Reply(error=replace(error, budget=row), metadata_budget=metadata)

    def _is_truly_open(self) -> bool:
        """An error or a result set leaves the driver's `server_status` stale. DO refreshes it."""
        try:
            self._driver.query("DO 0")
        except pymysql.Error:
            return False
        self._read_ok_packet()
        return self._status_says_open()

    def _status_says_open(self) -> bool:
        status: int = self._driver.server_status  # type: ignore[attr-defined]
        return bool(status & SERVER_STATUS.SERVER_STATUS_IN_TRANS)

    def _statement_budget(self) -> Budget:
        setting, per_second = _STATEMENT_TIMEOUTS[self._engine]
        return Budget(setting, self._limits().get(setting, 0) / per_second or None)

    def _limits(self, scope: str = "session") -> dict[str, float]:
        names = (*_LOCK_TIMEOUTS, _STATEMENT_TIMEOUTS[self._engine][0], "wait_timeout")
        try:
            with self._driver.cursor() as cursor:
                cursor.execute(f"SELECT {', '.join(f'@@{scope}.{name}' for name in names)} LIMIT 1")
                return dict(zip(names, map(float, cursor.fetchall()[0]), strict=True))
        except pymysql.Error:
            return {}
