"""A program's connection to the server: sends its commands, and follows the session's state.

Nothing is asked between two of its statements, since any query would disturb ROW_COUNT() or the
warnings. What has to be known comes with the answers.
"""

import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import pymysql
from pymysql.constants import CLIENT, COMMAND, CR, SERVER_STATUS

from lockprobe.engines.innodb.connection import code_and_message
from lockprobe.engines.innodb.levels import TRACK_LEVELS
from lockprobe.engines.innodb.tracked import (
    LOCK_TIMEOUTS,
    STATEMENT_TIMEOUTS,
    Run,
    TrackedConnection,
)
from lockprobe.engines.innodb.wire.answers import Answers, ReadRow
from lockprobe.engines.innodb.wire.holdings import Holdings
from lockprobe.engines.innodb.wire.login import Login
from lockprobe.engines.innodb.wire.text import Spelling
from lockprobe.engines.innodb.wire.values import binary_row, charset_of, text_row
from lockprobe.engines.innodb.xa import XaTransactions
from lockprobe.engines.protocol import Reply
from lockprobe.engines.wire import GoneError
from lockprobe.model.errors import ServerError
from lockprobe.model.names import EngineName
from lockprobe.sql.statement import Statement, split_once

_LOST = "Lost connection to MySQL server during query"
_LEVEL_NAMES = ("transaction_isolation", "tx_isolation")
_TRACKING = re.compile(r"session_track_\w+`?\s*:?=")


@dataclass(frozen=True)
class Profile:
    """What a connection is to start with."""

    engine: EngineName
    opening: Sequence[str]
    guard: float | None
    routines_take_names: bool
    """Then any statement may have called GET_LOCK."""


class Upstream(TrackedConnection):
    def __init__(self, login: Login, profile: Profile, xa: XaTransactions) -> None:
        super().__init__(login.greeting.connection_id, profile.engine, profile.guard, xa)
        self._login = login
        self._link = login.server
        self._profile = profile
        self.answers = Answers(self._link, self._levels)
        self.takes_batches = bool(login.capabilities & CLIENT.MULTI_STATEMENTS)
        self.is_usable = True
        """False once it is lost, or was left in the middle of an answer."""
        self._holdings = Holdings(routines_take_names=profile.routines_take_names)

    @property
    def status(self) -> int:
        return self.answers.status

    @property
    def spelling(self) -> Spelling:
        charset = self._levels.variables.get("character_set_client")
        escapes = not self.status & SERVER_STATUS.SERVER_STATUS_NO_BACKSLASH_ESCAPES
        return Spelling(self._engine, charset or charset_of(self._login.collation), escapes)

    def start(self, ok: bytes) -> None:
        """Sets the session up, and only then gives the client the OK that ends its login."""
        ok = self.answers.read_ok(ok)
        try:
            for sql in self._profile.opening:
                self._ask(Statement(sql, self._engine))
        except pymysql.Error as error:
            raise ServerError(f"cannot set up a session: {code_and_message(error)[1]}") from None
        self.isolation = self._first_level = self._levels.level
        self._login.client.send(ok)

    def reset(self, command: bytes) -> None:
        """A COM_RESET_CONNECTION or a COM_CHANGE_USER. The server forgets all that was set."""
        self._leave_xa()
        self._levels.reset()
        self.backend.locks_tables = False
        self._holdings = Holdings(routines_take_names=self._profile.routines_take_names)
        with suppress(pymysql.Error):  # The client has gone, in the middle of its login.
            with self._reading():
                ok = self._login.repeat(command)
            self.start(ok)

    def letting_go(self) -> list[str]:
        is_open, locks_tables = self._status_says_open(), self.backend.locks_tables
        return self._holdings.letting_go(is_open=is_open, locks_tables=locks_tables)

    def starting_afresh(self) -> list[str]:
        """The SQL that does to locks and transactions what a reset of the connection would."""
        level = f"SET SESSION TRANSACTION ISOLATION LEVEL {self._first_level.sql}"
        return [*self.letting_go(), "SET SESSION autocommit = 1", level]

    # Commands that are steps

    def run(self, command: bytes, sql: str) -> Reply:
        """A COM_QUERY or a COM_STMT_EXECUTE, which `sql` stands for."""
        is_query = command[0] == COMMAND.COM_QUERY
        texts = [each.sql for each in split_once(sql, self._engine)] if is_query else []
        remaining = deque(texts or [sql])
        read_row = text_row if is_query else binary_row

        def statements() -> Iterator[str]:
            yield remaining.popleft()
            while remaining and self.answers.has_more:
                yield remaining.popleft()

        def read(statement: Statement) -> Reply:
            with self._passing_on():
                return self._results(read_row, command, statement if remaining else None)

        self.send(command)
        reply = self._in_turn(statements(), read)
        if self.is_usable and self.answers.has_more:  # One was cut short, and the server went on.
            with suppress(pymysql.Error), self._passing_on():
                self._results(read_row, command)
        if _TRACKING.search(sql.lower()) and not reply.error:
            self._track_again()
        return reply

    def prepare(self, command: bytes, sql: str) -> tuple[Reply, bytes | None]:
        """With the message that names the new statement, if there is one."""
        answer = None

        def read(_: Statement) -> Reply:
            nonlocal answer
            with self._passing_on():
                answer = self.answers.preparation()
            return Reply()

        self.send(command)
        return self._track(read, sql), answer

    # Commands that are not

    def pass_statement(self, command: bytes, sql: str) -> None:
        self._note(sql)
        self.backend.running = True
        try:
            self.pass_on(command, lambda: self._results(None, command))
        finally:
            self.backend.running = False

    def read(self, sql: str) -> Reply:
        """A query of lockprobe's own. It has no rows if it fails."""
        with suppress(pymysql.Error):
            return self._ask(Statement(sql, self._engine, most=1))
        return Reply()

    def pass_on(self, command: bytes, read: Callable[[], object]) -> bool:
        """`read` takes the whole answer. False if that was an error."""
        self.send(command)
        try:
            with self._passing_on():
                read()
        except pymysql.Error:
            return False
        return True

    def send(self, command: bytes) -> None:
        self._link.sequence = 0
        self._link.send(command)

    def close(self) -> None:
        if self.is_usable and not self.answers.has_more:
            self._leave_xa()
            self._let_go()
            self.send(bytes([COMMAND.COM_QUIT]))
        self.is_usable = False
        self._login.close()

    def _results(
        self, read_row: ReadRow | None, command: bytes, of: Statement | None = None
    ) -> Reply:
        """Those of one statement among several, or else all that are left."""
        has_cursor = command[0] == COMMAND.COM_STMT_EXECUTE and command[5:6] != b"\0"
        reply = result = self.answers.result(read_row, may_open_cursor=has_cursor)
        # A routine gives any number of result sets, and then an OK.
        while self.answers.has_more and (
            of is None or (of.is_sort("(CALL|BEGIN NOT ATOMIC) ") and result.rows is not None)
        ):
            result = self.answers.result(read_row)
            reply = reply if result.rows is None else result
        return reply

    @contextmanager
    def _passing_on(self) -> Iterator[None]:
        client = self.answers.client = self._login.client
        try:
            with self._reading():
                yield
        finally:
            self.answers.client = None
            client.stream.flush()

    @contextmanager
    def _reading(self) -> Iterator[None]:
        self.is_usable = False
        try:
            yield
        except GoneError:
            raise pymysql.OperationalError(CR.CR_SERVER_LOST, _LOST) from None
        except pymysql.Error:
            self.is_usable = True
            raise
        self.is_usable = True

    def _track(self, run: Run, sql: str) -> Reply:
        reply = super()._track(run, sql)
        self._holdings.follow(sql, has_failed=bool(reply.error), is_open=self._status_says_open())
        return reply

    def _leave_xa(self) -> None:
        for sql in self._holdings.xa_ending or ():
            self._in_turn([sql], self._ask)

    def _track_again(self) -> None:
        """The client has chosen what is reported, and may have set its level in the same breath."""
        levels = (name for name in self._levels.variables if name in _LEVEL_NAMES)
        names = (*levels, "character_set_client", *self._limits())
        self._execute_one(TRACK_LEVELS)
        self._execute_one(f"SET SESSION {', '.join(f'{name} = @@{name}' for name in names)}")

    def _ask(self, statement: Statement) -> Reply:
        if not self.is_usable:
            raise pymysql.OperationalError(CR.CR_SERVER_LOST, _LOST)
        self.send(bytes([COMMAND.COM_QUERY]) + statement.sql.encode())
        with self._reading():
            return self.answers.result(text_row)

    def _is_truly_open(self) -> bool:
        """Of all the commands that are answered with the flags, only this leaves no trace."""
        if self.is_usable:
            self.send(bytes([COMMAND.COM_SET_OPTION, not self.takes_batches, 0]))
            with suppress(pymysql.Error), self._reading():
                self.answers.message()
        return self.is_usable and self._status_says_open()

    def _limits(self) -> dict[str, float]:
        names = (*LOCK_TIMEOUTS, STATEMENT_TIMEOUTS[self._engine][0])
        variables = self._levels.variables
        return {name: float(variables[name]) for name in names if name in variables}
