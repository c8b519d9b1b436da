"""Rehearsing schema changes."""

from collections.abc import Iterable
from pathlib import Path

from lockprobe.api.databases import DatabaseChoice, servers_for
from lockprobe.jobs.migration.options import Options
from lockprobe.model.migration import MigrationResult
from lockprobe.servers.configuration import project_settings

Files = str | Path | Iterable[str | Path]


def migration(
    *migrations: str | Path,
    schema: Files = (),
    workload: Files = (),
    db: DatabaseChoice = None,
    transaction: str | None = None,
    rows: int | None = None,
    after: str | None = None,
    since: str | None = None,
    lock_timeout: str | float | None = None,
    sizes: str | Path | None = None,
    match_dialect: bool | None = None,
) -> MigrationResult:
    """Runs the migration on a copy of the schema, and reports what each statement would stop.

    The arguments are the options of the same names, and pyproject.toml supplies those not given.
    With `match_dialect`, which is the default if `db` is not given, databases whose SQL the files
    are plainly not in are left out. The result is true only if nothing is left to mend or accept.
    """
    from lockprobe.jobs.migration.inputs import find_inputs
    from lockprobe.jobs.migration.notes import on_inputs
    from lockprobe.jobs.migration.plan import Plan
    from lockprobe.jobs.migration.rehearsal import rehearse

    given = Options(
        migrations=migrations,
        schema=_several(schema),
        workload=_several(workload),
        transaction=transaction,
        rows=rows,
        after=after,
        since=since,
        lock_timeout=lock_timeout,
        sizes=sizes,
    )
    inputs, notes = find_inputs(given.over(*project_settings()))
    if not inputs.pending:
        return MigrationResult((), tuple(notes))
    notes += on_inputs(inputs)
    with servers_for(db) as servers:
        chosen = servers.handles
        if not db if match_dialect is None else match_dialect:
            chosen = [each for each in chosen if inputs.suits(each.target.engine)] or chosen
        for handle in servers.handles:
            if handle in chosen:
                Plan(inputs, handle.target.engine)  # A mistake shows before any server starts.
            else:
                notes.append(f"Not run on {handle.target}: the files are in another dialect.")
        cells = servers.each(lambda handle: rehearse(inputs, handle), chosen)
        return MigrationResult(tuple(cells), tuple(notes))


def _several(choice: Files) -> list[str | Path]:
    return [choice] if isinstance(choice, str | Path) else list(choice)
