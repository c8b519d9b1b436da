"""A piece of an index, top to bottom in its own order: records, and the gaps between them."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from lockprobe.diagnosis.locks import place
from lockprobe.diagnosis.wording import listing
from lockprobe.model.locks import IndexEntry, Keys, Lock, Stretch
from lockprobe.model.names import LockKind

_UNNAMED = "held, or asked for first, by someone not named"
_MOST_NAMED = 3
_CONTEXT = 2
"""How many entries to show beyond the last that is known to be locked."""


class Shape(StrEnum):
    RECORD = "record"
    GAP = "gap"
    EDGE = "edge"
    """An end of the index, or of what is known of it."""


@dataclass(frozen=True)
class Slot:
    shape: Shape
    key: tuple[str, ...] = ()
    text: str = ""
    lock: str = ""
    """Who has locked it, and how. Empty means that it is not known, never that it is free."""
    queued: bool = False
    pointer: str = ""
    """Says who is stopped at it."""


_EARLIER = Slot(Shape.EDGE, text="earlier entries not shown")
_LATER = Slot(Shape.EDGE, text="later entries not shown")


@dataclass(frozen=True)
class IndexPicture:
    place: str
    columns: Sequence[str]
    slots: Sequence[Slot]

    @property
    def width(self) -> int:
        return max(1, len(self.columns), *(len(slot.key) for slot in self.slots))


def draw_indexes(waits: Iterable[tuple[str, str | None, Lock]]) -> list[IndexPicture]:
    """Takes each waiter, its blocker if one is named, and the lock. Like waits share a picture."""
    alike: dict[Hashable, tuple[Lock, str | None, list[str]]] = {}
    for waiter, blocker, lock in waits:
        nearby = lock.keys and lock.keys.nearby
        same = (lock.subject, lock.keys, nearby, lock.held_mode, lock.queued, blocker)
        alike.setdefault(same, (lock, blocker, []))[2].append(waiter)
    pictures = (
        _draw(lock, blocker or _UNNAMED, _stopped(waiters))
        for lock, blocker, waiters in alike.values()
    )
    return [picture for picture in pictures if picture]


def _stopped(waiters: Sequence[str]) -> str:
    if len(waiters) > _MOST_NAMED:
        return f"{waiters[0]} and {len(waiters) - 1:,} others are stopped here"
    return f"{listing(waiters)} {'are' if len(set(waiters)) > 1 else 'is'} stopped here"


def _draw(lock: Lock, who: str, pointer: str) -> IndexPicture | None:
    keys = lock.keys
    if not (keys and lock.index):
        return None
    # Whatever else is known, the wait itself shows that the contended slot is taken.
    holder = f"{who} ({_strength(lock.held_mode)})" if lock.held_mode else who
    contended = Slot(Shape.GAP, lock=holder, queued=lock.queued, pointer=pointer)
    if lock.kind is LockKind.GAP:
        slots = list(_around_gap(lock, keys, who, contended))
    elif lock.kind is LockKind.ROW and keys.record:
        # Nothing is said of its gap: MariaDB's INNODB_LOCKS gives a bare X with or without one.
        slots = [_EARLIER, replace(contended, shape=Shape.RECORD, key=keys.record), _LATER]
    else:
        return None
    return IndexPicture(place(lock), keys.columns, slots)


def _covers_gap(mode: str) -> bool:
    """The status text says `locks rec but not gap`, and `data_locks` says `REC_NOT_GAP`."""
    return "not gap" not in mode.lower().replace("_", " ")


def _covers_record(mode: str) -> bool:
    return "gap" not in mode.lower() or not _covers_gap(mode)


def _strength(mode: str) -> str:
    return mode.replace(",", " ").split()[0]


def _locked(who: str, modes: Sequence[str], *, gap: bool) -> str:
    covering = filter(_covers_gap if gap else _covers_record, modes)
    strengths = ", ".join(sorted({_strength(mode) for mode in covering}))
    return f"{who} ({strengths})" if strengths else ""


def _around_gap(lock: Lock, keys: Keys, who: str, contended: Slot) -> Iterator[Slot]:
    stretch = _trimmed(keys.nearby or _two_ends(keys))
    yield Slot(Shape.EDGE, text="start of the index") if stretch.starts_index else _EARLIER
    for at, entry in enumerate(stretch.entries):
        modes = entry.held_modes
        if at == stretch.gap_at:
            yield contended
            # A next-key lock covers the record that the server named. One that a replay found
            # may instead be the first of the next page, and the lock on a supremum.
            if lock.held_mode and not (lock.queued or keys.nearby):
                modes = (lock.held_mode,)
        else:
            yield Slot(Shape.GAP, lock=_locked(who, modes, gap=True))
        yield Slot(Shape.RECORD, entry.key, lock=_locked(who, modes, gap=False))
    if stretch.gap_at == len(stretch.entries):
        yield contended
    elif stretch.ends_index:
        yield Slot(Shape.GAP)
    if stretch.ends_index:
        yield Slot(Shape.EDGE, text="end of the index (the supremum)")
    elif keys.record is None:
        yield Slot(Shape.EDGE, text="a page's supremum, perhaps not the last page's")
    else:
        yield _LATER


def _two_ends(keys: Keys) -> Stretch:
    return Stretch(
        tuple(IndexEntry(key) for key in (keys.previous, keys.record) if key),
        gap_at=1 if keys.previous else 0,
        starts_index=keys.previous == (),
        ends_index=keys.record is None and keys.previous is not None,
    )


def _trimmed(stretch: Stretch) -> Stretch:
    locked = [at for at, entry in enumerate(stretch.entries) if entry.held_modes]
    telling = [*locked, stretch.gap_at - 1, stretch.gap_at]
    start, stop = max(min(telling) - _CONTEXT, 0), max(telling) + _CONTEXT + 1
    return Stretch(
        stretch.entries[start:stop],
        stretch.gap_at - start,
        stretch.starts_index and start == 0,
        stretch.ends_index and stop >= len(stretch.entries),
    )
