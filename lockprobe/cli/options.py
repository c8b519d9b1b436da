"""The options that several commands share, and what is made of them."""

import re
from typing import Annotated, Any

import typer

from lockprobe import api
from lockprobe.cli.progress import Progress
from lockprobe.model.errors import InputError


def option(usage: str, text: str) -> Any:
    """`usage` is as `--help` shows it: `--db DB`, or `--verbose -v`."""
    names = usage.split()
    value = None if names[-1].startswith("-") else names.pop()
    return typer.Option(*names, metavar=value, help=text)


Scenarios = Annotated[
    list[str], typer.Argument(metavar="SCENARIO...", help="Files, folders or built-in names.")
]
Db = Annotated[
    list[str] | None,
    option(
        "--db DB",
        "postgres, mysql or mariadb, with a version (mysql:8.4) or without, or a URL."
        " Repeatable. Default: LOCKPROBE_DB, pyproject.toml, or PostgreSQL and one InnoDB server.",
    ),
]
Levels = Annotated[
    list[str] | None,
    option(
        "--isolation LEVEL",
        "read-uncommitted, read-committed, repeatable-read or serializable. Repeatable."
        " Default: read-committed and repeatable-read.",
    ),
]
Set = Annotated[
    list[str] | None, option("--set NAME=VALUE[,VALUE...]", "Change or sweep a param. Repeatable.")
]
Repeat = Annotated[int, option("--repeat N", "Run each cell N times, and report any that varies.")]
Verbose = Annotated[
    bool, option("--verbose -v", "Add every step's rows and plan, and the server's raw locks.")
]
Source = Annotated[
    str | None, option("--source SOURCE", "Try only this one: installed, docker or download.")
]
Images = Annotated[
    list[str] | None,
    option("--image ENGINE=IMAGE", "A Docker image in place of the official one. Repeatable."),
]
Guard = Annotated[
    int,
    option(
        "--guard SECONDS",
        "lockprobe's own limit on a lock wait. A statement gets twice that, a cell 4 times.",
    ),
]
UseUrlAccount = Annotated[
    bool,
    option(
        "--use-url-account",
        "Run the SQL with all the rights of a URL's account, not under a throwaway one.",
    ),
]


def parse_params(assignments: list[str] | None) -> dict[str, list[str]]:
    params: dict[str, list[str]] = {}
    for assignment in assignments or ():
        name, equals, values = assignment.partition("=")
        if not equals:
            raise InputError(f"--set {assignment}: write NAME=VALUE or NAME=VALUE,VALUE.")
        pieces = re.split(r"(?<!\\),", values)
        params.setdefault(name.strip(), []).extend(
            each.strip().replace("\\,", ",") for each in pieces
        )
    return params


def open_databases(
    db: list[str] | None,
    source: str | None,
    images: list[str] | None,
    guard: int,
    use_url_account: bool,
    progress: Progress,
) -> "api.Databases":
    return api.Databases(
        *db or (),
        source=source,
        images=images or (),
        guard=guard,
        use_url_account=use_url_account,
        progress=progress.show,
    )
