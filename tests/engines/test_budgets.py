"""Which budget ended a step, what that undid, and what each session leaves to a pool."""

import pytest

from lockprobe.diagnosis.failures import retry_of
from lockprobe.model.results import Budget, Condition
from tests.support import ACCOUNTS, is_innodb

HELD = ACCOUNTS + "steps:\n  - a: BEGIN; UPDATE accounts SET balance = 1 WHERE id = 20\n"


def test_a_lock_timeout_undoes_the_transaction_or_only_the_statement(lab):
    steps = lab.steps(
        "sessions: {b: {lock_timeout: 1s}}"
        + HELD
        + """  - b: BEGIN; UPDATE accounts SET balance = 0 WHERE id = 10
  - b: UPDATE accounts SET balance = 0 WHERE id = 20
  - wait: b
  - b: COMMIT
  - c: SELECT balance FROM accounts WHERE id = 10
"""
    )
    error, innodb = steps[3].error, is_innodb(lab.engine)
    assert error.budget == Budget("innodb_lock_wait_timeout" if innodb else "lock_timeout", 1)
    assert error.rolled_back == retry_of(steps[3]) == ("statement" if innodb else "transaction")
    assert steps[5].rows == ((0 if innodb else 100,),)


@pytest.mark.on("mysql", "mariadb")
def test_failed_ddl_has_the_metadata_budget_and_has_committed_first(lab):
    steps = lab.steps(
        HELD
        + """  - b: SET lock_wait_timeout = 1; BEGIN; INSERT INTO accounts (id) VALUES (40)
  - b: ALTER TABLE accounts ADD note INT
  - wait: b
"""
    )
    error = steps[3].error
    assert (error.budget, error.rolled_back) == (Budget("lock_wait_timeout", 1), "statement")


def test_nowait(lab):
    step = lab.steps(HELD + "  - b: SELECT * FROM accounts FOR UPDATE NOWAIT")[2]
    assert (step.error.budget.setting, step.error.transaction_open) == ("NOWAIT", False)


def test_a_statement_timeout_is_worth_a_retry_only_behind_a_lock(lab):
    steps = lab.steps(
        "sessions: {b: {statement_timeout: 1500ms}}"
        + HELD
        + """  - b: SELECT * FROM accounts FOR UPDATE
  - wait: b
  - b: {postgres: SELECT pg_sleep(9), innodb: SELECT * FROM accounts WHERE SLEEP(9) = 0}
"""
    )
    assert [steps[n].error.budget.seconds for n in (2, 3)] == [1.5, 1.5]
    assert [retry_of(steps[n]) for n in (2, 3)] == ["statement", "nothing"]


def test_a_deadlock_undoes_the_transaction(lab):
    step = lab.steps(
        HELD
        + """  - b: BEGIN; UPDATE accounts SET balance = 2 WHERE id = 10
  - a: UPDATE accounts SET balance = 1 WHERE id = 10
  - b: UPDATE accounts SET balance = 2 WHERE id = 20
"""
    )[4]
    assert (step.error.rolled_back, retry_of(step)) == ("transaction", "transaction")
    assert step.error.transaction_open != is_innodb(lab.engine)


@pytest.mark.on("postgres")
def test_a_savepoint_limits_the_rollback(lab):
    steps = lab.steps(
        HELD
        + """  - b: BEGIN; SAVEPOINT try
  - b: &claim SELECT * FROM accounts FOR UPDATE NOWAIT
  - b: ROLLBACK TO try; RELEASE try
  - b: *claim
"""
    )
    assert [steps[n].error.rolled_back for n in (3, 5)] == ["savepoint", "transaction"]


def test_sessions_that_are_not_fit_for_a_pool(lab):
    cell = lab.cell(
        HELD
        + """  - stuck: DELETE FROM accounts
  - failed: BEGIN; SELECT * FROM missing
  - leaky:
      postgres: BEGIN; SET lock_timeout = '7s'; COMMIT
      innodb: SET innodb_lock_wait_timeout = 7
  - tidy:
      postgres: BEGIN; SELECT set_config('lock_timeout', '7s', true); COMMIT
      innodb: SET lock_wait_timeout = 7; SET lock_wait_timeout = DEFAULT
"""
    )
    innodb = is_innodb(lab.engine)
    assert cell.unfit == {
        "a": Condition("open"),
        "stuck": Condition("waiting"),
        "failed": Condition("open" if innodb else "failed"),
        "leaky": Condition(
            "none", {"innodb_lock_wait_timeout": "7"} if innodb else {"lock_timeout": "7s"}
        ),
    }


def test_a_locking_full_scan_is_flagged_on_innodb(lab):
    cell = lab.cell(
        ACCOUNTS
        + """
steps:
  - a: BEGIN; SELECT * FROM accounts WHERE balance = 5
  - a: UPDATE accounts SET balance = 0 WHERE owner = 'ann'
  - b: UPDATE accounts SET balance = 0 WHERE id = 10
"""
    )
    flagged = [note.split(" is ")[0] for note in cell.notes if "full scan of accounts" in note]
    assert flagged == (["a's UPDATE (step 2)"] if is_innodb(lab.engine) else [])


@pytest.mark.on("mysql", "mariadb")
def test_rows_deleted_in_setup_are_purged_or_flagged(lab):
    cell = lab.cell(
        ACCOUNTS
        + """  - DELETE FROM accounts WHERE id = 20
steps:
  - a: BEGIN; SELECT * FROM accounts WHERE id = 15 FOR UPDATE
  - b: INSERT INTO accounts (id) VALUES (25)
""",
        repeat=3,
    )
    if lab.engine == "mariadb":
        assert (cell.steps[1].outcome, cell.count, cell.notes) == ("blocked", 3, ())
    else:
        assert "purges" in cell.notes[0]
