"""What the observer knows of a connection, kept up by whoever sends SQL on it."""

from dataclasses import dataclass, field

from lockprobe.logs.postgres.messages import DeadlockEdge, WaitNotice, parse_wait_notice
from lockprobe.model.bell import Bell


@dataclass(eq=False)
class PostgresBackend:
    id: int
    is_running: bool = False
    gets_notices: bool = True
    notices: list[WaitNotice] = field(default_factory=list)
    """On the waits of its latest statement."""
    error_detail: str = ""
    error_context: str = ""
    prepared: set[str] = field(default_factory=set)
    """The ids of the transactions that it has prepared."""
    _statements: int = 0
    _news: Bell = field(default_factory=Bell)

    def begin_statement(self) -> None:
        self.notices, self.error_detail = [], ""
        self._statements += 1
        self.is_running = True

    def hear(self, message: str, context: str) -> None:
        if notice := parse_wait_notice(message, context):
            self.notices.append(notice)
            self._news.ring()

    def end_statement(self) -> None:
        self.is_running = False
        self._news.ring()

    def await_news(self, timeout: float) -> None:
        """A notice, or the end of its statement."""
        self._news.wait(timeout, unless=lambda: self.notices or not self.is_running)

    def notice_of(self, edge: DeadlockEdge) -> WaitNotice | None:
        """Its own word on its part in a deadlock, which the victim's error tells little of."""
        subject = (edge.mode, edge.tag, edge.tag.transaction)
        own = reversed(self.notices if edge.waiter == self.id else [])
        return next((each for each in own if each.subject == subject), None)

    def notice_on(self, token: str) -> WaitNotice | None:
        """None until the notice for this very wait has come, which shows that its check passed."""
        latest = (each for each in self.notices[-1:] if each.news in ("still", "avoided"))
        return next((each for each in latest if token in each.text), None)

    def number_of(self, token: str) -> tuple[int, int]:
        """Tells this wait from its earlier ones, and is the same before its notice as after."""
        return self._statements, len(self.notices) - bool(self.notice_on(token))
