"""`lockprobe migration`."""

from functools import partial
from typing import Annotated

import typer

from lockprobe import api
from lockprobe.cli import options
from lockprobe.cli.options import option
from lockprobe.cli.output import Destinations, Format, Outputs, Views
from lockprobe.cli.progress import Progress
from lockprobe.model.defaults import DEFAULT_ROWS
from lockprobe.model.script import Guards

Migrations = Annotated[
    list[str] | None, typer.Argument(metavar="FILE...", help="SQL migrations, or folders of them.")
]
Schema = Annotated[
    list[str] | None,
    option(
        "--schema FILE",
        "The database before the migration: a dump, a script or a folder of migrations."
        " Repeatable.",
    ),
]
Workload = Annotated[
    list[str] | None,
    option(
        "--workload FILE",
        "The application's statements, each under a '-- name: ...' comment. Repeatable."
        " A table that they omit gets a read and each kind of write.",
    ),
]
After = Annotated[
    str | None,
    option(
        "--after NAME", "Take the migrations through this one as the schema, and rehearse the rest."
    ),
]
Since = Annotated[
    str | None, option("--since REF", "The same, with the migrations that this git ref has.")
]
LockTimeout = Annotated[
    str | None, option("--lock-timeout TIME", "The lock timeout that your runner sets, such as 5s.")
]
Sizes = Annotated[
    str | None,
    option(
        "--sizes FILE|URL",
        "Production's row counts: lines of TABLE,ROWS, or a database's statistics.",
    ),
]
Verbose = Annotated[bool, option("--verbose -v", "Show every finding and every statement in full.")]
Transaction = Annotated[
    str | None,
    option(
        "--transaction none|file|all",
        "What your migration tool wraps in a transaction, beyond the files' own BEGIN."
        " Default: as the tool that the files are written for does.",
    ),
]
Rows = Annotated[
    int | None,
    option("--rows N", f"How many rows to generate for an empty table. Default: {DEFAULT_ROWS}."),
]


def migration(
    files: Migrations = None,
    schema: Schema = None,
    workload: Workload = None,
    after: After = None,
    since: Since = None,
    lock_timeout: LockTimeout = None,
    sizes: Sizes = None,
    transaction: Transaction = None,
    rows: Rows = None,
    verbose: Verbose = False,
    db: options.Db = None,
    form: Format = None,
    output: Outputs = None,
    source: options.Source = None,
    images: options.Images = None,
    guard: options.Guard = Guards.lock,
    use_url_account: options.UseUrlAccount = False,
) -> None:
    """Rehearse a schema change, and see which of the application's statements it would stop."""
    from lockprobe.report.migration import migration_findings, migration_report
    from lockprobe.report.migration_data import migration_json, migration_junit

    destinations, progress = Destinations(form, output, ["json", "junit"]), Progress()
    with options.open_databases(db, source, images, guard, use_url_account, progress) as databases:
        with progress:
            result = api.migration(
                *files or (),
                schema=schema or (),
                workload=workload or (),
                db=databases,
                transaction=transaction,
                rows=rows,
                after=after,
                since=since,
                lock_timeout=lock_timeout,
                sizes=sizes,
                match_dialect=not db,
            )
        others = {"json": lambda: migration_json(result), "junit": lambda: migration_junit(result)}
        report = partial(migration_report, result, verbose=verbose)
        findings = partial(migration_findings, result)
        destinations.write(Views(report, others, is_gate=True, findings=findings))
    raise typer.Exit(result.exit_code)
