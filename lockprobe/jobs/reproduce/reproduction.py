"""All that `explain --reproduce` does on a server."""

from collections.abc import Iterator
from pathlib import Path

from lockprobe.diagnosis.openings import held
from lockprobe.jobs.remedies.schema import Tables, read_schema
from lockprobe.jobs.reproduce.commits import only_commits, stand_ins
from lockprobe.jobs.reproduce.player import Player
from lockprobe.jobs.reproduce.search import Reproducer
from lockprobe.matrix.cells import Matrix
from lockprobe.matrix.server_set import ServerHandle
from lockprobe.model.errors import InputError
from lockprobe.model.incidents import Incident
from lockprobe.model.locks import UNIQUE_KEY
from lockprobe.model.reproduction import Draft, Reproduction
from lockprobe.model.results import Cell
from lockprobe.model.script import Script
from lockprobe.report.draft import reproduction_scenario
from lockprobe.scenario.files import read_sql_file
from lockprobe.scenario.load import loads
from lockprobe.sql.shorten import shorten

_CONFIRMATIONS = 3
_GIVE_A_DUMP = "--schema takes a dump of the database that the log is from."


def reproduce(
    handle: ServerHandle, incident: Incident, schema: Path | None, seconds: float
) -> Reproduction:
    server = handle.engine().server
    if server.engine.traits.family != incident.engine.traits.family:
        raise InputError(f"The log is from {incident.engine.product}, and --db is {server}.")
    dump = Script((read_sql_file(schema, server.engine),) if schema else (), {}, ())
    tables = read_schema(handle, dump)
    if absent := list(_absent(incident, tables, schema)):
        return Reproduction(incident, server, missing=tuple(absent))
    dump_path = str(schema.resolve()) if schema else None

    def confirm(draft: Draft) -> Cell | None:
        """As it will be saved. A test that is red only now and then would be worse than none."""
        assert draft.isolation
        scenario = loads(reproduction_scenario(incident, server.engine, dump_path, draft))
        cell = Matrix(repeat=_CONFIRMATIONS).cell(handle, scenario, draft.isolation, {})
        deadlocks = (any(step.is_deadlocked for step in each.steps) for each in cell.endings)
        return cell if all(deadlocks) else None

    player = Player(handle, dump, seconds)
    reproducer = Reproducer(player, incident, tables)
    if found := reproducer.search(confirm):
        return Reproduction(
            incident,
            server,
            player.runs,
            draft=found.draft,
            differences=found.differences,
            cell=found.cell,
        )
    return Reproduction(incident, server, player.runs, tuple(_missing(reproducer, incident)))


def _absent(incident: Incident, tables: Tables, schema: Path | None) -> Iterator[str]:
    locks = (each.waits_for for each in incident.waiters if each.waits_for)
    named = dict.fromkeys(lock.table for lock in locks if lock.name != UNIQUE_KEY)
    for name in (each for each in named if each and not tables.table(each)):
        yield f"There is no table {name}{f' in {schema}' if schema else ''}. {_GIVE_A_DUMP}"
    traits = incident.engine.traits
    for each in incident.transactions:
        if only_commits(each, incident) and not stand_ins(each, incident, tables):
            yield (
                f"The COMMIT of {traits.party} {each.id} waited, for a deferred check or trigger of"
                f" a write that the log does not show. {traits.statement_log}."
            )


def _missing(reproducer: Reproducer, incident: Incident) -> Iterator[str]:
    if reproducer.bad_rows:
        yield (
            f"The schema refused the rows that were made up: {reproducer.bad_rows}. Add rows that"
            " fit to the dump."
        )
    for session, (step, message) in reproducer.errors.items():
        advice = (
            f"It has invented values. {incident.engine.traits.statement_log}, with the real ones."
            if step.invented
            else "If the log cut it short, complete it there. Otherwise the dump may not fit."
        )
        yield f"The statement of {session}, {shorten(step.sql)}, fails: {message}. {advice}"
    if reproducer.errors:
        return
    if reproducer.is_out_of_time:
        yield "The time ran out. Raise --max-time."
        return
    for session, lock in reproducer.untaken.items():
        yield f"Nothing that was tried made {session} wait for {held(lock)}."
    if incident.engine.traits.logs_records:
        yield "Locking differs between versions. If the log's is another, name it with --db."
    if all(each.is_whole for each in incident.transactions):
        yield "The log has each transaction whole, so the rows differ. Add real ones to the dump."
    else:
        yield (
            "The earlier statements or the rows must be other than those that were tried."
            f" {incident.engine.traits.statement_log}, and the dump may hold real rows."
        )
