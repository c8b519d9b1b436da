"""Why a step took a lock that stops another. Each reason is given only on evidence for it."""

from lockprobe.diagnosis.wording import plural
from lockprobe.model.locks import AUTO_INC
from lockprobe.model.names import SNAPSHOT_LEVELS, EngineName, Isolation, LockKind
from lockprobe.model.results import StepResult, Wait
from lockprobe.sql.statement import Statement, main_statement

_KEY_CHECK = "the check of the foreign key"
_SEARCHES = ("SELECT", "UPDATE", "DELETE")
_INSERTS = ("INSERT", "REPLACE")


def reason(
    wait: Wait, taker: StepResult | None, level: Isolation, engine: EngineName
) -> str | None:
    """`level` is the blocker's. Where several reasons fit, the first says the most."""
    lock, traits = wait.lock, engine.traits
    statement = Statement(taker.sql if taker else "", engine)
    verb = main_statement(statement.sql, engine).verb
    if lock.queued:
        return "a new request waits behind an earlier one that it conflicts with, granted or not"
    if lock.held_mode == AUTO_INC:
        return (
            "an INSERT that cannot count its rows beforehand keeps the table's AUTO_INCREMENT to"
            " itself while it runs or waits, unless innodb_autoinc_lock_mode is 2"
        )
    if (
        lock.kind in (LockKind.TABLE, LockKind.METADATA)
        and lock.table
        and verb in _SEARCHES + _INSERTS
    ):
        return "a transaction keeps a lock on every table that it has used until it ends"
    if lock.kind not in (LockKind.ROW, LockKind.GAP):
        return None
    is_plain = verb == "SELECT" and not statement.locking_clauses
    if is_plain and traits.locks_latest_rows and level is Isolation.SERIALIZABLE:
        return "at SERIALIZABLE even a plain SELECT share-locks every row and gap that it reads"
    # Below REPEATABLE READ a scan lets go of the rows that do not match.
    keeps_all = traits.locks_scans and level in SNAPSHOT_LEVELS
    if keeps_all and taker and any(scan.full and scan.table == lock.table for scan in taker.plan):
        return (
            "it scans the whole table, and locks every row and gap that it reads, matching or not"
        )
    if lock.kind is LockKind.GAP:
        return _for_gap(wait, taker, statement, verb) if taker else None
    if wait.taken_in and _in_checks_only(wait):
        return "a foreign key's check share-locks the row that it finds in the other table"
    return None


def _for_gap(wait: Wait, taker: StepResult, statement: Statement, verb: str) -> str | None:
    found, limit = None if taker.error else taker.row_count, _limit(statement)
    if not wait.taken_in and found is not None and limit and found < limit:
        return (
            f"the scan found {plural(found, 'row')}, short of its LIMIT {limit}, so it read to the"
            " end of its range and locked every gap in it, including where new rows go"
        )
    # A search of the contended table itself, as against a check on a foreign or unique key.
    if verb in _SEARCHES and (wait.lock.table or "").lower() in statement.names:
        if found == 0:
            return "it matched no row, so it locked the gap where such a row would go"
        return "a locking read keeps new rows out of its range by locking the gaps between entries"
    if verb in _INSERTS and not statement.has("SELECT") and _in_checks_only(wait):
        return "checks on unique and foreign keys lock gaps, at any isolation level"
    return None


def _limit(statement: Statement) -> int | None:
    """Its LIMIT, if it has one only, with no offset."""
    words = statement.keywords
    if words.count("LIMIT") != 1 or "OFFSET" in words or words.count("SELECT") > 1:
        return None
    number, following = (*words[words.index("LIMIT") + 1 :], "", "")[:2]
    return int(number) if number.isdecimal() and following != "," else None


def _in_checks_only(wait: Wait) -> bool:
    return all(each.startswith(_KEY_CHECK) for each in wait.taken_in)
