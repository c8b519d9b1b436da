"""Wakes a thread that waits for news."""

from collections.abc import Callable
from threading import Lock


class Bell:
    """An Event or a Queue is slow. On CPython 3.11 a SimpleQueue can miss its timeout, for good."""

    def __init__(self) -> None:
        self._silence = Lock()

    def ring(self) -> None:
        try:  # noqa: SIM105
            self._silence.release()
        except RuntimeError:  # It has rung already.
            pass

    def wait(self, timeout: float, *, unless: Callable[[], object]) -> None:
        self._silence.acquire(blocking=False)
        if not unless():
            self._silence.acquire(timeout=timeout)
