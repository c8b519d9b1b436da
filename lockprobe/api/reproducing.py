"""From an incident in a log to a scenario."""

import os
from dataclasses import replace
from pathlib import Path

from lockprobe.api.databases import DatabaseChoice, servers_for
from lockprobe.api.files import create
from lockprobe.model.defaults import REPRODUCE_TIME
from lockprobe.model.errors import InputError, file_errors
from lockprobe.model.incidents import Group, IncidentKind
from lockprobe.model.reproduction import Reproduction
from lockprobe.report.draft import draft_scenario, reproduction_scenario
from lockprobe.scenario.load import load
from lockprobe.sql.statement import Statement


def draft(found: Group, path: str | Path, *, schema: str | Path | None = None) -> Path:
    """Writes a new scenario from one of `explain`'s groups, with TODO for what its log omits."""
    from lockprobe.scenario.files import read_sql_file

    path, engine = Path(path), found.incident.engine
    statements = read_sql_file(Path(schema), engine).statements if schema else ()
    has_rows = any(
        each.data or Statement(each.sql, engine, most=1).verb == "INSERT" for each in statements
    )
    return _write(path, draft_scenario(found, _way_to(schema, path), has_rows=has_rows))


def reproduce(
    found: Group,
    path: str | Path,
    *,
    schema: str | Path | None = None,
    db: DatabaseChoice = None,
    max_time: float = REPRODUCE_TIME,
    remedies: bool = True,
) -> Reproduction:
    """Makes one of `explain`'s deadlocks happen on a real server, and saves that as a scenario.

    `db` is by default the engine that wrote the log. The search has `max_time` seconds, and the
    remedies as many again. If it finds nothing, nothing is written, and `missing` says why.
    """
    from lockprobe.jobs.reproduce import reproduction
    from lockprobe.jobs.reproduce.parties import lacking
    from lockprobe.jobs.reproduce.remedies import remedies_for

    incident, path, dump = found.incident, Path(path), Path(schema) if schema else None
    if incident.kind is not IncidentKind.DEADLOCK:
        raise InputError("Only a deadlock can be reproduced. For a wait, --scenario drafts one.")
    if not max_time > 0:
        raise InputError("--max-time must be above zero.")
    if missing := tuple(lacking(incident)):
        return Reproduction(incident, missing=missing)
    with servers_for(db or incident.engine) as servers:
        if len(servers.handles) > 1:
            raise InputError("A deadlock is reproduced on one server. Name one with --db.")
        (result,) = servers.each(
            lambda handle: reproduction.reproduce(handle, incident, dump, max_time)
        )
        if not (result.draft and result.server):
            return result
        engine, way = result.server.engine, _way_to(schema, path)
        _write(path, reproduction_scenario(incident, engine, way, result.draft))
        level = result.draft.isolation
        tried = remedies_for(load(path), level, servers, max_time) if remedies else None
        return replace(result, path=path, remedies=tried)


def _way_to(schema: str | Path | None, scenario: Path) -> str | None:
    return os.path.relpath(Path(schema).resolve(), scenario.resolve().parent) if schema else None


def _write(path: Path, text: str) -> Path:
    with file_errors(f"cannot write {path}"):
        create(path, text.encode(errors="replace"))
    return path
