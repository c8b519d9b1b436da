"""One connection of a program, whose statements are held until their turn."""

import re
from collections.abc import Callable
from time import monotonic

from lockprobe.engines.postgres.exchange import Exchange
from lockprobe.engines.postgres.sender import Sender
from lockprobe.engines.postgres.wire.answer import Answer
from lockprobe.engines.postgres.wire.link import Link
from lockprobe.engines.postgres.wire.requests import Call, Execution, Prepared, Request, Requests
from lockprobe.engines.postgres.wire.texts import (
    Texts,
    is_query,
    joined,
    of_preparation,
    opening,
    with_limit,
)
from lockprobe.engines.postgres.wire.transaction import Transaction
from lockprobe.engines.postgres.wire.values import Values
from lockprobe.engines.protocol import Reply

BINDS_WITHIN = 2.0
"""How long a client has to execute what it has prepared, for the two to be one statement."""
_PREPARABLE = {"SELECT", "INSERT", "UPDATE", "DELETE", "MERGE", "WITH", "VALUES", "TABLE"}
_ASKS_FOR_LOGS = re.compile(r"client.min.messages\W+(to\W+)?(?P<level>\w+)", re.IGNORECASE)
_TAKES_SESSION_LOCK = re.compile(r"advisory_lock", re.IGNORECASE)
_ALTERS_SYSTEM = re.compile(rb"alter\s+system|track_counts", re.IGNORECASE)
_HOLDS_SESSION_LOCK = (
    "SELECT 1 FROM pg_catalog.pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()"
)


class PostgresRelay(Sender):
    def __init__(
        self, link: Link, values: Values, choices: str, on_exit: Callable[[], None]
    ) -> None:
        """`choices` are the settings that the client gave at its login."""
        self.statement = ""
        self._link, self._values, self._on_exit = link, values, on_exit
        self._requests = Requests(link)
        self._texts = Texts(link, values)
        self._transaction = Transaction()
        self._held: Request | None = None
        self._framing = ""
        """The BEGIN or COMMIT that the held request implies before its own work."""
        self._may_hold_session_lock = False
        self._is_closed = False
        super().__init__(link.pid)
        link.on_log = self._hear
        self._note_settings(choices)
        self.alters_system = "track_counts" in choices.lower()

    @property
    def in_transaction(self) -> bool:
        return self._transaction.is_open

    def receive(self) -> bool:
        while request := self._next_request():
            self._held = request
            if text := self._text_before(request):
                self._framing = self._framing_of(request, text)
                self.statement = joined([self._framing, text])
                return True
            self._exchange(request)
            if self._transaction.can_answer and not self.in_transaction:
                self._level = self._shown_level()
        self._held = None
        if text := self._letting_go():
            self.statement = text
            return True
        self._finish()
        return False

    def forward(self) -> Reply:
        self._begin(self.statement)
        try:
            done = self._run(self._held) if self._held else self._leave()
            self._may_hold_session_lock |= bool(_TAKES_SESSION_LOCK.search(self.statement))
            return self._end(self.statement, done)
        finally:
            self.backend.end_statement()
            self._link.flush()

    def pass_all(self) -> None:
        def watch(message: bytes) -> None:
            self.alters_system |= bool(_ALTERS_SYSTEM.search(message))

        self._link.on_log = lambda notice: None
        self._link.pass_all(watch)
        self._finish()

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed, self._transaction = True, Transaction()
            self._link.close()
            self._on_exit()

    # What to hold

    def _next_request(self) -> Request | None:
        if not (self._link.is_connected and self._requests.peek()):
            return None
        return self._requests.take(with_sync=not self._transaction.is_implicit)

    def _text_before(self, request: Request) -> str:
        """As far as it is known before the request is sent. Empty if it is no statement."""
        transaction = self._transaction
        if request.is_sync and transaction.is_implicit:
            return "ROLLBACK" if transaction.has_failed else "COMMIT"
        if transaction.is_skipping:
            return ""
        match request.work:
            case str(sql):
                text = self._if_replayable(sql)
                return text or ("COMMIT" if transaction.is_implicit else "")
            case Call() as call:
                return self._texts.of_call(call)
            case Execution(portal, most_rows):
                if portal.prepared and portal.rows_sent is None:
                    return self._if_replayable(self._texts.of_portal(portal))
                if not portal.prepared or is_query(portal.prepared.sql):
                    return self._texts.of_fetch(portal, most_rows)
                return ""  # It has done its work, and only has rows left to send.
        return joined(each.sql or "" for each in _locking(request.mentioned))

    def _if_replayable(self, sql: str) -> str:
        """A ping is no statement. Nor could a session deallocate what a Parse has made."""
        statement = opening(sql)
        words = [word for word in statement.words if word.text not in (";", "PREPARE")]
        if statement.verb == "DEALLOCATE" and len(words) == 2:
            name = words[1].unquoted if words[1].text == "?" else words[1].spelling.lower()
            if self._requests.statements.pop(name.encode(), None):
                return ""
        return sql if statement.keywords.count(";") < len(statement) else ""

    def _framing_of(self, request: Request, text: str) -> str:
        statement = opening(text)
        if not request.synchronizes:
            begins = request.work is not None and self._transaction.would_begin(statement)
            return "BEGIN" if begins else ""
        # A plain query ends what it finds open, but only if it fails can that wait for its end.
        ends = self._transaction.is_implicit and not statement.controls_transaction
        return "COMMIT" if ends else ""

    def _letting_go(self) -> str:
        if self._is_closed or not self._link.is_connected:
            return ""
        is_locking = (
            self._may_hold_session_lock
            if self.in_transaction or not self._transaction.can_answer
            else self._ask(_HOLDS_SESSION_LOCK)
        )
        unlock = "SELECT pg_advisory_unlock_all()" if is_locking else ""
        return joined(["ROLLBACK" if self.in_transaction else "", unlock])

    # Sending it

    def _run(self, request: Request) -> Exchange:
        if request.work is None and not request.is_sync:
            return self._prepare(request)
        return self._execute(request, request.mentioned)

    def _prepare(self, request: Request) -> Exchange:
        """Goes on to the execution, if that is what the client sends next."""
        prepared, deadline = request.mentioned, monotonic() + BINDS_WITHIN
        answer = self._exchange(request)
        while not answer.done.error and (following := self._requests.peek(deadline)):
            work = following.work
            if not set(following.mentioned) <= set(prepared) or following.is_sync:
                break
            if work and not (isinstance(work, Execution) and work.portal.prepared in prepared):
                break
            request = self._requests.take(with_sync=not self._transaction.is_implicit)
            if work:
                text = self._text_before(request)
                self._framing = self._framing_of(request, text)
                self.statement = joined([self._framing, text])
                return self._execute(request, prepared)
            answer = self._exchange(request)
        # With no Sync, its locks last.
        begins = not (self._transaction.is_synchronized or self.in_transaction or answer.done.error)
        if begins:
            self._transaction.begin_implicitly()
        texts = map(of_preparation, _locking(prepared))
        self.statement = joined(["BEGIN" if begins else "", *texts])
        return answer.done

    def _execute(self, request: Request, prepared: list[Prepared]) -> Exchange:
        text = (
            self.statement.removeprefix(f"{self._framing}; ") if self._framing else self.statement
        )
        if self._framing == "BEGIN":
            self._transaction.begin_implicitly()
        answer = self._exchange(request, text)
        if isinstance(work := request.work, Execution):
            portal = work.portal
            if answer.is_suspended and portal.rows_sent is None and is_query(text):
                is_read_on = portal.name or not request.synchronizes
                text = (
                    self._texts.of_fetch(portal, work.most_rows)
                    if is_read_on
                    else with_limit(text, work.most_rows)
                )
            portal.rows_sent = (portal.rows_sent or 0) + answer.rows_sent
            prepared = [each for each in prepared if each is not portal.prepared]
        self.statement = joined([self._framing, *map(of_preparation, _locking(prepared)), text])
        return answer.done

    def _exchange(self, request: Request, sql: str | None = None) -> Answer:
        answer = Answer(self._link, self._requests, self._values)
        if self._transaction.is_skipping and not request.is_sync:
            # The server would pass over all of it but a Sync at its end.
            request = Request([part for part in request.parts[-1:] if part.data[:1] == b"S"])
            if not request.parts:
                return answer
        answer.get(request)
        self._transaction.follow(answer, None if sql is None else opening(sql))
        if answer.status == b"I":
            self._requests.portals.clear()
        return answer

    def _leave(self) -> Exchange:
        self.close()
        return Exchange()

    def _finish(self) -> None:
        self.close()
        if fault := self._link.fault:
            self._link.fault = None
            raise fault

    def _ask(self, sql: str) -> str | None:
        can_answer = self._transaction.can_answer and self._link.is_connected
        return self._link.ask(sql) if can_answer else None

    def _note_settings(self, text: str) -> None:
        super()._note_settings(text)
        if asked := _ASKS_FOR_LOGS.search(text):
            self._link.client_wants_logs = asked["level"].lower().startswith(("log", "debug"))


def _locking(prepared: list[Prepared]) -> list[Prepared]:
    """Any other statement is not looked at until it runs."""
    return [each for each in prepared if opening(each.sql).verb in _PREPARABLE]
