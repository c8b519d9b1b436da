"""`lockprobe run`, as a user meets it."""

import json
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.support import ACCOUNTS, cli, command, environment

ROOT = Path(__file__).parents[2]
BOTH = ("--db", "postgres", "--db", "mariadb")


def test_outbox_shows_the_wait_and_its_cause(target, tmp_path):
    outputs = ("--output", tmp_path / "r.json", "--output", tmp_path / "r.md")
    result = cli("run", "outbox", "--db", target, *outputs)
    assert result.returncode == 0, result.stdout
    assert "is ready" in result.stderr
    assert max(map(len, result.stdout.splitlines())) <= 80
    report = json.loads((tmp_path / "r.json").read_text())
    assert report["format"] == 1
    waits = [
        (cell["isolation"], cell["params"]["backlog"], step["session"], wait)
        for cell in report["scenarios"][0]["cells"]
        for step in cell["steps"]
        for wait in step["waits"]
    ]
    if target.startswith("postgres"):
        assert (waits, result.stdout.count("No wait in this order")) == ([], 1)
        return
    [(level, backlog, session, wait)] = waits
    assert (level, backlog, session) == ("repeatable-read", "5", "app")
    assert [wait[key] for key in ("blocker", "blocker_step", "kind", "table", "index")] == [
        "worker", 2, "gap", "outbox_messages", "outbox_due",
    ]  # fmt: skip
    for text in (result.stdout, (tmp_path / "r.md").read_text()):
        prose = " ".join(text.split())
        assert prose.count("BLOCKED") == 1
        assert "between (NULL, '2026-02-01 00:00:05', 2005) and ('2026-01-01 00:00:01'" in prose
        assert "short of its LIMIT 100" in prose


def test_installed_from_a_wheel_in_another_folder(tmp_path):
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target"]
    subprocess.run([*pip, tmp_path / "site", ROOT], check=True, capture_output=True)
    assert (tmp_path / "site/lockprobe/scenarios/outbox/outbox.yaml").is_file()
    result = cli("run", "outbox", *BOTH, cwd=tmp_path / "site")
    assert (result.returncode, result.stdout.count("BLOCKED")) == (0, 1)


def test_a_misspelt_table_is_not_shown_as_clean(tmp_path):
    (tmp_path / "typo.yaml").write_text(ACCOUNTS + "steps:\n  - a: SELECT * FROM acounts")
    result = cli("run", "typo.yaml", *BOTH, cwd=tmp_path)
    assert result.returncode == 2
    assert result.stdout.count("ERROR") == 4
    assert "typo.yaml:6" in result.stdout
    assert "No wait" not in result.stdout


def test_an_engine_that_the_scenario_is_not_for_is_not_started(tmp_path):
    (tmp_path / "only.yaml").write_text("engines: [postgres]\nsteps:\n  - a: SELECT 1")
    result = cli("run", tmp_path, *BOTH)
    assert (result.returncode, result.stdout.count("n/a")) == (0, 2)
    assert "mariadb" not in result.stderr


def test_a_server_that_cannot_be_had_leaves_the_others_reported():
    result = cli(
        "run", "outbox", "--db", "postgres", "--db", "mariadb:9.9", "--source", "installed"
    )
    assert result.returncode == 3
    assert "MariaDB 9.9" in result.stdout
    assert result.stdout.count("FAILED") == result.stdout.count(" ok ") == 4


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["outbxo"], "Did you mean 'outbox'?"),
        (["outbox", "--db", "postgress"], "Did you mean 'postgres'?"),
        (["outbox", "--isolation", "repeatable"], "Did you mean 'repeatable-read'?"),
        (["outbox", "--set", "backlg=1"], "Did you mean 'backlog'?"),
        (["outbox", "--set", "backlog"], "NAME=VALUE"),
        (["outbox", "--format", "jsno"], "Did you mean 'json'?"),
        (["outbox", "--repeat", "0"], "at least 1"),
        (["outbox", "--output", "."], "no file can be written"),
        (["outbox", "--output", "case.yaml"], "over a .yaml file"),
        (["outbox", "--dbb", "x"], "No such option"),
        (["outbox", "postgres://me:hunter2@localhost/db"], "postgres://me:***@localhost"),
        (["outbox", "--format", "mysql://me:hunter2@localhost"], "mysql://me:***@localhost"),
    ],
)
def test_bad_usage_is_refused_before_any_server_starts(arguments, complaint, tmp_path):
    result = cli("run", *arguments, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    assert complaint in result.stderr
    for unwanted in ("starting", "Traceback", "hunter2"):
        assert unwanted not in result.stderr


def test_the_environment_can_name_the_databases():
    result = cli("run", "outbox", "--format", "json", LOCKPROBE_DB="postgres")
    assert {cell["engine"] for cell in json.loads(result.stdout)["scenarios"][0]["cells"]} == {
        "postgres"
    }


@pytest.mark.parametrize(("variables", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour_on_a_terminal(variables, coloured):
    ours, theirs = pty.openpty()
    env = environment(TERM="xterm", NO_COLOR="") | variables
    subprocess.run(command("run", "outbox", "--db", "postgres"), stdout=theirs, env=env, check=True)
    assert (b"\x1b[" in os.read(ours, 65536)) == coloured
    os.close(ours)
    os.close(theirs)


def test_a_signal_that_goes_to_a_worker_thread_stops_the_job():
    program = """
import signal, sys, threading
from lockprobe.matrix.server_set import ServerOptions, ServerSet
from lockprobe.servers import parse_target
def job(handle):
    while sys._current_frames()[threading.main_thread().ident].f_code.co_name != "await_done":
        handle.stop.wait(0.01)
    signal.pthread_kill(threading.get_ident(), signal.SIGINT)
    print(handle.stop.wait(60))
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
ServerSet([parse_target("postgres")], ServerOptions()).each(job)
"""
    result = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, timeout=120
    )
    assert (result.stdout, result.stderr.splitlines()[-1]) == ("True\n", "KeyboardInterrupt")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda number: number.name)
@pytest.mark.parametrize("moment", ["starting", "is ready"])
def test_a_signal_leaves_no_throwaway_server(number, moment, tmp_path, own_tmpdir):
    (tmp_path / "slow.yaml").write_text(
        "setup:\n  - {postgres: SELECT pg_sleep(600), innodb: DO SLEEP(600)}\nsteps:\n  - a: SELECT 1"
    )
    run, variables = command("run", tmp_path, *BOTH), environment(TMPDIR=own_tmpdir)
    with subprocess.Popen(run, stderr=subprocess.PIPE, text=True, env=variables) as process:
        for _ in range(2):
            assert any(moment in line for line in process.stderr)
        assert list(Path(own_tmpdir).iterdir())
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(number)
        assert process.wait(timeout=60) == 128 + number
    assert list(Path(own_tmpdir).iterdir()) == []
    assert [child for child in children if _is_running(child)] == []


def _is_running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_doctor_lists_the_installed_servers():
    result = cli("doctor")
    assert result.returncode == 0
    for expected in ("installed:", "postgres:", "mariadb:", "docker:", "download:"):
        assert expected in result.stdout
