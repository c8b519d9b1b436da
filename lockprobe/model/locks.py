"""What a server says about a contended lock, in terms that hold for every engine."""

from dataclasses import dataclass, field

from lockprobe.model.names import LockKind

# The names that tell PostgreSQL's waits of kind `transaction` apart.
TRANSACTION_END = "the end of the transaction"
SAFE_SNAPSHOT = "a safe snapshot"
UNIQUE_KEY = "a unique key"

IN_THE_STATEMENT = "the statement itself"
"""Where a lock may have been taken, beside a trigger or a foreign key."""
AUTO_INC = "AUTO-INC"
"""The mode of InnoDB's one table lock that ends with its statement."""


@dataclass(frozen=True)
class IndexEntry:
    key: tuple[str, ...]
    held_modes: tuple[str, ...] = ()
    """The blocker's locks on it that the server listed. With none, it may still be locked."""


@dataclass(frozen=True)
class Stretch:
    """Consecutive entries of an index, in its order."""

    entries: tuple[IndexEntry, ...]
    gap_at: int
    """How many of them come before the contended gap."""
    starts_index: bool = False
    ends_index: bool = False


@dataclass(frozen=True)
class Keys:
    """A place in an index. Values are SQL literals: `5`, `'a'`, `NULL`."""

    columns: tuple[str, ...]
    record: tuple[str, ...] | None
    """The locked row, or the entry that ends the gap. None is InnoDB's supremum."""
    previous: tuple[str, ...] | None = None
    """The entry before the gap. Empty at the start of the index; None if it is not known."""
    last: tuple[str, ...] | None = None
    """The index's last entry. Given only for a supremum that may end any page of the index."""
    nearby: Stretch | None = field(default=None, compare=False)
    """A few entries on each side of a gap, where a replay could read them."""


@dataclass(frozen=True)
class Partition:
    name: str
    parent: str
    """The topmost table that it is a part of."""


@dataclass(frozen=True)
class Lock:
    kind: LockKind
    table: str | None = None
    index: str | None = None
    name: str | None = None
    """What is locked, if not a table: an advisory key, a schema, `SAFE_SNAPSHOT`."""
    wanted_mode: str | None = None
    """The waiter's mode, in the server's own words."""
    held_mode: str | None = None
    """The blocker's mode, in the server's own words, where the server shows it."""
    keys: Keys | None = None
    queued: bool = False
    """The blocker does not hold the lock yet: it asked first, and is waiting too."""
    position: str = ""
    """Where the lock lies in its table or index, in whatever terms the engine has."""
    evidence: str = field(default="", compare=False)
    """The server's raw rows or text, for the scenario's own sessions only."""
    partition: Partition | None = None
    """`table` is the partition on PostgreSQL, and its parent on InnoDB."""

    @property
    def subject(self) -> tuple[str | None, ...]:
        partition = self.partition.name if self.partition else None
        return (self.kind, self.table, self.index, self.name, partition)

    def same_as(self, other: "Lock") -> bool:
        """Either sign will do: an UPDATE may move a row, and a random key differs in a replay."""
        same_keys = bool(self.keys and other.keys and self.keys.record == other.keys.record)
        return self.subject == other.subject and (same_keys or self.position == other.position)
