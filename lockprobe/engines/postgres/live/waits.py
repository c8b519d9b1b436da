"""Who blocks whom, in every database of the server.

A prepared transaction has no process, and goes by its transaction id with a minus sign.
"""

from collections.abc import Iterator
from functools import cache, partial

from lockprobe.engines.postgres.connection import Connection
from lockprobe.engines.postgres.observer import BUFFER_PIN, subject_of, tag_of, with_modes
from lockprobe.engines.postgres.tags import describe_from_catalog
from lockprobe.engines.protocol import Record, WaitEdge
from lockprobe.engines.queries import query_file
from lockprobe.logs.postgres.locks import conflict
from lockprobe.model.locks import SAFE_SNAPSHOT, Lock
from lockprobe.model.names import LockKind
from lockprobe.model.relations import grouped

_PREPARED = 0
"""What `pg_blocking_pids` says for any prepared transaction."""
_NO_ROW = "PostgreSQL does not say which row or unique key of that transaction is wanted."
_ELSEWHERE = (
    "The table is in another database than the URL's, so only its oid is known."
    " A URL for that database would show its name."
)
_WHICH_PREPARED = "The blocker is a prepared transaction; pg_prepared_xacts lists them."


class LockWaits:
    """The waits that `pg_locks` lists, at one moment."""

    def __init__(self, connection: Connection) -> None:
        self._describe = cache(partial(describe_from_catalog, connection))
        rows = connection.query(query_file("postgres/live/contended"), [])
        self._by_pid = grouped((row.pid, row) for row in rows)
        self._by_tag = grouped((row.tag, row) for row in rows)
        self.requests = [row for row in rows if row.blockers]

    def edges(self) -> list[WaitEdge]:
        return [edge for wanted in self.requests for edge in self._edges_of(wanted)]

    def _edges_of(self, wanted: Record) -> Iterator[WaitEdge]:
        subject = subject_of(wanted, self._by_pid[wanted.pid])
        lock = self._describe(tag_of(subject), subject.other_database)
        unknown = None
        if subject.locktype in ("transactionid", "spectoken"):
            unknown = _NO_ROW
        elif subject.relation and subject.other_database:
            unknown = _ELSEWHERE
        blockers = self._blockers(wanted)
        for blocker in blockers:
            theirs = [row for row in self._by_pid.get(blocker, ()) if row.tag == wanted.tag]
            described = with_modes(lock, wanted, subject, theirs)
            yield WaitEdge(wanted.pid, described, blocker, blind_spot=unknown)
        if not blockers:
            yield WaitEdge(wanted.pid, lock, blind_spot=_WHICH_PREPARED)

    def _blockers(self, wanted: Record) -> list[int]:
        named = dict.fromkeys(wanted.blockers)
        holders = [
            row.pid
            for row in self._by_tag[wanted.tag]
            if row.granted and row.pid and conflict(wanted.mode, row.mode)
        ]
        prepared = [pid for pid in holders if pid < 0 and _PREPARED in named]
        processes = [pid for pid in named if pid != _PREPARED]
        # The server names the whole line for a row, of which the head is enough.
        if wanted.locktype == "tuple":
            return [pid for pid in processes if pid in holders] or processes
        return [*processes, *dict.fromkeys(prepared)]


def unlisted_waits(connection: Connection, backend: Record) -> Iterator[WaitEdge]:
    """Those that only a backend's wait event reveals."""
    if backend.wait_event_type == "BufferPin":
        yield WaitEdge(backend.pid, Lock(LockKind.TABLE), blind_spot=BUFFER_PIN)
    elif backend.wait_event == "SafeSnapshot":
        query = "SELECT unnest(pg_safe_snapshot_blocking_pids(%s::int)) AS pid"
        for blocker in connection.query(query, [backend.pid]):
            lock = Lock(LockKind.TRANSACTION, name=SAFE_SNAPSHOT)
            unknown = None if blocker.pid else _WHICH_PREPARED
            yield WaitEdge(backend.pid, lock, blocker.pid or None, blind_spot=unknown)
