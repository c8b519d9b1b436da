"""Appends incidents to a recording, so that a kill can cost at most the line being written."""

import os
from collections.abc import Sequence
from io import FileIO
from pathlib import Path

from lockprobe.logs.recording import to_line
from lockprobe.model.errors import InputError, file_errors
from lockprobe.model.incidents import Incident

_START = b'{"format":'


class RecordingWriter:
    def __init__(self, path: Path) -> None:
        self._problem = f"cannot write {path}"
        with file_errors(self._problem):
            self._pending = _missing_newline(path)
            self._file = FileIO(path, "a", opener=_open)
        self._is_on_disk = path.is_file()

    def append(self, incidents: Sequence[Incident]) -> None:
        if not incidents:
            return
        data, self._pending = self._pending + "".join(map(to_line, incidents)).encode(), b""
        with file_errors(self._problem):
            while data:
                data = data[self._file.write(data) :]
            if self._is_on_disk:
                os.fsync(self._file)

    def close(self) -> None:
        self._file.close()


def _open(name: str, flags: int) -> int:
    if not Path(name).is_fifo():
        return os.open(name, flags, 0o600)
    # Without O_NONBLOCK, a pipe that nobody reads would hang the start in silence.
    pipe = os.open(name, flags | os.O_NONBLOCK)
    os.set_blocking(pipe, True)
    return pipe


def _missing_newline(path: Path) -> bytes:
    """The newline that a cut last line lacks, without which it would spoil the next as well."""
    if not path.is_file() or not path.stat().st_size:
        return b""
    with path.open("rb") as file:
        if not _START.startswith(file.readline(len(_START)).rstrip(b"\n")):
            raise InputError(f"{path} is not a recording, so nothing will be added to it.")
        file.seek(-1, os.SEEK_END)
        return b"" if file.read(1) == b"\n" else b"\n"
