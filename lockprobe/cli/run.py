"""`lockprobe run`."""

from collections.abc import Iterable
from typing import Annotated

import typer

from lockprobe import api
from lockprobe.cli import options
from lockprobe.cli.options import option
from lockprobe.cli.output import Destinations, Format, Outputs, Views
from lockprobe.cli.progress import Progress
from lockprobe.model.errors import InputError
from lockprobe.model.script import Guards
from lockprobe.report.blocks import Block

From = Annotated[
    str | None, option("--from DB", "With --to: show only what changes between two databases.")
]
To = Annotated[str | None, option("--to DB", "The database to move to.")]
Remedies = Annotated[
    bool,
    option("--remedies", "Try the changes that fit each wait's cause, and show those that work."),
]


def run(
    scenarios: options.Scenarios,
    db: options.Db = None,
    old: From = None,
    new: To = None,
    isolation: options.Levels = None,
    assignments: options.Set = None,
    repeat: options.Repeat = 1,
    remedies: Remedies = False,
    form: Format = None,
    output: Outputs = None,
    verbose: options.Verbose = False,
    source: options.Source = None,
    images: options.Images = None,
    guard: options.Guard = Guards.lock,
    use_url_account: options.UseUrlAccount = False,
) -> None:
    """Run scenarios on every database and isolation level; show who waits for whom, and why."""

    if old or new:
        if db or not (old and new):
            raise InputError("--from and --to go together, in place of --db.")
        if remedies:
            raise InputError("--remedies does not go with --from and --to. Use --db.")
        db = [old, new]
    destinations = Destinations(form, output, ["json"] if old else ["json", "html"])
    params = options.parse_params(assignments)
    progress = Progress()
    job = api.compare if old else api.find_remedies if remedies else api.run
    with options.open_databases(db, source, images, guard, use_url_account, progress) as databases:
        with progress:
            result = job(
                *scenarios,
                db=databases,
                isolation=isolation,
                params=params,
                repeat=repeat,
                all_plans=verbose,
            )
        if isinstance(result, api.RunResult):
            destinations.write(_run_views(result, verbose, remedies))
        else:
            destinations.write(_changes_views(result, verbose))
    raise typer.Exit(result.exit_code)


def _run_views(result: "api.RunResult", verbose: bool, remedies: bool) -> Views:
    def blocks() -> Iterable[Block]:
        from lockprobe.report.run import run_report

        return run_report(result, verbose=verbose)

    def as_json() -> str:
        from lockprobe.report.run_json import document, scenario_json

        parts = [scenario_json(each, verbose=verbose) for each in result.scenarios]
        if remedies:
            from lockprobe.report.remedies import with_remedies

            parts = list(with_remedies(parts, result, verbose=verbose))
        return document({"scenarios": parts})

    def as_html() -> str:
        from lockprobe.report.html.run import run_html

        return run_html(result, verbose=verbose)

    return Views(blocks, {"json": as_json, "html": as_html})


def _changes_views(changes: "api.Comparison", verbose: bool) -> Views:
    from lockprobe.report.changes import changes_json, changes_report

    others = {"json": lambda: changes_json(changes, verbose=verbose)}
    return Views(lambda: changes_report(changes, verbose=verbose), others)
