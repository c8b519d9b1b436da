"""`lockprobe explore`."""

from typing import Annotated

import typer

from lockprobe import api
from lockprobe.cli import options
from lockprobe.cli.options import option
from lockprobe.cli.output import Destinations, Format, Outputs, Views
from lockprobe.cli.progress import Progress
from lockprobe.model.defaults import MAX_RUNS, MAX_TIME, RACE_TIME
from lockprobe.model.script import Guards

MaxRuns = Annotated[
    int | None, option("--max-runs N", f"The most orders to try in each cell. Default: {MAX_RUNS}.")
]
MaxTime = Annotated[
    float | None,
    option(
        "--max-time SECONDS", f"The time for all cells together. Default: {MAX_TIME:g} for each."
    ),
]
RaceTime = Annotated[
    float | None,
    option(
        "--race-time SECONDS",
        "How long to race the sessions in each cell, for deadlocks inside a statement."
        f" 0 turns it off. Default: {RACE_TIME:g}.",
    ),
]
Remedies = Annotated[
    bool,
    option("--remedies", "Try the changes that fit each finding, by searching and racing again."),
]
Save = Annotated[str | None, option("--save FOLDER", "Write each finding there, as a scenario.")]


def explore(
    scenarios: options.Scenarios,
    db: options.Db = None,
    isolation: options.Levels = None,
    assignments: options.Set = None,
    max_runs: MaxRuns = None,
    max_time: MaxTime = None,
    race_time: RaceTime = None,
    remedies: Remedies = False,
    save: Save = None,
    form: Format = None,
    output: Outputs = None,
    source: options.Source = None,
    images: options.Images = None,
    guard: options.Guard = Guards.lock,
    use_url_account: options.UseUrlAccount = False,
) -> None:
    """Search the other orders of the steps for deadlocks, serialization failures and waits."""
    from lockprobe.report.exploration import exploration_json, exploration_report

    destinations = Destinations(form, output, ["json"])
    params = options.parse_params(assignments)
    progress = Progress()
    with options.open_databases(db, source, images, guard, use_url_account, progress) as databases:
        with progress:
            result = api.explore(
                *scenarios,
                db=databases,
                isolation=isolation,
                params=params,
                max_runs=max_runs,
                max_time=max_time,
                race_time=race_time,
                remedies=remedies,
            )
        others = {"json": lambda: exploration_json(result)}
        destinations.write(Views(lambda: exploration_report(result), others, is_gate=True))
    cells = (cell for scenario in result.scenarios for cell in scenario.cells)
    for finding in (finding for cell in cells for finding in cell.findings):
        if save:
            progress.show("saved", str(api.save(finding, save)))
    raise typer.Exit(result.exit_code)
