"""Puts blocks and pictures on a page that runs no script and fetches nothing."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from importlib.resources import files
from itertools import groupby

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from lockprobe.report.blocks import Block, ColumnHead
from lockprobe.report.html.durations import Durations
from lockprobe.report.html.graph import Graph
from lockprobe.report.html.index import IndexPicture
from lockprobe.report.html.timeline import Timeline
from lockprobe.report.text import printable


@dataclass(frozen=True)
class Folded:
    summary: str
    parts: Sequence["Part"]


@dataclass(frozen=True)
class Section:
    title: str
    parts: Sequence["Part"]
    subtitle: str = ""


@dataclass(frozen=True)
class Stack:
    """Pictures that keep together, beside the one before them if there is room."""

    parts: Sequence["Part"]


Part = Block | Section | Folded | Stack | Timeline | Durations | Graph | IndexPicture


def render_page(title: str, parts: Sequence[Part]) -> str:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_printable,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"kind": lambda part: type(part).__name__, "spans": _spans}
    style = (files(__package__) / "templates" / "style.css").read_text(encoding="utf-8")
    return environment.get_template("page.html").render(
        title=title, parts=parts, style=Markup(style), policy=_policy(style)
    )


def _policy(style: str) -> Markup:
    """A second line of defence after escaping: only this very style sheet may take effect."""
    digest = b64encode(sha256(style.encode()).digest()).decode()
    return Markup(
        f"default-src 'none'; style-src 'sha256-{digest}'; base-uri 'none'; form-action 'none'"
    )


def _printable(value: object) -> object:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _spans(columns: Sequence[ColumnHead]) -> list[tuple[str, int]]:
    return [(group, len(list(run))) for group, run in groupby(each.group for each in columns)]
