"""`after` holds at the end of every order, or `check` and `explore` say where it does not."""

import json

import pytest

import lockprobe
from lockprobe.model.errors import InputError
from lockprobe.scenario.load import loads
from tests.support import ACCOUNTS, cli


def withdrawals(lock="", rows="[80]"):
    steps = "".join(
        f"""
  - {name}: BEGIN
  - {name}: SELECT count(*) FROM accounts
  - {name}: SELECT balance FROM accounts WHERE id = 10 {lock}
    save: {name}_saw
  - {name}: UPDATE accounts SET balance = ${{{name}_saw}} - 10 WHERE id = 10
  - {name}: COMMIT"""
        for name in "ab"
    )
    query = "SELECT balance FROM accounts WHERE id = 10"
    return f"{ACCOUNTS}steps:{steps}\nafter:\n  - sql: {query}\n    rows: {rows}\n"


def explore(lab, text, level="read-committed"):
    result = lockprobe.explore(loads(text), db=lab.databases, isolation=level, race_time=0)
    return result.scenarios[0].cells[0]


def check(lab, text):
    return lockprobe.check(loads(text), db=lab.databases, isolation="read-committed")


def test_a_lost_update_is_found_and_shrunk(lab):
    assert check(lab, withdrawals())
    cell = explore(lab, withdrawals())
    found = cell.findings[0]
    assert (cell.exit_code, found.kind, found.cell.after[0].rows) == (1, "invariant", ((90,),))
    assert sorted(found.order) == [1, 3, 4, 5, 6, 8, 9, 10]
    sessions = "".join(step.session for step in found.cell.steps)
    assert sessions in ("aabbbbaa", "bbaaaabb")


def test_a_locking_read_keeps_it_in_every_order(lab):
    cell = explore(lab, withdrawals("FOR UPDATE"))
    assert (cell.exit_code, cell.is_complete) == (0, True)


@pytest.mark.on("postgres")
class TestOnOneEngine:
    def test_a_session_that_the_server_rolled_back_breaks_no_invariant(self, lab):
        cell = explore(lab, withdrawals(), "repeatable-read")
        assert [each.kind for each in cell.findings] == ["serialization", "wait"]

    def test_check_judges_the_rows(self, lab):
        (difference,) = check(lab, withdrawals(rows="{default: [80], postgres: [70]}")).differences
        assert (difference.expected, difference.observed) == ("(70)", "(80)")
        assert difference.where.line == 19

    def test_what_was_not_committed_does_not_count(self, lab):
        assert check(lab, withdrawals(rows="[90]").replace("  - b: COMMIT\n", ""))

    def test_an_invariant_that_was_never_reached_does_not_pass(self, lab):
        stuck = f"""{ACCOUNTS}
steps:
  - a: BEGIN; DELETE FROM accounts RETURNING id
    save: ids
  - b: DELETE FROM accounts WHERE id IN (${{ids}})
    expect: blocked forever
after:
  - {{sql: SELECT 1, rows: [1]}}
"""
        assert [each.observed for each in check(lab, stuck).differences] == ["not_run"]
        assert explore(lab, stuck).exit_code == 3

    def test_a_query_that_fails_is_bad_input(self, lab):
        misspelt = withdrawals().replace("sql: SELECT balance", "sql: SELECT balanse")
        assert (check(lab, misspelt).exit_code, explore(lab, misspelt).exit_code) == (2, 2)

    def test_the_commands_show_it_and_a_saved_order_fails_check(self, lab, tmp_path):
        (tmp_path / "cash.yaml").write_text(withdrawals())
        cell = ("--db", "postgres", "--isolation", "read-committed")
        assert "gives  (80)" in cli("run", "cash.yaml", *cell, cwd=tmp_path).stdout
        options = ("--save", "found", "--race-time", "0", "--output", "r.json")
        shown = " ".join(cli("explore", "cash.yaml", *cell, *options, cwd=tmp_path).stdout.split())
        assert "A broken invariant. It takes 8 steps" in shown
        assert "must give (80) gives (90)" in shown
        (report,) = json.loads((tmp_path / "r.json").read_text())["scenarios"][0]["cells"]
        assert report["findings"][0]["after"][0]["rows"] == [[90]]
        saved = cli(
            "check", "found/cash-invariant-postgres-read-committed.yaml", *cell, cwd=tmp_path
        )
        assert saved.returncode == 1
        assert "expected (80) observed (90)" in " ".join(saved.stdout.split())


@pytest.mark.parametrize(
    ("entry", "problem"),
    [
        ("{sql: SELECT 1}", "'rows' is missing"),
        ("{sql: SELECT 1, row: [1]}", "Did you mean 'rows'"),
        ("sql: SELECT ${x}\n    rows: []", "is not a param or a saved name"),
    ],
)
def test_a_mistake_is_named(entry, problem):
    with pytest.raises(InputError, match=problem):
        loads(f"steps:\n  - a: SELECT 1\nafter:\n  - {entry}")
