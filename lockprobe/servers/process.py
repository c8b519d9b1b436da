"""Child processes that end when their block does, or that can be found after a SIGKILL."""

import fcntl
import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from signal import SIGKILL, Signals
from textwrap import indent

from lockprobe.servers.claims import try_lock
from lockprobe.servers.request import Request, StartError
from lockprobe.servers.workspace import Workspace

GRACE = 10
"""Seconds from the polite signal to SIGKILL."""

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Child:
    name: str
    process: subprocess.Popen[bytes]
    log: Path

    def has_exited(self) -> bool:
        return self.process.poll() is not None

    def failure(self) -> StartError:
        output = last_words(self.log.read_text(errors="replace"))
        if not output and not shutil.disk_usage(self.log).free:
            output = f", with no room even for its log: the disk of {self.log.parents[1]} is full"
        return StartError(f"{self.name} ended with status {self.process.returncode}{output}")


@contextmanager
def spawn(
    command: Command,
    workspace: Workspace,
    end_with: Signals = SIGKILL,
    env: Mapping[str, str] | None = None,
) -> Iterator[Child]:
    """The command must name a path in the workspace: that is how `end_orphan` knows it."""
    home = str(workspace.home)
    account = workspace.account
    with workspace.log.open("wb") as log:
        # Every descendant inherits the log, and with it this lock, which the last to end lets go.
        fcntl.flock(log, fcntl.LOCK_SH)
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd=home,
            env=env or environment() | {"HOME": home, "TMPDIR": home},
            # Ctrl-C must reach lockprobe alone, which needs the server while it unwinds.
            start_new_session=True,
            user=account.pw_uid if account else None,
            group=account.pw_gid if account else None,
            extra_groups=[] if account else None,
            umask=0o022,
        )
    try:
        workspace.process_note.write_text(f"{process.pid} {end_with.name}\n")
        yield Child(Path(command[0]).name, process, workspace.log)
    finally:
        _end(process.pid, lambda: process.poll() is None, end_with, workspace)
        process.kill()  # Does nothing unless it had closed the log and gone on.
        process.wait()


def run(
    command: Command, workspace: Workspace, request: Request, end_with: Signals = SIGKILL
) -> None:
    with spawn(command, workspace, end_with) as child:
        request.wait_until(child.has_exited, child.name)
        if child.process.returncode:
            raise child.failure()


def end_orphan(workspace: Workspace) -> str | None:
    """Ends the child of a run that was killed, and names it, if it is still there."""
    import psutil

    try:
        pid, end_with = workspace.process_note.read_text().split()
        leader = psutil.Process(int(pid))
        # The id may have passed to a stranger, but the workspace's random name has not.
        if not any(str(workspace.home) in word for word in leader.cmdline()):
            return None
        name = f"process {pid} ({leader.name()})"
    except (OSError, ValueError, psutil.Error):
        return None
    _end(leader.pid, leader.is_running, Signals[end_with], workspace)
    return name


def _end(leader: int, is_running: Callable[[], bool], first: Signals, workspace: Workspace) -> None:
    """Returns once the descendants have ended too: until then they may write to the workspace."""
    for signal in (first, SIGKILL):
        if is_running():
            with suppress(ProcessLookupError, PermissionError):  # The second is macOS's zombie.
                os.killpg(leader, signal)
        deadline = time.monotonic() + GRACE
        with suppress(FileNotFoundError), workspace.log.open("r+") as log:
            while not try_lock(log.fileno()) and time.monotonic() < deadline:
                time.sleep(0.002)
        if time.monotonic() < deadline:
            return


def environment() -> dict[str, str]:
    """What a program needs in order to load, and none of the user's PG* or MYSQL_* settings."""
    kept = ("PATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")
    return {"LC_ALL": "C", "TZ": "UTC"} | {
        name: os.environ[name] for name in kept if name in os.environ
    }


def last_words(log: str) -> str:
    """The lines that tell why a program failed, ready to follow a sentence."""
    lines = [line for line in log.splitlines() if line.strip()]
    errors = [line for line in lines if "error" in line.lower() or "fatal" in line.lower()]
    chosen = errors[:4] or lines[-4:]
    return ":\n" + indent("\n".join(chosen), "  ") if chosen else ""
