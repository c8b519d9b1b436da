"""How long a program that does not exit may go on."""

from collections import Counter
from typing import NamedTuple

from lockprobe.model.defaults import PROGRAM_STATEMENTS, PROGRAM_TIME
from lockprobe.model.durations import show_seconds
from lockprobe.model.script import Program


class Limit(NamedTuple):
    text: str
    is_given: bool


class Allowance:
    def __init__(self, program: Program, mark: int = 0) -> None:
        self.mark = mark
        """The length of the history when it began."""
        self.seconds = 0.0
        self.sent: Counter[bool] = Counter()
        """By whether it was housekeeping."""
        self.most_seconds = program.max_time or PROGRAM_TIME
        self._program = program

    def limit_on_time(self) -> Limit | None:
        limit = Limit(
            f"max_time of {show_seconds(self.most_seconds)}", bool(self._program.max_time)
        )
        return limit if self.seconds > self.most_seconds else None

    def limit_on_statements(self, *, is_housekeeping: bool) -> Limit | None:
        given = None if is_housekeeping else self._program.max_statements
        most = given or PROGRAM_STATEMENTS
        limit = Limit(f"max_statements of {most:,}", bool(given))
        return limit if self.sent[is_housekeeping] >= most else None
