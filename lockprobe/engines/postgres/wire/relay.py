"""One connection of a program, whose statements are held until their turn."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from time import monotonic

from lockprobe.engines.postgres.exchange import Exchange
from lockprobe.engines.postgres.sender import Sender
from lockprobe.engines.postgres.wire.choices import as_statements
from lockprobe.engines.postgres.wire.conversation import Conversation
from lockprobe.engines.postgres.wire.link import ClientLink
from lockprobe.engines.postgres.wire.requests import ClientRequest, Prepared
from lockprobe.engines.postgres.wire.texts import Texts, joined, of_preparations, opening
from lockprobe.engines.postgres.wire.values import Values
from lockprobe.engines.protocol import Reply

EXECUTES_WITHIN = 2.0
"""How long a client has to execute what it has prepared, for the two to be one statement."""
_CHOOSES_MESSAGES = re.compile(r"client.min.messages\W+(to\W+)?(?P<level>\w+)")
_ALTERS_SYSTEM = re.compile(r"alter\s+system|track_counts", re.IGNORECASE)
_GOES_BACK_TO_LOGIN = re.compile(r"(reset|discard)\s+all\b")
_ADVISORY_LOCKS = "SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()"


class PostgresRelay(Sender):
    last_id = 0

    def __init__(
        self,
        link: ClientLink,
        values: Values,
        choices: Mapping[str, str],
        on_exit: Callable[[], None],
    ) -> None:
        """`choices` are the settings that the client gave at its login."""
        self.statement = ""
        self._link, self._on_exit = link, on_exit
        self._conversation = Conversation(link, values)
        self._texts = Texts(link, self._conversation.requests, values)
        self._held: Callable[[], Exchange] = Exchange
        """Sends the statement."""
        self._choices = self._unsaid = as_statements(choices)
        """They are a statement of their own, so that a replay has them too."""
        self._has_taken_session_lock = False
        self._is_closed = False
        self._database: str | None = None
        super().__init__(link.pid)
        link.on_log = self._hear
        self._watch(" ".join(map("=".join, choices.items())))

    @property
    def in_transaction(self) -> bool:
        return self._conversation.in_transaction and self._link.is_connected

    def receive(self) -> bool:
        conversation = self._conversation
        while self._link.is_connected and conversation.requests.peek():
            if self._unsaid and conversation.can_answer and not self.in_transaction:
                self.statement, self._held, self._unsaid = self._unsaid, Exchange, ""
                return True
            if self._hold(request := conversation.take()):
                return True
            if conversation.exchange(request).status == b"I":
                self._level = self._shown_level()
        if text := self._letting_go():
            self.statement, self._held = text, self._leave
        else:
            self._finish()
        return bool(text)

    def forward(self) -> Reply:
        self._begin(self.statement)
        try:
            done = self._held()
            lower = self.statement.lower()  # A pattern that ignores case is many times slower.
            self._has_taken_session_lock |= "advisory_lock" in lower
            if _GOES_BACK_TO_LOGIN.search(lower):
                self._unsaid = self._choices
            reply = self._end(self.statement, done)
            # By its next statement, the client may have left the server in no state to answer.
            self._level = self._level or self._shown_level()
            return reply
        finally:
            self.backend.end_statement()
            self._link.flush()

    def pass_all(self) -> None:
        """For the setup, whose connections are sent no notices of waits."""
        self._link.pass_all(self._watch)
        self._finish()

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            self._link.close()
            self._on_exit()

    def read(self, sql: str) -> str | None:
        """In the client's transaction and unseen by it. An error leaves the transaction whole."""
        if (value := self._ask("SAVEPOINT lockprobe", sql, "RELEASE lockprobe")) is None:
            self._ask("ROLLBACK TO lockprobe", "RELEASE lockprobe")
        return value

    def database(self) -> str | None:
        self._database = self._database or self._ask("SELECT current_database()")
        return self._database

    def _hold(self, request: ClientRequest, prepared: Sequence[Prepared] = ()) -> bool:
        """False for one that can neither take a lock nor let go of one."""
        conversation = self._conversation
        text = "" if conversation.is_skipping else self._texts.before(request)
        if not text and request.synchronizes and conversation.is_implicit:
            text = "ROLLBACK" if conversation.has_failed else "COMMIT"
        if not text:
            return False
        if request.work is None and not request.is_sync:
            self.statement, self._held = text, partial(self._prepare, request)
        else:
            framing = conversation.framing(request, opening(text))
            unused = [
                each for each in prepared or request.mentioned if each is not request.executed
            ]
            self.statement = joined([framing, text])
            self._held = partial(self._execute, request, framing, unused, text)
        return True

    def _prepare(self, request: ClientRequest) -> Exchange:
        """Goes on to the execution, if that is what the client sends next."""
        conversation, deadline = self._conversation, monotonic() + EXECUTES_WITHIN
        prepared = request.mentioned
        done = conversation.exchange(request).done
        while not done.error and (following := conversation.requests.peek(deadline)):
            if not following.goes_on_with(prepared):
                break
            request = conversation.take()
            if request.work and self._hold(request, prepared):
                return self._held()
            done = conversation.exchange(request).done
        # With no Sync after it, it keeps its locks.
        begins = not (conversation.is_synchronized or self.in_transaction or done.error)
        if begins:
            conversation.begin_implicitly()
        self.statement = joined(["BEGIN" if begins else "", *of_preparations(prepared)])
        return done

    def _execute(
        self, request: ClientRequest, framing: str, unused: list[Prepared], text: str
    ) -> Exchange:
        if framing == "BEGIN":
            self._conversation.begin_implicitly()
        answer = self._conversation.exchange(request, opening(text))
        text = self._texts.after(request, text, answer)
        self.statement = joined([framing, *of_preparations(unused), text])
        return answer.done

    def _leave(self) -> Exchange:
        self.close()
        return Exchange()

    def _letting_go(self) -> str:
        """What the client's leaving does to its locks."""
        if self._conversation.can_answer and not self.in_transaction:
            has_session_lock = bool(self._ask(_ADVISORY_LOCKS))
        else:
            has_session_lock = self._has_taken_session_lock and self._link.is_connected
        unlock = "SELECT pg_advisory_unlock_all()" if has_session_lock else ""
        return joined(["ROLLBACK" if self.in_transaction else "", unlock])

    def _finish(self) -> None:
        self.close()
        fault, self._link.fault = self._link.fault, None
        if fault:
            raise fault

    def _ask(self, sql: str, *more: str) -> str | None:
        return self._link.ask(sql, *more) if self._conversation.can_answer else None

    def _watch(self, text: str) -> None:
        """For what is never held, and so has no reply to go by."""
        self.alters_system |= bool(_ALTERS_SYSTEM.search(text))
        self._note_settings(text.lower())

    def _note_settings(self, lower: str) -> None:
        super()._note_settings(lower)
        if chosen := _CHOOSES_MESSAGES.search(lower):
            self._link.client_wants_logs = chosen["level"].startswith(("log", "debug"))
