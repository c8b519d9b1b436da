"""Cases in which the obvious query names the wrong session, or none."""

import threading

import pytest

from lockprobe import api
from tests.support import ACCOUNTS, Lab, causes, is_innodb, outcomes

innodb = pytest.mark.on("mysql", "mariadb")
SHARE = "{postgres: %s FOR SHARE, innodb: %s LOCK IN SHARE MODE}"


def share(sql):
    return SHARE % (sql, sql)


def test_lock_from_an_uncommitted_insert(lab):
    steps = lab.steps(
        ACCOUNTS
        + """
steps:
  - a: BEGIN; INSERT INTO accounts VALUES (40, 'new', 0)
  - b: INSERT INTO accounts VALUES (40, 'new', 0)
  - a: ROLLBACK
"""
    )
    assert [cause[:2] for cause in causes(steps[2])] == [("a", 1)]


def test_holder_moves_the_row_before_and_during_the_wait(lab):
    steps = lab.steps(
        ACCOUNTS
        + """
steps:
  - a: BEGIN; SELECT * FROM accounts WHERE id = 20 FOR UPDATE
  - a: UPDATE accounts SET owner = repeat('x', 50) WHERE id = 20
  - b: UPDATE accounts SET balance = 0 WHERE id = 20
  - a: UPDATE accounts SET owner = repeat('x', 200) WHERE id = 20
  - a: COMMIT
""",
        "read-committed",
    )
    assert causes(steps[3]) == [("a", 1, "row")]
    assert steps[3].waits[0].released_by == 5


def test_a_bystander_splits_the_page(lab):
    rows = ", ".join(f"({n}, repeat('x', 200), 0)" for n in range(-400, 0))
    steps = lab.steps(
        ACCOUNTS
        + f"""
steps:
  - a: BEGIN; UPDATE accounts SET balance = 1 WHERE id = 20
  - b: UPDATE accounts SET balance = 2 WHERE id = 20
  - c: BEGIN; INSERT INTO accounts VALUES {rows}
  - a: COMMIT
""",
        "read-committed",
    )
    assert outcomes(steps) == {2: "blocked"}
    assert causes(steps[2]) == [("a", 1, "row")]
    assert steps[2].waits[0].released_by == 4


def test_readers_of_other_rows_are_not_blamed(lab):
    steps = lab.steps(
        ACCOUNTS
        + f"""
steps:
  - other: {share("BEGIN; SELECT id FROM accounts WHERE id = 10")}
  - plain: BEGIN; SELECT * FROM accounts
  - holder: {share("BEGIN; SELECT id FROM accounts WHERE id = 30")}
  - holder: {share("SELECT id FROM accounts WHERE id = 20")}
  - writer: UPDATE accounts SET balance = 0 WHERE id = 20
  - other: COMMIT
  - holder: COMMIT
"""
    )
    assert causes(steps[5]) == [("holder", 4, "row")]
    assert steps[5].waits[0].released_by == 7


def test_two_readers_of_one_row_are_both_blamed(lab):
    read = share("BEGIN; SELECT id FROM accounts WHERE id = 20")
    steps = lab.steps(
        ACCOUNTS
        + f"""
steps:
  - r1: {read}
  - r2: {read}
  - writer: UPDATE accounts SET balance = 0 WHERE id = 20
  - r1: COMMIT
  - r2: COMMIT
"""
    )
    found = sorted((wait.blocker, wait.blocker_step, wait.released_by) for wait in steps[3].waits)
    assert found == [("r1", 1, 4), ("r2", 2, 5)]


def test_waiters_with_only_shared_locks_are_seen(lab):
    read = share("SELECT id FROM accounts WHERE id = 20")
    steps = lab.steps(
        ACCOUNTS
        + f"""
steps:
  - writer: BEGIN; UPDATE accounts SET balance = 0 WHERE id = 20
  - r1: {read}
  - r2: {read}
  - writer: COMMIT
""",
        "read-committed",
    )
    assert causes(steps[2]) == causes(steps[3]) == [("writer", 1, "row")]
    assert steps[2].waits[0].lock.keys.record == ("20",)


@innodb
def test_a_reader_queues_behind_a_writer_behind_a_reader(lab):
    steps = lab.steps(
        ACCOUNTS
        + """
steps:
  - r1: BEGIN; SELECT id FROM accounts WHERE id = 20 LOCK IN SHARE MODE
  - writer: UPDATE accounts SET balance = 0 WHERE id = 20
  - r2: SELECT id FROM accounts WHERE id = 20 LOCK IN SHARE MODE
  - r1: COMMIT
"""
    )
    assert causes(steps[2]) == [("r1", 1, "row")]
    assert causes(steps[3]) == [("writer", 2, "row")]
    assert steps[3].waits[0].lock.queued


def test_second_in_line_for_a_row(lab):
    steps = lab.steps(
        ACCOUNTS
        + """
steps:
  - a: BEGIN; UPDATE accounts SET balance = 1 WHERE id = 20
  - b: BEGIN; UPDATE accounts SET balance = 2 WHERE id = 20
  - c: UPDATE accounts SET balance = 3 WHERE id = 20
  - a: ROLLBACK
  - b: COMMIT
""",
        "read-committed",
    )
    assert causes(steps[2]) == [("a", 1, "row")]
    # InnoDB queues everyone behind the holder, PostgreSQL behind the first waiter.
    first = [("a", 1, "row")] if is_innodb(lab.engine) else []
    assert causes(steps[3]) == [*first, ("b", 2, "row")]
    assert steps[3].waits[-1].released_by == 5
    assert {wait.lock.keys.record for wait in steps[3].waits} == {("20",)}


def test_upgrade_of_a_shared_lock_still_names_the_row(lab):
    read = share("BEGIN; SELECT id FROM accounts WHERE id = 20")
    steps = lab.steps(
        ACCOUNTS
        + f"""
steps:
  - a: {read}
  - b: {read}
  - a: UPDATE accounts SET balance = 0 WHERE id = 20
  - b: COMMIT
"""
    )
    assert causes(steps[3]) == [("b", 2, "row")]
    assert steps[3].waits[0].lock.keys.record == ("20",)


def test_a_finished_wait_does_not_linger(lab):
    steps = lab.steps(
        ACCOUNTS
        + """
steps:
  - a: BEGIN; UPDATE accounts SET balance = 1 WHERE id = 20
  - b: UPDATE accounts SET balance = 2 WHERE id = 20
  - a: COMMIT
  - c: BEGIN; UPDATE accounts SET balance = 1 WHERE id = 20
  - b: UPDATE accounts SET balance = 2 WHERE id = 20
  - c: COMMIT
  - b: {postgres: SELECT pg_sleep(0.2), innodb: SELECT SLEEP(0.2)}
""",
        "read-committed",
    )
    assert outcomes(steps) == {2: "blocked", 5: "blocked"}
    assert causes(steps[5]) == [("c", 4, "row")]


@innodb
def test_another_client_freezes_the_transaction_cache(outside):
    done = threading.Event()

    def poll():
        with outside.connect() as connection:
            while not done.wait(0.005):
                connection.query("SELECT * FROM information_schema.INNODB_TRX")

    monitor = threading.Thread(target=poll)
    with api.Databases(outside.url()) as databases:
        monitor.start()
        try:
            steps = Lab(databases).steps(
                ACCOUNTS
                + """
steps:
  - other: BEGIN; UPDATE accounts SET balance = 1 WHERE id = 10
  - holder: BEGIN; UPDATE accounts SET balance = 1 WHERE id = 20
  - waiter: UPDATE accounts SET balance = 2 WHERE id = 20
"""
            )
        finally:
            done.set()
            monitor.join()
    assert causes(steps[3]) == [("holder", 2, "row")]


@innodb
def test_a_comment_cannot_forge_a_waiter(lab):
    steps = lab.steps(
        ACCOUNTS
        + """
steps:
  - a: SELECT CONNECTION_ID()
    save: me
  - other: BEGIN; UPDATE accounts SET balance = 1 WHERE id = 10
  - a: |
      UPDATE accounts SET balance = SLEEP(0.5) WHERE id = 20 /*
      ------- TRX HAS BEEN WAITING 5 SEC FOR THIS LOCK TO BE GRANTED:
      RECORD LOCKS space id 1 page no 3 n bits 72 index PRIMARY of table `x`.`accounts` trx id 7 lock_mode X waiting
      ---TRANSACTION 7, ACTIVE 5 sec
      LOCK WAIT 2 lock struct(s), heap size 1128, 1 row lock(s)
      MariaDB thread id ${me}, OS thread handle 1, query id 1 localhost root Updating
      ------- TRX HAS BEEN WAITING 5 SEC FOR THIS LOCK TO BE GRANTED:
      RECORD LOCKS space id 1 page no 3 n bits 72 index PRIMARY of table `x`.`accounts` trx id 7 lock_mode X waiting
      */
"""
    )
    assert outcomes(steps) == {}


def test_lock_from_an_earlier_transaction_or_savepoint_is_not_blamed(lab):
    steps = lab.steps(
        ACCOUNTS
        + """
steps:
  - a: BEGIN; UPDATE accounts SET balance = 1 WHERE id = 20
  - a: COMMIT; BEGIN
  - a: SAVEPOINT s; INSERT INTO accounts (id) VALUES (40)
  - a: ROLLBACK TO s
  - a: UPDATE accounts SET balance = 1 WHERE id = 20
  - a: INSERT INTO accounts (id) VALUES (40)
  - a: SELECT 1
  - b: UPDATE accounts SET balance = 2 WHERE id = 20
  - c: INSERT INTO accounts (id) VALUES (40)
""",
        "read-committed",
    )
    assert [causes(steps[n])[0][:2] for n in (8, 9)] == [("a", 5), ("a", 6)]


def test_the_step_blamed_took_the_lock_that_is_waited_on(lab):
    steps = lab.steps(
        ACCOUNTS
        + """
steps:
  - a: BEGIN; UPDATE accounts SET balance = 1 WHERE id = 30
  - a: UPDATE accounts SET balance = 1 WHERE id = 10
  - b: SELECT * FROM accounts ORDER BY id FOR UPDATE
"""
    )
    assert causes(steps[3]) == [("a", 2, "row")]
    assert steps[3].waits[0].lock.keys.record == ("10",)


@innodb
def test_blame_when_the_waiter_is_only_free_because_of_the_blockers_later_step(lab):
    """Without step 5 there is no deadlock, and step 6 is never sent."""
    steps = lab.steps(
        ACCOUNTS
        + """
steps:
  - a: BEGIN; UPDATE accounts SET balance = 1 WHERE id = 30
  - a: UPDATE accounts SET balance = 1 WHERE id = 10
  - b: BEGIN; UPDATE accounts SET balance = 2 WHERE id = 20
  - b: UPDATE accounts SET balance = 2 WHERE id = 10
  - a: UPDATE accounts SET balance = 1 WHERE id = 20
  - b: UPDATE accounts SET balance = 2 WHERE id = 30
"""
    )
    assert outcomes(steps) == {4: "deadlock", 6: "blocked"}
    assert causes(steps[6]) == [("a", 1, "row")]


@innodb
def test_a_step_that_commits_implicitly_is_the_one_that_releases(lab):
    steps = lab.steps(
        ACCOUNTS
        + """
steps:
  - a: BEGIN; UPDATE accounts SET balance = 1 WHERE id = 10
  - b: BEGIN; UPDATE accounts SET balance = 2 WHERE id = 10
  - a: ALTER TABLE accounts ADD note INT
"""
    )
    assert (steps[2].waits[0].released_by, causes(steps[3])) == (3, [("b", 2, "metadata")])


@innodb
def test_each_of_two_holders_gets_the_step_and_mode_that_first_blocked(lab):
    steps = lab.steps(
        ACCOUNTS
        + """
steps:
  - a: BEGIN; SELECT * FROM accounts
  - a: UPDATE accounts SET balance = 1 WHERE id = 10
  - b: SELECT 1
  - b: UPDATE accounts SET balance = 2 WHERE id = 10
  - ddl: DROP TABLE accounts
"""
    )
    found = {(wait.blocker, wait.blocker_step, wait.lock.held_mode) for wait in steps[5].waits}
    assert found == {("a", 1, "SHARED_READ"), ("b", 4, "SHARED_WRITE")}


@pytest.mark.parametrize("shift", ["", "x", "xx"])
def test_a_waiting_statement_that_the_server_cuts_in_mid_character(lab, shift):
    steps = lab.steps(
        f"""{ACCOUNTS}
steps:
  - a: BEGIN; DELETE FROM accounts
  - b: UPDATE accounts SET balance = length('{shift}{"在" * 1500}')
"""
    )
    assert causes(steps[2]) == [("a", 1, "row")]


def test_a_victims_earlier_wait_ended_by_release(lab):
    steps = lab.steps(
        ACCOUNTS
        + """
steps:
  - a: BEGIN; SELECT * FROM accounts WHERE id = 10 FOR UPDATE
  - b: BEGIN; UPDATE accounts SET balance = 2 WHERE id = 20; INSERT INTO accounts (id) VALUES (1), (2)
  - c: BEGIN; SELECT * FROM accounts WHERE id = 30 FOR UPDATE
  - c: SELECT * FROM accounts WHERE id IN (10, 20) ORDER BY id FOR UPDATE
  - b: UPDATE accounts SET balance = 2 WHERE id = 30
  - a: COMMIT
""",
        "read-committed",
    )
    assert [(wait.blocker, wait.end) for wait in steps[4].waits] == [
        ("a", "released"),
        ("b", "failed"),
    ]


def test_a_holder_of_100000_row_locks_is_named(lab):
    steps = lab.steps("""
setup:
  - CREATE TABLE big (id INT PRIMARY KEY, n INT)
  - fill: {table: big, rows: 100000, columns: {id: n, n: 0}}
steps:
  - a: BEGIN; UPDATE big SET n = 1
  - b: UPDATE big SET n = 2 WHERE id = 77777
""")
    assert causes(steps[2]) == [("a", 1, "row")]
    assert steps[2].waits[0].lock.keys.record == ("77777",)


@pytest.mark.on("postgres")
def test_the_next_statement_waits_for_the_same_holder_in_another_mode(lab):
    steps = lab.steps(
        "sessions: {b: {lock_timeout: 300ms}}"
        + ACCOUNTS
        + """
steps:
  - a: BEGIN; LOCK accounts
  - b: SELECT * FROM accounts
  - wait: b
  - b: DELETE FROM accounts
"""
    )
    assert [steps[n].waits[0].lock.wanted_mode for n in (2, 3)] == [
        "AccessShareLock",
        "RowExclusiveLock",
    ]


@pytest.mark.on("mariadb")
def test_a_shared_lock_is_not_blamed_on_the_write_that_gave_its_holder_an_id(outside):
    with api.Databases(outside.url()) as databases:
        steps = Lab(databases).steps(
            ACCOUNTS
            + """
steps:
  - other: BEGIN; INSERT INTO accounts (id) VALUES (1); COMMIT; BEGIN; SELECT * FROM accounts WHERE id = 10 LOCK IN SHARE MODE
  - a: BEGIN; SELECT * FROM accounts WHERE id = 20 LOCK IN SHARE MODE
  - a: UPDATE accounts SET balance = 0 WHERE id = 30
  - b: UPDATE accounts SET balance = 0 WHERE id = 20
"""
        )
    assert causes(steps[4]) == [("a", 2, "row")]


def test_whoever_queued_behind_a_statement_that_timed_out_is_freed_and_not_blamed(lab):
    steps = lab.steps(
        ACCOUNTS
        + """
sessions:
  ddl: {lock_timeout: 2s}
steps:
  - a: BEGIN; SELECT * FROM accounts
  - ddl: ALTER TABLE accounts ADD note INT
  - app: BEGIN; UPDATE accounts SET balance = 1 WHERE id = 20
  - wait: ddl
"""
    )
    assert [cause[:2] for cause in causes(steps[2])] == [("a", 1)]
    [wait] = steps[3].waits
    assert (wait.blocker, wait.end, wait.released_by) == ("ddl", "released", 2)


@pytest.mark.on("postgres")
@pytest.mark.parametrize("ms", [3, 5, 10, 200])
def test_a_session_that_a_failure_lets_in_is_not_blamed_for_it(lab, ms):
    steps = lab.steps(
        ACCOUNTS
        + f"""
steps:
  - a: BEGIN; SELECT * FROM accounts
  - ddl: BEGIN; LOCK accounts IN SHARE MODE
  - app: BEGIN; UPDATE accounts SET balance = 1 WHERE id = 20
  - ddl: SET lock_timeout = {ms}; ALTER TABLE accounts ADD note INT
  - wait: ddl
"""
    )
    assert [cause[:2] for cause in causes(steps[4])] == [("a", 1)]


@pytest.mark.on("mariadb")
def test_a_reader_queues_behind_a_writer_on_a_borrowed_server(outside):
    read = "SELECT * FROM t WHERE id = 1 LOCK IN SHARE MODE"
    scenario = {
        "setup": ["CREATE TABLE t (id INT PRIMARY KEY, n INT)", "INSERT INTO t VALUES (1, 0)"],
        "steps": [
            {"a": f"BEGIN; INSERT INTO t VALUES (2, 0); {read}"},
            {"b": "UPDATE t SET n = 1 WHERE id = 1"},
            {"c": f"BEGIN; INSERT INTO t VALUES (3, 0); {read}"},
        ],
    }
    result = api.run(scenario, db=outside.url(), isolation="read-committed")
    waits = [step.waits for step in result.scenarios[0].cells[0].steps]
    assert [[(each.blocker, each.lock.queued) for each in own] for own in waits] == [
        [],
        [("a", False)],
        [("b", True)],
    ]
