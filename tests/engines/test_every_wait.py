"""Waits that are brief, caught, or part of a deadlock that the server does not end."""

import pytest

from lockprobe import api
from lockprobe.diagnosis.steps import explain_step
from lockprobe.report.html.run import run_html
from lockprobe.scenario.load import loads
from tests.support import ACCOUNTS, Lab, causes, outcomes

innodb = pytest.mark.on("mysql", "mariadb")
postgres = pytest.mark.on("postgres")

HOLD = """
steps:
  - bystander: BEGIN; UPDATE accounts SET balance = 1 WHERE id = 10
  - a: BEGIN; UPDATE accounts SET balance = 1 WHERE id = 20
  - a: UPDATE accounts SET balance = 1 WHERE id = 30
"""
TRY = "UPDATE accounts SET balance = 2 WHERE id = 20; EXCEPTION WHEN lock_not_available THEN NULL;"


def ends(step):
    return [(wait.blocker, str(wait.end)) for wait in step.waits]


@innodb
def test_a_survivor_goes_on_waiting_for_another_session(lab):
    steps = lab.steps(
        ACCOUNTS
        + """
steps:
  - a: BEGIN; SELECT * FROM accounts ORDER BY id LOCK IN SHARE MODE
  - victim: BEGIN; UPDATE accounts SET balance = 1 WHERE id = 20
  - c: BEGIN; SELECT * FROM accounts ORDER BY id LOCK IN SHARE MODE
  - a: UPDATE accounts SET balance = 2 WHERE id = 10
  - c: COMMIT
"""
    )
    assert outcomes(steps) == {2: "deadlock", 3: "blocked", 4: "blocked"}
    assert (causes(steps[4]), steps[4].waits[0].released_by) == ([("c", 3, "row")], 5)


@innodb
def test_a_survivor_waits_for_a_statement_that_the_victims_end_lets_finish(lab):
    steps = lab.steps(
        ACCOUNTS
        + """  - INSERT INTO accounts (id) VALUES (11), (12), (13), (14), (15)
steps:
  - a: BEGIN; INSERT INTO accounts (id) VALUES (1), (2), (3), (4), (5); DELETE FROM accounts WHERE id = 30
  - victim: BEGIN; SELECT * FROM accounts WHERE id = 20 FOR UPDATE
  - victim: SELECT * FROM accounts WHERE id = 30 FOR UPDATE
  - c: UPDATE accounts FORCE INDEX (PRIMARY) SET balance = 1 WHERE id IN (10, 11, 12, 13, 14, 15, 20)
  - a: UPDATE accounts SET balance = 2 WHERE id = 10
""",
        "read-committed",
    )
    assert outcomes(steps) == {3: "deadlock", 4: "blocked", 5: "blocked"}
    assert ends(steps[5]) == [("c", "released")]


def test_a_wait_for_a_statement_that_is_still_running(lab):
    steps = lab.steps(
        ACCOUNTS
        + """
steps:
  - a: BEGIN; UPDATE accounts SET balance = 1 WHERE id = 20
  - b:
      postgres: UPDATE accounts SET balance = 2 WHERE id = 10; UPDATE accounts SET balance = 2 WHERE id = 20; SELECT pg_sleep(1)
      innodb: BEGIN; UPDATE accounts SET balance = 2 WHERE id IN (10, 20); DO SLEEP(1); COMMIT
  - a: COMMIT; UPDATE accounts SET balance = 3 WHERE id = 10
""",
        "read-committed",
    )
    assert outcomes(steps) == {2: "blocked", 3: "blocked"}
    assert ends(steps[3]) == [("b", "released")]


@postgres
@pytest.mark.parametrize("limit", ["1ms", "5ms"])
@pytest.mark.parametrize(
    "step",
    [
        "DO $$ BEGIN SET LOCAL lock_timeout = '{limit}'; {body} END $$",
        "SELECT try_briefly()",
    ],
    ids=["in the step", "in a function"],
)
def test_a_timeout_that_a_handler_catches(lab, limit, step):
    text = f"""{ACCOUNTS}
  - CREATE FUNCTION try_briefly() RETURNS void LANGUAGE plpgsql SET lock_timeout = '{limit}' AS $$ BEGIN {TRY} END $$
{HOLD}
  - b: {step.format(limit=limit, body=TRY)}
  - wait: b
  - b: SELECT 1
"""
    cell = lab.cell(text, "read-committed", repeat=5)
    assert (cell.count, [each.outcome for each in cell.steps[3:]]) == (5, ["blocked", "ok"])
    assert (causes(cell.steps[3]), ends(cell.steps[3])) == ([("a", 2, "row")], [("a", "failed")])
    assert "gives up with no error" in explain_step(cell, cell.steps[3]).headline
    page = run_html(api.run(loads(text), db=lab.databases, isolation="read-committed"))
    assert ("step 4 gives up with no error" in page, "fails: blocked" in page) == (True, False)


@postgres
def test_a_caught_timeout_is_found_on_a_server_that_sends_no_notices(outside):
    outside.query("CREATE ROLE noticeless LOGIN CREATEDB CREATEROLE PASSWORD 'secret'")
    try:
        with api.Databases(outside.url("noticeless", "secret")) as databases:
            steps = Lab(databases).steps(
                f"sessions: {{b: {{lock_timeout: 1ms}}}}{ACCOUNTS}{HOLD}"
                f"  - b: DO $$ BEGIN {TRY} END $$\n  - wait: b"
            )
    finally:
        outside.query("DROP ROLE noticeless")
    assert (outcomes(steps), causes(steps[4])) == ({4: "blocked"}, [("a", 2, "row")])


@pytest.mark.on("mariadb")
@pytest.mark.parametrize(
    ("step", "outcome"),
    [
        ("SELECT GET_LOCK(CONCAT('jo', 'b'), 0.002)", "blocked"),
        ("CALL try_for(0.002)", "blocked"),
        ("CALL try_for(0)", "ok"),
        ("SELECT GET_LOCK('other', 0.002)", "ok"),
    ],
)
def test_get_lock_gives_up_within_milliseconds(lab, step, outcome):
    steps = lab.steps(f"""
setup:
  - CREATE PROCEDURE try_for(seconds DOUBLE) DO GET_LOCK('job', seconds)
steps:
  - a: DO GET_LOCK('job', 0)
  - b: {step}
  - wait: b
""")
    assert steps[2].outcome == outcome
    assert causes(steps[2]) == ([("a", 1, "advisory")] if outcome == "blocked" else [])


@pytest.mark.on("postgres", "mariadb")
def test_a_very_short_statement_timeout_still_shows_its_wait(lab):
    steps = lab.steps(
        ACCOUNTS
        + HOLD
        + """  - b:
      postgres: SET statement_timeout = 20; UPDATE accounts SET balance = 2 WHERE id = 20
      mariadb: SET STATEMENT max_statement_time = 0.002 FOR UPDATE accounts SET balance = 2 WHERE id = 20
  - wait: b
"""
    )
    assert (steps[4].outcome, causes(steps[4])) == ("statement_timeout", [("a", 2, "row")])


def test_a_deadlock_that_a_handler_catches(lab):
    steps = lab.steps(
        ACCOUNTS
        + """  - postgres: |
      CREATE PROCEDURE try() LANGUAGE plpgsql AS $$ BEGIN
        UPDATE accounts SET balance = 2 WHERE id = 10; EXCEPTION WHEN deadlock_detected THEN NULL;
      END $$
    innodb: |
      CREATE PROCEDURE try() BEGIN
        DECLARE CONTINUE HANDLER FOR 1213 DO 0; UPDATE accounts SET balance = 2 WHERE id = 10;
      END
steps:
  - a: BEGIN; UPDATE accounts SET balance = 1 WHERE id IN (10, 30)
  - b: BEGIN; UPDATE accounts SET balance = 2 WHERE id = 20
  - a: UPDATE accounts SET balance = 1 WHERE id = 20
  - b: CALL try()
  - b: ROLLBACK
""",
        "read-committed",
    )
    assert outcomes(steps) == {3: "blocked", 4: "blocked"}
    assert ends(steps[4]) == [("a", "failed")]


def test_nowait_did_not_wait(lab):
    step = lab.steps(
        f"{ACCOUNTS}{HOLD}  - b: SELECT * FROM accounts WHERE id = 20 FOR UPDATE NOWAIT"
    )[4]
    assert (step.outcome, step.blocked, causes(step)) == ("lock_timeout", False, [("a", 2, "row")])


@innodb
def test_a_cycle_through_get_lock_stands_and_the_run_goes_on(lab):
    steps = lab.steps(
        ACCOUNTS
        + """
steps:
  - a: DO GET_LOCK('job', 0)
  - b: BEGIN; UPDATE accounts SET balance = 1 WHERE id = 10
  - b: DO GET_LOCK('job', 600)
  - a: UPDATE accounts SET balance = 2 WHERE id = 10
  - c: SELECT 1
"""
    )
    assert outcomes(steps) == {3: "blocked", 4: "blocked"}
    assert (ends(steps[3]), ends(steps[4])) == ([("a", "never")], [("b", "never")])
    assert ([link.step for link in steps[4].cycle], steps[4].undetected) == ([4, 3], True)


@innodb
def test_a_cycle_stands_with_detection_off(lab):
    steps = lab.steps(
        ACCOUNTS
        + """
steps:
  - a: SET GLOBAL innodb_deadlock_detect = OFF; BEGIN; UPDATE accounts SET balance = 1 WHERE id = 10
  - b: BEGIN; UPDATE accounts SET balance = 2 WHERE id = 20
  - a: UPDATE accounts SET balance = 1 WHERE id = 20
  - b: UPDATE accounts SET balance = 2 WHERE id = 10
"""
    )
    assert (outcomes(steps), steps[4].undetected) == ({3: "blocked", 4: "blocked"}, True)


@innodb
def test_a_cycle_through_the_second_of_two_holders_is_found_once_the_first_has_gone(lab):
    steps = lab.steps(
        ACCOUNTS
        + """
steps:
  - first: BEGIN; DELETE FROM accounts WHERE id = 30; SELECT * FROM accounts WHERE id = 10 LOCK IN SHARE MODE
  - second: BEGIN; INSERT INTO accounts (id) VALUES (1); SELECT * FROM accounts WHERE id = 10 LOCK IN SHARE MODE
  - writer: BEGIN; UPDATE accounts SET balance = 1 WHERE id = 20
  - writer: UPDATE accounts SET balance = 1 WHERE id = 10
  - second: UPDATE accounts SET balance = 1 WHERE id = 20
  - first: COMMIT
""",
        "read-committed",
    )
    assert sorted(outcomes(steps).values()) == ["blocked", "deadlock"]
    assert steps[6].outcome == "ok"


def test_a_prepared_transaction_is_blamed_on_the_session_that_prepared_it(lab):
    def prepare(name, key):
        update = f"UPDATE accounts SET balance = 1 WHERE id = {key}"
        return f"""
  - {name}:
      postgres: BEGIN; {update}; PREPARE TRANSACTION '{name}'
      innodb: XA START '{name}'; {update}; XA END '{name}'; XA PREPARE '{name}'"""

    steps = lab.steps(
        f"""{ACCOUNTS}
steps:{prepare("other", 10)}{prepare("a", 20)}
  - b: UPDATE accounts SET balance = 2 WHERE id = 20
  - a: {{postgres: COMMIT PREPARED 'a', innodb: XA COMMIT 'a'}}
""",
        "read-committed",
    )
    assert (outcomes(steps), causes(steps[3])) == ({3: "blocked"}, [("a", 2, "row")])
    assert (steps[3].waits[0].released_by, steps[3].waits[0].prepared) == (4, True)


@postgres
@pytest.mark.parametrize("reader_is_last", [True, False])
def test_a_reader_that_is_let_ahead_in_the_queue_has_not_given_up(lab, reader_is_last):
    steps = [{"reader": "SELECT count(*) FROM accounts"}, {"a": "SELECT * FROM other"}]
    text = f"""{ACCOUNTS}
  - CREATE TABLE other (id INT)
steps:
  - a: BEGIN; SELECT * FROM accounts
  - b: BEGIN; LOCK accounts
  - reader: BEGIN; LOCK other
  - {steps[reader_is_last]}
  - {steps[not reader_is_last]}
  - reader: COMMIT
  - a: COMMIT
"""
    cell = lab.cell(text, "read-committed", repeat=10)
    read = cell.steps[3 + reader_is_last]
    assert (cell.count, read.rows, ends(read)) == (10, ((3,),), [("b", "released")])
    assert ends(cell.steps[4 - reader_is_last]) == [("reader", "released")]


@postgres
def test_a_cancelled_waiters_connection_serves_the_next_play(outside):
    text = f"""{ACCOUNTS}
steps:
  - a: BEGIN; LOCK accounts; SELECT pg_backend_pid()
  - b: SELECT pg_backend_pid()
  - b: SELECT * FROM accounts
"""
    with api.Databases(outside.url()) as fresh:
        cells = [Lab(fresh).cell(text, "read-committed", repeat=10) for _ in range(2)]
    assert [(cell.count, ends(cell.steps[2])) for cell in cells] == [(10, [("a", "never")])] * 2
    assert len({step.rows for cell in cells for step in cell.steps[:2]}) == 2


@postgres
@pytest.mark.parametrize(
    ("held", "first", "second", "mode"),
    [
        (
            ["SELECT pg_advisory_xact_lock(1)", "SELECT pg_advisory_xact_lock(2)"],
            "PERFORM pg_advisory_xact_lock(1)",
            "PERFORM pg_advisory_xact_lock(2)",
            "ExclusiveLock",
        ),
        (
            ["SELECT * FROM accounts", "DELETE FROM accounts"],
            "LOCK accounts",
            "LOCK accounts IN SHARE MODE",
            "ShareLock",
        ),
    ],
    ids=["another key", "another mode"],
)
def test_the_notice_of_a_second_wait_does_not_pass_for_the_first(lab, held, first, second, mode):
    text = f"""{ACCOUNTS}
  - |
    CREATE FUNCTION fall_back() RETURNS void LANGUAGE plpgsql AS $$ BEGIN
      SET LOCAL lock_timeout = 1; {first}; EXCEPTION WHEN lock_not_available THEN {second};
    END $$
steps:
  - a: BEGIN; {held[0]}
  - c: BEGIN; {held[1]}
  - b: SELECT fall_back()
"""
    cell = lab.cell(text, "read-committed", repeat=40)
    lasting = [
        [
            (wait.blocker, wait.lock.wanted_mode)
            for wait in each.steps[2].waits
            if wait.end == "never"
        ]
        for each in (cell, *cell.variations)
    ]
    assert lasting == [[("c", mode)]] * len(lasting)
