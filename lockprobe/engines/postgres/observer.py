"""Who blocks whom on PostgreSQL: `pg_blocking_pids` names the session, `pg_locks` the lock."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import groupby, starmap

from lockprobe.engines.cycles import on_cycles
from lockprobe.engines.postgres.backend import PostgresBackend
from lockprobe.engines.postgres.connection import Connection
from lockprobe.engines.postgres.tags import ON_A_TRANSACTION, describe
from lockprobe.engines.protocol import OUTSIDER, Glance, PastWait, Record, TableUse, WaitEdge
from lockprobe.engines.queries import query_file
from lockprobe.logs.postgres.locks import MODES, conflict
from lockprobe.logs.postgres.messages import (
    Tag,
    WaitNotice,
    advisory_key,
    parse_context,
    parse_deadlock_detail,
)
from lockprobe.model.locks import SAFE_SNAPSHOT, Lock
from lockprobe.model.names import LockKind

BUFFER_PIN = "PostgreSQL does not say who holds a buffer pin; an open cursor is the usual holder."
_NOTICE_IS_DUE_WITHIN = 0.005
_LOCK_LINE = "%-8s %-14s %-25s %-8s %s"
_NO_LOCK_ROW = "PostgreSQL lists no lock for this wait, which may be a parallel worker's."


class PostgresObserver:
    first_poll = 0.00022

    def __init__(self, connection: Connection, *, checks_promptly: bool) -> None:
        self._connection = connection
        self._checks_promptly = checks_promptly
        self._last_glance: list[tuple[PostgresBackend, Record]] = []
        self._described: dict[Hashable, list[WaitEdge]] = {}
        self._is_heard = True
        """Every notice that was awaited since the glance has come. A wait's row may be in it."""

    def glance(self, backends: Sequence[PostgresBackend]) -> Glance:
        running = {each.id: each for each in backends if each.is_running}
        states = self._connection.query(query_file("postgres/waiting"), [_array(running)])
        seen = self._last_glance = [(running[state.pid], state) for state in states]
        self._is_heard = True
        return Glance(
            frozenset(state.pid for state in states),
            repr(states),
            is_checked=lambda: self._is_heard,
            is_told=lambda: all(starmap(self._await_notice, seen)),
        )

    def edges(self, backends: Sequence[PostgresBackend]) -> list[WaitEdge]:
        """A wait is described once, however many steps it outlasts."""
        locks = cache(lambda: self._locks(backends))
        known, self._described, found = self._described, {}, []
        for backend, state in self._last_glance:
            wait = (repr(state), backend, backend.number_of(state.token))
            edges = known.get(wait) if backend.notices else None
            edges = edges or list(self._edges_of(backend, state, locks(), backends))
            if self._is_heard:
                self._described[wait] = edges
            found += edges
        return found

    def will_break(self, cycle: Sequence[WaitEdge]) -> bool:
        return bool(on_cycles([each for each in cycle if each.lock.name != SAFE_SNAPSHOT]))

    def past_waits(
        self, backend: PostgresBackend, backends: Sequence[PostgresBackend], *, granted: bool
    ) -> list[PastWait]:
        found = []
        for _, run in groupby(backend.notices, lambda each: each.subject):
            first, *later = run
            gave_up = not (later and later[-1].news == "acquired")
            if gave_up or granted:
                # If it never got the lock, or jumped the queue for it, the holders are still there.
                is_unchanged = gave_up or first.news == "avoided"
                rows = _in_the_way(first, self._locks(backends), backend) if is_unchanged else []
                edges = self._told_edges(backend, first, rows, backends)
                found += [PastWait(edge, gave_up) for edge in edges]
        return found

    def tables(self, backend: PostgresBackend) -> list[TableUse]:
        rows = self._connection.query(query_file("postgres/table_uses"), [backend.id])
        return [TableUse(*row) for row in rows]

    def deadlock(
        self, victim: PostgresBackend, backends: Sequence[PostgresBackend]
    ) -> list[WaitEdge]:
        edges = []
        for edge in parse_deadlock_detail(victim.error_detail):
            told = (notice.context for each in backends if (notice := each.notice_of(edge)))
            is_own = edge.waiter == victim.id
            context = parse_context(victim.error_context) if is_own else next(told, None)
            lock = describe(self._connection, edge.tag, context)
            # A row's mode is not that of the wait on its holder's transaction.
            mode = None if lock.kind is LockKind.ROW else edge.mode
            lock = replace(lock, wanted_mode=mode, evidence=edge.text)
            edges.append(WaitEdge(edge.waiter, lock, edge.blocker))
        return edges

    def locate(self, edge: WaitEdge, backends: Sequence[PostgresBackend]) -> Lock:
        return edge.lock

    def _await_notice(self, backend: PostgresBackend, state: Record) -> bool:
        if self._is_heard and self._checks_promptly and state.blockers and backend.gets_notices:
            backend.await_news(_NOTICE_IS_DUE_WITHIN)
            self._is_heard = backend.notice_on(state.token) is not None
        return self._is_heard

    def _locks(self, backends: Sequence[PostgresBackend]) -> list[Record]:
        pids = _array(each.id for each in backends)
        return self._connection.query(query_file("postgres/locks"), [pids])

    def _told_edges(
        self,
        backend: PostgresBackend,
        notice: WaitNotice,
        rows: list[Record],
        backends: Sequence[PostgresBackend],
    ) -> Iterator[WaitEdge]:
        lock = describe(self._connection, notice.tag, notice.context)
        # A row's mode is not that of the wait on its holder's transaction.
        on_row = lock.kind is LockKind.ROW and notice.tag.locktype != "tuple"
        lock = replace(lock, wanted_mode=None if on_row else notice.mode, evidence=notice.text)
        for row in rows:
            queued = notice.tag.locktype == "tuple" or not row.granted
            held = replace(lock, held_mode=None if on_row else row.mode, queued=queued)
            yield _held_by(WaitEdge(backend.id, held), row, backends)
        if not rows:
            yield WaitEdge(
                backend.id, lock, suspects=frozenset(each.id for each in backends) - {backend.id}
            )

    def _edges_of(
        self,
        backend: PostgresBackend,
        state: Record,
        locks: list[Record],
        backends: Sequence[PostgresBackend],
    ) -> Iterator[WaitEdge]:
        if state.pinned:
            yield WaitEdge(backend.id, Lock(LockKind.TABLE), blind_spot=BUFFER_PIN)
        for blocker in state.snapshot_blockers:
            yield WaitEdge(backend.id, Lock(LockKind.TRANSACTION, name=SAFE_SNAPSHOT), blocker)
        if not state.blockers:
            return
        own = [row for row in locks if row.pid == backend.id]
        wanted = next((row for row in own if not row.granted), None)
        if wanted is None:
            yield WaitEdge(backend.id, Lock(LockKind.TABLE), blind_spot=_NO_LOCK_ROW)
            return
        subject = subject_of(wanted, own)
        if subject.locktype in ON_A_TRANSACTION:
            self._await_notice(backend, state)
        notice = backend.notice_on(state.token)
        lock = describe(self._connection, tag_of(subject), notice.context if notice else None)
        for blocker in dict.fromkeys(state.blockers):
            # The server calls any prepared transaction 0.
            theirs = [row for row in locks if (row.pid or 0) == blocker and row.tag == wanted.tag]
            described = replace(
                with_modes(lock, wanted, subject, theirs),
                evidence=_evidence([row for row in locks if row.pid in (backend.id, blocker)]),
            )
            if blocker:
                yield WaitEdge(backend.id, described, blocker)
                continue
            holders = [row for row in theirs if conflict(wanted.mode, row.mode)]
            yield from (_held_by(WaitEdge(backend.id, described), row, backends) for row in holders)


def subject_of(wanted: Record, own: list[Record]) -> Record:
    """The first in line for a row waits on the holder's transaction id.

    Only the tuple lock that keeps its place in line names the row.
    """
    place = next((row for row in own if row.locktype == "tuple" and row.granted), None)
    return place if place and wanted.locktype == "transactionid" else wanted


def with_modes(lock: Lock, wanted: Record, subject: Record, theirs: list[Record]) -> Lock:
    """`theirs` are the blocker's rows of `pg_locks` on the thing that is wanted."""
    held = [row for row in theirs if row.granted and conflict(wanted.mode, row.mode)]
    modes = sorted((row.mode for row in held or theirs), key=MODES.index)
    # A row's holder keeps its mode in the row itself, where no view shows it.
    on_row = lock.kind is LockKind.ROW and wanted.locktype != "tuple"
    return replace(
        lock,
        wanted_mode=None if on_row and subject is wanted else subject.mode,
        held_mode=modes[-1] if modes and not on_row else None,
        queued=wanted.locktype == "tuple" or (bool(theirs) and not held),
    )


def _in_the_way(notice: WaitNotice, locks: list[Record], waiter: PostgresBackend) -> list[Record]:
    """The holders, or else those in the queue."""
    rows = [
        row
        for row in locks
        if row.pid != waiter.id and conflict(notice.mode, row.mode)
        if tag_of(row) == notice.tag and row.transaction == notice.tag.transaction
        if notice.tag.locktype != "object"
    ]
    return [row for row in rows if row.granted] or rows


def _held_by(edge: WaitEdge, row: Record, backends: Sequence[PostgresBackend]) -> WaitEdge:
    if row.pid:
        return replace(edge, blocker=row.pid)
    owners = ((each.id, id) for each in backends for id in each.prepared if id in row.prepared)
    blocker, prepared = next(owners, (OUTSIDER, None))
    return replace(edge, blocker=blocker, prepared=prepared)


def _array(pids: Iterable[int]) -> str:
    """psycopg is slow to write a list."""
    return f"{{{','.join(map(str, pids))}}}"


def tag_of(row: Record) -> Tag:
    key = advisory_key(row.classid, row.objid, row.objsubid) if row.locktype == "advisory" else None
    return Tag(row.locktype, row.relation, row.ctid, key)


def _evidence(rows: list[Record]) -> str:
    lines = ["pg_locks:", _LOCK_LINE % ("pid", "locktype", "mode", "granted", "on")]
    for row in rows:
        named = (row.relation_name, row.ctid, row.transaction, row.classid, row.objid, row.objsubid)
        target = " ".join([str(part) for part in named if part is not None])
        lines.append(_LOCK_LINE % (row.pid, row.locktype, row.mode, row.granted, target))
    return "\n".join(lines)
