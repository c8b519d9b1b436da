"""Runs that share a server take turns at the names that are server-wide."""

from collections.abc import Callable
from threading import Event

from lockprobe.model.errors import ServerError, Stopped


def await_turn(try_for_a_second: Callable[[], bool], seconds: int, stop: Event, use: str) -> None:
    for _ in range(seconds):
        if stop.is_set():
            raise Stopped
        if try_for_a_second():
            return
    raise ServerError(f"another run of lockprobe is using {use} on this server")
