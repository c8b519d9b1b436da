"""`lockprobe migration`."""

from typing import Annotated

import typer

from lockprobe import api
from lockprobe.cli import options
from lockprobe.cli.output import Destinations, Format, Outputs, Views
from lockprobe.cli.progress import Progress
from lockprobe.model.defaults import DEFAULT_ROWS
from lockprobe.model.script import Guards

Migrations = Annotated[
    list[str], typer.Argument(metavar="FILE...", help="SQL migrations, or folders of them.")
]
Schema = Annotated[
    list[str] | None,
    typer.Option(
        "--schema",
        metavar="FILE",
        help="A dump or a script of the database before the migration, with rows or without."
        " Required, and repeatable.",
    ),
]
Workload = Annotated[
    list[str] | None,
    typer.Option(
        "--workload",
        metavar="FILE",
        help="The application's statements, each under a '-- name: ...' comment. Repeatable."
        " Default: a read and each kind of write on every table that the migration locks.",
    ),
]
Transaction = Annotated[
    str,
    typer.Option(
        "--transaction",
        metavar="none|file|all",
        help="What your migration tool wraps in a transaction, beyond the files' own BEGIN.",
    ),
]
Rows = Annotated[
    int, typer.Option("--rows", metavar="N", help="How many rows to generate for an empty table.")
]


def migration(
    files: Migrations,
    schema: Schema = None,
    workload: Workload = None,
    transaction: Transaction = "none",
    rows: Rows = DEFAULT_ROWS,
    db: options.Db = None,
    form: Format = None,
    output: Outputs = None,
    source: options.Source = None,
    images: options.Images = None,
    guard: options.Guard = Guards.lock,
    use_url_account: options.UseUrlAccount = False,
) -> None:
    """Rehearse a schema change, and see which of the application's statements it would stop."""
    from lockprobe.report.migration import migration_report
    from lockprobe.report.migration_data import migration_json, migration_junit

    destinations, progress = Destinations(form, output, ["json", "junit"]), Progress()
    with options.open_databases(db, source, images, guard, use_url_account, progress) as databases:
        with progress:
            result = api.migration(
                *files,
                schema=schema or (),
                workload=workload or (),
                db=databases,
                transaction=transaction,
                rows=rows,
                match_dialect=not db,
            )
        others = {"json": lambda: migration_json(result), "junit": lambda: migration_junit(result)}
        destinations.write(Views(lambda: migration_report(result), others, is_gate=True))
    raise typer.Exit(result.exit_code)
