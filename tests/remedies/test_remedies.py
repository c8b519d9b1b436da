"""`run --remedies` on real servers."""

import json
import re
import subprocess

import pytest

import lockprobe
from lockprobe.scenario.load import loads
from tests.remedies.support import effects, failures, remedies
from tests.support import ACCOUNTS, cli, outcomes

CLAIM = f"""{ACCOUNTS}
steps:
  - w1: BEGIN
  - w1: &claim SELECT id FROM accounts ORDER BY id LIMIT 1 FOR UPDATE
  - w2: *claim
  - w1: COMMIT
"""
TRANSFERS = f"""{ACCOUNTS}
steps:
  - a: BEGIN; UPDATE accounts SET balance = 1 WHERE id = 10
  - b: BEGIN; UPDATE accounts SET balance = 2 WHERE id = 20
  - a: UPDATE accounts SET balance = 1 WHERE id = 20
  - b: UPDATE accounts SET balance = 2 WHERE id = 10
  - a: COMMIT
  - b: COMMIT
"""


def test_skip_locked_frees_a_claim_and_changes_its_rows(lab):
    (remedy,) = remedies(lab, CLAIM).values()
    assert (remedy.kind, remedy.efficacy) == ("skip-locked", "works")
    assert effects(remedy) == [("rows", "w2's SELECT (step 3) returns (20) instead of (10)")]


def test_one_lock_order_turns_a_deadlock_into_a_queue(lab):
    remedy = remedies(lab, TRANSFERS)["lock-order"]
    assert remedy.efficacy == "works"
    assert effects(remedy) == [("new_wait", "b's UPDATE (step 2) waits for a")]
    assert outcomes(dict(enumerate(remedy.rerun.cells[0].steps, 1))) == {2: "blocked"}


@pytest.mark.on("postgres")
def test_an_error_in_place_of_a_deadlock_is_no_cure(lab):
    remedy = remedies(lab, TRANSFERS, ["read-committed", "repeatable-read"])["lock-order"]
    assert remedy.efficacy == "partly"
    assert failures(remedy) == [None, "b's UPDATE (step 2) now fails with serialization"]


@pytest.mark.on("postgres")
def test_a_wait_that_moves_is_not_cured(lab):
    text = CLAIM.replace("  - w1: COMMIT", "  - w2: DELETE FROM accounts\n  - w1: COMMIT")
    remedy = remedies(lab, text)["skip-locked"]
    assert remedy.efficacy == "no_help"
    assert failures(remedy) == ["the wait only moves: w2's DELETE (step 4) waits for w1"]


@pytest.mark.on("mysql", "mariadb")
def test_a_full_scan_is_cured_by_an_index_or_by_giving_up_its_gap_locks(lab):
    text = """
setup:
  - CREATE TABLE t (id INT PRIMARY KEY, k INT, v INT)
  - fill: {table: t, rows: 200, columns: {id: n, k: n, v: 0}}
steps:
  - a: BEGIN; UPDATE t SET v = 1 WHERE k = 7
  - b: UPDATE t SET v = 2 WHERE id = 100
  - a: COMMIT
"""
    found = remedies(lab, text, "repeatable-read")
    assert {kind: str(each.efficacy) for kind, each in found.items()} == {
        "read-committed": "works",
        "index": "works",
    }
    assert "+  - CREATE INDEX t_k ON t (k)\n" in found["index"].diff


@pytest.mark.on("mariadb")
def test_read_committed_lets_a_phantom_in(lab):
    text = f"""{ACCOUNTS}
sessions:
  a: &pins {{isolation: repeatable-read}}
  c: *pins
steps:
  - a: BEGIN; SELECT id FROM accounts WHERE id > 20 FOR UPDATE
  - b: INSERT INTO accounts VALUES (40, 'di', 0)
  - a: SELECT id FROM accounts WHERE id > 20 FOR UPDATE
  - a: COMMIT
  - c: SELECT 1
"""
    assert effects(remedies(lab, text)["read-committed"]) == [
        ("rows", "a's SELECT (step 3) returns (30), (40) instead of (30)"),
        ("isolation", "c runs at READ COMMITTED too, since it shares that setting"),
    ]


@pytest.mark.on("postgres")
def test_a_refusal_that_goes_is_lost_protection(lab):
    text = f"""{ACCOUNTS}
steps:
  - a: BEGIN; SELECT id FROM accounts WHERE id = 10 FOR UPDATE
  - b: INSERT INTO accounts SELECT 40, owner, 0 FROM accounts WHERE id = 10 FOR UPDATE
  - a: COMMIT
  - c: INSERT INTO accounts VALUES (40, 'di', 0)
"""
    assert effects(remedies(lab, text)["skip-locked"]) == [
        ("rows", "b's INSERT (step 2) changes 0 rows instead of 1"),
        ("lost_protection", "c's INSERT (step 4) is no longer refused with duplicate_key"),
    ]


@pytest.mark.on("mysql")
def test_read_committed_turns_a_wait_between_replaces_into_a_deadlock(lab):
    text = """
setup:
  - CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, k INT, v INT, UNIQUE KEY uk (k))
  - INSERT INTO t (k, v) VALUES (10, 0), (20, 0), (30, 0)
steps:
  - a: BEGIN; REPLACE INTO t (k, v) VALUES (20, 1)
  - b: BEGIN; REPLACE INTO t (k, v) VALUES (20, 2)
  - a: REPLACE INTO t (k, v) VALUES (15, 3)
  - a: COMMIT
  - b: COMMIT
"""
    remedy = remedies(lab, text, "repeatable-read")["read-committed"]
    assert (remedy.efficacy, failures(remedy)) == ("no_help", ["the wait becomes a deadlock"])


@pytest.mark.on("postgres")
@pytest.mark.parametrize("engines", ["", "engines: [postgres]"])
def test_no_key_update_lets_a_child_in_and_leaves_innodb_s_sql_alone(lab, engines):
    text = f"""{engines}{ACCOUNTS}
  - CREATE TABLE cards (account INT REFERENCES accounts (id))
steps:
  - a: BEGIN; SELECT id FROM accounts WHERE id = 10 FOR UPDATE
  - b: INSERT INTO cards VALUES (10)
  - a: COMMIT
"""
    (remedy,) = remedies(lab, text).values()
    assert (remedy.kind, remedy.efficacy) == ("no-key-update", "works")
    assert remedy.rerun.cells[0].steps[0].sql.endswith("FOR NO KEY UPDATE")
    assert ("innodb: FOR UPDATE" in remedy.diff) == (not engines)


@pytest.mark.on("postgres")
def test_it_says_when_there_is_nothing_to_try(lab):
    table_lock = f"{ACCOUNTS}steps:\n  - a: BEGIN; LOCK accounts\n  - b: TABLE accounts"
    scenarios = loads(table_lock), {"steps": [{"a": "SELECT 1"}]}
    result = lockprobe.find_remedies(*scenarios, db=lab.databases, isolation="read-committed")
    assert "fits the cause of the wait of step 2" in lockprobe.describe(result)
    assert "No wait or deadlock was seen" in lockprobe.describe(result)


def test_a_program_s_sql_is_not_the_scenario_s_to_change():
    scenario = {"sessions": {"app": {"command": "app"}}, "steps": [{"other": "SELECT 1"}]}
    with pytest.raises(lockprobe.InputError, match="explore --save"):
        lockprobe.find_remedies(scenario, db="postgres")
    with pytest.raises(lockprobe.InputError, match="explore --save"):
        lockprobe.explore(scenario, db="postgres", remedies=True)


@pytest.mark.on("postgres")
def test_the_printed_diff_applies_and_does_what_was_shown(target, tmp_path):
    path = tmp_path / "claim.yaml"
    path.write_text(CLAIM)
    outputs = "--output", "r.json", "--output", "r.md", "--output", "r.html"
    shown = cli("run", "claim.yaml", "--remedies", "--db", target, *outputs, cwd=tmp_path)
    assert (shown.returncode, path.read_text()) == (0, CLAIM)
    assert "Works, with side effects:" in shown.stdout
    (remedy,) = json.loads((tmp_path / "r.json").read_text())["scenarios"][0]["remedies"]
    assert f"```diff\n{remedy['diff']}```" in (tmp_path / "r.md").read_text()
    assert "LIMIT 1 FOR UPDATE SKIP LOCKED" in (tmp_path / "r.html").read_text()

    diff = re.search(r"(?m)^--- a/(.+\n)+", shown.stdout)[0]
    subprocess.run(["git", "apply"], input=diff, text=True, cwd=tmp_path, check=True)
    again = cli("run", "claim.yaml", "--db", target, "--format", "json", cwd=tmp_path)
    cells = json.loads(again.stdout)["scenarios"][0]["cells"]
    assert [cell["steps"] for cell in cells] == [cell["steps"] for cell in remedy["cells"]]
    assert not any(step["blocked"] for cell in cells for step in cell["steps"])
