"""A client's requests and the server's answers in turn, and the state that they leave."""

from lockprobe.engines.postgres.wire.answer import Answer
from lockprobe.engines.postgres.wire.link import ClientLink
from lockprobe.engines.postgres.wire.requests import ClientRequest, Requests
from lockprobe.engines.postgres.wire.values import Values
from lockprobe.sql.statement import Statement


class Conversation:
    """Only at a Sync does the server give the transaction's state. In between, it is worked out."""

    def __init__(self, link: ClientLink, values: Values) -> None:
        self.requests = Requests(link)
        self.in_transaction = False
        self.has_failed = False
        self.is_implicit = False
        """No BEGIN began the transaction. It is what the statements up to the next Sync share."""
        self.is_synchronized = True
        self.is_skipping = False
        """After an error, the server passes over every message up to the next Sync."""
        self._link, self._values = link, values

    @property
    def can_answer(self) -> bool:
        return self._link.is_connected and self.is_synchronized and not self.has_failed

    def take(self) -> ClientRequest:
        """A Sync that ends an implicit transaction is left to be a statement of its own."""
        return self.requests.take(with_sync=not self.is_implicit)

    def framing(self, request: ClientRequest, statement: Statement) -> str:
        """What a session would have to send first, to be in the same transaction."""
        if statement.controls_transaction:
            return ""
        if request.synchronizes:
            # Were the COMMIT to come after a plain query, an error would keep it from running.
            return "COMMIT" if self.is_implicit else ""
        return "" if self.in_transaction or statement.stands_alone else "BEGIN"

    def begin_implicitly(self) -> None:
        self.in_transaction = self.is_implicit = True

    def exchange(self, request: ClientRequest, statement: Statement | None = None) -> Answer:
        """`statement` is the one that it runs, if any."""
        answer = Answer(self._link, self.requests, self._values)
        if answer.get(request, is_skipped=self.is_skipping):
            self._follow(answer, statement)
        return answer

    def _follow(self, answer: Answer, statement: Statement | None) -> None:
        failed = answer.done.error is not None
        self.is_synchronized = answer.status is not None
        self.is_skipping = failed and not self.is_synchronized
        if self.is_synchronized:
            self.in_transaction, self.has_failed = answer.status != b"I", answer.status == b"E"
            self.is_implicit = False
        elif statement and statement.ends:
            self.in_transaction = statement.chains and not failed
            self.has_failed = self.is_implicit = False
        elif failed:
            self.has_failed = self.in_transaction
        elif statement and statement.controls_transaction:
            self.in_transaction, self.has_failed, self.is_implicit = True, False, False
        if answer.status == b"I":
            self.requests.portals.clear()
