"""A scenario's connection to MySQL or MariaDB."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from time import monotonic
from typing import Any

import pymysql
from pymysql.constants import CLIENT, COMMAND
from pymysql.cursors import SSCursor

from lockprobe.engines.innodb.connection import code_and_message, connect
from lockprobe.engines.innodb.levels import SESSION_TRACK
from lockprobe.engines.innodb.tracked import LOCK_TIMEOUTS, STATEMENT_TIMEOUTS, TrackedConnection
from lockprobe.engines.innodb.xa import XaTransactions
from lockprobe.engines.protocol import Reply
from lockprobe.engines.rows import ResultSet
from lockprobe.model.names import EngineName
from lockprobe.model.results import Condition, StepError, TransactionState
from lockprobe.model.script import SetupStatement
from lockprobe.model.values import Value
from lockprobe.sql.statement import Statement, pieces

_MULTI_STATEMENTS_ON = bytes(2)
_REACHES_OUT = re.compile(r"\b(?:GLOBAL|PERSIST|DATABASE|SCHEMA|USER|ROLE|SETUP_\w+)\b", re.I)


class InnodbSession(TrackedConnection):
    def __init__(
        self,
        options: Mapping[str, Any],
        engine: EngineName,
        guard: float | None,
        xa: XaTransactions,
    ) -> None:
        # FOUND_ROWS: an UPDATE counts the rows that it matched, as on PostgreSQL.
        self._driver = connect(options, client_flag=CLIENT.FOUND_ROWS | SESSION_TRACK)
        super().__init__(self._driver.thread_id(), engine, guard, xa)  # type: ignore[no-untyped-call]
        self.reaches_out = False
        self.cancelled = False
        self._takes_batches = False
        self._first_limits: dict[str, float] = {}

    @property
    def status(self) -> int:
        return int(self._driver.server_status)  # type: ignore[attr-defined]

    def configure(self, *statements: str) -> StepError | None:
        """lockprobe's own settings, which do not count as the scenario's changes."""
        errors = [self._execute_one(sql).error for sql in statements]
        self._first_limits = self._limits()
        self.isolation = self._levels.level
        return next(filter(None, errors), None)

    def execute(self, sql: str) -> Reply:
        self.cancelled = False
        statements = (text for _, text in pieces(sql, self._engine) if not self.cancelled)
        return self._in_turn(statements, self._ask)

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
        self._xa.let_go(self.backend.id, self._execute_one)
        self._let_go()
        with suppress(pymysql.Error):
            self._driver.close()

    def _ask(self, statement: Statement) -> Reply:
        self.reaches_out |= bool(_REACHES_OUT.search(statement.sql))
        with self._driver.cursor(SSCursor) as cursor:
            cursor.execute(statement.sql)
            return self._read(cursor)

    def _read(self, cursor: SSCursor) -> Reply:
        reply = Reply(affected=cursor.rowcount)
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

    def _is_truly_open(self) -> bool:
        """An error or a result set leaves the driver's `server_status` stale. DO refreshes it."""
        try:
            self._driver.query("DO 0")
        except pymysql.Error:
            return False
        self._read_ok_packet()
        return self._status_says_open()

    def _limits(self, scope: str = "session") -> dict[str, float]:
        names = (*LOCK_TIMEOUTS, STATEMENT_TIMEOUTS[self._engine][0], "wait_timeout")
        try:
            with self._driver.cursor() as cursor:
                cursor.execute(f"SELECT {', '.join(f'@@{scope}.{name}' for name in names)} LIMIT 1")
                return dict(zip(names, map(float, cursor.fetchall()[0]), strict=True))
        except pymysql.Error:
            return {}
