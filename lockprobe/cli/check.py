"""`lockprobe check`."""

from typing import Annotated

import typer

from lockprobe import api
from lockprobe.cli import options
from lockprobe.cli.options import option
from lockprobe.cli.output import Destinations, Format, Outputs, Views
from lockprobe.cli.progress import Progress
from lockprobe.model.script import Guards

Update = Annotated[bool, option("--update", "Write the observed outcomes into the scenario files.")]
Mutate = Annotated[
    bool, option("--mutate", "Break each scenario on purpose, and fail if no expectation notices.")
]


def check(
    scenarios: options.Scenarios,
    db: options.Db = None,
    isolation: options.Levels = None,
    assignments: options.Set = None,
    repeat: options.Repeat = 1,
    update: Update = False,
    mutate: Mutate = False,
    form: Format = None,
    output: Outputs = None,
    source: options.Source = None,
    images: options.Images = None,
    guard: options.Guard = Guards.lock,
    use_url_account: options.UseUrlAccount = False,
) -> None:
    """Run scenarios and judge each step against its expectations: the gate for CI."""
    from lockprobe.report.check import check_report
    from lockprobe.report.check_data import check_json, check_junit
    from lockprobe.report.markdown import render_markdown
    from lockprobe.report.rerun import Rerun

    destinations = Destinations(form, output, ["json", "junit"])
    params = options.parse_params(assignments)
    carried = [
        *(["--source", source] if source else []),
        *(word for image in images or () for word in ("--image", image)),
        *(["--guard", str(guard)] if guard != Guards.lock else []),
        *(["--repeat", str(repeat)] if repeat > 1 else []),
        *(["--use-url-account"] if use_url_account else []),
    ]
    rerun, progress = Rerun(carried, params), Progress()
    with options.open_databases(db, source, images, guard, use_url_account, progress) as databases:
        with progress:
            result = api.check(
                *scenarios,
                db=databases,
                isolation=isolation,
                params=params,
                repeat=repeat,
                update=update,
                mutate=mutate,
            )
        others = {
            "markdown": lambda: render_markdown(check_report(result, rerun, tables=True)),
            "json": lambda: check_json(result),
            "junit": lambda: check_junit(result, rerun),
        }
        destinations.write(Views(lambda: check_report(result, rerun), others, is_gate=True))
    raise typer.Exit(result.exit_code)
