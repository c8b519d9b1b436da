"""The list of commands."""

from typing import Annotated

import typer

from lockprobe.cli.check import check
from lockprobe.cli.examples import list_builtins, new, schema
from lockprobe.cli.explain import explain
from lockprobe.cli.explore import explore
from lockprobe.cli.machine import clean, doctor
from lockprobe.cli.migration import migration
from lockprobe.cli.run import run
from lockprobe.cli.scan import scan
from lockprobe.cli.watch import watch

app = typer.Typer(
    help="Run multi-session SQL on real PostgreSQL, MySQL and MariaDB, and see who blocks whom.",
    rich_markup_mode=None,
    # Its tracebacks can show local variables, and so a password.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for job in (run, check, explore, scan, migration, explain, watch):
    app.command()(job)
app.command("list")(list_builtins)
for command in (new, schema, doctor, clean):
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"lockprobe {version('lockprobe')}")
        raise typer.Exit


@app.callback()
def _top(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass
