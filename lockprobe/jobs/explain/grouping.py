"""Sorts a stream of incidents into groups of like ones, in bounded memory."""

import re
from collections.abc import Hashable, Iterable
from dataclasses import replace
from hashlib import blake2b

from lockprobe.jobs.explain.recognition import recognise
from lockprobe.logs.masking import mask_sql
from lockprobe.logs.recording import weight
from lockprobe.model.incidents import Group, Incident, IncidentKind, Participant, Pattern
from lockprobe.model.names import EngineName, LockKind

MOST_GROUPS = 1_000
_MOST_CHARACTERS = 12_000_000
_COMPARED = 2_000
"""Statements are told apart by this many characters."""
_NOISE = re.compile(r"/\* \? \*/|\s+")
_VALUE = re.compile(r"[-.$]?[?]|\$\d+")
_VALUES = re.compile(r"\?(?:,\?)+")
_ROWS = re.compile(r"(\([^()]*\))(?:,\1)+")


def group(incidents: Iterable[Incident], *, each: bool = False) -> tuple[tuple[Group, ...], int]:
    """The groups, and how many incidents there was no room for. `each` keeps all apart."""
    groups: dict[Hashable, Group] = {}
    characters = left_out = 0
    for number, incident in enumerate(incidents):
        pattern = recognise(incident)
        likeness = number if each else _likeness(incident, pattern)
        if likeness in groups:
            groups[likeness] = _joined(groups[likeness], incident)
        elif len(groups) < MOST_GROUPS and characters < _MOST_CHARACTERS:
            groups[likeness] = _joined(Group(incident, count=0, pattern=pattern), incident)
            characters += weight(incident)
        else:
            left_out += 1
    return tuple(sorted(groups.values(), key=lambda found: -found.count)), left_out


def shape(sql: str, engine: EngineName) -> str:
    """The same for statements that differ only in values, in how many, or in comments."""
    masked = _VALUE.sub("?", _NOISE.sub("", mask_sql(sql[:_COMPARED], engine)).lower())
    return _ROWS.sub(r"\1", _VALUES.sub("?", masked))


def _joined(found: Group, incident: Incident) -> Group:
    times = [time for time in (found.first_time, found.last_time, incident.time) if time]
    waits = (found.longest_wait, *(each.waited for each in incident.transactions))
    return replace(
        found,
        count=found.count + 1,
        first_time=min(times, default=None),
        last_time=max(times, default=None),
        longest_wait=max(filter(None, waits), default=None),
    )


def _likeness(incident: Incident, pattern: Pattern | None) -> bytes:
    """Who came first, who lost and how many took each part make no difference."""
    suspects = {id for each in incident.transactions for id in each.suspects}
    parts = {
        _part(each, incident)
        for each in incident.transactions
        if each.waits_for or each.id not in suspects
    }
    described = (incident.kind, incident.engine, pattern and pattern.id, sorted(parts))
    return blake2b(ascii(described).encode(), digest_size=16).digest()


def _part(member: Participant, incident: Incident) -> str:
    statement = shape(member.sql or "", incident.engine)
    lock = member.waits_for
    # PostgreSQL says more of the victim's lock than of the others', and either may be the victim.
    is_uneven = incident.kind is IncidentKind.DEADLOCK and not incident.engine.is_innodb
    if lock is None or (is_uneven and statement):
        return statement
    name = None if lock.kind is LockKind.ADVISORY or lock.table or statement else lock.name
    return f"{statement} {lock.kind} {lock.table} {lock.index} {name}"
