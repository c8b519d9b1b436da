"""The state of a client's transaction. Between two Syncs the server does not give it."""

from lockprobe.engines.postgres.wire.answer import Answer
from lockprobe.sql.statement import Statement

# These commit at once, or refuse to run, even with no Sync after them.
_STANDS_ALONE = (
    r"VACUUM |DISCARD ALL |ALTER SYSTEM |(CREATE|DROP) (DATABASE|TABLESPACE) "
    r"|(CREATE|DROP|REINDEX) .*CONCURRENTLY "
)


class Transaction:
    def __init__(self) -> None:
        self.is_open = False
        self.has_failed = False
        self.is_implicit = False
        """No BEGIN began it. It is what the statements up to the next Sync share."""
        self.is_synchronized = True
        self.is_skipping = False
        """After an error, the server passes over every message up to the next Sync."""

    @property
    def can_answer(self) -> bool:
        return self.is_synchronized and not self.has_failed

    def would_begin(self, statement: Statement) -> bool:
        """Whether it begins an implicit transaction, if no Sync comes with it."""
        is_apart = statement.controls_transaction or statement.starts(_STANDS_ALONE)
        return not (self.is_open or is_apart)

    def begin_implicitly(self) -> None:
        self.is_open = self.is_implicit = True

    def follow(self, answer: Answer, statement: Statement | None = None) -> None:
        """`statement` is the one that was run, if any."""
        self.is_synchronized = answer.status is not None
        self.is_skipping = not self.is_synchronized and (
            self.is_skipping or bool(answer.done.error)
        )
        if self.is_synchronized:
            self.is_open, self.has_failed = answer.status != b"I", answer.status == b"E"
            self.is_implicit = False
        elif statement and statement.ends:
            self.is_open = statement.chains and not answer.done.error
            self.has_failed = self.is_implicit = False
        elif answer.done.error:
            self.has_failed = self.is_open
        elif statement and statement.controls_transaction:
            self.is_open, self.has_failed, self.is_implicit = True, False, False
