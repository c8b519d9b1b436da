"""Reads what hooks.py says of each connection's next statement."""

import os
from functools import lru_cache
from pathlib import Path
from tempfile import mkstemp
from threading import Lock
from typing import NamedTuple

from lockprobe.model.scenario import Location

_CHUNK = 16 * 1024


class Note(NamedTuple):
    test: str | None
    source: Location | None
    call: str | None
    """Which call of the test's led to it. None if it is a fixture's, or the test's own."""
    is_tests: bool
    """A test's own code sends it, in the middle of that call."""
    unit: str | None
    """The same throughout one of the application's transactions. None outside one."""
    origin: Location | None
    """The line that began that transaction."""


class Notes:
    """A note is written before its statement is sent, so it is there when that arrives."""

    def __init__(self, folder: Path) -> None:
        self._folder = f"{folder}{os.sep}"
        self._file, self.path = mkstemp(prefix="lockprobe.notes.")
        self._rest = b""
        self._latest: dict[int, bytes] = {}
        self._lock = Lock()

    def latest(self, backend: int) -> Note | None:
        """It holds until the next: a driver may send several statements for one."""
        with self._lock:
            while len(data := os.read(self._file, _CHUNK)) == _CHUNK:
                self._rest += data
            *lines, self._rest = (self._rest + data).split(b"\n")
            for line in lines:
                self._latest[int(line.partition(b"\0")[0])] = line
            found = self._latest.get(backend)
        return _parse(found, self._folder) if found else None

    def forget(self, backend: int) -> None:
        with self._lock:
            self._latest.pop(backend, None)

    def close(self) -> None:
        os.close(self._file)
        Path(self.path).unlink(missing_ok=True)


@lru_cache(maxsize=64)
def _parse(line: bytes, folder: str) -> Note:
    _, test, place, call, is_tests, unit, origin = line.decode(errors="surrogatepass").split("\0")
    source, start = _location(place, folder), _location(origin, folder)
    return Note(test or None, source, call or None, bool(is_tests), unit or None, start)


@lru_cache(maxsize=1024)
def _location(place: str, folder: str) -> Location | None:
    file, _, number = place.rpartition(":")
    return Location(file.removeprefix(folder), int(number)) if place else None
