"""Watching a live server."""

from os import PathLike
from pathlib import Path

from lockprobe.jobs.watch.loop import Watch
from lockprobe.jobs.watch.pace import SHORTEST_PAUSE
from lockprobe.model.errors import InputError, ServerError
from lockprobe.servers.urls import borrow, parse_url

_LONGEST_INTERVAL = 3600


def watch(
    url: str,
    *,
    interval: float = 1.0,
    duration: float | None = None,
    output: str | PathLike[str] | None = None,
    unmasked: bool = False,
) -> Watch:
    """Connects, read-only. Iterate over the result for updates, and close it or use `with`.

    The arguments are the options of the same names, with times in seconds.
    """
    if "://" not in url:
        # Not quoted: it may be a mistyped URL with a password in it.
        raise InputError(
            "watch needs a server's URL, as in postgresql://user@host/database or mysql://user@host."
        )
    if not SHORTEST_PAUSE <= interval <= _LONGEST_INTERVAL:
        raise InputError(
            f"--interval must be from {SHORTEST_PAUSE} to {_LONGEST_INTERVAL} seconds."
        )
    if duration is not None and not duration > 0:
        raise InputError("--duration must be more than 0 seconds.")
    endpoint = borrow(parse_url(url.strip()))
    path = None if output is None else Path(output)
    try:
        return Watch(endpoint, interval=interval, duration=duration, output=path, unmasked=unmasked)
    except ServerError as error:
        raise ServerError(f"{endpoint.origin}: {error}") from None
