"""Sorts the statements that one connection sent into its transactions."""

import re
from collections import deque
from dataclasses import dataclass, field, replace

from lockprobe.logs.session_state import SessionState
from lockprobe.model.names import EngineName
from lockprobe.sql.statement import Statement, pieces

# Most statements, which need no closer look.
_WORK = re.compile(r"(?:insert|update|delete|select\s.*?\sfrom)\s", re.DOTALL)
_MOST_WORDS = 60
_OVERHEAD = 150


@dataclass(slots=True)
class LoggedStatement:
    sql: str
    """With its values."""
    time: float = 0
    label: str | None = None
    """The log's own name for its transaction."""


@dataclass(eq=False)
class LoggedTransaction:
    prelude: tuple[str, ...] = ()
    """The settings and session locks that it began with."""
    statements: list[LoggedStatement] = field(default_factory=list)
    has_start: bool = True
    is_certain: bool = True
    """Otherwise each of its statements may have been a transaction of its own."""
    has_begin: bool = False
    size: int = 0


@dataclass(frozen=True)
class StatementPlace:
    """One statement of a transaction, which may still grow."""

    transaction: LoggedTransaction
    at: int

    @property
    def sent(self) -> LoggedStatement:
        return self.transaction.statements[self.at]

    @property
    def before(self) -> list[LoggedStatement]:
        return self.transaction.statements[: self.at]

    @property
    def after(self) -> list[LoggedStatement]:
        return self.transaction.statements[self.at + 1 :]


class ConnectionHistory:
    def __init__(self, engine: EngineName, room: int, *, is_new: bool = False) -> None:
        """`room` is in characters, for one transaction. `is_new`: it has only just connected."""
        self.session = SessionState(engine)
        self.open: LoggedTransaction | None = None
        self.latest: StatementPlace | None = None
        self._engine, self._room = engine, room
        self._commits_implicitly = engine.traits.ddl_commits
        self._knows_start = is_new
        self._autocommit = True if is_new or not self._commits_implicitly else None
        self._presumed: deque[LoggedTransaction] | None = None
        """Recent statements, while it is only by the server's default that autocommit is on."""
        if is_new and self._commits_implicitly:
            self._presumed = deque(maxlen=50)

    def add(self, sql: str, time: float = 0, label: str | None = None) -> list[StatementPlace]:
        """Takes one message, and returns the places of its statements."""
        texts = [text for _, text in pieces(sql, self._engine)] if ";" in sql else [sql.strip()]
        if len(texts) > 1 and any(Statement(text, self._engine, most=5).ends for text in texts):
            label = None  # It is that of only one of the message's transactions.
        if label and self.latest and self.latest.sent.label:
            self._follow_label(self.latest, label)
        places = []
        self.session.next_message()
        for text in texts:
            before = self.latest
            self._add(LoggedStatement(text, time, label))
            if self.latest and self.latest is not before:
                places.append(self.latest)
            if self._commits_implicitly:  # Elsewhere a message is one transaction.
                self._end_autocommitted()
        self._end_autocommitted()
        return places

    def interrupt(self) -> None:
        """Some statements are missing here."""
        self.open = self.latest = None
        self._knows_start = False

    def _follow_label(self, latest: StatementPlace, label: str) -> None:
        if label != latest.sent.label:
            self._close()
        else:
            self.open = latest.transaction
            self.open.is_certain = True

    def _add(self, sent: LoggedStatement) -> None:
        lower = sent.sql.lower()
        if "_lock" not in lower and "_unlock" not in lower and _WORK.match(lower):
            self._append(sent)
            return
        statement = Statement(sent.sql, self._engine, most=_MOST_WORDS)
        if statement.begins:
            self._begin(sent)
        elif statement.ends:
            self._end(statement, sent)
        elif self._ends_implicitly(statement):
            self._commit_implicitly(statement, sent)
        elif statement.verb == "SET" and self._commits_implicitly:
            self._set(statement, sent)
        elif self._is_of_interest(statement):
            self._append(sent)
        self.session.note(statement, in_transaction=bool(self.open and self.open.has_begin))

    def _ends_implicitly(self, statement: Statement) -> bool:
        if statement.stands_alone:
            return not (self.open and self.open.has_begin)
        return statement.commits_first or (statement.verb == "UNLOCK" and self.session.has_tables)

    def _is_of_interest(self, statement: Statement) -> bool:
        """A driver's pings and look-ups begin no transaction."""
        if not statement.words or statement.starts("(SHOW|USE|DEALLOCATE|UNLOCK) "):
            return False
        is_ping = statement.starts(r"SELECT (\d+ $|@@)")
        return not is_ping and (bool(self.open) or statement.verb not in ("SET", "RESET"))

    def _begin(self, sent: LoggedStatement) -> None:
        if self._commits_implicitly or not (self.open and self.open.is_certain):
            self._close()
        elif self.open.has_begin and len(self.open.statements) > 1:
            self.interrupt()  # Either the server ignored it, or the log lacks a COMMIT.
        self.session.unlock_tables()
        transaction = self._append(sent)
        transaction.has_begin = transaction.is_certain = True

    def _end(self, statement: Statement, sent: LoggedStatement) -> None:
        if self.open:
            self._append(sent)
        elif self._presumed:
            # Who ends a transaction that no BEGIN began may have autocommit off by default.
            for each in list(self._presumed)[1:]:
                each.has_start = each.is_certain = False
            self._autocommit = self._presumed = None
        if statement.rolls_back:
            self.session.roll_back()
        self._close()
        if statement.chains:
            self._begin(LoggedStatement("BEGIN", sent.time))

    def _commit_implicitly(self, statement: Statement, sent: LoggedStatement) -> None:
        if statement.verb != "UNLOCK":
            self._close()
        if statement.verb == "LOCK":
            self.session.unlock_tables()
        self._append(sent)
        if statement.verb != "LOCK":
            self._close()

    def _set(self, statement: Statement, sent: LoggedStatement) -> None:
        if self.open:
            self._append(sent)
        was_on, is_on = self._autocommit, statement.autocommit
        if is_on is None:
            return
        self._autocommit, self._presumed = is_on, None
        if self.open and self.open.has_begin:
            if is_on and was_on is False:
                self._close()
        elif is_on:
            self._close()
        elif self.open and not self.open.is_certain:
            self.interrupt()

    def _end_autocommitted(self) -> None:
        if self.open and self._autocommit and self._knows_start and not self.open.has_begin:
            if self._presumed is not None:
                self._presumed.append(self.open)
            self.open = None

    def _close(self) -> None:
        self.open, self._knows_start = None, True
        self.session.commit()
        if self._presumed:
            self._presumed.clear()

    def _append(self, sent: LoggedStatement) -> LoggedTransaction:
        if self.open is None:
            is_certain = self._autocommit is False or (self._knows_start and bool(self._autocommit))
            self.open = LoggedTransaction(self.session.begin(), [], self._knows_start, is_certain)
        elif self.open.size > self._room:
            kept = self.open.statements[len(self.open.statements) * 3 // 4 + 1 :]
            size = sum(len(each.sql) + _OVERHEAD for each in kept)
            self.open = replace(self.open, statements=kept, has_start=False, size=size)
        self.open.statements.append(sent)
        self.open.size += len(sent.sql) + _OVERHEAD
        self.latest = StatementPlace(self.open, len(self.open.statements) - 1)
        return self.open
