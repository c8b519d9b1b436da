"""Makes a sighting into a scenario, and runs that from scratch as `run` would."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from lockprobe.diagnosis.wording import listing
from lockprobe.engines.suites import SuiteHost
from lockprobe.jobs.scan.replay import NOWHERE
from lockprobe.jobs.scan.sightings import Sighting
from lockprobe.matrix.cells import Matrix
from lockprobe.matrix.server_set import ServerHandle
from lockprobe.model.names import EngineName
from lockprobe.model.results import Cell
from lockprobe.model.scanning import Party, ScanFinding, ScanKind
from lockprobe.model.scenario import Location, Scenario, SessionPins, SetupSql, Step, Text
from lockprobe.model.script import BoundStep
from lockprobe.scenario.load import loads
from lockprobe.scenario.rewrite import escaped
from lockprobe.scenario.write import to_yaml

PADDING = 2000
_SESSIONS = ("t1", "t2")


def confirm(handle: ServerHandle, host: SuiteHost, sighting: Sighting) -> ScanFinding | str:
    """Or else why not."""
    level = sighting.sides[0].settings.isolation
    scenario = _scenario(handle, sighting, list(_setup(host, sighting, 0)))
    # As it will be saved, since remedies are edits of a text.
    read = loads(to_yaml(scenario, Path()), scenario.name)
    steps = zip(read.steps, scenario.steps, strict=True)
    scenario = replace(read, script=tuple(replace(new, source=old.source) for new, old in steps))
    cell = Matrix().cell(handle, scenario, level, {})
    if not _shows(cell, sighting):
        return cell.reason or f"The {sighting.kind} did not recur on a fresh database."
    return ScanFinding(
        sighting.id,
        sighting.kind,
        sighting.tables,
        parties(sighting),
        scenario,
        cell,
        sighting.difference,
    )


def needs_tiny_table(handle: ServerHandle, host: SuiteHost, sighting: Sighting) -> bool | None:
    setup = list(_setup(host, sighting, PADDING))
    if setup == list(_setup(host, sighting, 0)):
        return None
    level = sighting.sides[0].settings.isolation
    cell = Matrix(causes=False).cell(handle, _scenario(handle, sighting, setup), level, {})
    return not _shows(cell, sighting) if cell.steps else None


def parties(sighting: Sighting) -> tuple[Party, ...]:
    found = zip(
        (side.sample.transaction for side in sighting.sides), sighting.culprits, strict=True
    )
    return tuple(
        each.party(sent) if sent else Party(each.test, each.origin, "COMMIT")
        for each, sent in found
    )


def _shows(cell: Cell, sighting: Sighting) -> bool:
    steps = cell.steps[: len(list(_sent(sighting, sighting.order)))]
    if sighting.kind is ScanKind.STALL:
        return bool(steps) and steps[-1].blocked
    return any(step.is_deadlocked for step in steps)


def _setup(host: SuiteHost, sighting: Sighting, padding: int) -> Iterator[str]:
    overlay = sighting.sides[0].overlay
    schema, data = overlay.host.schema, overlay.data
    is_whole = data.keys() >= schema.tables.keys()
    definitions = [
        each
        for each in schema.definitions
        if is_whole
        or (each.table.lower() in data if each.table else not (each.code and each.is_late))
    ]
    named = {
        t for side in sighting.sides for each in side.sample.mentions.values() for t in each.tables
    }
    yield from host.before_rows
    yield from (each.sql for each in definitions if not each.is_late)
    for name, rows in sorted(data.items()):
        yield from host.insert(schema.tables[name], rows)
        if padding and name in named.union(map(str.lower, sighting.tables)):
            yield from host.padding(schema.tables[name], rows, padding)
    yield from (each.sql for each in definitions if each.is_late)


def _sent(
    sighting: Sighting, order: tuple[BoundStep, ...]
) -> Iterator[tuple[str, str, Location | None]]:
    """Each step's session, SQL and source, with the transaction's real end."""
    for step in order:
        name, side = next(
            each
            for each in zip(_SESSIONS, sighting.sides, strict=True)
            if each[1].name == step.session
        )
        transaction = side.sample.transaction
        if sent := side.sent[step]:
            yield name, step.text, sent.source
        elif transaction.is_explicit and step != side.steps[-1]:
            ending = "COMMIT" if transaction.commits else "ROLLBACK"
            yield name, ending if step == side.steps[-2] else step.text, transaction.origin


def _scenario(handle: ServerHandle, sighting: Sighting, setup: list[str]) -> Scenario:
    engine = handle.server.engine

    def text(sql: str) -> dict[EngineName, Text]:
        return {engine: Text(escaped(sql), NOWHERE)}

    rest = (step for side in sighting.sides for step in side.steps if step not in sighting.order)
    steps = (
        Step(number, name, text(sql), NOWHERE, source=source)
        for number, (name, sql, source) in enumerate(_sent(sighting, (*sighting.order, *rest)), 1)
    )
    tests = dict.fromkeys(filter(None, (side.sample.transaction.test for side in sighting.sides)))
    title = f"A {sighting.kind}" + (f" on {listing(sighting.tables)}" if sighting.tables else "")
    return Scenario(
        f"{sighting.id}-{engine}",
        tuple(steps),
        title=title + (f", from {' and '.join(tests)}" if tests else ""),
        engines=(engine,),
        setup=tuple(SetupSql(text(sql)) for sql in setup),
        sessions={
            name: SessionPins(Text(side.settings.isolation, NOWHERE))
            for name, side in zip(_SESSIONS, sighting.sides, strict=True)
        },
    )
