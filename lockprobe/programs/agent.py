"""Runs inside the user's Python programs, as their `sitecustomize`, and says where they wait.

sources.py links it into a private folder on PYTHONPATH. Each process listens there, on a thread
that `threading` does not know of. The question is a port; the answer is `-`, or `PROVEN LINE FILE`.

It has to run on Python 3.8 with no lockprobe installed, and to leave the program as it was. So it
patches nothing, and imports only what no program could have a module of its own for.
"""

# ruff: noqa: PTH108, PTH110, PTH118, PTH120
from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import os
import sys

# Bound now, so that they stay the real ones when gevent patches their modules.
from _socket import AF_UNIX, SHUT_RDWR, socket
from _thread import start_new_thread

_FOLDER = os.path.dirname(__file__)


class _Agent:
    def __init__(self) -> None:
        self._find = __import__("_lockprobe_stacks").find
        self._listener: socket | None = None
        self._identity: tuple[int, int] | None = None

    def start(self) -> None:
        """Also in each child of a fork, which has the listener but not the thread."""
        try:
            self._drop_listener()
            self._listen()
        except (OSError, RuntimeError):
            self._drop_listener()

    def _listen(self) -> None:
        path = os.path.join(_FOLDER, f"{os.getpid()}.sock")
        if os.path.exists(path):  # From before an exec.
            os.unlink(path)
        listener = self._listener = socket(AF_UNIX)
        self._identity = _identity(listener)
        listener.settimeout(None)
        listener.bind(path)
        listener.listen()
        # A signal that went to this thread would not wake the program from a sleep.
        mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, _signal.valid_signals())
        try:
            start_new_thread(self._serve, (listener,))
        finally:
            _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)

    def _has_listener(self) -> bool:
        """A daemon closes every descriptor, and then the number goes to a file of its own."""
        return self._listener is not None and _identity(self._listener) == self._identity

    def _drop_listener(self) -> None:
        if self._listener is not None:
            ours = self._has_listener()
            descriptor = self._listener.detach()
            self._listener = None
            if ours:
                os.close(descriptor)

    def _serve(self, listener: socket) -> None:
        try:
            while self._has_listener():
                self._answer(socket(fileno=listener._accept()[0]))  # type: ignore[attr-defined]
        except OSError:
            pass
        self._drop_listener()

    def _answer(self, asker: socket) -> None:
        try:
            asker.settimeout(None)
            found = self._find(int(asker.recv(16)))
            answer = b"-"
            if found:
                file, line = found[1] or ("", 0)
                answer = b"%d %d %s" % (found[0], line, os.fsencode(file))
            asker.sendall(answer)
            asker.shutdown(SHUT_RDWR)  # A fork may have copied the descriptor meanwhile.
        except Exception:  # The program's output is no place for it, and no answer is an answer.
            pass
        finally:
            asker.close()


def _identity(listener: socket) -> tuple[int, int] | None:
    try:
        status = os.fstat(listener.fileno())
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _run_shadowed() -> None:
    """The `sitecustomize` that Python would have run, which also takes this one's name."""
    sys.path[:] = [path for path in sys.path if path != _FOLDER]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


if __name__ == "sitecustomize":
    try:
        _agent = _Agent()
        _agent.start()
        os.register_at_fork(after_in_child=_agent.start)
        if sys.version_info >= (3, 12):
            # Python would warn of a fork for the sake of a thread that the program never started.
            __import__("warnings").filterwarnings("ignore", r"This process .* is multi-threaded")
        if "LOCKPROBE_NOTES" in os.environ:  # Only under `scan`.
            __import__("_lockprobe_hooks").install()
    except OSError:  # Such as a working directory that is gone.
        pass
    _run_shadowed()
