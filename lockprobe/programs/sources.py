"""Finds the line of a program that sent a statement."""

import os
import socket
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from threading import Lock
from typing import Self

from lockprobe.model.scenario import Location
from lockprobe.programs import stacks
from lockprobe.programs.comments import commented_location

PATIENCE = 2.0
"""Seconds for a process to answer. Each miss in a row leaves it a quarter as long."""
_LEAST_PATIENCE = 0.02
_LONGEST_TMPDIR = 60
"""A socket's whole path has about 100 bytes."""
_HERE = Path(__file__).parent
_READING_FRAMES = Lock()


class SourceLines:
    """For one start of one program, with every process that it starts in turn."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()
        self._private: TemporaryDirectory[str] | None = None
        self._patience: dict[Path, float] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._private:
            self._private.cleanup()

    def environment(self, env: dict[str, str]) -> dict[str, str]:
        """With which each Python process answers `locate`. See agent.py."""
        self._private = self._private or _agent_folder()
        paths = filter(None, [self._private.name, env.get("PYTHONPATH")])
        return {**env, "PYTHONPATH": os.pathsep.join(paths)}

    def locate(self, sql: str, port: int, thread: int | None = None) -> Location | None:
        """Call it while the program waits for the answer to `sql`, which came from `port`.

        `thread` is for a function that runs in this process. Several threads may call at once.
        """
        if thread is None:
            found = self._ask_processes(port)
        else:
            with _READING_FRAMES:
                found = stacks.find(port, thread)
        if found and found[1]:
            where: Location | None = Location(*found[1])
        else:
            where = commented_location(sql)
        return where and Location(self._shown(where.file), where.line)

    def _shown(self, file: str) -> str:
        path = Path(os.path.realpath(self._folder / file))
        return str(path.relative_to(self._folder)) if path.is_relative_to(self._folder) else file

    def _ask_processes(self, port: int) -> "stacks.Found | None":
        """After a fork several processes have the connection, so one answer is not enough."""
        answers: list[stacks.Found] = []
        all_answered = True
        for path in self._agents():
            try:
                answers += self._ask(path, port)
                self._patience.pop(path, None)
            except (ConnectionRefusedError, FileNotFoundError):
                pass  # It has ended.
            except (OSError, ValueError):
                all_answered = False
                self._patience[path] = max(self._patience.get(path, PATIENCE) / 4, _LEAST_PATIENCE)
        proven = [answer for answer in answers if answer[0]]
        best = proven or (answers if all_answered else [])
        return best[0] if len(best) == 1 else None

    def _agents(self) -> list[Path]:
        with suppress(FileNotFoundError):
            return list(Path(self._private.name).glob("*.sock")) if self._private else []
        return []

    def _ask(self, path: Path, port: int) -> "list[stacks.Found]":
        # A connection for each question, so that a late answer is never taken for the next.
        with ExitStack() as stack:
            agent = stack.enter_context(socket.socket(socket.AF_UNIX))
            agent.settimeout(self._patience.get(path, PATIENCE))
            agent.connect(str(path))
            agent.sendall(b"%d" % port)
            answer = stack.enter_context(agent.makefile("rb")).read()
        if answer == b"-":
            return []
        proven, line, file = answer.split(b" ", 2)
        return [(proven == b"1", (os.fsdecode(file), int(line)) if file else None)]


def _agent_folder() -> TemporaryDirectory[str]:
    """Only this user can enter it."""
    parent = "/tmp" if len(os.fsencode(gettempdir())) > _LONGEST_TMPDIR else None
    private = TemporaryDirectory(prefix="lockprobe.src.", dir=parent, ignore_cleanup_errors=True)
    Path(private.name, "sitecustomize.py").symlink_to(_HERE / "agent.py")
    Path(private.name, "_lockprobe_stacks.py").symlink_to(_HERE / "stacks.py")
    Path(private.name, "_lockprobe_hooks.py").symlink_to(_HERE / "hooks.py")
    return private
