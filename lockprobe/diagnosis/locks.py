"""A lock in plain words."""

from lockprobe.model.locks import AUTO_INC, SAFE_SNAPSHOT, TRANSACTION_END, Keys, Lock
from lockprobe.model.names import EngineName, LockKind

# PostgreSQL queues for a row under a tuple lock, whose mode stands for the row lock that is wanted.
_ROW_STRENGTHS = {
    "AccessShareLock": "FOR KEY SHARE",
    "RowShareLock": "FOR SHARE",
    "ExclusiveLock": "FOR NO KEY UPDATE",
    "AccessExclusiveLock": "FOR UPDATE",
}


def held(lock: Lock, engine: EngineName | None = None) -> str:
    """Completes "the blocker holds ..."."""
    mode = f" ({_mode(lock, lock.held_mode)})" if lock.held_mode else ""
    is_vague = engine and not engine.traits.modes_show_gaps
    if is_vague and lock.kind is LockKind.ROW and lock.held_mode in ("X", "S"):
        mode = " (exclusive)" if lock.held_mode == "X" else " (shared)"
    match lock.kind:
        case LockKind.GAP:
            return f"a gap lock on {place(lock)}{_gap(lock.keys)}{_gap_mode(lock)}"
        case LockKind.ROW:
            return f"a row lock{_on(lock)}{_row(lock.keys)}{mode}"
        case LockKind.TRANSACTION if lock.table:
            return f"an uncommitted change to the same unique key in {place(lock)}"
        case LockKind.TRANSACTION if lock.name == TRANSACTION_END:
            return "a snapshot or a table lock from before the waiting statement began"
        case LockKind.TRANSACTION:
            return "an open transaction"
        case LockKind.ADVISORY:
            return f"the advisory lock {lock.name}{mode}"
        case LockKind.TABLE if lock.held_mode == AUTO_INC:
            return f"the AUTO-INC lock{_on(lock)}, until its statement ends"
    return f"a {lock.kind} lock{_on(lock)}{mode}"


def wanted(lock: Lock) -> str | None:
    """Completes "the waiter wants ..."."""
    if lock.kind is LockKind.TRANSACTION:
        return SAFE_SNAPSHOT if lock.name == SAFE_SNAPSHOT else "that transaction to end"
    if lock.kind is LockKind.GAP:
        return "to insert into that gap" + (
            f" (mode {lock.wanted_mode})" if lock.wanted_mode else ""
        )
    return _mode(lock, lock.wanted_mode) if lock.wanted_mode else None


def place(lock: Lock) -> str:
    named = ".".join(filter(None, (lock.table, lock.index))) or lock.name or ""
    if lock.partition is None:
        return named
    if lock.partition.parent == lock.table:
        return f"{named} (partition {lock.partition.name})"
    return f"{named} (a partition of {lock.partition.parent})"


def is_shared(mode: str | None) -> bool:
    """Of an InnoDB row lock."""
    return (mode or "").replace(",", " ").split()[:1] == ["S"]


def key(values: tuple[str, ...]) -> str:
    return f"({', '.join(values)})"


def _on(lock: Lock) -> str:
    return f" on {place(lock)}" if place(lock) else ""


def _mode(lock: Lock, mode: str) -> str:
    strength = _ROW_STRENGTHS.get(mode) if lock.kind is LockKind.ROW else None
    return f"the row {strength}, shown as {mode} on its tuple" if strength else f"mode {mode}"


def _row(keys: Keys | None) -> str:
    if keys is None or keys.record is None:
        return ""
    if not keys.columns:  # A log has the values alone.
        return f", at key {key(keys.record)}"
    if len(keys.columns) == 1:
        return f", at {keys.columns[0]} = {keys.record[0]}"
    return f", at {key(keys.columns)} = {key(keys.record)}"


def _gap(keys: Keys | None) -> str:
    if keys is None:
        return ""
    if keys.record is None and keys.previous is None:
        last = f" If that is the last page, the gap follows {key(keys.last)}" if keys.last else ""
        return f", at the end of an index page (its supremum){'.' if last else ''}{last}"
    end = key(keys.record) if keys.record else "the end of the index (the supremum)"
    if keys.previous is None:
        return f", just before {end}"
    return (
        f", between {key(keys.previous) if keys.previous else 'the start of the index'} and {end}"
    )


def _gap_mode(lock: Lock) -> str:
    if not lock.held_mode:
        return ""
    # With no word on the gap, the lock is on the next record too. The supremum is no record.
    next_key = "gap" not in lock.held_mode.lower() and lock.keys and lock.keys.record
    return f" (mode {lock.held_mode}{', a next-key lock' if next_key else ''})"
