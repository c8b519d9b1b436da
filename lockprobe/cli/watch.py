"""`lockprobe watch`."""

import shutil
from collections import Counter
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from lockprobe import api
from lockprobe.cli import github, streams
from lockprobe.cli.interrupts import Interrupted
from lockprobe.cli.options import option
from lockprobe.model.durations import parse_seconds
from lockprobe.model.errors import InputError, ServerError
from lockprobe.report.text import one_line

if TYPE_CHECKING:
    from lockprobe.model.watching import Update


def watch(
    url: Annotated[str, typer.Argument(metavar="URL", help="The server, as for --db.")],
    interval: Annotated[
        str, option("--interval TIME", "The pause between looks: 0.5, 200ms, 5s.")
    ] = "1s",
    duration: Annotated[
        str | None, option("--duration TIME", "Stop after this long: 30s, 10m, 8h.")
    ] = None,
    output: Annotated[
        str | None, option("--output FILE", "Also append JSON Lines to a file, for `explain`.")
    ] = None,
    unmasked: Annotated[
        bool, option("--unmasked", "Show and record literals and key values.")
    ] = False,
) -> None:
    """Show and record the lock waits of a live server, read-only, until Ctrl-C."""
    from lockprobe.diagnosis.wording import plural

    pause = _seconds("--interval", interval)
    limit = None if duration is None else _seconds("--duration", duration)
    with api.watch(url, interval=pause, duration=limit, output=output, unmasked=unmasked) as live:
        seen = _until_signal(live, pause)
    _say(f"Showed {plural(seen['wait'], 'wait')} and {plural(seen['deadlock'], 'deadlock')}.")
    if live.problem:
        raise ServerError(f"the server was out of sight at the end: {live.problem}")


def _until_signal(live: "api.Watch", pause: float) -> Counter[str]:
    """Off the main thread, so that a signal cannot land between seeing a wait and showing it."""
    from concurrent.futures import ThreadPoolExecutor

    from lockprobe.model.futures import await_done

    with ThreadPoolExecutor(1) as pool:
        try:
            following = pool.submit(_follow, live, pause)
            # For a command that has no end of its own, a signal is the ordinary way to stop.
            with suppress(Interrupted):
                await_done(following)
        finally:
            live.stop()
    return following.result()


def _follow(live: "api.Watch", pause: float) -> Counter[str]:
    seen: Counter[str] = Counter()
    for count, update in enumerate(live):
        # Only after the first look is every new deadlock sure to be taken for new.
        if not count:
            _say(f"Watching {live.server} at {live.server.origin}, every {pause:g} s.")
            for note in live.server.notes:
                _say(f"note: {note}")
        seen += _show(update)
        streams.require_delivery()
    return seen


def _show(update: "Update") -> Counter[str]:
    """Returns how many incidents of each kind it has closed."""
    from lockprobe.report.watch import render_update

    for note in update.notes:
        _say(f"{update.time}  {note}")
    if update.incidents:
        text = render_update(update, shutil.get_terminal_size().columns)
        typer.echo(github.defused(text), nl=False)
    return Counter(each.kind for each in update.incidents if each.ending or each.kind == "deadlock")


def _say(text: str) -> None:
    typer.echo(github.defused(one_line(text)), err=True)


def _seconds(option: str, text: str) -> float:
    if (seconds := parse_seconds(text)) is None:
        raise InputError(f"{option} takes a length of time, as in 500ms, 2s, 10m or 8h.")
    return seconds
