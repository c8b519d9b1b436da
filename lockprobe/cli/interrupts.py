"""Turns Ctrl-C, SIGTERM and SIGHUP into an exception, so that clean-up runs."""

import os
import signal
from contextlib import suppress
from time import monotonic
from types import FrameType

# `make` and `timeout` pass a signal on to a process that has already had it.
_IGNORE_REPEATS_FOR = 5.0
_CUT_SHORT = b"lockprobe: clean-up was cut short; `lockprobe clean` will finish it\n"

# Windows has no SIGHUP.
TERMINATIONS = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")]


class Interrupted(BaseException):
    def __init__(self, number: int) -> None:
        self.exit_code = 128 + number


def catch_signals() -> None:
    first: float | None = None

    def on_signal(number: int, frame: FrameType | None) -> None:
        nonlocal first
        if first is None:
            first = monotonic()
            raise Interrupted(number)
        if monotonic() - first > _IGNORE_REPEATS_FOR:
            with suppress(OSError):
                os.write(2, _CUT_SHORT)
            os._exit(128 + number)

    for number in (signal.SIGINT, *TERMINATIONS):
        # Under nohup, a hang-up is meant to be ignored.
        if number.name != "SIGHUP" or signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, on_signal)
