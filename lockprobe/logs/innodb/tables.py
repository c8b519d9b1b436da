"""The parties in InnoDB's pasted lock tables, and in what pt-deadlock-logger prints."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import groupby

from lockprobe.logs.innodb.keys import LOCK_DATA_VALUE
from lockprobe.logs.innodb.transaction import InnodbLock
from lockprobe.logs.lines import find_time
from lockprobe.logs.lock_lists import MOST_NAMED, ListedLock, parties_of
from lockprobe.logs.tables import Row, value_of
from lockprobe.model.incidents import Incident, IncidentKind, Participant
from lockprobe.model.locks import AUTO_INC, Keys, Lock
from lockprobe.model.names import EngineName, LockKind

ENGINE = EngineName.MYSQL
"""MariaDB's tables cannot be told from MySQL's."""

_SUPREMUM = "supremum pseudo-record"
_NUMBER = re.compile(r"[0-9]{1,20}")
_WAITER = ("waiting_", "requesting_")
_TRX_ID = "trx_id engine_transaction_id"
_LOGGER_COLUMNS = (
    "server ts thread txn_id txn_time user hostname ip db tbl idx lock_type lock_mode wait_hold"
    " victim query"
)
# Only spaces part its values, of which some may be empty and a user's name may have one.
_LOGGER_ROW = re.compile(
    r"(?P<server>\S*) ?(?P<ts>\d{4}-\d\d-\d\d[T ][\d:]{8}) (?P<thread>\d{1,20}) \S*"
    r" (?P<age>\d{1,12}) (?P<user>system user|\S*)(?: \S*){0,3}? (?P<db>\S*) (?P<table>\S+)"
    r" (?:(?P<index>\S+) RECORD| ?TABLE) (?P<mode>\S+) (?P<wait>[wh]) (?P<victim>[01])"
    r"(?: (?P<sql>.*))?",
    re.DOTALL,
)
_NO_ORDER = (
    "pt-deadlock-logger keeps one lock of each transaction, without its key or whether it is on a"
    " gap, and not who waited for whom. The server's own log has all that."
)


def lists_locks(names: Collection[str]) -> bool:
    has_owner = "engine_transaction_id" in names or "thread_id" in names
    return has_owner and {"lock_mode", "lock_status"} <= set(names)


def lists_waits(names: Collection[str]) -> bool:
    return any(f"blocking_{name}" in names for name in _TRX_ID.split()) and any(
        prefix + name in names for prefix in _WAITER for name in _TRX_ID.split()
    )


def lists_deadlocks(names: Collection[str]) -> bool:
    return set(_LOGGER_COLUMNS.split()) <= set(names)


def from_locks(rows: list[Row]) -> list[Participant]:
    """Of `performance_schema.data_locks`."""
    listed = [_listed(row) for row in rows if row.get("lock_status") in ("GRANTED", "WAITING")]
    return parties_of(listed, lambda held, wanted: _printed(held).stops(_printed(wanted)))


def from_waits(rows: list[Row]) -> list[Participant]:
    """Of `data_lock_waits` and `sys.innodb_lock_waits`, whose pairs are the server's own."""
    parties: dict[str, Participant] = {}
    for row in rows:
        waiter, blocker = _party(row, *_WAITER), _party(row, "blocking_")
        if not (waiter.id and blocker.id) or waiter.id == blocker.id:
            continue
        parties.setdefault(blocker.id, blocker)
        known = parties.get(waiter.id, waiter)
        if not known.waits_for:
            known = replace(
                waiter, waits_for=_wanted(row), waited=_number(row.get("wait_age_secs"))
            )
        # In MariaDB all that have only read share the id 0, so a join on it finds each of them.
        if row.get("blocking_trx_id") == "0":
            known = replace(known, suspects=_with(known.suspects, blocker.id))
        else:
            known = replace(known, blocked_by=_with(known.blocked_by, blocker.id))
        parties[waiter.id] = known
    return list(parties.values())


def from_deadlocks(rows: list[Row]) -> Iterator[Incident]:
    texts = (" ".join(row.get(name, "") for name in _LOGGER_COLUMNS.split()) for row in rows)
    found = filter(None, (_LOGGER_ROW.fullmatch(text.rstrip()) for text in texts))
    for (server, time), together in groupby(found, lambda row: (row["server"], row["ts"])):
        by_id = {f"thread {row['thread']}": row for row in together}
        victims = [id for id, row in by_id.items() if row["victim"] == "1"]
        yield Incident(
            IncidentKind.DEADLOCK,
            ENGINE,
            tuple(_logged_party(id, by_id) for id in list(by_id)[:MOST_NAMED]),
            find_time(time),
            victims[0] if len(victims) == 1 else None,
            not_shown=(_NO_ORDER,),
            key=" ".join([server, time, *by_id]),
        )


def _logged_party(id: str, rows: dict[str, re.Match[str]]) -> Participant:
    row, others = rows[id], tuple(each for each in rows if each != id)[: MOST_NAMED - 1]
    party = Participant(
        id,
        int(row["thread"]),
        row["sql"],
        age=int(row["age"]),
        user=row["user"] or None,
        database=row["db"] or None,
    )
    lock = Lock(LockKind.ROW if row["index"] else LockKind.TABLE, row["table"], row["index"])
    if row["wait"] == "h":
        return replace(party, holds=(replace(lock, held_mode=row["mode"]),))
    # On a record, the tool cuts the mode short: `X` may have been an insert's wait for a gap.
    party = replace(
        party, waits_for=lock if row["index"] else replace(lock, wanted_mode=row["mode"])
    )
    if len(others) == 1:  # Old servers print two transactions of a cycle of any length.
        return replace(party, blocked_by=others, indirect=True)
    return replace(party, suspects=others)


def _party(row: Row, *prefixes: str) -> Participant:
    def value(names: str) -> str:
        return value_of(row, names, prefixes)

    # A `thread_id` is the Performance Schema's own number, which KILL does not take.
    id, connection = value(_TRX_ID), _number(value("pid thread processlist_id"))
    return Participant(
        f"connection {connection}" if id == "0" and connection else id,
        connection,
        value("query trx_query") or None,
        rows_locked=_number(value("trx_rows_locked")),
        rows_changed=_number(value("trx_rows_modified")),
    )


def _wanted(row: Row) -> Lock:
    table = row.get("locked_table_name") or row.get("locked_table", "").rpartition("`.`")[2]
    if not table:
        return Lock(LockKind.TRANSACTION)
    lock = _lock(table.strip("`"), row.get("locked_index"), row.get("waiting_lock_mode", ""))
    kind = LockKind.ROW if row.get("locked_type") == "RECORD" and not lock.index else lock.kind
    return replace(lock, kind=kind, held_mode=row.get("blocking_lock_mode") or None)


def _listed(row: Row) -> ListedLock:
    owner, data = _party(row, ""), row.get("lock_data", "")
    mode = row.get("lock_mode", "").replace("AUTO_INC", AUTO_INC)
    lock = _lock(row.get("object_name"), row.get("index_name"), mode)
    is_on_table = row.get("lock_type") == "TABLE" or ("index_name" in row and not lock.index)
    if not is_on_table:
        is_gap = data == _SUPREMUM or lock.kind is LockKind.GAP
        record = None if data == _SUPREMUM else tuple(LOCK_DATA_VALUE.findall(data))
        keys = Keys((), record) if data else None
        lock = replace(lock, kind=LockKind.GAP if is_gap else LockKind.ROW, keys=keys)
    # Each page has a supremum, and only the lock's id says which page it is.
    position = () if is_on_table else tuple(row.get("engine_lock_id", "").split(":")[-3:-1])
    is_placed = is_on_table or bool(lock.index and (position or data not in ("", _SUPREMUM)))
    where = map(row.get, ("object_schema", "partition_name", "subpartition_name"))
    return ListedLock(
        # A record lock's thread is whichever last touched it, so that can only be suspected.
        owner if owner.id else replace(owner, id=f"of thread_id {row.get('thread_id')}"),
        lock,
        mode,
        row["lock_status"] == "GRANTED",
        (*where, lock.table, lock.index, is_on_table, position or data),
        is_exact=bool(owner.id and lock.table and is_placed),
    )


def _lock(table: str | None, index: str | None, mode: str) -> Lock:
    kind = LockKind.ROW if index else LockKind.TABLE
    if {"GAP", "INSERT_INTENTION"} & set(mode.split(",")):
        kind = LockKind.GAP
    return Lock(kind, table or None, index or None, wanted_mode=mode or None)


def _printed(listed: ListedLock) -> InnodbLock:
    """In the words of the status text, for which the rules of conflict are written."""
    words = {
        "REC_NOT_GAP": "locks rec but not gap",
        "GAP": "locks gap before rec",
        "INSERT_INTENTION": "insert intention",
    }
    mode = " ".join(words.get(part, part) for part in listed.mode.split(","))
    return InnodbLock("", "", listed.owner.id, mode, waiting=not listed.is_granted)


def _with(ids: tuple[str, ...], id: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys([*ids, id]))[:MOST_NAMED]


def _number(text: str | None) -> int | None:
    return int(text) if text and _NUMBER.fullmatch(text) else None
