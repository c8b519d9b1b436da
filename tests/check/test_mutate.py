"""`check --mutate` on real servers."""

import json
from xml.etree import ElementTree

import pytest

import lockprobe
from lockprobe.report.check_data import check_junit
from lockprobe.report.rerun import Rerun
from lockprobe.scenario.load import loads
from tests.support import ACCOUNTS, cli

ALONE = ACCOUNTS + "steps:\n  - a: SELECT id FROM accounts WHERE id = 10 FOR UPDATE\n"


def mutated(lab, scenario, level="read-committed", **options):
    scenario = loads(scenario) if "\n" in scenario else scenario
    return lockprobe.check(scenario, db=lab.databases, isolation=level, mutate=True, **options)


def fates(result):
    return {each.mutation.name: str(each.fate) for each in result.mutations}


@pytest.mark.parametrize(
    ("name", "fate", "exit_code"),
    [("lease-one-session", "survived", 1), ("lease-two-sessions", "caught", 0)],
)
def test_only_a_lease_test_in_two_sessions_proves_anything(lab, name, fate, exit_code):
    result = mutated(lab, name)
    assert fates(result) == {
        "drop-skip-locked:first-claim": fate,
        "drop-for-update:first-claim": fate,
    }
    assert result.exit_code == exit_code
    assert (f"lockprobe new NAME --from {name}" in lockprobe.describe(result)) == bool(exit_code)


@pytest.mark.on("mysql", "mariadb")
def test_an_index_and_a_pin_are_missed(lab):
    text = """
setup:
  - CREATE TABLE t (id INT PRIMARY KEY, k INT, v INT, KEY by_k (k))
  - fill: {table: t, rows: 200, columns: {id: n, k: n * 10, v: 0}}
sessions:
  a: {isolation: repeatable-read}
  b: {isolation: read-committed}
steps:
  - a: BEGIN; UPDATE t SET v = 1 WHERE k = 15
  - b: UPDATE t SET v = 2 WHERE id = 100
  - b: INSERT INTO t VALUES (900, 16, 0)
    expect: blocked forever by a on gap
"""
    result = mutated(lab, text)
    assert result.passed
    caught = {each.mutation.name: each.caught_by for each in result.mutations}
    assert caught["drop-index:by_k"].where.line == 10
    assert caught["unpin-isolation:a"].observed == "ok"
    assert fates(result)["unpin-isolation:b"] == "not_tried"


def test_a_mutant_that_only_changes_the_blockers_is_caught(lab):
    text = f"""{ACCOUNTS}
steps:
  - a: BEGIN; SELECT id FROM accounts WHERE id = 10 FOR UPDATE
  - c: BEGIN; DELETE FROM accounts WHERE id = 20
  - b: DELETE FROM accounts
    expect: blocked by a and c
  - a: COMMIT
  - c: COMMIT
"""
    [verdict] = mutated(lab, text).mutations
    assert verdict.caught_by.observed == "blocked by c on row"


@pytest.mark.on("postgres")
def test_broken_sql_is_not_caught_even_by_what_follows_from_it(lab):
    text = f"""{ACCOUNTS}
  - CREATE UNIQUE INDEX one_each ON accounts (owner)
  - CREATE UNIQUE INDEX pair ON accounts (id, balance)
  - CREATE TABLE child (a INT, b INT, FOREIGN KEY (a, b) REFERENCES accounts (id, balance))
steps:
  - a: INSERT INTO accounts VALUES (40, 'di', 0) ON CONFLICT (owner) DO NOTHING
  - a: SELECT count(*) FROM accounts
    rows: [4]
"""
    result = mutated(lab, text)
    assert fates(result) == {"drop-index:one_each": "broken", "drop-index:pair": "broken"}
    step, setup = (each.reason for each in result.mutations)
    assert "ON CONFLICT" in step
    assert "setup failed" in setup
    assert result.exit_code == 2


@pytest.mark.on("postgres")
def test_a_scenario_with_no_mutation_tried_fails_until_that_is_accepted(lab):
    text = ALONE.replace(" FOR UPDATE", "") + "sessions: {a: {isolation: read-committed}}\n"
    result = mutated(lab, text)
    assert (fates(result), result.exit_code) == ({"unpin-isolation:a": "not_tried"}, 2)
    assert ElementTree.fromstring(check_junit(result, Rerun())).get("errors") == "1"
    (line,) = (each for each in lockprobe.describe(result).splitlines() if "accept_mut" in each)
    assert mutated(lab, text + line.strip()).passed


@pytest.mark.on("postgres")
def test_a_mutant_that_a_guard_ends_is_not_caught(target):
    text = f"""{ACCOUNTS}
steps:
  - a: BEGIN; LOCK accounts
  - b: BEGIN; LOCK accounts NOWAIT
    expect: lock_timeout
  - wait: b
"""
    with lockprobe.Databases(target, guard=1) as db:
        result = lockprobe.check(loads(text), db=db, isolation="read-committed", mutate=True)
    assert fates(result) == {"drop-nowait:b": "unknown"}
    assert result.exit_code == 3


@pytest.mark.on("postgres")
def test_a_red_scenario_is_not_mutated_and_a_plain_one_says_so(lab):
    red = mutated(lab, ALONE + "    expect: blocked\n")
    assert red.scenarios[0].mutations is None
    assert "was not mutated" in lockprobe.describe(red)
    plain = loads(ALONE.replace(" FOR UPDATE", ""), "plain")
    options = {"db": lab.databases, "isolation": "read-committed", "mutate": True}
    alone = lockprobe.check(plain, **options)
    assert alone.exit_code == 2
    assert "nothing to mutate" in lockprobe.describe(alone)
    assert lockprobe.check(plain, "lease-two-sessions", **options).passed


@pytest.mark.on("postgres")
def test_a_survivor_is_in_every_report_until_the_printed_line_is_pasted(target, tmp_path):
    path = tmp_path / "alone.yaml"
    path.write_text(ALONE)
    arguments = "check", "alone.yaml", "--mutate", "--db", target
    outputs = "--output", "r.json", "--output", "r.xml", "--output", "r.md"
    red = cli(*arguments, *outputs, cwd=tmp_path, GITHUB_ACTIONS="true")
    assert red.returncode == 1
    assert "::error file=alone.yaml,line=6,title=lockprobe::drop-for-update:a surv" in red.stdout
    (mutation,) = json.loads((tmp_path / "r.json").read_text())["scenarios"][0]["mutations"]
    assert (mutation["fate"], mutation["line"]) == ("survived", 6)
    failed = ElementTree.parse(tmp_path / "r.xml").findall(".//testcase[failure]")
    assert [case.get("name") for case in failed] == ["mutation drop-for-update:a"]
    assert "drop-for-update:a survives" in (tmp_path / "r.md").read_text()

    (line,) = (each for each in red.stdout.splitlines() if "accept_mutations" in each)
    path.write_text(ALONE + line.strip())
    green = cli(*arguments, cwd=tmp_path)
    assert green.returncode == 0
    assert "1 accepted" in green.stdout
