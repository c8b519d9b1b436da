"""Works out who waits for whom in a list of locks, granted and not.

The list may have been filtered, by row or by column, so what is missing from it proves nothing.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace

from lockprobe.model.incidents import Participant
from lockprobe.model.locks import Lock
from lockprobe.model.relations import grouped

MOST_NAMED = 20


@dataclass(frozen=True)
class ListedLock:
    owner: Participant
    lock: Lock
    mode: str
    is_granted: bool
    target: Hashable
    is_exact: bool
    """The table has the columns that tell its target, and its owner, from any other."""
    since: str = ""
    """When its wait began."""


Stops = Callable[[ListedLock, ListedLock], bool]


def parties_of(locks: Sequence[ListedLock], stops: Stops) -> list[Participant]:
    """`stops` says whether the second would have to wait for the first, on one target."""
    by_target = grouped((each.target, each) for each in locks)
    parties = {each.owner.id: each.owner for each in locks}
    for wanted in [each for each in locks if not each.is_granted][:1_000]:
        others = [each for each in by_target[wanted.target] if each.owner.id != wanted.owner.id]
        parties[wanted.owner.id] = _waiter(wanted, others, stops)
    return list(parties.values())


def _waiter(wanted: ListedLock, others: list[ListedLock], stops: Stops) -> Participant:
    waiter = replace(wanted.owner, waits_for=wanted.lock)
    conflicting = [each for each in others if stops(each, wanted)]
    certain = [each for each in conflicting if each.is_granted]
    if not certain and all(each.since for each in (wanted, *conflicting)):
        certain = [each for each in conflicting if each.since < wanted.since]
    elif not certain and len(conflicting) == 1 and any(each.is_granted for each in others):
        certain = conflicting  # The holders are listed, and none of them is in its way.
    if not (certain and wanted.is_exact):
        return replace(waiter, suspects=_ids(certain or conflicting))
    held_mode = certain[0].mode if wanted.lock.wanted_mode else None
    queued = wanted.lock.queued or not certain[0].is_granted
    lock = replace(wanted.lock, held_mode=held_mode, queued=queued)
    return replace(waiter, waits_for=lock, blocked_by=_ids(certain))


def _ids(locks: list[ListedLock]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(each.owner.id for each in locks))[:MOST_NAMED]
