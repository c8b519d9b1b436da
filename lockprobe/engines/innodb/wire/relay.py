"""One connection of a program. Its statements are held, and its other commands passed on."""

import re
from collections.abc import Callable
from contextlib import closing
from functools import partial

from pymysql.constants import COMMAND, ER

from lockprobe.engines.innodb.client import InnodbBackend
from lockprobe.engines.innodb.wire.login import Login
from lockprobe.engines.innodb.wire.packets import BadMessageError, Fields
from lockprobe.engines.innodb.wire.prepared import PreparedStatements
from lockprobe.engines.innodb.wire.upstream import Upstream
from lockprobe.engines.protocol import Reply
from lockprobe.engines.relay import ClientError
from lockprobe.engines.wire import GoneError
from lockprobe.model.names import EngineName, Isolation
from lockprobe.sql.statement import split_once

EXECUTES_WITHIN = 1.0
"""Seconds for which a PREPARE waits for the execution that makes one step with it."""

_COM_RESET_CONNECTION = 0x1F
_QUIT = bytes([COMMAND.COM_QUIT])
_BEFORE_AN_EXECUTION = (
    COMMAND.COM_STMT_SEND_LONG_DATA,
    COMMAND.COM_STMT_RESET,
    COMMAND.COM_STMT_CLOSE,
)
_MAY_BE_XA = re.compile(r"xa(?<!\wxa)\s")


class InnodbRelay:
    reaches_out = False
    """Its account has no right outside the scratch database."""

    def __init__(
        self, login: Login, upstream: Upstream, before_closing: Callable[[], None]
    ) -> None:
        self._login = login
        self._client = login.client
        self._upstream = upstream
        self._before_closing = before_closing
        self._prepared = PreparedStatements()
        self._held: Callable[[], Reply] | None = None
        self._read_ahead: bytes | None = None
        self._holds = True
        self.statement = ""
        self.cancelled = False

    @property
    def backend(self) -> InnodbBackend:
        return self._upstream.backend

    @property
    def in_transaction(self) -> bool:
        return self._upstream.is_usable and self._upstream.in_transaction

    @property
    def isolation(self) -> Isolation:
        return self._upstream.isolation

    def receive(self) -> bool:
        try:
            while not self._held and self._upstream.is_usable:
                self._take(self._next_command())
        except BadMessageError as error:
            raise self._end_with(error) from None
        if not self._held:
            self.close()
        return self._held is not None

    def forward(self) -> Reply:
        assert self._held, "nothing has been received"
        held, self._held, self.cancelled = self._held, None, False
        try:
            return held()
        except BadMessageError as error:
            raise self._end_with(error) from None

    def pass_all(self) -> None:
        self._holds = False
        while self.receive():
            self.forward()

    def close(self) -> None:
        if self._upstream.is_usable:
            self._before_closing()
        self._upstream.close()
        self._client.stream.close()

    def _end_with(self, error: BadMessageError) -> ClientError:
        with closing(self):
            return self._login.turn_away(error)

    @property
    def last_id(self) -> int:
        return self._upstream.answers.last_id

    def database(self) -> str | None:
        rows = self.read("SELECT DATABASE()").rows
        return str(rows[0][0]) if rows and rows[0][0] else None

    def read(self, sql: str) -> Reply:
        """In the client's transaction, and unseen by it."""
        return self._upstream.read(sql)

    def _next_command(self) -> bytes:
        command, self._read_ahead = self._read_ahead, None
        if command is None:
            self._client.sequence = 0
            try:
                command = self._client.read_checked()
            except GoneError:
                return _QUIT
        if not command:
            raise BadMessageError("a command is empty")
        return command

    def _take(self, command: bytes) -> None:
        upstream, answers = self._upstream, self._upstream.answers
        match command[0]:
            case COMMAND.COM_QUERY:
                self._take_query(command)
            case COMMAND.COM_STMT_PREPARE:
                sql = upstream.spelling.decode(command[1:])
                self._hold(sql, partial(self._prepare, command, sql))
            case COMMAND.COM_STMT_EXECUTE:
                self._take_execution(command)
            case COMMAND.COM_STMT_SEND_LONG_DATA:
                number = Fields(command, 5).integer(2)
                if prepared := self._prepared.named_by(command):
                    prepared.add_long_data(number, command[7:], self._client.longest)
                upstream.send(command)
            case COMMAND.COM_STMT_RESET:
                if prepared := self._prepared.named_by(command):
                    prepared.reset()
                upstream.pass_on(command, answers.message)
            case COMMAND.COM_STMT_CLOSE:
                self._prepared.close(command)
                upstream.send(command)
            case COMMAND.COM_STMT_FETCH | COMMAND.COM_FIELD_LIST:
                upstream.pass_on(command, answers.skip_to_eof)
            case COMMAND.COM_INIT_DB if refusal := self._login.refusal_of(command[1:]):
                self._client.send_error(ER.DBACCESS_DENIED_ERROR, refusal)
            case (
                COMMAND.COM_INIT_DB
                | COMMAND.COM_PING
                | COMMAND.COM_STATISTICS
                | COMMAND.COM_PROCESS_KILL
            ):
                upstream.pass_on(command, answers.message)
            case COMMAND.COM_SET_OPTION:
                if upstream.pass_on(command, answers.message):
                    upstream.takes_batches = command[1:2] == b"\0"
            case code if code in (COMMAND.COM_CHANGE_USER, _COM_RESET_CONNECTION):
                self._hold("; ".join(upstream.starting_afresh()), partial(self._reset, command))
            case COMMAND.COM_QUIT if self._holds and (steps := upstream.letting_go()):
                self._hold("; ".join(steps), self._quit)
            case COMMAND.COM_QUIT:
                self.close()
            case code:
                raise BadMessageError(f"{_name_of(code)} is not served", ER.UNKNOWN_COM_ERROR)

    def _hold(self, statement: str, send: Callable[[], Reply]) -> None:
        self.statement, self._held = statement, send

    def _take_query(self, command: bytes) -> None:
        rough = command[1:].decode(errors="replace")
        if self._is_followed(rough) and not _is_kill(rough, self._upstream.spelling.engine):
            sql = self._upstream.spelling.decode(command[1:])
            self._hold(sql, partial(self._query, command, sql))
        else:
            self._upstream.pass_statement(command, rough)

    def _take_execution(self, command: bytes) -> None:
        prepared = self._prepared.named_by(command)
        if prepared is None:  # The server will say so.
            self._upstream.pass_statement(command, "")
        elif self._is_followed(prepared.sql):
            sql = prepared.bind(command, self._upstream.spelling)
            self._hold(sql, partial(self._upstream.run, command, sql))
        else:
            prepared.reset()
            self._upstream.pass_statement(command, prepared.sql)

    def _is_followed(self, sql: str) -> bool:
        """An XA transaction outlives its connection, so even the setup's has to be known of."""
        return self._holds or bool(_MAY_BE_XA.search(sql.lower()))

    def _query(self, command: bytes, sql: str) -> Reply:
        reply = self._upstream.run(command, sql)
        is_unreadable = reply.error and reply.error.code == str(ER.PARSE_ERROR)
        if is_unreadable and ";" in sql and not self._upstream.takes_batches:
            # A session would send them one by one, and they would run.
            self.statement = self._upstream.spelling.preparation(sql)
        return reply

    def _prepare(self, command: bytes, sql: str) -> Reply:
        self.statement = self._upstream.spelling.preparation(sql)
        reply, answer = self._upstream.prepare(command, self.statement)
        prepared = self._prepared.add(sql, answer)
        while prepared and self._holds and self._client.stream.is_readable(EXECUTES_WITHIN):
            following = self._next_command()
            if following[0] in _BEFORE_AN_EXECUTION:
                self._take(following)
                if prepared in self._prepared:
                    continue
            elif (
                following[0] == COMMAND.COM_STMT_EXECUTE
                and self._prepared.named_by(following) is prepared
                and not self.cancelled
            ):
                self.statement = prepared.bind(following, self._upstream.spelling)
                return self._upstream.run(following, self.statement)
            else:
                self._read_ahead = following
            break
        return reply

    def _reset(self, command: bytes) -> Reply:
        self._prepared = PreparedStatements()
        self._upstream.reset(command)
        return Reply()

    def _quit(self) -> Reply:
        self.close()
        return Reply()


def _is_kill(sql: str, engine: EngineName) -> bool:
    """That is how a client cancels. It cannot wait its turn, and no replay has the same ids."""
    return [each.verb for each in split_once(sql, engine)] == ["KILL"]


def _name_of(code: int) -> str:
    names = (name for name, value in vars(COMMAND).items() if value == code)
    return next(names, f"command {code:#04x}")
