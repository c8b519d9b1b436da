"""`lockprobe doctor` and `lockprobe clean`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from lockprobe import api
from lockprobe.cli import options
from lockprobe.cli.output import show
from lockprobe.model.errors import ExitCode
from lockprobe.report.blocks import Block, Callout, Heading, Tone
from lockprobe.report.text import one_line

if TYPE_CHECKING:
    from lockprobe.api.machine import Checkup, Examination

Urls = Annotated[
    list[str] | None, typer.Argument(metavar="[URL]...", help="Servers of yours, as for --db.")
]


def doctor(
    urls: Urls = None, db: options.Db = None, use_url_account: options.UseUrlAccount = False
) -> None:
    """Show which servers this machine can give, and what a URL's account can observe."""
    found = api.doctor(*urls or (), *db or (), use_url_account=use_url_account)
    show(_report(found))
    if any(checkup.problem for checkup in found.urls):
        raise typer.Exit(ExitCode.NO_ANSWER)


def clean(urls: Urls = None, db: options.Db = None) -> None:
    """Remove what killed runs left on this machine and on a URL's server. Live runs are spared."""
    count = 0
    for thing in api.clean(*urls or (), *db or ()):
        typer.echo(f"removed {one_line(thing)}")
        count += 1
    if not count:
        typer.echo("Nothing was left behind.")


def _report(found: "Examination") -> Iterator[Block]:
    yield Heading("Sources of throwaway servers, in the order in which they are tried")
    for source in found.sources:
        facts = [(f"{each.engine}:{each.version}", each.location) for each in source.servers]
        facts += [("to mend", source.mend)] if source.mend else []
        yield Callout(
            source.source, source.note, facts, Tone.GOOD if source.usable else Tone.WARNING
        )
    if found.urls:
        yield Heading("Your servers")
    yield from map(_checkup, found.urls)


def _checkup(checkup: "Checkup") -> Callout:
    server = checkup.server
    if server is None:
        return Callout(checkup.url, f"Nothing can run here: {checkup.problem}", tone=Tone.BAD)
    facts = [
        ("scratch database", "made, and removed again"),
        ("row waits", "seen: a known one was caused, and its blocker named"),
        *(("limit", note) for note in server.notes),
        *([] if server.notes else [("other waits", "the instruments for every kind are on")]),
        *server.settings.items(),
    ]
    return Callout(checkup.url, str(server), facts, Tone.WARNING if server.notes else Tone.GOOD)
