"""The commands in a Python that lacks what Python on Windows lacks. It is not Windows."""

import json
import subprocess
import sys

import pytest

from tests.logs.samples import FOLDER
from tests.support import cli, environment
from tests.watch.conftest import scene  # noqa: F401

STRIP = """
import os, signal, socket, sys

# The standard library's own POSIX side, which Windows has its own forms of.
import shutil, subprocess, tempfile

for name in "fcntl grp pty pwd resource syslog termios tty".split():
    sys.modules[name] = None
for name in '''O_NONBLOCK O_NOFOLLOW O_DIRECTORY O_CLOEXEC O_SYNC O_NOCTTY chown fchmod fchown fdatasync
        fork get_blocking getegid geteuid getgid getgroups getpgid getuid killpg mkfifo pread
        sched_getaffinity set_blocking setsid statvfs sysconf uname'''.split():
    delattr(os, name)
for name in dir(signal):
    if name.startswith("SIG") and name[3:] not in "_DFL _IGN ABRT FPE ILL INT SEGV TERM".split():
        delattr(signal, name)
del signal.alarm, signal.pthread_sigmask, signal.setitimer
signal.Signals = signal._IntEnum("Signals", {n: int(getattr(signal, n)) for n in ("SIGINT", "SIGTERM")})
"""
REFUSAL = "On Windows, lockprobe cannot"


@pytest.fixture
def stripped(tmp_path):
    """The variables that make a new process such a one. A default encoding would be cp1252 there."""
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text(STRIP)
    return {
        "PYTHONPATH": str(tmp_path / "site"),
        "PYTHONIOENCODING": "cp1252",
        "PYTHONWARNDEFAULTENCODING": "1",
        "PYTHONWARNINGS": "error::EncodingWarning",
    }


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        (["--help"], "explain"),
        (["--version"], "lockprobe "),
        (["list"], "outbox"),
        (["new", "mine"], "Wrote mine.yaml"),
        (["schema"], '"steps"'),
        (["explain", FOLDER / "mysql-gap.log", "--schema=s.sql", "--scenario=d.yaml", "--output=r.html"], "just before (20)"),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)  # fmt: skip
def test_what_needs_no_server_works(arguments, text, stripped, tmp_path):
    (tmp_path / "s.sql").write_text("CREATE TABLE bookings (id INT PRIMARY KEY)")
    result = cli(*arguments, cwd=tmp_path, **stripped)
    assert (result.returncode, text in result.stdout) == (0, True), result.stderr + result.stdout


def test_watch_works(scene, stripped, tmp_path):  # noqa: F811
    take = "UPDATE accounts SET balance = 5 WHERE id = 70701"
    holder = scene.client().run("BEGIN", take)
    scene.queue(take)
    result = cli("watch", scene.url(), "--duration=1ms", "--output", tmp_path / "w", **stripped)
    assert result.returncode == 0, result.stderr
    assert f"behind connection {holder.id}" in result.stdout
    assert json.loads((tmp_path / "w").read_text().splitlines()[0])["format"] == 1


@pytest.mark.parametrize(
    "words",
    ["run outbox", "check outbox", "explore outbox", "migration s.sql --schema t.sql", "doctor", "clean"],
)  # fmt: skip
def test_the_rest_refuses(words, stripped, tmp_path):
    (tmp_path / "s.sql").write_text("DROP TABLE t")
    (tmp_path / "t.sql").write_text("CREATE TABLE t (n INT)")
    result = cli(*words.split(), "--db=postgres", cwd=tmp_path, TMPDIR=str(tmp_path), **stripped)
    assert result.returncode == 3
    assert REFUSAL in " ".join((result.stdout + result.stderr).split())


def test_the_library_and_the_plugin_load(stripped, tmp_path):
    (tmp_path / "test_it.py").write_text("from lockprobe import *\ndef test_it(): load('outbox')")
    (tmp_path / "s.lockprobe.yaml").write_text("steps: [a: SELECT 1]")
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "lockprobe", "--lockprobe-db=postgres"],
        cwd=tmp_path,
        env=environment(PYTHONPATH=stripped["PYTHONPATH"], PYTEST_DISABLE_PLUGIN_AUTOLOAD="1"),
        capture_output=True,
        text=True,
    )
    assert "1 passed, 2 errors" in result.stdout
    assert REFUSAL in result.stdout
