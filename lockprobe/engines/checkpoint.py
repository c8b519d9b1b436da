"""Brings back the state after setup, by filling again only the tables that were written to.

The server counts every write, whatever made it and however it ended. A write to the catalog, or to
a table of which there is no copy, takes a new setup.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass

from lockprobe.engines.protocol import Record
from lockprobe.model.relations import reached


@dataclass(frozen=True)
class Copy:
    """Equal for two states of a table only if no lock or plan could tell them apart."""

    table: Record
    referrers: Sequence[Hashable]
    """The tables whose foreign keys refer to it."""
    rows: Record


class Checkpoint(ABC):
    def __init__(self) -> None:
        self._writes = self._count_writes()
        self._copies = self._copy(self._writes)
        self._proven: set[Hashable] = set()

    def restore(self) -> bool:
        writes = self._count_writes()
        counted = (key for key in writes | self._writes if writes.get(key) != self._writes.get(key))
        copies = self._copies
        # A foreign key forbids emptying a table alone, and its cascade may go uncounted.
        written = set(reached(counted, lambda key: copies[key].referrers if key in copies else ()))
        if not written <= copies.keys():
            return False
        unproven = written - self._proven
        self._refill([copies[key] for key in written], is_first=bool(unproven))
        self._writes = self._count_writes() if written else writes
        self._proven |= unproven
        return not unproven or self._copy(unproven) == {key: copies[key] for key in unproven}

    @abstractmethod
    def _count_writes(self) -> dict[Hashable, Record]:
        """By table, with one more entry for the catalog."""

    @abstractmethod
    def _copy(self, keys: Collection[Hashable]) -> dict[Hashable, Copy]:
        """Leaves out the tables that cannot be filled again just as they were."""

    @abstractmethod
    def _refill(self, copies: Sequence[Copy], *, is_first: bool) -> None: ...
