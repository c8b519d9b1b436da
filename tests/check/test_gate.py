"""`check` on real servers: it goes red for the right reasons, and says why."""

import json
import re
import shlex
from dataclasses import replace
from xml.etree import ElementTree

import pytest

import lockprobe
from lockprobe.jobs.check.judge import judge
from lockprobe.scenario.load import loads
from tests.support import ACCOUNTS, cli

CLAIM = (
    ACCOUNTS
    + """
steps:
  - w1: BEGIN
  - w1: SELECT id FROM accounts ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED
    rows: [10]
  - w2: SELECT id FROM accounts ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED
    rows: [20]
  - w1: COMMIT
together:
  - no_row_in_common: [2, 3]
"""
)
TWO_HOLDERS = f"""{ACCOUNTS}
steps:
  - a: BEGIN; DELETE FROM accounts WHERE id = 10
  - c: BEGIN; DELETE FROM accounts WHERE id = 20
  - b: DELETE FROM accounts
    expect: %s
  - d: SELECT 1
  - a: COMMIT
"""


def differences(lab, text, **options):
    result = lockprobe.check(loads(text), db=lab.databases, isolation="read-committed", **options)
    assert bool(result) == result.passed == (not result.differences)
    return [(each.where.line, each.expected, each.observed) for each in result.differences]


def test_deleting_skip_locked_turns_a_claim_red(lab):
    assert differences(lab, CLAIM) == []
    assert differences(lab, CLAIM.replace(" SKIP LOCKED", "")) == [
        (10, "ok", "blocked by w1 on row"),
        (14, "no row in common", "steps 2 and 3 both return (10)"),
    ]


def test_claims_that_find_nothing_do_not_pass_for_different_ones(lab):
    empty = re.sub(r"\[\d+\]", "[]", CLAIM).replace("ORDER BY", "WHERE id < 0 ORDER BY")
    assert differences(lab, empty) == [(14, "no row in common", "no step returned a row")]


@pytest.mark.parametrize(
    ("ending", "holding", "failing"),
    [
        (
            "  - c: COMMIT",
            ["blocked", "blocked by c and a on row", "Blocked BY a, c", "[ok, blocked on row]"],
            {
                "blocked by a on row": "It waited for c, and 'by' must name every session. To",
                "blocked by a, c and d": "It did not wait for d. To",
                "blocked on row and gap": "It did not wait on gap. To",
                "blocked on gap": "It waited on row, and 'on' must name every kind of lock.",
                "blocked forever": "Its wait ended. To accept what was seen, expect"
                " 'blocked by a and c on row'.",
                "{serializable: blocked}": None,
            },
        ),
        (
            "",
            ["blocked forever", "blocked forever by a and c on row", "blocked on row forever"],
            {
                "blocked": "It was still waiting when the steps ran out",
                "[ok, blocked by a and c]": "It was still waiting when the steps ran out",
                "blocked forever by c": "It waited for a, and 'by' must name every session. To"
                " accept what was seen, expect 'blocked forever by a and c on row'.",
            },
        ),
    ],
    ids=["released", "never released"],
)
def test_an_expectation_describes_all_of_a_steps_waits(lab, ending, holding, failing):
    text = TWO_HOLDERS + ending
    [run] = lockprobe.run(
        loads(text % "ok"), db=lab.databases, isolation="read-committed"
    ).scenarios

    def hints(expect):
        [cell] = judge(replace(run, scenario=loads(text % expect))).cells
        return [each.hint for each in cell.differences]

    assert [expect for expect in holding if hints(expect)] == []
    for expect, start in failing.items():
        [hint] = hints(expect)
        assert hint.startswith(start) if start else hint is None


@pytest.mark.on("mysql", "mariadb")
def test_on_names_every_kind(lab):
    text = f"""{ACCOUNTS}
sessions: {{c: {{isolation: repeatable-read}}}}
steps:
  - a: BEGIN; DELETE FROM accounts WHERE id = 10
  - c: BEGIN; DELETE FROM accounts WHERE id = 25
  - b: UPDATE accounts SET id = 26 WHERE id = 10
    expect: blocked on row
  - a: ROLLBACK
  - c: ROLLBACK
"""
    assert differences(lab, text) == [(10, "blocked on row", "blocked by a and c on row and gap")]


def test_a_step_that_never_ends_has_no_rows_to_pass_with(lab):
    text = f"""{ACCOUNTS}
steps:
  - a: BEGIN; SELECT id FROM accounts FOR UPDATE
  - b: SELECT id FROM accounts FOR UPDATE
    expect: blocked forever
    rows: []
together:
  - no_row_in_common: [1, 2]
"""
    assert differences(lab, text) == [
        (8, "no rows", "no result set"),
        (12, "no row in common", "step 2 (blocked forever) gave no result set"),
    ]


@pytest.mark.parametrize(
    ("sql", "rows", "holds"),
    [
        ("SELECT id FROM accounts", "[30, 10, 20]", True),
        ("SELECT id FROM accounts ORDER BY id", "[30, 10, 20]", False),
        ("(SELECT id FROM accounts ORDER BY id LIMIT 3)", "[30, 10, 20]", False),
        ("SELECT * FROM (SELECT id FROM accounts ORDER BY id) AS s", "[30, 10, 20]", True),
        ("SELECT balance FROM accounts", "[100]", False),
        ("SELECT 1.50, 1 = 1, NULL, '007', 1e-1", "[[1.5, true, NULL, 007, 0.1]]", True),
        ("SELECT '007'", "[7]", False),
        ("SELECT 'NULL'", "[NULL]", False),
        ("SELECT 1, 2", "[1]", False),
        ("DELETE FROM accounts", "[]", False),
    ],
)
def test_rows(lab, sql, rows, holds):
    assert (differences(lab, f"{ACCOUNTS}steps:\n  - a: {sql}\n    rows: {rows}") == []) == holds


def test_exactly_one_deadlocks_whichever_it_is(lab):
    text = (
        ACCOUNTS
        + """
steps:
  - a: BEGIN; DELETE FROM accounts WHERE id = 10
  - b: BEGIN; DELETE FROM accounts WHERE id = 20
  - a: DELETE FROM accounts WHERE id = 20
  - b: DELETE FROM accounts WHERE id = 10
  - a: SELECT 1
  - b: SELECT 1
together:
  - exactly_one_deadlocks: [3, 4]
"""
    )
    assert differences(lab, text) == []
    calm = text.replace("a: DELETE FROM accounts WHERE id = 20", "a: SELECT 1")
    assert (14, "exactly one deadlocks", "step 3 ok, step 4 blocked forever") in differences(
        lab, calm
    )


def test_a_deadlock_does_not_excuse_a_wait_that_never_ends(lab):
    text = f"""{ACCOUNTS}
steps:
  - a: BEGIN; DELETE FROM accounts WHERE id = 10
  - b: BEGIN; DELETE FROM accounts WHERE id = 20
  - c: BEGIN; DELETE FROM accounts WHERE id = 30
  - a: DELETE FROM accounts WHERE id = 20
  - b: DELETE FROM accounts WHERE id = 30
  - c: DELETE FROM accounts WHERE id = 10
%s
together:
  - exactly_one_deadlocks: [4, 5, 6]
"""
    [(_, expected, observed)] = differences(lab, text % "")
    assert (expected, observed.partition(" by ")[0]) == (
        "ok, blocked or deadlock",
        "blocked forever",
    )
    assert differences(lab, text % "  - a: ROLLBACK\n  - b: ROLLBACK\n  - c: ROLLBACK") == []


@pytest.mark.on("postgres")
def test_the_hint_is_in_every_report(target, tmp_path):
    (tmp_path / "stuck.yaml").write_text(TWO_HOLDERS % "blocked by a")
    outputs = "--output", "r.json", "--output", "r.xml"
    red = cli("check", ".", "--db", target, "--isolation", "read-committed", *outputs, cwd=tmp_path)
    [cell] = json.loads((tmp_path / "r.json").read_text())["scenarios"][0]["cells"]
    hint = cell["differences"][0]["hint"]
    assert red.returncode == 1
    assert hint.endswith("expect 'blocked forever by a and c on row'.")
    for report in (red.stdout, ElementTree.parse(tmp_path / "r.xml").find(".//failure").text):
        assert hint in " ".join(report.split())


@pytest.mark.on("postgres")
def test_repeat_reports_and_judges_every_ending(lab):
    text = "steps:\n  - a: SELECT 1 / (random() < 0.5)::int\n    expect: %s"
    either = lockprobe.check(
        loads(text % "[ok, error]"), db=lab.databases, isolation="serializable", repeat=60
    )
    counts = [int(count) for count in re.findall(r"(\d+) runs +step 1", lockprobe.describe(either))]
    assert (either.passed, len(counts), sum(counts)) == (True, 2, 60)
    assert differences(lab, text % "error", repeat=60) == [(2, "error", "ok")]


@pytest.mark.on("postgres")
def test_repeat_judges_the_rows_of_every_run(lab):
    text = "steps:\n  - a: SELECT (random() < 0.8)::int\n    rows: [1]"
    assert differences(lab, text, repeat=100) == [(2, "(1)", "(0)")]


def test_the_red_message_has_the_lines_and_a_command_that_works(tmp_path):
    (tmp_path / "my claim.yaml").write_text(
        "params: {n: [1, '2, 3']}" + CLAIM.replace(" SKIP LOCKED", "")
    )
    result = cli("check", ".", "--db", "postgres", cwd=tmp_path)
    text = " ".join(result.stdout.split())
    assert result.returncode == 1
    assert "my claim.yaml:10: step 3, w2:" in text
    assert "waits for w1 until step 4" in text
    assert "taken by step 2 (line 8)" in text
    command = shlex.split(next(line for line in result.stdout.splitlines() if "2\\," in line))
    again = cli(*command[2:], "--format", "json", cwd=tmp_path)
    [cell] = json.loads(again.stdout)["scenarios"][0]["cells"]
    assert (again.returncode, cell["params"], cell["differences"][0]["line"]) == (
        1,
        {"n": "2, 3"},
        10,
    )


def test_green_is_short():
    result = cli("check", "outbox", "--db", "postgres", "--db", "mariadb")
    assert (result.returncode, result.stdout[:7]) == (0, "Passed:")
    assert len(result.stdout.splitlines()) <= 2


def test_nothing_to_check_is_an_error(tmp_path):
    assert cli("check", tmp_path).returncode == 2
    (tmp_path / "only.yaml").write_text("engines: [mysql]\nsteps:\n  - a: SELECT 1")
    result = cli("check", tmp_path, "--db", "postgres")
    assert (result.returncode, "ran on no database" in result.stdout) == (2, True)


def test_every_output_of_one_run_keeps_users_text_as_text(tmp_path):
    nasty = "</failure> | <b>&\x1b[31m ##[error]x\n::add-mask::y %0A"
    steps = [{"a": f"SELECT '{nasty}'", "name": nasty, "rows": ["other"]}]
    (tmp_path / "a,b.yaml").write_text(json.dumps({"title": f"::warning::{nasty}", "steps": steps}))
    result = cli(
        *("check", "a,b.yaml", "--db", "postgres", "--db", "mariadb:9.9", "--source", "installed"),
        *(
            "--isolation",
            "serializable",
            "--output",
            "out/junit.xml",
            "--output",
            "json=out/report",
        ),
        cwd=tmp_path,
        GITHUB_ACTIONS="true",
        GITHUB_STEP_SUMMARY=str(tmp_path / "summary.md"),
    )
    assert result.returncode == 3
    junit = ElementTree.parse(tmp_path / "out/junit.xml").getroot()
    assert [junit.get(count) for count in ("tests", "failures", "errors")] == ["2", "1", "1"]
    assert "</failure> | <b>&" in junit.find(".//failure").text
    report = json.loads((tmp_path / "out/report").read_text())
    assert report["scenarios"][0]["cells"][0]["steps"][0]["rows"] == [[nasty]]
    commands = [line for line in result.stdout.splitlines() if line.lstrip().startswith("::")]
    assert [line.split("=")[0] for line in commands] == ["::error title", "::error file"]
    assert commands[1].startswith("::error file=a%2Cb.yaml,line=1,")
    assert "%250A" in commands[1]
    assert "\x1b" not in result.stdout
    assert not any("##[" in line for line in result.stdout.splitlines() if line not in commands)
    summary = (tmp_path / "summary.md").read_text()
    assert "| step" in summary
    assert "<b>" not in summary
