"""Drafts a scenario from an incident, with a marked gap for whatever the log leaves out."""

from collections.abc import Iterator
from io import StringIO
from textwrap import indent, wrap

from ruamel.yaml import YAML

from lockprobe.diagnosis import locks
from lockprobe.model.incidents import Group, Incident, IncidentKind, Participant
from lockprobe.model.locks import Lock
from lockprobe.report.text import one_line
from lockprobe.sql.statement import Statement

GAP = "TODO"
"""It is no SQL, so a draft with a gap left in it cannot pass for a clean run."""


def draft_scenario(group: Group, schema_file: str | None = None) -> str:
    incident, pattern = group.incident, group.pattern
    members = _in_order_of_arrival(incident)
    sessions = {member.id: f"t{number}" for number, member in enumerate(members, 1)}
    title = f"A {incident.kind} on {incident.engine.product}"
    parts = [
        _comment(f"Drafted by `lockprobe explain`. Replace each {GAP}: the log does not show it."),
        _comment(
            "Put values in place of any ? or $1, and finish any statement that the log cut short."
        ),
        _comment(f"Compare the built-in scenario {pattern.scenario}.") if pattern else "",
        _yaml({"title": f"{title} at {incident.time}" if incident.time else title}),
        _yaml({"engines": [incident.engine.traits.family]}),
        "setup:\n",
        *_setup(incident, schema_file),
        "steps:\n",
    ]
    for member in members:
        parts += _opening(member, sessions[member.id], incident)
    waiters = [member for member in members if member.waits_for]
    for member in waiters:
        session = sessions[member.id]
        step = {session: _sql(member.sql) or f"{GAP} the statement that waited"}
        step["name"] = f"{session} waits"
        if incident.kind is IncidentKind.WAIT:
            step["expect"] = "blocked forever"
        parts.append(_item(step))
    if incident.kind is IncidentKind.DEADLOCK and len(waiters) > 1:
        # In a cycle of three, one survivor goes on waiting for the other.
        parts += (_item({sessions[member.id]: "ROLLBACK"}) for member in members)
        names = [f"{sessions[member.id]} waits" for member in waiters]
        parts += ["together:\n", _item({"exactly_one_deadlocks": names})]
    return "".join(parts)


def _in_order_of_arrival(incident: Incident) -> list[Participant]:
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


def _setup(incident: Incident, schema_file: str | None) -> Iterator[str]:
    wanted = [each.waits_for for each in incident.transactions if each.waits_for]
    tables = ", ".join(dict.fromkeys(lock.table for lock in wanted if lock.table))
    if schema_file:
        yield _item({"file": schema_file})
    else:
        yield _comment(f"The tables and their indexes: {tables or 'those of the statements'}.", 2)
        yield _item(f"{GAP} create the tables")
    yield _comment("The rows that are locked, and their neighbours if gaps are.", 2)
    yield _item(f"{GAP} insert the rows")


def _opening(member: Participant, session: str, incident: Incident) -> Iterator[str]:
    yield _comment(f"{session} is {member.id} in the log.", 2)
    yield _item({session: "BEGIN"})
    known = [*member.earlier, *([member.sql] if member.sql and not member.waits_for else [])]
    for statement in (Statement(sql, incident.engine, most=3) for sql in known):
        if not (statement.begins and statement.is_bare):
            yield _item({session: _sql(statement.sql)})
    needed = list(dict.fromkeys(_needed(member, incident)))
    if needed and not member.earlier:
        yield _comment(f"Its earlier statements, which took {' and '.join(needed)}.", 2)
        yield _item({session: f"{GAP} what {session} ran earlier"})


def _needed(member: Participant, incident: Incident) -> Iterator[str]:
    """The locks that it must have for the others to wait."""
    for waiter in incident.waiters:
        is_holder = member.id in waiter.blocked_by or (
            member not in incident.transactions and not waiter.blocked_by
        )
        if is_holder and (lock := waiter.waits_for) and not lock.queued:
            yield locks.held(
                Lock(lock.kind, lock.table, lock.index, lock.name, None, lock.held_mode, lock.keys)
            )


def _sql(sql: str | None) -> str:
    return (sql or "").replace("${", "\\${")


def _comment(text: str, margin: int = 0) -> str:
    return "".join(f"{' ' * margin}# {line}\n" for line in wrap(one_line(text), 96))


def _item(value: object) -> str:
    return indent(_yaml([value]), "  ")


def _yaml(value: object) -> str:
    yaml, stream = YAML(), StringIO()
    yaml.width = 1_000_000
    yaml.dump(value, stream)
    return stream.getvalue()
