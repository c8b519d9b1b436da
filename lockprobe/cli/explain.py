"""`lockprobe explain`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lockprobe import api
from lockprobe.cli import options
from lockprobe.cli.options import option
from lockprobe.cli.output import Destinations, Format, Outputs, Views
from lockprobe.cli.progress import Progress
from lockprobe.model.defaults import REPRODUCE_TIME
from lockprobe.model.errors import InputError
from lockprobe.model.script import Guards
from lockprobe.report.text import one_line

if TYPE_CHECKING:
    from lockprobe.model.reproduction import Reproduction

_SAVED = "deadlock.yaml"


def explain(
    files: Annotated[
        list[str],
        typer.Argument(
            metavar="FILE...", help="Logs, InnoDB status dumps or recordings. - is standard input."
        ),
    ],
    schema: Annotated[
        Path | None,
        option("--schema DUMP", "The tables, to decode InnoDB's keys and to --reproduce."),
    ] = None,
    mask: Annotated[bool, option("--mask", "Replace literals and key values with ?.")] = False,
    each: Annotated[
        bool, option("--each", "List like incidents one by one, not in groups.")
    ] = False,
    top: Annotated[
        int,
        typer.Option("--top", metavar="N", min=1, help="Show this many groups. JSON has them all."),
    ] = 20,
    scenario: Annotated[
        Path | None,
        option(
            "--scenario OUT.yaml",
            "Draft a scenario from the first incident shown. With --reproduce, where to"
            f" save its own. Default: {_SAVED}.",
        ),
    ] = None,
    reproduce: Annotated[
        bool,
        option(
            "--reproduce",
            "Make the first deadlock happen on a real server, save it, and try remedies.",
        ),
    ] = False,
    db: Annotated[
        str | None, option("--db DB", "The server for --reproduce. Default: the log's engine.")
    ] = None,
    max_time: Annotated[
        float,
        option(
            "--max-time SECONDS",
            "The time for the search of --reproduce, and as much again for its remedies.",
        ),
    ] = REPRODUCE_TIME,
    form: Format = None,
    output: Outputs = None,
    verbose: Annotated[
        bool, option("--verbose -v", "Add whole statements and the log's own text.")
    ] = False,
    source: options.Source = None,
    images: options.Images = None,
) -> None:
    """Explain the deadlocks and lock waits in a log. Only --reproduce needs a server."""
    from lockprobe.model.incidents import IncidentKind

    destinations = Destinations(form, output, ["json", "html"])
    if db and not reproduce:
        raise InputError("--db is only for --reproduce. Reading a log needs no server.")
    scenario = scenario or (Path(_SAVED) if reproduce else None)
    if scenario and scenario.exists():
        raise InputError(f"{scenario}: that file exists already. Name another with --scenario.")
    _refuse_to_overwrite(files, output or [])
    result = api.explain(*files, schema=schema, mask=mask, each=each)
    deadlocks = [each for each in result.groups if each.incident.kind is IncidentKind.DEADLOCK]
    found = None
    try:
        if scenario and reproduce and deadlocks:
            progress, names = Progress(), [db or deadlocks[0].incident.engine]
            servers = options.open_databases(names, source, images, Guards.lock, False, progress)
            with servers, progress:
                found = api.reproduce(
                    deadlocks[0], scenario, schema=schema, db=servers, max_time=max_time
                )
    finally:  # The log may have come through a pipe, so its explanation must not be lost.
        destinations.write(_views(result, found, top, verbose))
    if reproduce and not deadlocks:
        raise InputError("--reproduce: there is no deadlock to reproduce.")
    if scenario and not reproduce:
        if not result.groups:
            raise InputError(f"--scenario {scenario}: there is no incident to draft it from.")
        api.draft(result.groups[0], scenario, schema=schema)
        advice = "Replace any TODO in it, then run it."
        typer.echo(one_line(f"Wrote {scenario}. {advice}"), err=True)
    raise typer.Exit(max(result.exit_code, found.exit_code) if found else result.exit_code)


def _views(
    result: "api.ExplainResult", found: "Reproduction | None", top: int, verbose: bool
) -> Views:
    from lockprobe.report.explain import explain_report
    from lockprobe.report.explain_json import explain_json

    blocks, fields = [], None
    if found:
        from lockprobe.report.reproduction import reproduction_json, reproduction_report

        blocks, fields = list(reproduction_report(found)), reproduction_json(found)

    def as_html() -> str:
        from lockprobe.report.html.explain import explain_html

        return explain_html(result, blocks, top=top, verbose=verbose)

    return Views(
        lambda: [*explain_report(result, top=top, verbose=verbose), *blocks],
        {"json": lambda: explain_json(result, fields, verbose=verbose), "html": as_html},
    )


def _refuse_to_overwrite(files: list[str], outputs: list[str]) -> None:
    """The log may be the only evidence that there is."""
    logs = {Path(file).resolve() for file in files}
    for output in outputs:
        if {Path(name).resolve() for name in (output, output.partition("=")[2] or output)} & logs:
            raise InputError(f"--output {output}: that would write the report over its log.")
