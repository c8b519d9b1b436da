"""Waits for a server that has just been started."""

import time
from collections.abc import Callable

from lockprobe.engines import accepts_queries
from lockprobe.model.endpoint import Endpoint
from lockprobe.servers.request import Request, StartError

PATIENCE = 30
"""Seconds for which a server may listen and yet refuse, before it is given up on."""


def await_queries(
    endpoint: Endpoint, is_listening: Callable[[], bool], request: Request, interval: float = 0.01
) -> None:
    """`is_listening` raises if the server has ended."""
    deadline = None

    def is_ready() -> bool:
        nonlocal deadline
        if not is_listening():
            return False
        if request.in_background(lambda: accepts_queries(endpoint)):
            return True
        deadline = deadline or time.monotonic() + PATIENCE
        if time.monotonic() > deadline:
            raise StartError(f"{request} started, but lockprobe cannot connect to it")
        return False

    request.wait_until(is_ready, f"starting {request}", interval)
