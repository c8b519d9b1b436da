"""Whether a play's waits are those of the log."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

from lockprobe.diagnosis import locks
from lockprobe.jobs.reproduce.parties import PlayedParty
from lockprobe.model.locks import UNIQUE_KEY, Lock
from lockprobe.model.names import LockKind, Outcome
from lockprobe.model.traits import Traits
from lockprobe.runner.stepping.standing import standing_cycles
from lockprobe.runner.stepping.trace import Trace

_FILLERS = {"LOCKS", "REC", "BUT", "BEFORE"}


def is_like(logged: Lock, seen: Lock) -> bool:
    """It is of the same kind, and on the same table and index, as far as both are known."""
    is_vague = LockKind.TRANSACTION in (logged.kind, seen.kind) and not (logged.name and seen.name)
    kinds = {logged.kind, seen.kind}
    if len(kinds) > 1 and not (is_vague and kinds == {LockKind.ROW, LockKind.TRANSACTION}):
        return False
    if logged.name == UNIQUE_KEY and logged.table == seen.index:
        return True  # PostgreSQL logs the index as the relation.
    tables = (each.table and each.table.rpartition(".")[2] for each in (logged, seen))
    return _agree(*tables) and _agree(logged.index, seen.index)


def mode_differences(party: PlayedParty, seen: Lock, traits: Traits) -> Iterator[str]:
    logged = party.lock
    for who, old, new in (
        (f"{party.session} wants", logged.wanted_mode, seen.wanted_mode),
        (f"{party.blocker} holds", logged.held_mode, seen.held_mode),
    ):
        if old and new and not _modes_agree(old, new, seen.kind, traits):
            yield f"{who} mode {new}, and in the log {old}."
    if logged.held_mode and logged.queued != seen.queued:
        does, did = ("only waits for", "holds") if seen.queued else ("holds", "only waits for")
        yield f"{party.blocker} {does} the lock on {locks.place(seen)}, which in the log it {did}."


def cycle_in(trace: Trace, parties: Sequence[PlayedParty]) -> dict[str, Lock] | None:
    """By session, what each party waited for, if they deadlocked as in the log."""
    cycles = [each.cycle for each in trace if each.error_kind is Outcome.DEADLOCK]
    for cycle in (*cycles, *standing_cycles(trace).values()):
        found = {
            party.session: wait.lock
            for party in parties
            for wait in cycle
            if (wait.waiter.session, wait.blocker) == (party.session, party.blocker)
            if wait.waiter.name and is_like(party.lock, wait.lock)
        }
        if len(found) == len(parties):
            return found
    return None


def differences(
    parties: Sequence[PlayedParty], seen: Mapping[str, Lock], traits: Traits
) -> Iterator[str]:
    for party in parties:
        yield from mode_differences(party, seen[party.session], traits)
    for one, other in combinations(parties, 2):
        logged = _is_same(one.lock, other.lock)
        played = _is_same(*map(seen.__getitem__, (one.session, other.session)))
        if None not in (logged, played) and logged != played:
            where = (
                "one place, and in the log at two"
                if played
                else "two places, and in the log at one"
            )
            yield f"{one.session} and {other.session} wait at {where}."


def _agree(one: str | None, other: str | None) -> bool:
    return not (one and other) or one.lower() == other.lower()


def _modes_agree(logged: str, seen: str, kind: LockKind, traits: Traits) -> bool:
    """A log has `X locks rec but not gap` where a live table has `X,REC_NOT_GAP`."""
    if kind is LockKind.GAP:  # The rest of its mode tells only whether a row follows the gap.
        return locks.is_shared(logged) == locks.is_shared(seen)
    one, other = (set(re.findall("[A-Z]+", mode.upper())) - _FILLERS for mode in (logged, seen))
    is_vague = not traits.modes_show_gaps and len(other) == 1
    return other <= one if is_vague else one == other


def _is_same(one: Lock, other: Lock) -> bool | None:
    """None if it cannot be told."""
    if one.kind is not other.kind or one.kind is LockKind.GAP:
        return None
    if one.kind is LockKind.ROW:
        is_known = one.position and other.position and one.table and other.table
        return (one.subject, one.position) == (other.subject, other.position) if is_known else None
    return None if one.kind is LockKind.TRANSACTION else one.subject == other.subject
