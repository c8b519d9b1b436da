"""Finds the waits in the transaction list of an InnoDB status.

The list names no blocker. One is named here only where its lock is printed, or where nobody else
can have it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from zlib import crc32

from lockprobe.logs.innodb.participants import engine_of, id_of, participant
from lockprobe.logs.innodb.records import LockReader, Schema
from lockprobe.logs.innodb.sections import StatusSection
from lockprobe.logs.innodb.status import parse_list
from lockprobe.logs.innodb.transaction import THREAD, InnodbLock, Transaction
from lockprobe.model.incidents import Incident, IncidentKind, Participant
from lockprobe.model.locks import Lock
from lockprobe.model.names import EngineName, LockKind
from lockprobe.model.relations import grouped
from lockprobe.model.scenario import Location

_MOST_NAMED = 10
_EARLIER = "The status does not show the earlier statement that took the lock."
_ELIMINATED = "The holder's lock is not printed, but no other transaction has such a lock."
_UNPRINTED = (
    "The status does not show who holds this lock. With innodb_status_output_locks=ON it lists"
    " each transaction's first ten locks."
)
_READERS_HIDDEN = "MySQL leaves out transactions that have only shared locks."
_PARTIAL = "The list of transactions is not whole, so the holder may be missing from it."
_METADATA = "The status shows neither the table nor the holder of a metadata lock."


@dataclass(frozen=True)
class _Blame:
    blockers: tuple[Transaction, ...] = ()
    held: InnodbLock | None = None
    suspects: tuple[Transaction, ...] = ()
    indirect: bool = False
    notes: tuple[str, ...] = ()


class TransactionList:
    def __init__(self, section: StatusSection, file: str, schema: Schema | None) -> None:
        self._section, self._file, self._schema = section, file, schema
        self._engine = engine_of(section.text)
        self._all = [each for each in parse_list(section.text) if each.id]
        held = ((each, lock) for each in self._all for lock in each.holds if not lock.waiting)
        self._granted = grouped((lock.place, (each, lock)) for each, lock in held)
        # The count of row locks includes the one that is waited for.
        self._with_rows = [each for each in self._all if each.row_locks > _waits_for_row(each)]
        self._with_any = [each for each in self._all if each.lock_structs > bool(each.waits_for)]
        self._row_waiters = sum(map(_waits_for_row, self._all))

    def incidents(self) -> Iterator[Incident]:
        """One for each waiter, with those that it is behind."""
        for each in self._all:
            if each.waits_for or _waits_for_metadata(each):
                yield self._incident(each)

    def _incident(self, first: Transaction) -> Incident:
        chain, blames = [first], {}
        for each in chain:
            blames[each.id] = blame = self._blame(each)
            if len(chain) < 3 * _MOST_NAMED:
                chain += [other for other in blame.blockers if other not in chain]
            else:
                blames[each.id] = _Blame()
        suspects = (other for blame in blames.values() for other in blame.suspects)
        members = list({each.id: each for each in (*chain, *suspects)}.values())
        reader = LockReader(self._schema, members)
        wanted = [each.waits_for for each in chain if each.waits_for]
        found = tuple(_member(each, blames.get(each.id), reader, wanted) for each in members)
        notes = [note for blame in blames.values() for note in blame.notes]
        lock, statement = found[0].waits_for, crc32(ascii(first.query).encode())
        return Incident(
            IncidentKind.WAIT,
            self._engine,
            found,
            self._section.time,
            source=Location(self._file, self._section.line),
            raw="\n".join(each.text[:20_000] for each in members),
            not_shown=tuple(dict.fromkeys([*notes, *reader.notes])),
            key=f"{first.id} {first.thread_id} {lock and lock.position} {statement}",
        )

    def _blame(self, waiter: Transaction) -> _Blame:
        wanted = waiter.waits_for
        if wanted is None:
            return _Blame(notes=(_METADATA,) if _waits_for_metadata(waiter) else ())
        shown = [
            (holder, lock)
            for holder, lock in self._granted.get(wanted.place, ())
            if holder is not waiter
            and (wanted.index is None or (lock.records and wanted.records))
            and lock.stops(wanted)
        ]
        if shown:
            holders = tuple({holder.id: holder for holder, _ in shown}.values())
            return _Blame(holders[:_MOST_NAMED], shown[0][1], notes=(_EARLIER,))
        candidates = self._with_rows if wanted.index else self._with_any
        others = [each for each in candidates if each is not waiter]
        may_hide = self._engine is EngineName.MYSQL and not wanted.mode.startswith("S")
        # A waiter that has locks of its own may be queued behind one that waits for those.
        is_queued = self._row_waiters > 1
        may_be_own = is_queued and any(each is waiter for each in candidates)
        if len(others) == 1 and self._section.is_whole and not may_hide and not may_be_own:
            return _Blame((others[0],), indirect=is_queued, notes=(_ELIMINATED, _EARLIER))
        oldest = sorted(others, key=lambda each: -(each.age or 0))[:_MOST_NAMED]
        notes = [_UNPRINTED]
        if len(others) > len(oldest):
            notes.append(f"Only the {_MOST_NAMED} oldest transactions with locks are listed here.")
        if may_hide:
            notes.append(_READERS_HIDDEN)
        if not self._section.is_whole:
            notes.append(_PARTIAL)
        return _Blame(suspects=tuple(oldest), notes=tuple(notes))


def _member(
    own: Transaction, blame: _Blame | None, reader: LockReader, wanted: list[InnodbLock]
) -> Participant:
    contended = [lock for lock in own.holds if any(map(lock.stops, wanted))]
    member = participant(own, reader, contended if blame else (), wanted)
    if blame and own.waits_for:
        return replace(
            member,
            waits_for=reader.wanted(own.waits_for, blame.held),
            blocked_by=tuple(map(id_of, blame.blockers)),
            suspects=tuple(map(id_of, blame.suspects)),
            indirect=blame.indirect,
            waited=own.waited,
        )
    if blame and _waits_for_metadata(own):
        return replace(member, waits_for=Lock(LockKind.METADATA))
    return member


def _waits_for_row(transaction: Transaction) -> bool:
    return bool(transaction.waits_for and transaction.waits_for.index)


def _waits_for_metadata(transaction: Transaction) -> bool:
    thread = THREAD.search(transaction.text)
    return bool(thread and thread[0].endswith(" metadata lock"))
