"""A command in the setup runs once, and what keeps its result goes with the run."""

import shlex
import signal
import sys
from pathlib import Path

import pytest

from lockprobe import engines
from tests.servers.borrowed import STUCK, account, endpoint_of, least_rights, run_cells, stuck_run
from tests.support import ACCOUNTS, causes, is_innodb, until

SEED = """
import secrets
from bank import connect, send

with open("runs", "a") as runs:
    runs.write("x")
connection = connect()
send(connection, "UPDATE accounts SET owner = %s WHERE id = 10", secrets.token_hex())
send(connection, "DELETE FROM accounts WHERE id = 30")
connection.commit()
"""
STEPS = """
steps:
  - a: SELECT owner FROM accounts WHERE id = 10
  - a: BEGIN
  - a: UPDATE accounts SET owner = 'a' WHERE id = 10
  - a: UPDATE accounts SET owner = 'a' WHERE id = 20
  - b: UPDATE accounts SET owner = 'b' WHERE id = 10
  - a: COMMIT
  - a: ALTER TABLE accounts DROP COLUMN owner
"""


@pytest.fixture
def setup(tmp_path):
    return (
        f"{ACCOUNTS}  - command: {shlex.quote(sys.executable)} seed.py\n"
        f"    folder: {tmp_path}\n    env: {{PYTHONPATH: {Path(__file__).parent}}}\n"
    )


@pytest.fixture
def runs(tmp_path):
    (tmp_path / "seed.py").write_text(SEED)
    return lambda: len((tmp_path / "runs").read_text())


@pytest.fixture
def url(outside):
    rights = least_rights(outside) + ([] if is_innodb(outside.engine) else ["NOINHERIT"])
    with account(outside, rights) as url:
        yield url


def test_it_runs_once_whatever_comes_between(lab, setup, runs):
    first = lab.steps(setup + STEPS, "read-committed")
    lab.steps(ACCOUNTS + STEPS)
    second = lab.steps(setup + STEPS, "repeatable-read", repeat=2)
    assert first[1].rows == second[1].rows != (("ann",),)
    assert causes(first[5]) == causes(second[5]) == [("a", 3, "row")]
    assert runs() == 1


def test_it_runs_once_on_a_urls_server(outside, url, setup, runs):
    first, second = run_cells(url, setup + STEPS, ["read-committed", "repeatable-read"])
    assert first.steps[0].rows == second.steps[0].rows != (("ann",),)
    assert causes(second.steps[4]) == [("a", 3, "row")]
    assert (runs(), outside.leftovers()) == (1, [])


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=lambda each: each.name)
def test_no_snapshot_is_left_behind(outside, url, setup, runs, tmp_path, number):
    def is_clean():
        list(engines.remove_leftovers(endpoint_of(outside.url())))
        return not outside.leftovers()

    (tmp_path / "stuck.yaml").write_text(STUCK.replace(ACCOUNTS, setup))
    with stuck_run(outside, tmp_path / "stuck.yaml", url=url) as process:
        (snapshot,) = (name for name in outside.leftovers() if name.endswith("s1"))
        assert not is_clean()
        assert snapshot in outside.leftovers()
        if not is_innodb(outside.engine):  # As it is while it is being copied.
            outside.query(f"ALTER DATABASE {snapshot} IS_TEMPLATE true")
        process.send_signal(number)
        process.communicate(timeout=300)
    if number == signal.SIGKILL:
        until(is_clean)
    assert outside.leftovers() == []


SETS = "set_config('app.tenant', '1', true)"
STORED = {
    "a view": (f"CREATE VIEW v AS SELECT {SETS}", "SELECT * FROM v"),
    "a default": (f"CREATE TABLE t (v TEXT DEFAULT {SETS})", "INSERT INTO t DEFAULT VALUES"),
    "a check": (f"CREATE TABLE t (v TEXT CHECK (v = {SETS}))", "INSERT INTO t VALUES ('1')"),
    "a parameter's default": (
        f"CREATE FUNCTION f(v TEXT = {SETS}) RETURNS TEXT LANGUAGE sql AS 'SELECT v'",
        "SELECT f()",
    ),
}


@pytest.mark.on("postgres")
@pytest.mark.parametrize(("ddl", "step"), STORED.values(), ids=STORED)
def test_a_setting_that_its_schema_sets_is_unknown_in_every_play(lab, setup, tmp_path, ddl, step):
    (tmp_path / "seed.py").write_text(
        f"from bank import connect, send\nsend(link := connect(), {ddl!r})\nlink.commit()\n"
    )
    read = "{a: \"SELECT current_setting('app.tenant', true) IS NULL\", rows: [true]}"
    cell = lab.cell(f"{setup}steps:\n  - {read}\n  - a: {step}\n", repeat=3)
    assert (cell.count, cell.steps[0].rows, cell.steps[1].outcome) == (3, ((True,),), "ok")
