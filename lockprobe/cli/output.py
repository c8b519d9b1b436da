"""Where a result goes, and in which form."""

import os
import shutil
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from lockprobe.api.files import overwrite
from lockprobe.cli import github
from lockprobe.cli.options import option
from lockprobe.model.errors import InputError, suggest
from lockprobe.report.blocks import Block

_BY_SUFFIX = {".txt": "table", ".md": "markdown", ".json": "json", ".xml": "junit", ".html": "html"}
_FILE_WIDTH = 100

Format = Annotated[
    str | None,
    option(
        "--format FORMAT",
        "table (the default), markdown, json, html (run, scan, explain) or junit (gates).",
    ),
]
Outputs = Annotated[
    list[str] | None,
    option(
        "--output [FORMAT=]FILE",
        "Write the result to a file, in the form that --format or the file's ending names."
        " Repeatable.",
    ),
]


@dataclass(frozen=True)
class Views:
    """One result in each form that a command offers. Nothing is rendered until it is asked for."""

    blocks: Callable[[], Iterable[Block]]
    others: Mapping[str, Callable[[], str]]
    is_gate: bool = False
    findings: Callable[[], Iterable[Block]] | None = None
    """What to annotate, if `blocks` leaves some out."""

    def render(self, form: str) -> str:
        if form in self.others:
            return self.others[form]()
        if form == "table":
            from lockprobe.report.terminal import Terminal

            return Terminal(_FILE_WIDTH).render(self.blocks())
        from lockprobe.report.markdown import render_markdown

        return render_markdown(self.blocks())


def show(blocks: Iterable[Block]) -> None:
    from lockprobe.report.terminal import Terminal

    plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    terminal = Terminal(shutil.get_terminal_size().columns, sys.stdout.isatty() and not plain)
    typer.echo(github.defused(terminal.render(blocks)), nl=False)


class Destinations:
    """Checked when made, so that a mistake here does not cost a whole run."""

    def __init__(
        self, form: str | None, outputs: Sequence[str] | None, others: Sequence[str]
    ) -> None:
        self._forms = ("table", "markdown", *others)
        self._form = self._known(form) if form else None
        self._files = [self._file(output) for output in outputs or ()]
        # A file that takes the place of standard output leaves it the table.
        diverted = any(not named for _, _, named in self._files)
        self._shown = "table" if diverted else self._form or "table"

    def write(self, views: Views) -> None:
        failures = []
        for path, form, _ in self._files:
            try:
                overwrite(path, views.render(form).encode(errors="backslashreplace"))
            except OSError as error:
                failures.append(f"cannot write {path}: {error.strerror}.")
        if self._shown == "table":
            show(views.blocks())
        else:
            typer.echo(github.defused(views.render(self._shown), self._shown), nl=False)
        if views.is_gate and github.is_active():
            # The runner reads both streams, and JSON or XML on standard output must stay whole.
            findings = (views.findings or views.blocks)()
            typer.echo(github.annotations(findings), nl=False, err=self._shown != "table")
            try:
                github.add_to_summary(views.render("markdown"))
            except InputError as error:
                failures.append(str(error))
        if failures:
            raise InputError(" ".join(failures))

    def _file(self, output: str) -> tuple[Path, str, bool]:
        prefix, _, rest = output.partition("=")
        named = bool(rest) and prefix in _BY_SUFFIX.values()
        path = Path(rest if named else output)
        form = prefix if named else self._form or _BY_SUFFIX.get(path.suffix.lower(), "table")
        nearest = next(each for each in (path, *path.absolute().parents) if each.exists())
        if nearest.is_dir() == (nearest == path) or not os.access(nearest, os.W_OK):
            raise InputError(f"--output {path}: no file can be written there.")
        if path.suffix.lower() in (".yaml", ".yml", ".sql"):
            raise InputError(
                f"--output {path}: that would write a report over a {path.suffix} file."
            )
        return path, self._known(form), named

    def _known(self, form: str) -> str:
        if form.lower() not in self._forms:
            raise InputError(
                f"'{form}' is not a format of this command. {suggest(form, self._forms)}"
            )
        return form.lower()
