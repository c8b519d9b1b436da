"""Collects what is kept of a file, and what is left out of it."""

from collections.abc import Iterable

from lockprobe.model.errors import InputError
from lockprobe.model.script import Omission, SetupStatement, SqlFile
from lockprobe.scenario.files.cursor import Chunk

Cut = tuple[str, range]
"""What sort of clause it is, and where in its statement."""


class DumpFilter:
    def __init__(self, file: str) -> None:
        self.database: str | None = None
        """The one that the file takes itself to be in."""
        self._file = file
        self._filled: str | None = None
        self._statements: list[SetupStatement] = []
        self._omissions: list[Omission] = []

    def keep(self, chunk: Chunk, cuts: Iterable[Cut] = (), data: str | None = None) -> None:
        # A script may pass through another database only to drop and create its own.
        if self.database and chunk.keyword(0) != "SET":
            self.claim(self.database, chunk)
        sql = chunk.sql
        for what, span in sorted(cuts, key=lambda cut: cut[1].start, reverse=True):
            sql = sql[: span.start] + sql[span.stop :]
            self.drop(chunk, what)
        self._statements.append(SetupStatement(sql, chunk.where, data))

    def drop(self, chunk: Chunk, what: str) -> None:
        self._omissions.append(Omission(what, chunk.where))

    def claim(self, database: str, chunk: Chunk) -> None:
        """There is one scratch database, so a file may create or fill only one."""
        if self._filled not in (None, database):
            raise InputError(
                f"{chunk.where}: This file holds several databases ('{self._filled}' and "
                f"'{database}'), and a scenario has one. Dump only the one that it needs."
            )
        self._filled = database

    def result(self) -> SqlFile:
        return SqlFile(self._file, tuple(self._statements), tuple(self._omissions))
