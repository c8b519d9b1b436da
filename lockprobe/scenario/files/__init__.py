"""SQL files: hand-written scripts, migrations, and what the dump programs write."""

from functools import lru_cache
from pathlib import Path

from lockprobe.model.errors import file_errors
from lockprobe.model.names import EngineName
from lockprobe.model.script import SqlFile
from lockprobe.scenario.files import innodb, postgres
from lockprobe.scenario.files.contents import read_contents

__all__ = ["read_sql_file"]

_READERS = {"postgres": postgres.read, "mysql": innodb.read}
"""By dialect, since each has a client with commands of its own."""


def read_sql_file(path: Path, engine: EngineName) -> SqlFile:
    """The statements to run in a scratch database, and a list of what was left out of them.

    A file is parsed again only if it has changed.
    """
    with file_errors(f"{path} cannot be read"):
        status = path.stat()
        return _parse(path, engine, (status.st_ino, status.st_size, status.st_mtime_ns))


@lru_cache(maxsize=256)
def _parse(path: Path, engine: EngineName, _version: tuple[int, int, int]) -> SqlFile:
    return _READERS[engine.traits.syntax.dialect](read_contents(path, engine), str(path))
