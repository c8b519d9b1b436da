"""How the parties of an incident came to their waits, as far as its log shows."""

from collections.abc import Iterable
from dataclasses import replace

from lockprobe.diagnosis import locks
from lockprobe.model.incidents import Incident, IncidentKind, Participant
from lockprobe.model.locks import Lock
from lockprobe.model.names import EngineName, LockKind
from lockprobe.model.reproduction import DraftStep
from lockprobe.sql.statement import Statement, split

_TIMEOUT = r"SET [^;]*(TIMEOUT|_TIME) [^;]*$"


def in_order_of_arrival(incident: Incident) -> list[Participant]:
    members = list(incident.transactions)
    if incident.kind is IncidentKind.DEADLOCK:
        # The victim is usually the one that closes the cycle. A request that another is queued
        # behind must be there first, whoever lost.
        queued = (each for each in members if each.waits_for and each.waits_for.queued)
        ahead = {id for each in queued for id in each.blocked_by}
        return sorted(members, key=lambda each: (each.id not in ahead, each.id == incident.victim))
    ordered: list[Participant] = []
    members = [each for each in members if each.waits_for or each in incident.roots]
    if not incident.roots:
        members.append(Participant("unknown"))
    while members:
        waiting = {each.id for each in members}
        free = (each for each in members if not waiting.intersection(each.blocked_by))
        ordered.append(min(free, key=lambda each: bool(each.waits_for), default=members[0]))
        members.remove(ordered[-1])
    return ordered


def session_names(incident: Incident) -> dict[str, str]:
    return {each.id: f"t{n}" for n, each in enumerate(in_order_of_arrival(incident), 1)}


def logged_opening(member: Participant, incident: Incident) -> list[DraftStep]:
    """What it ran before it waited, with a BEGIN if the log may have left that out."""
    known = [*member.earlier, *([member.sql] if member.sql and not member.waits_for else [])]
    # At a scenario's pace, a short timeout would fire before the deadlock.
    known = [sql for sql in known if not Statement(sql, incident.engine).starts(_TIMEOUT)]
    begins = any(each.begins for sql in known for each in split(sql, incident.engine))
    lacks_begin = not (member.is_whole or begins) and fits_transaction(
        member.sql or "", incident.engine
    )
    session = session_names(incident)[member.id]
    return [DraftStep(session, sql) for sql in ["BEGIN"] * lacks_begin + known]


def fits_transaction(sql: str, engine: EngineName) -> bool:
    return not any(each.stands_alone for each in split(sql, engine))


def stays_open(steps: Iterable[DraftStep], engine: EngineName) -> bool:
    """Whether one session's steps leave it in a transaction."""
    is_open = False
    for each in (statement for step in steps for statement in split(step.sql, engine)):
        is_open = (is_open and not each.ends) or each.begins or each.autocommit is False
    return is_open


def taker_note(lock: Lock, waiter: str) -> str:
    return f"Some earlier statement took {held(lock)}, for which {waiter} waited."


def held(lock: Lock) -> str:
    """A row's place on its page says nothing outside the logged database."""
    if lock == Lock(LockKind.TRANSACTION):
        return "a lock on a row or a key"
    return locks.held(replace(lock, keys=lock.keys if lock.index else None))
