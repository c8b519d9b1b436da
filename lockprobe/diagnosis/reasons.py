"""Why a step took a lock that stops another. Each reason is given only on evidence for it."""

from collections.abc import Callable
from dataclasses import dataclass

from lockprobe.diagnosis.wording import plural
from lockprobe.model.locks import AUTO_INC, Lock
from lockprobe.model.names import EngineName, Isolation, LockKind
from lockprobe.model.results import StepResult
from lockprobe.sql.statement import Statement, main_statement

_KEY_CHECK = "the check of the foreign key"
_WRITES = {"INSERT", "UPDATE", "DELETE", "REPLACE"}


@dataclass(frozen=True)
class Taking:
    engine: EngineName
    lock: Lock
    level: Isolation
    """The blocker's."""
    taker: StepResult | None
    taken_in: tuple[str, ...] = ()

    @property
    def statement(self) -> Statement:
        """All of the taker's SQL."""
        return Statement(self.taker.sql if self.taker else "", self.engine)

    @property
    def verb(self) -> str:
        return main_statement(self.statement.sql, self.engine).verb

    @property
    def rows_found(self) -> int | None:
        return None if self.taker is None or self.taker.error else self.taker.row_count

    @property
    def limit(self) -> int | None:
        """The statement's LIMIT, if it has one only, with no offset."""
        words = self.statement.keywords
        if words.count("LIMIT") != 1 or "OFFSET" in words or words.count("SELECT") > 1:
            return None
        number, following = (*words[words.index("LIMIT") + 1 :], "", "")[:2]
        return int(number) if number.isdecimal() and following != "," else None

    @property
    def is_search(self) -> bool:
        """A search of the contended table itself, as against a check on a foreign or unique key."""
        named = (self.lock.table or "").lower() in self.statement.names
        return self.verb in ("SELECT", "UPDATE", "DELETE") and named


def _queue(evidence: Taking) -> str | None:
    if evidence.lock.queued:
        return "a new request waits behind an earlier one that it conflicts with, granted or not"
    return None


def _auto_inc(evidence: Taking) -> str | None:
    if evidence.lock.held_mode == AUTO_INC:
        return (
            "an INSERT that cannot count its rows beforehand keeps the table's AUTO_INCREMENT to"
            " itself while it runs or waits, unless innodb_autoinc_lock_mode is 2"
        )
    return None


def _serializable_read(evidence: Taking) -> str | None:
    is_plain = evidence.verb == "SELECT" and not evidence.statement.locking_clauses
    on_rows = evidence.lock.kind in (LockKind.ROW, LockKind.GAP)
    if (
        is_plain
        and on_rows
        and evidence.engine.traits.locks_latest_rows
        and evidence.level is Isolation.SERIALIZABLE
    ):
        return "at SERIALIZABLE even a plain SELECT share-locks every row and gap that it reads"
    return None


def _full_scan(evidence: Taking) -> str | None:
    scans = evidence.taker.plan if evidence.taker else ()
    # Below REPEATABLE READ a scan lets go of the rows that do not match.
    keeps_all = evidence.level in (Isolation.REPEATABLE_READ, Isolation.SERIALIZABLE)
    on_rows = evidence.lock.kind in (LockKind.ROW, LockKind.GAP)
    if (
        evidence.engine.traits.locks_scans
        and keeps_all
        and on_rows
        and any(scan.full and scan.table == evidence.lock.table for scan in scans)
    ):
        return (
            "it scans the whole table, and locks every row and gap that it reads, matching or not"
        )
    return None


def _short_of_limit(evidence: Taking) -> str | None:
    found, limit = evidence.rows_found, evidence.limit
    is_own = evidence.lock.kind is LockKind.GAP and not evidence.taken_in
    if is_own and found is not None and limit and found < limit:
        return (
            f"the scan found {plural(found, 'row')}, short of its LIMIT {limit}, so it read to the"
            " end of its range and locked every gap in it, including where new rows go"
        )
    return None


def _no_match(evidence: Taking) -> str | None:
    if evidence.lock.kind is LockKind.GAP and evidence.is_search and evidence.rows_found == 0:
        return "it matched no row, so it locked the gap where such a row would go"
    return None


def _range(evidence: Taking) -> str | None:
    if evidence.lock.kind is not LockKind.GAP or evidence.taker is None:
        return None
    if evidence.is_search:
        return "a locking read keeps new rows out of its range by locking the gaps between entries"
    in_checks_only = all(each.startswith(_KEY_CHECK) for each in evidence.taken_in)
    if (
        evidence.verb in ("INSERT", "REPLACE")
        and not evidence.statement.has("SELECT")
        and in_checks_only
    ):
        return "checks on unique and foreign keys lock gaps, at any isolation level"
    return None


def _foreign_key(evidence: Taking) -> str | None:
    routes = evidence.taken_in
    is_check = routes and all(each.startswith(_KEY_CHECK) for each in routes)
    if is_check and evidence.lock.kind is LockKind.ROW:
        return "a foreign key's check share-locks the row that it finds in the other table"
    return None


def _open_transaction(evidence: Taking) -> str | None:
    on_table = evidence.lock.kind in (LockKind.TABLE, LockKind.METADATA) and evidence.lock.table
    if on_table and evidence.verb in ("SELECT", *_WRITES):
        return "a transaction keeps a lock on every table that it has used until it ends"
    return None


_REASONS: tuple[Callable[[Taking], str | None], ...] = (
    _queue,
    _auto_inc,
    _serializable_read,
    _full_scan,
    _short_of_limit,
    _no_match,
    _range,
    _foreign_key,
    _open_transaction,
)


def reason(evidence: Taking) -> str | None:
    return next(filter(None, (rule(evidence) for rule in _REASONS)), None)
