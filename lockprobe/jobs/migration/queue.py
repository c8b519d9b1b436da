"""Makes a statement wait for an open transaction, and sees what piles up behind it."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import partial

from lockprobe.engines.inspection import Held, rows_of
from lockprobe.engines.protocol import Reply
from lockprobe.jobs.migration.probes import Prober, Probing
from lockprobe.model.locks import Lock
from lockprobe.model.tables import Table

MIGRATION = "migration"
ONLOOKER = "onlooker"
_EXAMINER = "examiner"


@dataclass
class Queue:
    waits: list[Lock] = field(default_factory=list)
    """What the statement waited for, in order."""
    locks: list[Held] = field(default_factory=list)
    probing: Probing = field(default_factory=Probing)
    behind_lasting_locks: Probing = field(default_factory=Probing)
    """The part that waited for a lock which the statement keeps while it works."""
    ends_by_itself: bool = False


def run_behind_a_transaction(
    prober: Prober, work: Callable[[], Reply], locked: Collection[str], *, may_give_up: bool
) -> tuple[Reply, Queue]:
    """Runs the statement to its end. `locked` are the tables that the migration holds already.

    A statement waits for one table at a time. So that each wait is seen, a new transaction takes
    over all the other tables before the last one lets go.
    """
    sessions, inspector, queue = prober.sessions, prober.inspector, Queue()

    def open_transaction() -> str:
        name = f"open transaction {len(queue.waits)}"
        inspector.use(sessions.asker(name), prober.catalog.live, queue.locks)
        return name

    holder, session = open_transaction(), sessions.open(MIGRATION)
    sessions.send(MIGRATION, work)
    while blocks := sessions.settle(MIGRATION):
        lock = blocks[0].lock
        is_repeat = any(_same_wait(lock, each) for each in queue.waits)
        queue.waits.append(lock)
        queue.locks += inspector.locks(sessions.asker(ONLOOKER), session.backend.id) or _wanted(
            lock
        )
        probes = prober.choose([*locked, *(held.table for held in queue.locks)])
        lasts = inspector.lasts(lock.wanted_mode)
        known = queue.behind_lasting_locks if lasts else queue.probing
        found = prober.attempt(probes, skip=known.stopped)
        queue.probing |= found
        if lasts:
            queue.behind_lasting_locks |= found
        if may_give_up and found.stopped:
            first = next(probe for probe in probes if probe.name in found.stopped)
            queue.ends_by_itself = prober.gets_through(first)
        if is_repeat or may_give_up:
            break
        successor = open_transaction()
        sessions.dismiss(holder)
        holder = successor
    sessions.dismiss(holder)
    return sessions.finish(MIGRATION), queue


@dataclass(frozen=True)
class WaitingExaminer:
    prober: Prober

    def wanted_mode(self, sql: str, table: Table, settings: str) -> str | None:
        sessions = self.prober.sessions
        with sessions.visitor("open transaction") as holder, sessions.visitor(_EXAMINER) as ask:
            self.prober.inspector.use(holder, [table], ())
            rows_of(ask, settings)
            sessions.send(_EXAMINER, partial(sessions.open(_EXAMINER).execute, sql))
            if blocks := sessions.settle(_EXAMINER):
                return blocks[0].lock.wanted_mode or ""
            # With no wait and no error it had nothing to do: IF NOT EXISTS, say.
            return None if sessions.finish(_EXAMINER).error else ""


def _wanted(lock: Lock) -> list[Held]:
    return [Held(lock.table, lock.wanted_mode)] if lock.table and lock.wanted_mode else []


def _same_wait(one: Lock, other: Lock) -> bool:
    return (one.subject, one.wanted_mode) == (other.subject, other.wanted_mode)
