"""What can be said of a PostgreSQL lock from its log line alone."""

from lockprobe.logs.postgres.messages import Tag, TupleContext
from lockprobe.model.locks import TRANSACTION_END, UNIQUE_KEY, Keys, Lock
from lockprobe.model.names import LockKind
from lockprobe.model.values import literal

# The manual's table of conflicting lock modes. Its columns are in the order of its rows.
_CONFLICTS = {
    "AccessShareLock":          ".......X",
    "RowShareLock":             "......XX",
    "RowExclusiveLock":         "....XXXX",
    "ShareUpdateExclusiveLock": "...XXXXX",
    "ShareLock":                "..XX.XXX",
    "ShareRowExclusiveLock":    "..XXXXXX",
    "ExclusiveLock":            ".XXXXXXX",
    "AccessExclusiveLock":      "XXXXXXXX",
}  # fmt: skip
MODES = tuple(_CONFLICTS)
"""From the weakest to the strongest."""
_OWNED = ("transactionid", "virtualxid", "spectoken")


def conflict(one: str, other: str) -> bool:
    return one in MODES and other in MODES and _CONFLICTS[one][MODES.index(other)] == "X"


def stopped_by_any_holder(tag: Tag, mode: str) -> bool:
    """The log lists holders without their modes, which matter only if some would not conflict."""
    return mode == "AccessExclusiveLock" or (tag.locktype, mode) == ("advisory", "ExclusiveLock")


def is_owned(tag: Tag) -> bool:
    """A transaction's lock on itself, which others ask for only in order to wait for its end."""
    return tag.locktype in _OWNED


def logged_lock(tag: Tag, mode: str, context: TupleContext | None) -> Lock:
    if tag.locktype == "advisory":
        return Lock(LockKind.ADVISORY, name=tag.key, wanted_mode=mode)
    if tag.locktype == "tuple" and tag.ctid:
        table = context.relation if context else None
        name = None if table else f"relation {tag.relation}"
        # Whoever has a tuple lock is first in the queue for the row, and is itself waiting.
        keys = by_place(tag.ctid)
        return Lock(
            LockKind.ROW, table, None, name, mode, keys=keys, queued=True, position=tag.ctid
        )
    if is_owned(tag):
        if context is None:
            name = TRANSACTION_END if tag.locktype == "virtualxid" else None
            return Lock(LockKind.TRANSACTION, name=name)
        if context.is_key_check:
            return Lock(LockKind.TRANSACTION, context.relation, name=UNIQUE_KEY)
        return Lock(
            LockKind.ROW, context.relation, keys=by_place(context.ctid), position=context.ctid
        )
    if tag.relation is not None:
        return Lock(LockKind.TABLE, name=f"relation {tag.relation}", wanted_mode=mode)
    return Lock(LockKind.METADATA, name="a catalog object", wanted_mode=mode)


def by_place(ctid: str) -> Keys:
    return Keys(("ctid",), (literal(ctid),))
