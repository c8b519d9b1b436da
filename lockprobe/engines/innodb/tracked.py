"""What is kept up about a connection, whether the scenario or a program chooses its SQL."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from time import monotonic

import pymysql
from pymysql.constants import SERVER_STATUS

from lockprobe.engines.innodb.client import InnodbBackend
from lockprobe.engines.innodb.connection import code_and_message
from lockprobe.engines.innodb.levels import LevelTracker
from lockprobe.engines.innodb.xa import XaTransactions
from lockprobe.engines.protocol import Reply, exhausted
from lockprobe.model.names import EngineName, Outcome
from lockprobe.model.results import Budget, Rollback, StepError
from lockprobe.sql.statement import Statement

LOCK_TIMEOUTS = ("innodb_lock_wait_timeout", "lock_wait_timeout")
STATEMENT_TIMEOUTS = {
    EngineName.MYSQL: ("max_execution_time", 1000),
    EngineName.MARIADB: ("max_statement_time", 1),
}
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

_READS_A_TABLE = re.compile(r"\bFROM\b", re.I)
# A false alarm from either of these only costs a query.
_CHANGES_ROWS = re.compile(r"(?:delete|update)(?<!on ......)\b|replace\b|call\b")
_UPSERTS = re.compile(r"duplicate\s+key")

Run = Callable[[Statement], Reply]
"""Sees one statement to its end, and raises PyMySQL's errors."""


class TrackedConnection(ABC):
    def __init__(
        self, id: int, engine: EngineName, guard: float | None, xa: XaTransactions
    ) -> None:
        """`guard` is the statement timeout, where it is lockprobe's own."""
        self._engine = engine
        self._guard = guard
        self._xa = xa
        self._levels = LevelTracker()
        self._changes_rows = self._upserts = False
        self.backend = InnodbBackend(id, lambda trx: xa.sessions_by_trx.get(trx) == id)
        self.isolation = self._levels.level

    @property
    @abstractmethod
    def status(self) -> int:
        """The flags that the server sent last."""

    @abstractmethod
    def _ask(self, statement: Statement) -> Reply:
        """A `Run` that sends the statement itself."""

    @abstractmethod
    def _is_truly_open(self) -> bool:
        """Whether a transaction is, even after an error, which comes with no flags."""

    @abstractmethod
    def _limits(self) -> dict[str, float]:
        """Its timeouts, by name."""

    @property
    def in_transaction(self) -> bool:
        # With autocommit off, the next statement is in one, whatever it is.
        return self._status_says_open() or not self.status & SERVER_STATUS.SERVER_STATUS_AUTOCOMMIT

    def has_changed_rows(self) -> bool:
        """MySQL counts its data dictionary's rows too, so there any DDL would pass for a change."""
        if not self._changes_rows:
            return False
        if self._engine is EngineName.MARIADB or self._upserts:
            names = "^Handler_(delete|update)$"
        else:
            names = "^Com_(delete|update|replace)"
        counters = self._execute_one(f"SHOW SESSION STATUS WHERE Variable_name REGEXP '{names}'")
        return any(count != "0" for _, count in counters.rows or ())

    def _let_go(self) -> None:
        """Of its locks, before it closes: after a bare close they linger for a moment."""
        for sql in ("ROLLBACK", "UNLOCK TABLES", "DO RELEASE_ALL_LOCKS()"):
            with suppress(pymysql.Error):
                self._ask(Statement(sql, self._engine))

    def _in_turn(self, statements: Iterable[str], run: Run) -> Reply:
        """One reply for them all: the first error, or else the last rows and the last count."""
        last, affected = Reply(), None
        for sql in statements:
            reply = self._xa.send(self.backend.id, sql, partial(self._track, run))
            if reply.error:
                return reply
            if reply.rows is not None:
                last = reply
            if reply.affected is not None:
                affected = reply.affected
        return last if last.affected == affected else replace(last, affected=affected)

    def _execute_one(self, sql: str) -> Reply:
        return self._track(self._ask, sql)

    def _note(self, sql: str) -> None:
        self.backend.statement = sql
        lower = sql.lower()  # A pattern that ignores case is many times slower.
        self._changes_rows = self._changes_rows or bool(_CHANGES_ROWS.search(lower))
        self._upserts = self._upserts or bool(_UPSERTS.search(lower))

    def _track(self, run: Run, sql: str) -> Reply:
        self._note(sql)
        statement = Statement(sql, self._engine)
        if statement.is_sort("(LOCK|UNLOCK) TABLES? "):
            self.backend.locks_tables = statement.verb == "LOCK"
        was_open = self.in_transaction and not statement.commits_first
        self.isolation = self._levels.level
        self.backend.running, started = True, monotonic()
        try:
            reply = run(statement)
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
        is_write = statement.is_dml and statement.verb != "SELECT"
        return reply if is_write or reply.affected is None else replace(reply, affected=None)

    def _failed(self, code: str, message: str, *, was_open: bool, started: float) -> Reply:
        if code in _NO_ROOM:
            raise exhausted(code, message)
        kind, is_open = _ERROR_KINDS.get(code, Outcome.ERROR), self._is_truly_open()
        if not is_open:
            self._levels.end_transaction()
        if code == _NO_AUTO_INC and monotonic() - started >= self._limits()[LOCK_TIMEOUTS[0]]:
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
        row, metadata = (Budget(name, limits.get(name)) for name in LOCK_TIMEOUTS)
        return Reply(error=replace(error, budget=row), metadata_budget=metadata)

    def _status_says_open(self) -> bool:
        return bool(self.status & SERVER_STATUS.SERVER_STATUS_IN_TRANS)

    def _statement_budget(self) -> Budget:
        setting, per_second = STATEMENT_TIMEOUTS[self._engine]
        return Budget(setting, self._limits().get(setting, 0) / per_second or None)
