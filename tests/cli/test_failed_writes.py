"""A full disk, a closed stream or a bug: a clear message, nothing half done, and never exit code 1."""

import os
import resource
import subprocess
import sys

import pytest

from tests.logs.samples import FOLDER
from tests.support import ACCOUNTS, cli, command, environment

LOG = FOLDER / "mysql-gap.log"
RED = f"""{ACCOUNTS}
steps:
  - a: BEGIN
  - a: UPDATE accounts SET balance = 1 WHERE id = 10
  - b: UPDATE accounts SET balance = 2 WHERE id = 10
  - a: COMMIT
  - a: BEGIN
  - a: UPDATE accounts SET balance = 3 WHERE id = 20
  - a: COMMIT
  - b: UPDATE accounts SET balance = 4 WHERE id = 20
"""
LOST = "lockprobe: cannot write to standard output: {}.\n"
one_engine = pytest.mark.on("postgres")


def run(*arguments, redirect="", room=None, cwd=None, stdout=subprocess.PIPE, **env):
    """With `room`, no file can grow beyond that many bytes."""

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    return subprocess.run(
        ["sh", "-c", f'exec "$@" {redirect}', "sh", *command(*arguments)],
        stdout=stdout,
        stderr=subprocess.PIPE,
        text=True,
        cwd=cwd,
        env=environment(PYTHONDONTWRITEBYTECODE="1", **env),
        preexec_fn=None if room is None else limit,
        timeout=900,
    )


@pytest.fixture
def gate(outside, tmp_path):
    (tmp_path / "red.yaml").write_text(RED)
    options = (tmp_path / "red.yaml", "--db", outside.url(), "--isolation=read-committed")
    yield options
    assert outside.leftovers() == []


@pytest.mark.parametrize(
    ("arguments", "redirect", "reason"),
    [
        (["--help"], ">/dev/full", "No space left on device"),
        (["--version"], ">&-", "it is closed"),
        (["explain", LOG], ">&-", "it is closed"),
        (["explain", LOG, "--format=json"], ">/dev/full", "No space left on device"),
    ],
)
def test_lost_output_is_no_answer(arguments, redirect, reason):
    result = run(*arguments, redirect=redirect)
    assert (result.returncode, result.stderr) == (3, LOST.format(reason))


@one_engine
def test_a_reader_that_leaves_does_not_turn_a_gate_green_or_cost_its_file(gate, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    result = run("check", *gate, "--output", tmp_path / "junit.xml", stdout=writer)
    os.close(writer)
    assert result.returncode == 3
    assert result.stderr.endswith(LOST.format("its reader has closed it"))
    assert "<failure" in (tmp_path / "junit.xml").read_text()


@one_engine
@pytest.mark.parametrize("redirect", ["2>/dev/full", "2>&-"])
def test_standard_error_has_no_part_in_the_result(gate, redirect):
    result = run("run", *gate, redirect=redirect)
    assert (result.returncode, "waits for a" in result.stdout) == (0, True)
    assert run("--nonsense", redirect=redirect).returncode == 2


def test_closed_standard_input_is_no_empty_log():
    result = run("explain", "-", redirect="<&-")
    assert (result.returncode, "standard input cannot be read" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    "arguments",
    [
        ["new", "deep/er/mine"],
        ["explain", LOG, "--scenario=deep/draft.yaml"],
        ["explain", LOG, "--output=deep/report.json"],
        ["explain", LOG, "--output=old.json"],
    ],
)
def test_a_file_that_does_not_fit_leaves_things_as_they_were(arguments, tmp_path):
    (tmp_path / "old.json").write_text("[1]")
    result = run(*arguments, room=100, cwd=tmp_path)
    assert (result.returncode, result.stderr.endswith(": File too large.\n")) == (2, True)
    assert {each.name: each.read_text() for each in tmp_path.iterdir()} == {"old.json": "[1]"}


def test_a_shorter_report_replaces_a_longer_one(tmp_path):
    (tmp_path / "old.json").write_text("x" * 100_000)
    result = cli("explain", LOG, "--output=json=old.json", "--format=json", cwd=tmp_path)
    assert (tmp_path / "old.json").read_text() == result.stdout


@one_engine
@pytest.mark.parametrize("words", [["check", "--update"], ["explore", "--save=found"]])
def test_a_scenario_that_does_not_fit_leaves_things_as_they_were(words, gate, tmp_path):
    result = run(*words, *gate, room=100, cwd=tmp_path)
    said = " ".join((result.stdout + result.stderr).split())
    assert (result.returncode, "File too large" in said) == (2, True)
    assert {each.name: each.read_text() for each in tmp_path.iterdir()} == {"red.yaml": RED}


@one_engine
def test_a_full_job_summary_hides_no_other_failure(gate):
    github = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": "/dev/full"}
    result = run("check", *gate, "--output=/dev/full", **github)
    assert (result.returncode, "::error " in result.stdout) == (2, True)
    assert result.stderr.count("/dev/full: No space left on device.") == 2


@pytest.mark.parametrize(
    ("error", "message"),
    [
        ("KeyError({'passwd': 'hunter2'})", "an unexpected KeyError at lockprobe/cli/examples.py:"),
        ("MemoryError('hunter2')", "out of memory."),
        ("BrokenPipeError(32, 'Broken pipe')", "Broken pipe."),
    ],
)
def test_whatever_else_goes_wrong_is_no_answer(error, message):
    program = f"""
from lockprobe import api, cli
def fail(): raise {error}
api.list_builtins = fail
cli.main()
"""
    result = subprocess.run([sys.executable, "-c", program, "list"], capture_output=True, text=True)
    assert result.returncode == 3
    assert result.stderr.startswith(f"lockprobe: {message}")
    assert (result.stderr.count("\n"), "hunter2" in result.stderr) == (1, False)


def test_a_signal_that_breaks_a_lock_on_its_way_out_is_still_an_interrupt():
    program = """
import signal, threading
from lockprobe import api, cli
def wait():
    with (lock := threading.Lock()):
        lock.release()  # As Condition.wait has, when the signal comes.
        signal.raise_signal(signal.SIGINT)
api.list_builtins = wait
cli.main()
"""
    result = subprocess.run([sys.executable, "-c", program, "list"], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (130, "lockprobe: interrupted\n")
