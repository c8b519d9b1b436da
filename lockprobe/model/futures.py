"""Waits for work on another thread, in a way that Ctrl-C can end."""

from concurrent.futures import Future
from threading import Lock
from typing import Any

_CHECK_FOR_SIGNALS_EVERY = 0.25


def await_done(future: Future[Any]) -> None:
    # A bare lock, since an Event or a future that is interrupted at the wrong moment breaks.
    running = Lock()
    running.acquire()
    future.add_done_callback(lambda _: running.release())
    # A signal that went to another thread, or any on Windows, is noticed only between waits.
    while not running.acquire(timeout=_CHECK_FOR_SIGNALS_EVERY):
        pass
