"""Keeps the start of a result set and counts the rest, so that memory stays bounded."""

from collections.abc import Iterable

from lockprobe.engines.protocol import Reply
from lockprobe.model.values import Row

MOST_ROWS = 100_000
MOST_CHARACTERS = 20_000_000


class ResultSet:
    def __init__(self, columns: Iterable[str]) -> None:
        self._columns = tuple(columns)
        self._rows: list[Row] = []
        self._characters = 0
        self._left_out = 0

    def extend(self, rows: Iterable[Row]) -> None:
        for row in rows:
            if len(self._rows) >= MOST_ROWS or self._characters >= MOST_CHARACTERS:
                self._left_out += 1
                continue
            self._rows.append(row)
            self._characters += sum(
                len(each) if isinstance(each, str | bytes) else 8 for each in row
            )

    def as_reply(self, affected: int | None = None) -> Reply:
        return Reply(self._columns, tuple(self._rows), affected, rows_left_out=self._left_out)
