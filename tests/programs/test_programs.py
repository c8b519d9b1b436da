"""Sessions that are real programs, stepped through the proxy."""

import json
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import lockprobe
from lockprobe.scenario.load import loads
from tests.programs import bank
from tests.support import ACCOUNTS, cli, command, environment, until

BANK = shlex.join([sys.executable, bank.__file__])
CROSSED = """
steps:
  - a: {until: UPDATE accounts}
  - b: {until: update  "Accounts"}
  - a: {finish: true}
"""


def text(rest="", **programs):
    entries = "".join(f"  {name}:\n    command: {BANK} {work}\n" for name, work in programs.items())
    return f"{ACCOUNTS}sessions:\n{entries}{rest}"


def run(lab, rest="", **programs):
    cell = lab.cell(text(rest, **programs), "read-committed")
    assert cell.status == "ran", cell.reason
    return cell


def check(lab, rest="", **programs):
    scenario = loads(text(rest, **programs))
    return lockprobe.check(scenario, db=lab.databases, isolation="read-committed")


def explore(lab, scenario):
    result = lockprobe.explore(scenario, db=lab.databases, isolation="read-committed", race_time=0)
    return result.scenarios[0].cells[0]


def line_with(comment):
    lines = Path(bank.__file__).read_text().splitlines()
    return next(place for place, line in enumerate(lines, 1) if line.endswith(f"# {comment}"))


def exits(cell):
    return {each.session: each.exit_code for each in cell.programs}


def test_a_wait_is_named_with_its_values_and_both_source_lines(lab):
    steps = "steps:\n  - a: {until: UPDATE}\n  - b: {finish: true}"
    cell = run(lab, steps, a="transfer 10 20", b="transfer 30 10")
    (waiter,) = (step for step in cell.steps if step.blocked)
    (wait,) = waiter.waits
    taker, release = cell.steps[wait.blocker_step - 1], cell.steps[wait.released_by - 1]
    assert (waiter.session, wait.blocker, wait.lock.kind, release.sql) == (
        "b",
        "a",
        "row",
        "COMMIT",
    )
    assert re.search(r"balance \+ \W*1\S* WHERE id = \W*10", waiter.sql)
    assert (taker.source.line, waiter.source.line) == (line_with("debit"), line_with("credit"))
    assert [cell.result(number).outcome for number in (1, 2)] == ["ok", "blocked"]
    assert exits(cell) == {"a": 0, "b": 0}


def test_a_deadlock_that_the_program_swallows_still_fails_check(lab):
    result = check(lab, CROSSED, a="transfer_quietly 10 20", b="transfer_quietly 20 10")
    assert exits(result.scenarios[0].cells[0].cell) == {"a": 0, "b": 0}
    assert "deadlock" in [each.observed.split()[0] for each in result.differences]


def test_sql_sessions_mix_with_programs(lab):
    steps = """
steps:
  - psql: BEGIN; DELETE FROM accounts WHERE id = 20
  - a: {until: UPDATE}
  - a: {finish: true}
    expect: blocked by psql on row
  - psql: ROLLBACK
  - psql: SELECT balance FROM accounts WHERE id = 10
    rows: [100]
after:
  - {sql: SELECT balance FROM accounts WHERE id = 10, rows: [99]}
"""
    assert check(lab, steps, a="transfer 10 20").differences == ()


def test_leaving_in_the_middle_of_a_transaction_is_a_step_that_lets_go(lab):
    steps = "steps:\n  - a: {until: UPDATE}\n  - b: {finish: true}"
    cell = run(lab, steps, a="leave_open", b="transfer 10 20")
    (wait,) = cell.result(2).waits
    assert cell.steps[wait.released_by - 1].sql.startswith("ROLLBACK")


def test_no_variable_for_another_server_is_inherited(lab, monkeypatch):
    assert lab.engine
    for name in (
        "PGAPPNAME",
        "MYSQL_UNIX_PORT",
        "MARIADB_HOST",
        "DATABASE_URL",
        "LOCKPROBE_DB",
        "KEPT",
    ):
        monkeypatch.setenv(name, "elsewhere")
    assert run(lab, a="show_variables").programs[0].output == "KEPT"


def test_a_program_can_block_itself(lab):
    steps = (
        "    max_time: 3s\nsteps:\n  - a: {finish: true}\n    expect: blocked forever by a on row"
    )
    result = check(lab, steps, a="block_itself")
    assert result.differences == ()
    waiter = result.scenarios[0].cells[0].cell.result(1)
    assert (waiter.session, waiter.waits[0].blocker) == ("a#2", "a")


def test_a_loop_is_ended_by_its_limit_and_lets_go(lab):
    steps = """    max_statements: 7
steps:
  - worker: {until: FOR UPDATE}
  - web: {finish: true}
    expect: blocked by worker
"""
    result = check(lab, steps, web="transfer 10 20", worker="poll")
    assert result.passed
    (_, worker) = result.scenarios[0].cells[0].cell.programs
    assert (worker.exit_code, worker.limit) == (None, "max_statements of 7")


@pytest.mark.on("postgres")
class TestOnOneEngine:
    def test_with_no_steps_the_programs_finish_in_order(self, lab):
        cell = run(lab, b="withdraw", a="withdraw")
        assert [step.session for step in cell.steps] == ["b"] * 4 + ["a"] * 4

    def test_another_thread_may_free_it(self, lab):
        question = "'SELECT count(*) FROM pg_locks WHERE NOT granted'"
        cell = run(lab, a=f"block_itself {question}")
        assert (cell.result(1).outcome, exits(cell)) == ("blocked", {"a": 0})

    def test_a_thread_that_waits_on_a_mutex_holds_nothing_up(self, lab):
        after = "after:\n  - {sql: SELECT balance FROM accounts WHERE id = 10, rows: [80]}"
        assert check(lab, after, a="share_a_mutex").passed

    def test_a_sleeper_is_ended_by_its_time(self, lab):
        steps = "    max_time: 2s\nsteps:\n  - worker: {until: FOR UPDATE}\n  - web: {finish: true}"
        cell = run(lab, steps, web="transfer 10 20", worker="poll 900")
        assert [each.ending for each in cell.programs] == [
            "exit code 0",
            "ended by its max_time of 2 s",
        ]

    def test_only_a_limit_of_its_own_lets_a_loop_pass(self, lab, monkeypatch):
        monkeypatch.setattr("lockprobe.runner.stepping.allowance.PROGRAM_STATEMENTS", 9)
        (difference,) = check(lab, worker="poll").differences
        assert difference.observed == "ended by its max_statements of 9"
        assert explore(lab, loads(text(worker="poll"))).exit_code == 3

    def test_an_idle_worker_is_not_ended_before_its_work_has_come(self, lab):
        sessions = {
            "worker": {"command": f"{BANK} listen", "max_time": "3s"},
            "web": {"command": f"{BANK} enqueue"},
        }
        after = [{"sql": "SELECT owner FROM accounts", "rows": ["seen"]}]
        setup = ["CREATE TABLE accounts (id INT, owner TEXT)"]
        scenario = {"setup": setup, "sessions": sessions, "after": after}
        assert lockprobe.check(scenario, db=lab.databases, isolation="read-committed").passed

    def test_a_search_that_a_limit_bounds_is_never_called_complete(self, lab):
        cell = explore(lab, loads(text("    max_statements: 3", worker="poll")))
        assert (cell.is_complete, cell.exit_code) == (False, 0)

    def test_catalogue_reads_are_reordered_once_a_step_runs_ddl(self, lab):
        def start_up(address):
            bank.start_up(bank.connect(address.url))

        cell = explore(lab, {"sessions": {"a": start_up, "b": start_up}})
        assert [each.kind for each in cell.findings] == ["program_failed"]

    def test_update_does_not_record_a_misspelt_text(self, lab, tmp_path):
        (path := tmp_path / "s.yaml").write_text(
            text("steps:\n  - a: {until: UPDTE}", a="withdraw")
        )
        result = lockprobe.check(path, db=lab.databases, isolation="read-committed", update=True)
        assert (result.exit_code, "expect" in path.read_text()) == (1, False)
        assert "It sent: BEGIN; SELECT balance" in " ".join(lockprobe.describe(result).split())

    def test_a_text_that_never_comes_is_not_ok(self, lab):
        result = check(lab, "steps:\n  - a: {until: SKIP LOCKED}", a="withdraw")
        assert [each.observed for each in result.differences] == ["not_run"]
        assert "exited with 0 before it sent a statement that has" in lockprobe.describe(result)

    def test_one_that_never_connects_is_an_error_that_shows_its_variables(self, lab):
        cell = lab.cell(text(a="missing"))
        assert (cell.status, cell.exit_code) == ("failed", 2)
        for part in (
            "never connected",
            "PGHOST=127.0.0.1",
            "PGPASSWORD=***",
            "KeyError: 'missing'",
        ):
            assert part in cell.reason

    def test_a_crash_fails_check_and_shows_no_password(self, lab):
        result = check(lab, a="crash")
        (difference,) = result.differences
        assert (result.exit_code, difference.observed) == (1, "exit code 1")
        assert ":***@127.0.0.1" in difference.program.output

    def test_a_command_that_is_not_there_is_bad_input(self, lab):
        cell = lab.cell("sessions:\n  a: {command: no-such-program --once}")
        assert (
            cell.reason
            == "scenario:2: cannot start `no-such-program --once`: No such file or directory."
        )

    def test_a_param_stays_one_argument(self, lab):
        rest = "    env:\n      WHERE: ${db.engine} at ${db.host}\nparams:\n  who: a b; $(c) 'd'"
        (program,) = run(lab, rest, a="echo ${who}").programs
        assert program.output == """("a b; $(c) 'd'",) postgres at 127.0.0.1"""

    def test_functions_are_sessions_too(self, lab):
        def opening(address):
            connection = bank.connect(address.url)
            bank.send(connection, "UPDATE accounts SET balance = 50")
            connection.commit()

        def scenario(lock):
            def withdraw(address):
                bank.withdraw(lock, bank.connect(address.url))

            setup = [
                "CREATE TABLE accounts (id INT, balance INT)",
                "INSERT INTO accounts VALUES (10)",
            ]
            after = [{"sql": "SELECT balance FROM accounts", "rows": [30]}]
            sessions = {"a": withdraw, "b": withdraw}
            return {"setup": [*setup, opening], "sessions": sessions, "after": after}

        lost, kept = (explore(lab, scenario(lock)) for lock in ("", "FOR UPDATE"))
        assert (lost.findings[0].kind, lost.findings[0].broken[0].observed) == ("invariant", "(40)")
        assert (kept.exit_code, kept.is_complete) == (0, True)

    def test_explore_finds_the_order_in_which_a_program_fails(self, lab):
        cell = explore(lab, loads(text(a="open_account", b="open_account")))
        found = cell.findings[0]
        assert (cell.exit_code, cell.is_complete, found.kind) == (1, True, "program_failed")
        assert "UniqueViolation" in found.failed[0].output
        assert any("duplicate key" in note for note in cell.cell.notes)

    def test_update_records_what_comes_after_the_last_step(self, target, tmp_path):
        path = tmp_path / "crossed.yaml"
        path.write_text(text(CROSSED, a="transfer_quietly 10 20", b="transfer_quietly 20 10"))
        options = (path, "--db", target, "--isolation", "read-committed")
        assert cli("check", *options, "--update").returncode == 0
        assert (
            "- b: {finish: true}\n    expect:\n      postgres/read-committed: deadlock by a"
            in path.read_text()
        )
        assert cli("check", *options).returncode == 0

    @pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
    def test_no_child_outlives_the_run(self, outside, tmp_path, ending):
        note = tmp_path / "pids"
        (tmp_path / "s.yaml").write_text(text("    max_time: 10m", a=f"spawn {note}"))
        words = command("run", "s.yaml", "--db", outside.url(), "--isolation", "read-committed")
        with subprocess.Popen(words, cwd=tmp_path, env=environment()) as process:
            until(note.exists)
            family = [psutil.Process(int(pid)) for pid in note.read_text().split()]
            process.send_signal(ending)
        until(lambda: not any(map(is_alive, family)))
        until(lambda: cli("clean", outside.url(), TMPDIR=str(tmp_path)) and not outside.leftovers())


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_finding_is_saved_as_an_order_and_as_sql_and_both_deadlock(target, tmp_path):
    (tmp_path / "bank.yaml").write_text(text(a="transfer 10 20", b="transfer 20 10"))
    cell = ("--db", target, "--isolation", "read-committed")
    result = cli("explore", "bank.yaml", *cell, "--save", "found", cwd=tmp_path)
    assert result.returncode == 1, result.stderr
    assert f"bank.py:{line_with('credit')}: DEADLOCK" in result.stdout
    assert result.stderr.count("bank.py transfer 10 20") == 1
    saved = sorted((tmp_path / "found").glob("*deadlock*"))
    assert ["command:" in each.read_text() for each in saved] == [False, True]
    report = json.loads(cli("run", *saved, *cell, "--format", "json").stdout)
    for scenario in report["scenarios"]:
        assert "deadlock" in [step["outcome"] for step in scenario["cells"][0]["steps"]]


@pytest.mark.on("mariadb")
def test_a_move_shows_the_step_that_changes(target):
    steps = "steps:\n  - a: {until: SELECT}\n  - b: {finish: true}"
    scenario = loads(text(steps, a="withdraw", b="withdraw"))
    strict = f"{target}+innodb_snapshot_isolation=ON"
    result = lockprobe.compare(scenario, db=[target, strict], isolation="repeatable-read")
    (move,) = result.scenarios[0].moves
    assert [(each.kind, each.step) for each in move.changes] == [("fails", 3)]
    assert "a's UPDATE (statement" in lockprobe.describe(result)


@pytest.mark.on("mariadb")
def test_every_report_shows_a_wait_and_hides_the_housekeeping(target, tmp_path):
    steps = "steps:\n  - a: {until: UPDATE}\n  - b: {finish: true}"
    (tmp_path / "s.yaml").write_text(text(steps, a="transfer 10 20", b="transfer 10 30"))
    cell = ("s.yaml", "--db", target, "--isolation", "read-committed")
    cli("run", *cell, "--output=r.html", "--output=r.md", "--output=r.json", cwd=tmp_path)
    assert cli("check", *cell, "--output=r.xml", cwd=tmp_path).returncode == 1
    for form in ("html", "md", "xml", "json"):
        report = (tmp_path / f"r.{form}").read_text()
        assert f"bank.py:{line_with('debit')}" in report
        assert ("AUTOCOMMIT" in report) == (form == "json")
    assert "AUTOCOMMIT" in cli("run", *cell, "--verbose", cwd=tmp_path).stdout


@pytest.mark.on("postgres")
def test_the_pytest_plugin_runs_programs(target, tmp_path):
    (tmp_path / "locks").mkdir()
    (tmp_path / "locks/crossed.yaml").write_text(
        text(CROSSED, a="transfer 10 20", b="transfer 20 10")
    )
    words = [
        sys.executable,
        "-m",
        "pytest",
        "-o",
        "lockprobe_paths=locks",
        f"--lockprobe-db={target}",
    ]
    result = subprocess.run(words, cwd=tmp_path, env=environment(), capture_output=True, text=True)
    assert result.returncode == 1
    assert "deadlock by a on row" in result.stdout


@pytest.mark.parametrize(
    "arguments", [("run", "--remedies"), ("explore", "--remedies"), ("check", "--mutate")]
)
def test_what_would_change_a_program_is_refused(arguments, tmp_path):
    (tmp_path / "s.yaml").write_text(text(a="withdraw"))
    result = cli(*arguments, "s.yaml", "--db", "postgres", cwd=tmp_path)
    assert (result.returncode, "cannot change a program's" in " ".join(result.stderr.split())) == (
        2,
        True,
    )


@pytest.mark.on("postgres")
def test_a_move_compares_what_a_program_reads_and_what_it_leaves(target):
    def note_setting(address):
        connection = bank.connect(address.url)
        bank.send(
            connection, "INSERT INTO seen VALUES (current_setting('work_mem'), gen_random_uuid())"
        )
        bank.send(connection, "SELECT id FROM seen")
        bank.send(connection, "SELECT setting FROM seen")
        connection.commit()

    after = [{"sql": "SELECT setting FROM seen", "rows": []}]
    setup = ["CREATE TABLE seen (setting TEXT, id UUID)"]
    scenario = {"setup": setup, "sessions": {"a": note_setting}, "after": after}
    result = lockprobe.compare(scenario, db=[target, f"{target}+work_mem=5MB"])
    changes = result.scenarios[0].moves[0].changes
    assert [(each.step, each.new.rows) for each in changes] == [
        (1, (("5MB",),)),
        (None, (("5MB",),)),
    ]
