"""Standard streams that outlast a full disk, a closed pipe and a closed descriptor.

A write that fails is noted and dropped, so that the command still writes its files and cleans up.
"""

import errno
import io
import os
import sys
from typing import TYPE_CHECKING, Any

from lockprobe.model.errors import ExitCode, LockprobeError

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_failures: dict[str, OSError] = {}


class OutputLost(LockprobeError):  # noqa: N818
    """Whatever the result was, its reader did not get it."""

    exit_code = ExitCode.NO_ANSWER


def guard() -> None:
    # A closed descriptor would go to the next file or socket that is opened. Each is given the null
    # device instead, the wrong way round, so that using it is still an error.
    if sys.stdin is None:
        sys.stdin = os.fdopen(os.open(os.devnull, os.O_WRONLY))
    for name in ("stdout", "stderr"):
        stream: Any = getattr(sys, name) or os.fdopen(os.open(os.devnull, os.O_RDONLY), "w")
        buffer = io.BufferedWriter(_Outlet(name, stream))
        text = io.TextIOWrapper(buffer, stream.encoding, "backslashreplace", line_buffering=True)
        setattr(sys, name, text)


def require_delivery() -> None:
    """Raises if standard output has lost anything. Standard error has no part in the result."""
    sys.stdout.flush()
    if error := _failures.get("stdout"):
        reasons = {errno.EPIPE: "its reader has closed it", errno.EBADF: "it is closed"}
        reason = reasons.get(error.errno or 0, error.strerror)
        raise OutputLost(f"cannot write to standard output: {reason}.")


class _Outlet(io.RawIOBase):
    def __init__(self, name: str, stream: Any) -> None:
        self._name = name
        self._stream = stream  # It would close the file if it were let go.
        self._file = getattr(stream.buffer, "raw", stream.buffer)

    def write(self, data: "ReadableBuffer") -> int:
        if self._name not in _failures:
            try:
                if (count := self._file.write(data)) is not None:
                    return int(count)
                raise OSError(errno.EAGAIN, os.strerror(errno.EAGAIN))
            except OSError as error:
                _failures[self._name] = error
        return memoryview(data).nbytes

    def writable(self) -> bool:
        return True

    def isatty(self) -> bool:
        return bool(self._file.isatty())

    def fileno(self) -> int:
        return int(self._file.fileno())
