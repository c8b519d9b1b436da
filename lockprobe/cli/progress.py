"""Progress, on standard error."""

import sys
from threading import Lock
from typing import TYPE_CHECKING

from lockprobe.cli import github
from lockprobe.model.programs import RUNS
from lockprobe.report.text import one_line

if TYPE_CHECKING:
    from rich.status import Status


class Progress:
    """On a terminal, a line for each database that vanishes at the end. In a log, every event."""

    def __init__(self) -> None:
        self._latest: dict[str, str] = {}
        self._lock = Lock()
        self._status: Status | None = None

    def show(self, database: str, text: str) -> None:
        with self._lock:
            self._latest[database] = one_line(f"{database}: {text}")
            if self._status:
                from rich.text import Text

                if text.startswith(RUNS):  # It must outlast the others.
                    self._status.console.print(Text(self._latest[database]))
                self._status.update(Text("\n  ".join(self._latest.values())))
            else:
                sys.stderr.write(github.defused(self._latest[database]) + "\n")

    def __enter__(self) -> None:
        if sys.stderr.isatty():
            from rich.console import Console

            self._status = Console(stderr=True).status("starting")
            self._status.start()

    def __exit__(self, *exception: object) -> None:
        if self._status:
            self._status.stop()
            self._status = None
