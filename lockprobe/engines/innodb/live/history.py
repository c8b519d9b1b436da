"""The statements that `performance_schema` keeps: each connection's last ten, and the digests."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from lockprobe.engines.innodb.connection import Connection, quoted
from lockprobe.engines.innodb.instruments import missing_table
from lockprobe.engines.protocol import Record
from lockprobe.model.names import EngineName
from lockprobe.sql.statement import Statement

_CONSUMERS = (
    "global_instrumentation",
    "thread_instrumentation",
    "events_statements_current",
    "events_statements_history",
)
_BEGINS = {"begin", "xa_start"}
# Anything else may have ended a transaction: COMMIT, DDL, LOCK TABLES, a connection's reset.
_STAYS_IN_TRANSACTION = re.compile(
    r"(select|insert|replace|update|delete|show|load|do|call|execute|prepare|dealloc|stmt|signal"
    r"|savepoint|release_savepoint|rollback_to_savepoint|xa_end|xa_prepare|set_option|change_db"
    r"|error|ping|fetch|close stmt|reset stmt|long data|init db|bulk_execute)(_\w+)?"
)
_DEADLOCK = 1213
_LOCKING = "^(INSERT|REPLACE|UPDATE|DELETE) |FOR UPDATE|FOR SHARE|IN SHARE MODE"
_MOST_DIGESTS = 8


@dataclass(frozen=True)
class Recent:
    """A connection's ended statements since the last that may have ended a transaction."""

    statements: tuple[tuple[int, str], ...] = ()
    """Each with its event id, oldest first."""
    has_begin: bool = False
    """They start with the transaction, which is thus open. Otherwise they may be in autocommit."""
    is_whole: bool = False
    """The history reaches back to their start."""
    age: float | None = None
    """Of its open transaction, where the server instruments transactions."""


class History:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._enabled: set[str] = set()
        self._obstacle = missing_table(connection, "events_statements_history")
        self._obstacle = self._obstacle or missing_table(connection, "setup_consumers")
        self.refresh()

    def refresh(self) -> None:
        """Consumers can be turned on while the server runs, and so in answer to our own advice."""
        if not self._obstacle:
            rows = self._connection.query(
                "SELECT NAME FROM performance_schema.setup_consumers WHERE ENABLED = 'YES'"
            )
            self._enabled = {row.name for row in rows}

    @property
    def needed(self) -> str | None:
        """What it would take for the server to keep each connection's statements."""
        if self._obstacle and self._obstacle.startswith("GRANT"):
            return self._obstacle
        if self._obstacle:
            options = (f"performance-schema-consumer-{name}=ON" for name in _CONSUMERS[2:])
            return f"performance_schema=ON, {' and '.join(options)} in the server's configuration"
        off = ", ".join(f"'{name}'" for name in _CONSUMERS if name not in self._enabled)
        turn_on = "UPDATE performance_schema.setup_consumers SET ENABLED = 'YES'"
        return f"{turn_on} WHERE NAME IN ({off})" if off else None

    def recent(self, connections: Collection[int]) -> dict[int, Recent]:
        if self.needed or not connections:
            return {}
        ids = tuple(connections)
        events = defaultdict(list)
        for event in self._connection.query(
            "SELECT t.PROCESSLIST_ID AS id, h.EVENT_ID, h.END_EVENT_ID, h.EVENT_NAME, h.SQL_TEXT,"
            " h.MYSQL_ERRNO FROM performance_schema.threads AS t"
            " JOIN performance_schema.events_statements_history AS h USING (THREAD_ID)"
            " WHERE t.PROCESSLIST_ID IN %s ORDER BY h.EVENT_ID",
            [ids],
        ):
            events[event.id].append(event)
        transactions = self._open_transactions(ids)
        return {
            id: _within(transactions[id], events[id]) if id in transactions else _run(events[id])
            for id in ids
        }

    def locking_digests(self, database: str | None, table: str, seconds: float) -> tuple[str, ...]:
        """The kinds of statement with which anyone has locked rows of this table of late."""
        if "statements_digest" not in self._enabled:
            return ()
        rows = self._connection.query(
            "SELECT DIGEST_TEXT AS text FROM performance_schema.events_statements_summary_by_digest"
            " WHERE SCHEMA_NAME <=> %s AND LAST_SEEN >= NOW() - INTERVAL %s SECOND"
            " AND LOCATE(%s, DIGEST_TEXT) AND DIGEST_TEXT REGEXP %s ORDER BY COUNT_STAR LIMIT %s",
            # Both the age and LAST_SEEN are cut to whole seconds.
            [database, int(seconds) + 3, quoted(table), _LOCKING, _MOST_DIGESTS],
        )
        return tuple(row.text.strip() for row in rows)

    def _open_transactions(self, ids: tuple[int, ...]) -> dict[int, Record]:
        if "events_transactions_current" not in self._enabled:
            return {}
        rows = self._connection.query(
            "SELECT t.PROCESSLIST_ID AS id, x.EVENT_ID, x.TIMER_WAIT AS picoseconds"
            " FROM performance_schema.threads AS t"
            " JOIN performance_schema.events_transactions_current AS x USING (THREAD_ID)"
            " WHERE t.PROCESSLIST_ID IN %s AND x.STATE = 'ACTIVE'",
            [ids],
        )
        return {row.id: row for row in rows}


def _within(transaction: Record, events: Sequence[Record]) -> Recent:
    """A thread numbers all its events in one series, its transactions among its statements."""
    own = [event for event in events if (event.end_event_id or 0) >= transaction.event_id]
    is_whole = not events or events[0].event_id <= transaction.event_id
    age = None if transaction.picoseconds is None else round(transaction.picoseconds / 1e12, 3)
    return Recent(_texts(own), has_begin=True, is_whole=is_whole, age=age)


def _run(events: Sequence[Record]) -> Recent:
    """With no transaction instrument, the statements themselves must show where it began."""
    for at in reversed(range(len(events))):
        event = events[at]
        name = event.event_name.rpartition("/")[2].lower()
        if name in _BEGINS and not event.mysql_errno:
            return Recent(_texts(events[at:]), has_begin=True, is_whole=True)
        if name == "lock_tables" and not event.mysql_errno:
            return Recent(_texts(events[at:]), is_whole=True)
        if (
            not (_STAYS_IN_TRANSACTION.fullmatch(name) or "/sp/" in event.event_name)
            or Statement(event.sql_text or "", EngineName.MYSQL).has("^COMMIT|^SET .*AUTOCOMMIT")
            or event.mysql_errno == _DEADLOCK
        ):
            return Recent(_texts(events[at + 1 :]), is_whole=True)
    return Recent(_texts(events), is_whole=bool(events) and events[0].event_id == 1)


def _texts(events: Sequence[Record]) -> tuple[tuple[int, str], ...]:
    return tuple(
        (event.event_id, event.sql_text)
        for event in events
        if event.sql_text and not event.event_name.endswith("/Prepare")
    )
