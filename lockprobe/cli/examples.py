"""`lockprobe list`, `lockprobe new` and `lockprobe schema`."""

import shlex
from typing import Annotated

import typer

from lockprobe import api
from lockprobe.cli.options import option
from lockprobe.cli.output import show
from lockprobe.report.blocks import Callout, Paragraph, Tone
from lockprobe.report.text import one_line


def list_builtins() -> None:
    """Show the built-in scenarios."""
    topics = [
        Callout(topic, "", [(scenario.name, scenario.title or "") for scenario in scenarios])
        for topic, scenarios in api.list_builtins().items()
    ]
    hint = "`lockprobe run NAME` runs one. `lockprobe new MINE --from NAME` copies it."
    show([*topics, Paragraph(hint, Tone.FAINT)])


def new(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The file is NAME.yaml.")],
    builtin: Annotated[
        str | None, option("--from BUILTIN", "Start from a built-in scenario.")
    ] = None,
) -> None:
    """Write a commented scenario to start from."""
    path = api.new(name, builtin=builtin)
    typer.echo(one_line(f"Wrote {path}. Try: lockprobe run {shlex.quote(str(path))}"))


def schema() -> None:
    """Print the JSON Schema of scenario files, for an editor."""
    from lockprobe.scenario.schema import json_schema

    typer.echo(json_schema())
