"""Reads `explain`'s logs for their incidents, and again for the statements of those shown."""

import gzip
import io
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TextIO, cast

from lockprobe.diagnosis.wording import plural
from lockprobe.jobs.explain.recognition import recognised
from lockprobe.logs.accounts import Reopenable
from lockprobe.logs.blocks import LONGEST
from lockprobe.logs.copies import StreamCopy
from lockprobe.logs.innodb.records import Schema
from lockprobe.logs.lines import Lines
from lockprobe.logs.reader import LogReader
from lockprobe.logs.statements import add_statements
from lockprobe.model.errors import InputError, file_errors
from lockprobe.model.incidents import Group, Incident

Log = str | Path | TextIO


class LogReading(ExitStack):
    def __init__(self, schema: Callable[[], Schema | None]) -> None:
        super().__init__()
        self.names: list[str] = []
        self.notes: list[str] = []
        self.unread: list[str] = []
        self._schema = schema
        self._logs: list[Log | StreamCopy] = []

    def incidents(self, log: Log) -> Iterator[Incident]:
        name, is_empty = _name(log), True
        with _opened(log, name) as stream:
            is_file = isinstance(log, str | Path) and log != "-" and Path(log).is_file()
            copy = None if is_file else StreamCopy(stream, self)
            self.names.append(name)
            self._logs.append(copy or log)
            reader = LogReader(cast(TextIO, copy or stream), name, self._schema)
            for incident in reader:
                is_empty = False
                yield incident
        if is_empty and reader.lines.is_binary:
            raise InputError(
                f"{name} is not UTF-8 text. If it is compressed, and not a .gz file, unpack it into"
                " `lockprobe explain -`. If it is UTF-16, which PowerShell's '>' writes, save it as"
                " UTF-8."
            )
        self.unread += reader.mentions.sentences(
            has_incidents=reader.tables.has_any or not is_empty
        )
        if cut := reader.lines.cut:
            self.notes.append(f"{name}: {plural(cut, 'line')} cut at {LONGEST:,} characters.")
        if damaged := reader.damaged_records:
            self.notes.append(f"{name}: {plural(damaged, 'incomplete record')} skipped.")

    def with_statements(self, groups: tuple[Group, ...]) -> tuple[Group, ...]:
        logs = []
        for name, log in zip(self.names, self._logs, strict=True):
            if not isinstance(log, StreamCopy) or log.is_whole:
                logs.append(Reopenable(name, partial(_again, log, name)))
            elif groups:
                self.notes.append(
                    f"{name} was too long to search for statements. Give it as a file."
                )
        incidents = add_statements([each.incident for each in groups], logs)
        return tuple(
            group if new is group.incident else recognised(replace(group, incident=new))
            for group, new in zip(groups, incidents, strict=True)
        )


@contextmanager
def _again(log: Log | StreamCopy, name: str, signs: Sequence[str]) -> Iterator[Lines]:
    with _opened(log, name) as text:
        yield Lines(text, name, signs)


@contextmanager
def _opened(log: Log | StreamCopy, name: str) -> Iterator[TextIO]:
    with file_errors(f"{name} cannot be read"), ExitStack() as files:
        if isinstance(log, str | Path):
            is_stdin = log == "-"
            file = files.enter_context(
                open(sys.stdin.fileno() if is_stdin else log, "rb", closefd=not is_stdin)
            )
            data = gzip.GzipFile(fileobj=file) if str(log).endswith(".gz") else file
            log = io.TextIOWrapper(data, encoding="utf-8-sig", errors="replace")
        try:
            yield log.rewound() if isinstance(log, StreamCopy) else log
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(f"{name} cannot be unpacked: {error}.") from None


def _name(log: Log) -> str:
    if isinstance(log, str | Path):
        return "standard input" if log == "-" else str(log)
    return str(getattr(log, "name", "the text"))
