"""Writes an incident out as a scenario, marking whatever the log leaves out."""

from collections.abc import Iterator, Sequence
from io import StringIO
from textwrap import indent, wrap

from ruamel.yaml import YAML

from lockprobe.diagnosis import openings
from lockprobe.model.incidents import Group, Incident, IncidentKind, Participant
from lockprobe.model.names import EngineName
from lockprobe.model.reproduction import Draft, DraftStep
from lockprobe.model.script import Fill
from lockprobe.report.text import one_line
from lockprobe.scenario.rewrite import escaped

GAP = "TODO"
"""It is no SQL, so a draft with a gap left in it cannot pass for a clean run."""
_OF_A_DRAFT = (
    f"Drafted by `lockprobe explain`. Replace each {GAP}: the log does not show it.",
    "Put values in place of any ? or $1, and finish any statement that the log cut short.",
)
_OF_A_REPRODUCTION = (
    "Made by `lockprobe explain --reproduce`. `lockprobe check` fails on it while the sessions"
    " deadlock, and passes once they only wait for each other.",
    "The steps are from the log, but for those that are marked as invented.",
)


def draft_scenario(group: Group, schema_file: str | None = None, *, has_rows: bool = False) -> str:
    """With no server to ask, so that what the log lacks stays a gap."""
    incident = group.incident
    members, sessions = openings.in_order_of_arrival(incident), openings.session_names(incident)
    steps = [step for member in members for step in _opening(member, incident)]
    steps += (
        DraftStep(sessions[each.id], each.sql or f"{GAP} the statement that waited", waits=True)
        for each in members
        if each.waits_for
    )
    if incident.kind is IncidentKind.DEADLOCK:
        for name in sessions.values():
            own = [step for step in steps if step.session == name]
            steps += [DraftStep(name, "COMMIT")] * openings.stays_open(own, incident.engine)
    wanted = [each.waits_for for each in incident.transactions if each.waits_for]
    tables = ", ".join(dict.fromkeys(lock.table for lock in wanted if lock.table))
    gaps = []
    if not schema_file:
        what = "Every table that the steps use, with its keys and indexes."
        what += f" The log shows a wait on {tables}." if tables else ""
        gaps += [_comment(what, 2), _item(f"{GAP} create the tables")]
    if not has_rows:
        what = "The rows that are locked, and their neighbours if gaps are. --reproduce makes them."
        gaps += [_comment(what, 2), _item(f"{GAP} insert the rows")]
    is_open = gaps or any(step.sql.startswith(GAP) for step in steps)
    header = [*_OF_A_DRAFT[not is_open :]]
    if group.pattern:
        header.append(f"Compare the built-in scenario {group.pattern.scenario}.")
    family = incident.engine.traits.family
    return _scenario(incident, header, family, schema_file, gaps, Draft(tuple(steps)))


def reproduction_scenario(
    incident: Incident, engine: EngineName, schema_file: str | None, draft: Draft
) -> str:
    rows = [_comment("Invented: the rows that the statements and the logged keys imply.", 2)]
    rows = [*rows, *map(_row_entry, draft.rows)] if draft.rows else []
    return _scenario(incident, _OF_A_REPRODUCTION, engine, schema_file, rows, draft)


def _opening(member: Participant, incident: Incident) -> Iterator[DraftStep]:
    yield from openings.logged_opening(member, incident)
    sessions = openings.session_names(incident)
    for waiter in () if member.is_whole or member.earlier else incident.waiters:
        is_holder = member.id in waiter.blocked_by or (
            member not in incident.transactions and not waiter.blocked_by
        )
        if is_holder and (lock := waiter.waits_for) and not lock.queued:
            session, why = sessions[member.id], openings.taker_note(lock, sessions[waiter.id])
            yield DraftStep(session, f"{GAP} what {session} ran earlier", why)
            return


def _scenario(
    incident: Incident,
    header: Sequence[str],
    engine: str,
    schema_file: str | None,
    rows: Sequence[str],
    draft: Draft,
) -> str:
    title = f"A {incident.kind} on {incident.engine.product}"
    who = ", ".join(f"{name} is {id}" for id, name in openings.session_names(incident).items())
    levels = {name: {"isolation": str(level)} for name, level in draft.levels.items()}
    parts = [
        *map(_comment, (*header, f"In the log, {who}.")),
        _yaml({"title": f"{title} at {incident.time}" if incident.time else title}),
        f"engines: [{engine}]\n",
        "setup:\n",
        _item({"file": escaped(schema_file)}) if schema_file else "",
        *rows,
        _yaml({"sessions": levels}) if levels else "",
        # A wait is the fault of a wait's scenario, and the cure of a deadlock's.
        "expect: [ok, blocked]\n" if incident.kind is IncidentKind.DEADLOCK else "",
        "steps:\n",
        *map(_step, draft.steps),
    ]
    return "".join(parts)


def _step(step: DraftStep) -> str:
    keys = {step.session: escaped(step.sql)} | ({"name": step.name} if step.name else {})
    label = "" if step.sql.startswith(GAP) else "Invented: "
    notes = [label + step.invented] if step.invented else []
    notes += (f"So would: {sql}" for sql in step.alternatives)
    expectation = f"    expect: [ok, blocked, {step.error}]\n" if step.error else ""
    # Inside the entry, so that they stay with it when a step is added before it.
    return _item(keys) + "".join(_comment(note, 4) for note in notes) + expectation


def _row_entry(entry: str | Fill) -> str:
    if isinstance(entry, str):
        return _item(escaped(entry))
    why = (
        "Rows that no statement matches, so that the plans are those of a real table."
        if entry.rows
        else "This moves the table's sequence past those ids."
    )
    columns = {name: escaped(sql) for name, sql in entry.columns.items()}
    fill = {"table": escaped(entry.table), "rows": entry.rows, "columns": columns}
    return _comment(why, 2) + _item({"fill": fill})


def _comment(text: str, margin: int = 0) -> str:
    return "".join(f"{' ' * margin}# {line}\n" for line in wrap(one_line(text), 96))


def _item(value: object) -> str:
    return indent(_yaml([value]), "  ")


def _yaml(value: object) -> str:
    yaml, stream = YAML(), StringIO()
    yaml.width = 1_000_000
    yaml.dump(value, stream)
    return stream.getvalue()
