"""Writing a file whole, or leaving things as they were."""

from contextlib import suppress
from itertools import takewhile
from pathlib import Path


def create(path: Path, data: bytes) -> None:
    """Makes the file, and any folders that it needs. Raises FileExistsError if it is there."""
    missing = list(takewhile(lambda folder: not folder.exists(), path.parents))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        stream = path.open("xb")
        try:
            with stream:
                stream.write(data)
        except BaseException:
            path.unlink()
            raise
    except BaseException:
        for folder in missing:
            with suppress(OSError):
                folder.rmdir()
        raise


def overwrite(path: Path, data: bytes) -> None:
    """In place, since it may be a device, a pipe, a mount, or in a folder that is closed to us."""
    if not path.exists():
        create(path.resolve(), data)
    elif not path.is_file():
        path.write_bytes(data)
    else:
        old = path.read_bytes()
        try:
            _write_over(path, data)
        except BaseException:
            _write_over(path, old)
            raise


def _write_over(path: Path, data: bytes) -> None:
    """The file is cut only afterwards, so that it keeps the room which its old contents need."""
    with path.open("r+b") as stream:
        stream.write(data)
        stream.truncate()
