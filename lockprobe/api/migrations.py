"""Rehearsing schema changes."""

from collections.abc import Iterable
from pathlib import Path

from lockprobe.api.databases import DatabaseChoice, servers_for
from lockprobe.jobs.migration.files import Inputs, find_migrations, require_file
from lockprobe.model.defaults import DEFAULT_ROWS
from lockprobe.model.errors import InputError, suggest
from lockprobe.model.migration import MigrationResult, Wrapping

Files = str | Path | Iterable[str | Path]
MOST_ROWS = 100_000


def migration(
    *migrations: str | Path,
    schema: Files,
    workload: Files = (),
    db: DatabaseChoice = None,
    transaction: str = Wrapping.NONE,
    rows: int = DEFAULT_ROWS,
    match_dialect: bool | None = None,
) -> MigrationResult:
    """Runs the migration on a copy of `schema`, and reports what each statement would stop.

    With `match_dialect`, which is the default if `db` is not given, databases whose SQL the files
    are plainly not in are left out. The result is true only if nothing is left to mend or accept.
    """
    from lockprobe.jobs.migration.rehearsal import Texts, rehearse

    if transaction not in list(Wrapping):
        raise InputError(f"--transaction {transaction}: {suggest(transaction, Wrapping)}")
    if not 0 <= rows <= MOST_ROWS:
        raise InputError(f"--rows must be from 0 to {MOST_ROWS:,}.")
    schemas, workloads = _files(schema), _files(workload)
    if not schemas:
        raise InputError("Give --schema: a dump or a script of the database before the migration.")
    files, notes = find_migrations(migrations, [*schemas, *workloads])
    inputs = Inputs(files, schemas, workloads, Wrapping(transaction), rows)
    with servers_for(db) as servers:
        chosen = servers.handles
        if not db if match_dialect is None else match_dialect:
            chosen = [each for each in chosen if inputs.suits(each.target.engine)] or chosen
        for handle in servers.handles:
            if handle in chosen:
                Texts.read(inputs, handle.target.engine)  # Before any server starts.
            else:
                notes.append(f"Not run on {handle.target}: the files are in another dialect.")
        cells = servers.each(lambda handle: rehearse(inputs, handle), chosen)
        return MigrationResult(tuple(cells), tuple(notes))


def _files(choice: Files) -> list[Path]:
    return [require_file(name) for name in ([choice] if isinstance(choice, str | Path) else choice)]
