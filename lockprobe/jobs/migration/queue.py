"""Makes a statement wait for an open transaction, and sees what piles up behind it."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from lockprobe.engines.inspection import Held
from lockprobe.engines.protocol import Reply, Session
from lockprobe.jobs.migration.probes import Prober, Probing
from lockprobe.model.locks import Lock

MIGRATION = "migration"
ONLOOKER = "onlooker"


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
    prober: Prober, work: Callable[[Session], Reply], locked: Collection[str], *, may_give_up: bool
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
        asked = [(each.subject, each.wanted_mode) for each in queue.waits]
        is_repeat = (lock.subject, lock.wanted_mode) in asked
        queue.waits.append(lock)
        if listed := inspector.locks(sessions.asker(ONLOOKER), session.backend.id):
            queue.locks += listed
        elif lock.table and lock.wanted_mode:
            queue.locks.append(Held(lock.table, lock.wanted_mode))
        probes = prober.choose([*locked, *(held.table for held in queue.locks)])
        lasts = inspector.lasts(lock.wanted_mode)
        known = queue.behind_lasting_locks if lasts else queue.probing
        found = prober.attempt(probe for probe in probes if probe.name not in known.stopped)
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
