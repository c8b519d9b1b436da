"""`explore` finds what the written order hides, in few runs, and hands it over."""

import json

import pytest

import lockprobe
from lockprobe.jobs.explore.budget import SearchBudget, TimeShares
from lockprobe.scenario.load import loads
from tests.support import ACCOUNTS, cli, is_innodb

SERIAL = (
    ACCOUNTS
    + """
steps:
  - a: BEGIN
  - a: UPDATE accounts SET balance = 1 WHERE id = 10
  - a: SELECT count(*) FROM accounts
  - a: UPDATE accounts SET balance = 1 WHERE id = 20
  - a: COMMIT
  - b: BEGIN
  - b: UPDATE accounts SET balance = 2 WHERE id = 20
  - b: UPDATE accounts SET balance = 2 WHERE id = 10
  - b: COMMIT
"""
)


def explore(lab, text, level="read-committed", **options):
    return (
        lockprobe.explore(loads(text), db=lab.databases, isolation=level, race_time=0, **options)
        .scenarios[0]
        .cells[0]
    )


def check_then_insert(session, key, reads_first):
    work = [
        f"SELECT * FROM accounts WHERE id = {key} FOR UPDATE",
        f"INSERT INTO accounts (id) VALUES ({key})",
    ]
    reads = ["SELECT count(*) FROM rates", "SELECT max(id) FROM rates"]
    middle = reads + work if reads_first else work + reads
    return "".join(f"  - {session}: {sql}\n" for sql in ["BEGIN", *middle, "COMMIT"])


@pytest.mark.parametrize("reads_first", [False, True])
def test_924_orders_take_at_most_92_runs(lab, reads_first):
    steps = check_then_insert("a", 12, reads_first) + check_then_insert("b", 14, reads_first)
    text = f"{ACCOUNTS}  - CREATE TABLE rates (id INT)\nsteps:\n{steps}"
    for level in ("read-committed", "repeatable-read"):
        cell = explore(lab, text, level)
        assert (cell.orders, cell.is_complete) == (924, True)
        assert cell.runs <= 92
        has_gaps = is_innodb(lab.engine) and level == "repeatable-read"
        found = {finding.kind: len(finding.order) for finding in cell.findings}
        assert found == ({"deadlock": 6, "wait": 3} if has_gaps else {})


def test_a_saved_finding_is_a_scenario_that_reproduces_it(tmp_path):
    (tmp_path / "schema.sql").write_text("CREATE TABLE extra (id INT, tag TEXT);")
    extras = """
params: {n: [7], word: {it: "'a: b #c'"}}
setup:
  - file: schema.sql
  - fill: {table: extra, rows: "${n}", columns: {id: NULL, tag: "${word}"}}
  - postgres: |
      SELECT 1 -- one
        + 2
    innodb: DO 1
"""
    (tmp_path / "transfer.yaml").write_text(SERIAL.replace("\nsetup:\n", extras))
    cell = ("--db", "postgres", "--isolation", "serializable")
    result = cli(
        "explore", "transfer.yaml", *cell, "--save", "found", "--output", "r.json", cwd=tmp_path
    )
    assert result.returncode == 1
    assert "race inside one statement" in " ".join(result.stdout.split())
    [report] = json.loads((tmp_path / "r.json").read_text())["scenarios"][0]["cells"]
    assert report["complete"]
    assert [(each["kind"], len(each["order"])) for each in report["findings"]] == [
        ("deadlock", 6), ("serialization", 4), ("wait", 3),
    ]  # fmt: skip
    saved = tmp_path / "found/transfer-deadlock-postgres-serializable.yaml"
    again = json.loads(cli("run", saved, "--db", "postgres", "--format", "json").stdout)
    assert {cell["steps"][-1]["outcome"] for cell in again["scenarios"][0]["cells"]} == {"deadlock"}
    assert cli("check", saved, "--db", "postgres").returncode == 1


@pytest.mark.on("postgres")
class TestVerdicts:
    def test_an_expected_deadlock_is_no_hazard(self, lab):
        expecting = SERIAL.replace("  - b: COMMIT", "    expect: [ok, deadlock]\n  - b: COMMIT")
        assert [explore(lab, text).exit_code for text in (SERIAL, expecting)] == [1, 0]

    def test_an_expected_deadlock_does_not_excuse_another(self, lab):
        second = (
            SERIAL.partition("steps:\n")[2]
            .replace("= 10", "= 30")
            .replace("  - a: SELECT count(*) FROM accounts\n", "")
        )
        text = SERIAL.replace("  - b: COMMIT", "    expect: [ok, deadlock]\n  - b: COMMIT") + second
        cell = explore(lab, text, max_runs=150)
        assert cell.exit_code == 1
        assert max(cell.findings[0].order) > 9

    def test_the_library_describes_it(self, lab):
        result = lockprobe.explore(loads(SERIAL), db=lab.databases, isolation="read-committed")
        assert "A deadlock. It takes 6 steps" in lockprobe.describe(result)
        assert "never released" not in lockprobe.describe(result)

    def test_a_step_of_several_statements_is_pointed_out(self, lab):
        cell = explore(
            lab,
            f"{ACCOUNTS}steps:\n  - a: BEGIN; DELETE FROM accounts; SELECT 1\n  - b: BEGIN; SELECT 1",
        )
        assert "between the statements of step 1, so" in cell.cell.notes[0]

    def test_a_small_budget_goes_to_few_switches_and_is_not_called_complete(self, lab):
        cell = explore(lab, SERIAL, max_runs=5)
        assert (cell.runs, cell.is_complete) == (4, False)  # One is left for shrinking.
        assert "deadlock" in [finding.kind for finding in cell.findings]
        assert not explore(lab, SERIAL, max_time=1e-9).is_complete

    def test_sql_that_fails_in_every_order_is_bad_input(self, lab):
        cell = explore(lab, "steps:\n  - a: SELECT * FROM missing\n  - b: SELECT 1")
        assert (cell.exit_code, cell.is_complete) == (2, False)

    def test_a_step_is_never_sent_before_its_value_is_saved(self, lab):
        cell = explore(
            lab,
            "steps:\n  - a: SELECT pg_backend_pid()\n    save: x\n  - b: SELECT 1 / coalesce(${x}, pg_backend_pid() * 0)",
        )
        assert (cell.runs, cell.cell.notes) == (1, ())


@pytest.mark.on("postgres")
@pytest.mark.parametrize(
    ("budget", "code"), [({}, 3), ({"max_time": 600}, 3), ({"max_runs": 2}, 0)], ids=str
)
def test_only_a_budget_of_the_users_own_may_end_a_search_with_0(lab, monkeypatch, budget, code):
    monkeypatch.setattr("lockprobe.jobs.explore.budget.MAX_RUNS", 2)
    cell = explore(lab, SERIAL.replace("2 WHERE id = 20", "2 WHERE id = 30"), **budget)
    assert (cell.is_complete, cell.exit_code) == (False, code)


@pytest.mark.on("mysql", "mariadb")
def test_a_cycle_that_only_a_timeout_would_end_is_a_deadlock(lab):
    cell = explore(
        lab,
        f"""{ACCOUNTS}
steps:
  - a: DO GET_LOCK('job', 600)
  - a: UPDATE accounts SET balance = 1 WHERE id = 10
  - a: DO RELEASE_LOCK('job')
  - b: BEGIN; UPDATE accounts SET balance = 2 WHERE id = 10
  - b: DO GET_LOCK('job', 600)
""",
    )
    assert (cell.exit_code, cell.findings[0].kind) == (1, "deadlock")
    assert cell.findings[0].cell.steps[-1].undetected


def test_the_time_is_shared_among_each_servers_cells(monkeypatch):
    now = [0]
    monkeypatch.setattr("lockprobe.jobs.explore.budget.monotonic", lambda: now[0])
    shares = TimeShares(12, cells=3, more_may_come=False)
    assert (shares.take("first"), shares.take("second")) == (4, 4)
    now[0] = 2
    assert shares.take("first") == 5
    now[0] = 13
    assert SearchBudget(None, shares.take("first")).seconds_left < 1e-6
