"""A command that runs as a child, and that ends with lockprobe whatever ends lockprobe."""

import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from threading import Thread

_KEPT_OUTPUT = 16_000
# It leads the child's process group. Its input closes when lockprobe ends, even by SIGKILL.
_WATCHDOG = ("/bin/sh", "-c", "read _; kill -s KILL 0")


class CommandRun:
    thread = None

    def __init__(
        self,
        words: Sequence[str],
        folder: Path,
        env: Mapping[str, str],
        on_exit: Callable[[], None],
    ) -> None:
        self.exit_code: int | None = None
        self._output = b""
        self._watchdog = subprocess.Popen(_WATCHDOG, stdin=subprocess.PIPE, process_group=0)
        try:
            self._child = subprocess.Popen(
                words,
                cwd=folder,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                bufsize=0,
                process_group=self._watchdog.pid,
            )
        except BaseException:
            self._watchdog.communicate()
            raise
        self._reader = Thread(target=self._read, daemon=True)
        self._reader.start()
        Thread(target=self._wait, args=(on_exit,), daemon=True).start()

    @property
    def output(self) -> str:
        return self._output.decode(errors="replace")

    def stop(self) -> None:
        if self._watchdog.returncode is not None:
            return
        import psutil

        # One that has made a group of its own is out of the watchdog's reach.
        family = []
        with suppress(psutil.Error):
            if self._child.poll() is None:
                family = psutil.Process(self._child.pid).children(recursive=True)
        self._watchdog.communicate()
        self._child.kill()
        for each in family:
            with suppress(psutil.Error):
                each.kill()
        self._child.wait()
        self._reader.join(1)

    def _wait(self, on_exit: Callable[[], None]) -> None:
        self.exit_code = self._child.wait()
        on_exit()

    def _read(self) -> None:
        assert self._child.stdout
        with self._child.stdout as stream:
            while data := stream.read(_KEPT_OUTPUT):
                self._output = (self._output + data)[-_KEPT_OUTPUT:]
