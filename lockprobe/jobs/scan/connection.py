"""Passes on one connection of the suite, and records its transactions."""

import re
from collections import Counter, deque
from collections.abc import Callable, Hashable
from dataclasses import replace

from lockprobe.engines.protocol import Reply
from lockprobe.engines.relay import Relay
from lockprobe.engines.suites import SuiteHost
from lockprobe.jobs.scan.cutting import ByHooks, ByWire, Keep
from lockprobe.jobs.scan.states import Database, View, is_work
from lockprobe.jobs.scan.transactions import RecordedTransaction, Sent
from lockprobe.model.names import EngineName, Isolation
from lockprobe.model.scenario import Location
from lockprobe.programs.hooks import is_test_file
from lockprobe.programs.notes import Note, Notes
from lockprobe.sql.drivers import is_housekeeping
from lockprobe.sql.statement import Statement, split_once

# For text in lower case, since a pattern that ignores case is many times slower.
_MAY_LOCK = re.compile(r"for(?<!\wfor)\s+(update|share|no|key)\b|share\s+mode\b")
_HAS_FROM = re.compile(r"from(?<!\wfrom)\b")
_NO_TABLES = ("pg_", "information_schema", "mysql", "dual")
_RELEASES = re.compile("unlock|release_")
_MOST_LEAD = 20
_MOST_ROWS = 200
# A test that writes in a loop would have its growing tables read again for each turn.
_MOST_REPEATS = 10
_BATCH = "it sends several statements in one query"
REPEATED = "its test had sent the like several times already"
_UNREAD = "its tables could not be read"
_UNDER_TABLE_LOCKS = "it is under a LOCK TABLES, which a replay's BEGIN would free"
NOT_THE_APPLICATIONS = "it is a fixture or a migration"


class RecordedConnection:
    def __init__(
        self,
        relay: Relay,
        engine: EngineName,
        host: SuiteHost,
        databases: Callable[[str], Database],
        notes: Notes,
        locate: Callable[[str], Location | None],
        keep: Keep,
    ) -> None:
        self._relay, self._engine, self._host = relay, engine, host
        self._databases, self._notes, self._locate = databases, notes, locate
        self._keep, self._ended = keep, deque[RecordedTransaction]()
        self._hooks, self._wire = ByHooks(self._ended.append), ByWire(self._ended.append)
        self._view: View | None = None
        self._is_view_current = False
        self._reads: deque[Sent] = deque(maxlen=_MOST_LEAD)
        self._named_locks: list[Sent] = []
        self._note: Note | None = None
        self._locks_tables = False
        self._repeats: Counter[Hashable] = Counter()

    def serve(self) -> None:
        try:
            while self._relay.receive():
                self._pass_one()
                self._hand_in()
        finally:
            self._end(commits=False)
            self._hand_in()
            if self._view:
                self._view.close()
            self._notes.forget(self._relay.backend.id)

    def _hand_in(self) -> None:
        """Once the client has its answer, as it then has work of its own to do."""
        while self._ended:
            self._keep(self._ended.popleft())

    @property
    def _lead(self) -> list[Sent]:
        return [*self._named_locks, *self._reads]

    def _pass_one(self) -> None:
        relay = self._relay
        self._take_note()
        held, was_open = split_once(relay.statement, self._engine), relay.in_transaction
        work = [head for head in held if not (head.is_framing or _is_idle(head))]
        writes = list(filter(_may_write, work))
        if work:
            sent = Sent(work[0], locks=bool(writes) or self._may_lock(relay.statement))
            places = self._before(sent, work, has_writes=bool(writes))
        # Another connection may go on as soon as the client has the answer, before it is read here.
        if self._view and (not was_open or any(map(_commits, held))):
            self._view.note(writes)
            self._view.publish()
        reply = relay.forward()
        if self._view:
            self._view.note(writes)
        if work:
            # Only now does a prepared statement have its values.
            bound = split_once(relay.statement, self._engine)
            sent.statement = bound[held.index(work[0]) if len(bound) == len(held) else -1]
            sent.reply, sent.last_id = _cut(reply), relay.last_id
            is_alone = not (was_open or relay.in_transaction or any(h.begins for h in held))
            self._after(sent, places, is_alone=is_alone)
        for head in held:
            if head.is_framing and (head.ends or not reply.error):
                self._frame(head)
        if not relay.in_transaction or any(head.commits_first for head in work):
            self._end(commits=not (reply.error and was_open))

    def _take_note(self) -> None:
        earlier, self._note = self._note, self._notes.latest(self._relay.backend.id)
        if earlier and self._note and earlier.call != self._note.call:
            self._reads.clear()
            if earlier.test != self._note.test:
                self._repeats.clear()

    def _may_lock(self, read: str) -> bool:
        is_strict = self._relay.isolation is Isolation.SERIALIZABLE
        reads_lock = is_strict and self._engine.traits.locks_latest_rows
        return reads_lock or bool(_MAY_LOCK.search(read.lower()))

    def _before(
        self, sent: Sent, work: list[Statement], *, has_writes: bool
    ) -> list[RecordedTransaction]:
        """The transactions that it is part of, each with the data that it began with."""
        note, is_ddl = self._note, not all(map(is_work, work))
        view = self._current_view() if sent.locks else None
        if note:
            sent.source = note.source
            if not note.call and has_writes:
                self._hooks.end(commits=True)
            places = self._hooks.place(note, self._lead) if note.call else []
        else:
            sent.source = None if is_ddl else self._locate(sent.sql)
            places = self._wire.place(self._lead)
        self._locks_tables |= work[0].verb == "LOCK" and work[0].commits_first
        for each in places:
            each.flaw = each.flaw or (
                NOT_THE_APPLICATIONS if is_ddl else _BATCH if work[1:] else None
            )
            each.flaw = each.flaw or (_UNDER_TABLE_LOCKS if self._locks_tables else None)
            if note and note.is_tests and sent.locks:
                each.doubt = "a test's own code sent a part of one transaction"
            if not note and has_writes and sent.source and is_test_file(sent.source.file):
                each.flaw = NOT_THE_APPLICATIONS
        if sent.locks and (new := [each for each in places if not (each.state or each.flaw)]):
            start = (
                new[0].origin,
                sent.source,
                Statement(sent.sql, sent.engine, most=8).fingerprint,
            )
            self._repeats[start] += bool(note and note.test)
            is_repeat = self._repeats[start] > _MOST_REPEATS
            state = view.state() if view and not is_repeat else None
            for each in new:
                each.state, each.flaw = state, None if state else REPEATED if is_repeat else _UNREAD
        return places

    def _after(self, sent: Sent, places: list[RecordedTransaction], *, is_alone: bool) -> None:
        for each in places:
            each.add(sent)
            each.level = self._relay.isolation
            each.is_explicit &= not is_alone
        if named := sent.named_lock:
            if _RELEASES.search(named):
                self._named_locks = self._named_locks[:-1]
            elif "xact" not in named:
                self._named_locks = [*self._named_locks[-_MOST_LEAD:], sent]
        elif sent.locks:
            self._reads.clear()
        elif places and not sent.reply.error:
            self._reads.append(sent)

    def _frame(self, head: Statement) -> None:
        sent = Sent(head)
        if head.ends:
            self._end(commits=head.commits)
        elif head.begins and self._engine.traits.ddl_commits:
            self._end(commits=True)
            self._locks_tables = False  # BEGIN frees the tables, as UNLOCK does.
        elif head.verb in ("SAVEPOINT", "RELEASE", "ROLLBACK"):
            if self._note:
                self._hooks.savepoint(sent, self._note, self._lead)
            else:
                self._wire.savepoint(sent, self._lead)
            if head.verb == "ROLLBACK" and self._view:
                self._view.undo_some()
        elif head.verb == "UNLOCK":
            self._locks_tables = False
        elif head.starts("SET (CONSTRAINTS|LOCAL (?!TRANSACTION))"):
            note = self._note
            if not note or note.call:
                for each in self._hooks.place(note, self._lead) if note else self._wire.place([]):
                    each.add(sent)

    def _end(self, *, commits: bool) -> None:
        self._hooks.end(commits=commits)
        self._wire.end(commits=commits)
        self._is_view_current = False
        if self._view:
            self._view.end(commits=commits)

    def _current_view(self) -> View | None:
        """A connection may move to another database between its transactions."""
        if not self._is_view_current and (name := self._relay.database()):
            self._is_view_current = True
            if self._view and self._view.name != name:
                self._view.close()
                self._view = None
            self._view = self._view or View(self._host, self._relay, name, self._databases(name))
        return self._view


def _may_write(statement: Statement) -> bool:
    if statement.verb == "SELECT":  # With no table, it is there to call a function.
        return not _HAS_FROM.search(statement.sql.lower())
    return statement.verb != "WITH" or statement.has("INSERT|UPDATE|DELETE|MERGE")


def _commits(head: Statement) -> bool:
    return head.commits or head.begins or head.commits_first


def _is_idle(head: Statement) -> bool:
    """A query of a table is not worth reading to its end, to see if it is a ping."""
    if head.verb in ("EXPLAIN", "ANALYZE", "VACUUM", "LISTEN", "NOTIFY", ""):
        return True
    if head.verb != "SELECT":
        return not head.is_dml and is_housekeeping(head)
    lower = head.sql.lower()
    may_be = not _HAS_FROM.search(lower) or any(name in lower for name in _NO_TABLES)
    return may_be and is_housekeeping(Statement(head.sql, head.engine))


def _cut(reply: Reply) -> Reply:
    if reply.rows is None or len(reply.rows) <= _MOST_ROWS:
        return reply
    left_out = reply.rows_left_out + len(reply.rows) - _MOST_ROWS
    return replace(reply, rows=reply.rows[:_MOST_ROWS], rows_left_out=left_out)
