"""`lockprobe scan`."""

from typing import Annotated

import typer

from lockprobe import api
from lockprobe.cli import options
from lockprobe.cli.explore import Save
from lockprobe.cli.options import option
from lockprobe.cli.output import Destinations, Format, Outputs, Views
from lockprobe.cli.progress import Progress
from lockprobe.model.defaults import REMEDY_TIME
from lockprobe.model.script import Guards

Command = Annotated[
    list[str], typer.Argument(metavar="-- COMMAND...", help="What runs the project's tests.")
]
Db = Annotated[
    list[str] | None, option("--db DB", "As for `run`, such as mysql:8.4, but no URL. Repeatable.")
]
Accepted = Annotated[
    str | None, option("--accepted FILE", "The ids of findings that do not fail, one to a line.")
]
RemedyTime = Annotated[
    float,
    option(
        "--remedy-time SECONDS",
        "How long to go on to further deadlocks in looking for remedies. 0 turns it off.",
    ),
]


def scan(
    command: Command,
    db: Db = None,
    accepted: Accepted = None,
    remedy_time: RemedyTime = REMEDY_TIME,
    save: Save = None,
    form: Format = None,
    output: Outputs = None,
    source: options.Source = None,
    images: options.Images = None,
    guard: options.Guard = Guards.lock,
) -> None:
    """Find the deadlocks in an application, from the transactions that its tests send."""
    from lockprobe.report.scan import scan_html, scan_json, scan_junit, scan_report

    destinations = Destinations(form, output, ["json", "junit", "html"])
    progress = Progress()
    with options.open_databases(db, source, images, guard, False, progress) as databases, progress:
        result = api.scan(command, db=databases, accepted=accepted, remedy_time=remedy_time)
    others = {
        "json": lambda: scan_json(result),
        "junit": lambda: scan_junit(result),
        "html": lambda: scan_html(result),
    }
    destinations.write(Views(lambda: scan_report(result), others, is_gate=True))
    for finding in (finding for cell in result.cells for finding in cell.findings):
        if save:
            progress.show("saved", str(api.save(finding, save)))
    raise typer.Exit(result.exit_code)
