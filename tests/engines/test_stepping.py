"""How steps are sent, held, ended and cleaned up after."""

import json
from decimal import Decimal

import pytest

from lockprobe import api
from lockprobe.model.errors import ExitCode
from tests.support import ACCOUNTS, Lab, causes, is_innodb, outcomes

HELD = ACCOUNTS + "steps:\n  - a: BEGIN; UPDATE accounts SET balance = 1 WHERE id = 10\n"


def sleep(seconds):
    return f"{{postgres: SELECT pg_sleep({seconds}), innodb: SELECT SLEEP({seconds})}}"


def test_a_slow_step_is_ok(lab):
    assert outcomes(lab.steps(HELD + f"  - b: {sleep(3)}")) == {}


def test_sessions_are_distinct_connections_at_the_cells_level(lab):
    steps = lab.steps(
        """
sessions:
  b: {isolation: read committed}
steps:
  - a: &who
      postgres: SELECT pg_backend_pid(), current_setting('transaction_isolation')
      mysql: SELECT CONNECTION_ID(), @@transaction_isolation
      mariadb: SELECT CONNECTION_ID(), @@tx_isolation
  - b: *who
""",
        "serializable",
    )
    (first, level), (second, pinned) = (steps[n].rows[0] for n in (1, 2))
    assert first != second
    assert (level.lower(), pinned.lower().replace("-", " ")) == ("serializable", "read committed")


def test_a_blocked_sessions_steps_are_held_in_order(lab):
    steps = lab.steps(
        HELD
        + """  - b: UPDATE accounts SET balance = balance * 10 WHERE id = 10
  - b: SELECT balance FROM accounts WHERE id = 10
  - a: UPDATE accounts SET balance = 7 WHERE id = 10
  - a: COMMIT
  - c: UPDATE accounts SET balance = 0
""",
        "read-committed",
    )
    assert outcomes(steps) == {2: "blocked"}
    assert steps[3].rows == ((70,),)
    assert sorted(steps, key=lambda number: steps[number].sent) == [1, 2, 4, 5, 3, 6]


def test_a_wait_that_is_never_released(lab):
    steps = lab.steps(HELD + "  - b: DELETE FROM accounts WHERE id = 10\n  - b: SELECT 1")
    assert outcomes(steps) == {2: "blocked", 3: "not_run"}
    assert (steps[2].waits[0].end, steps[2].error) == ("never", None)


def test_wait_lets_a_timeout_fire(lab):
    cell = lab.cell(
        "sessions: {b: {lock_timeout: 1500ms}}"
        + HELD
        + "  - b: DELETE FROM accounts WHERE id = 10\n  - wait: b\n  - a: COMMIT"
    )
    step = cell.steps[1]
    assert (step.outcome, step.error.code) == (
        "lock_timeout",
        "1205" if is_innodb(lab.engine) else "55P03",
    )
    assert causes(step) == [("a", 1, "row")]
    assert step.waits[0].end == "failed"
    assert any("2 s, rounded up" in note for note in cell.notes) == is_innodb(lab.engine)


@pytest.mark.on("postgres")
def test_a_timeout_too_short_to_watch_still_has_its_cause(lab):
    steps = lab.steps(
        "sessions: {b: {lock_timeout: 1ms}}" + HELD + "  - b: DELETE FROM accounts\n  - wait: b"
    )
    assert outcomes(steps) == {2: "lock_timeout"}
    assert causes(steps[2]) == [("a", 1, "row")]


def test_saved_values_are_quoted_by_the_driver(lab):
    steps = lab.steps(
        ACCOUNTS
        + """
steps:
  - a: SELECT 'o''brien %s ; --' UNION SELECT 'bob'
    save: names
  - a: SELECT id FROM accounts WHERE id = 0
    save: none
  - b: UPDATE accounts SET balance = 1 WHERE owner IN (${names}) OR id IN (${none})
"""
    )
    assert steps[3].sql.endswith("IN (NULL)")
    assert (steps[3].outcome, steps[3].affected) == ("ok", 1)


def test_a_step_waits_for_the_value_that_a_blocked_session_will_save(lab):
    steps = lab.steps(
        HELD
        + """  - b: SELECT balance FROM accounts WHERE id = 10 FOR UPDATE
    save: balance
  - c: SELECT ${balance} + 1
  - a: COMMIT
""",
        "read-committed",
    )
    assert steps[3].rows == ((2,),)


def test_several_statements_give_the_last_result_set_and_stop_at_an_error(lab):
    steps = lab.steps(
        ACCOUNTS
        + """
steps:
  - a: SELECT 1; SELECT ';', 1.50, NULL, DATE '2024-03-05'; COMMIT;
  - a: INSERT INTO accounts (id) VALUES (10); INSERT INTO accounts (id) VALUES (11)
  - a: SELECT count(*) FROM accounts
"""
    )
    assert steps[1].rows == ((";", Decimal("1.50"), None, "2024-03-05"),)
    assert outcomes(steps) == {2: "duplicate_key"}
    assert steps[3].rows == ((3,),)


def test_error_kinds(lab):
    steps = lab.steps(
        ACCOUNTS
        + """  - CREATE TABLE cards (account INT, FOREIGN KEY (account) REFERENCES accounts (id))
steps:
  - a: BEGIN; INSERT INTO cards VALUES (99)
  - a: SELECT 1
"""
    )
    assert outcomes(steps) == {1: "foreign_key"} | ({} if is_innodb(lab.engine) else {2: "aborted"})


@pytest.mark.parametrize(("expect", "code"), [("ok", ExitCode.BAD_INPUT), ("error", ExitCode.OK)])
def test_a_misspelt_table_is_bad_input_unless_expected(lab, expect, code):
    cell = lab.cell(ACCOUNTS + f"steps:\n  - a: SELECT * FROM acounts\n    expect: {expect}")
    assert (cell.steps[0].outcome, cell.exit_code) == ("error", code)


def test_failed_setup_names_its_line(lab):
    cell = lab.cell("setup:\n  - |\n    SELECT 1;\n    SELEC 2;\nsteps:\n  - a: SELECT 1")
    assert (cell.status, cell.exit_code) == ("failed", ExitCode.BAD_INPUT)
    assert cell.reason.startswith("scenario:4: setup failed")


def test_fill_numbers_its_rows_in_order(lab):
    steps = lab.steps("""
setup:
  - postgres: CREATE TABLE t (id SERIAL PRIMARY KEY, n INT, tag TEXT)
    innodb: CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, n INT, tag TEXT)
  - fill: {table: t, rows: 1234, columns: {n: n - 5, tag: "'new'"}}
  - fill: {table: t, rows: 0, columns: {n: n}}
  - fill: {table: t, rows: 1, columns: {n: 1230, tag: NULL}}
steps:
  - a: SELECT count(*), count(tag), max(id) FROM t WHERE id = n + 5
""")
    assert steps[1].rows == ((1235, 1234, 1235),)


def test_an_insert_after_a_fill_of_explicit_ids_gets_the_next_one(lab):
    steps = lab.steps("""
setup:
  - postgres: CREATE TABLE t (id INT GENERATED ALWAYS AS IDENTITY PRIMARY KEY, n INT)
    innodb: CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, n INT)
  - fill: {table: t, rows: 5, columns: {id: n * 10}}
steps:
  - a: INSERT INTO t (n) VALUES (1); SELECT id FROM t WHERE n = 1
""")
    assert steps[1].rows == ((51,),)


def test_a_commit_that_ends_nothing_is_pointed_out(lab):
    cell = lab.cell(
        ACCOUNTS + "steps:\n  - alice: BEGIN\n  - alcie: COMMIT\n  - bob: SELECT 1; COMMIT"
    )
    assert [note.split(":")[0] for note in cell.notes] == [
        "alcie's COMMIT (step 2) ends no transaction",
        "bob's COMMIT (step 3) ends no transaction",
    ]
    assert [note.endswith("Did you mean 'alice'?") for note in cell.notes] == [True, False]


def test_a_column_named_like_a_keyword_begins_no_transaction(lab):
    (note,) = lab.cell("steps:\n  - a: SELECT 1 AS started_at, 'begin'\n  - a: COMMIT").notes
    assert note.startswith("a's COMMIT (step 2) ends no transaction")


def test_the_write_behind_a_conflict_is_named(lab):
    steps = lab.steps(
        ACCOUNTS
        + """
steps:
  - a: BEGIN; SELECT * FROM accounts
  - b: UPDATE accounts SET balance = 0 WHERE id = 10
  - b: INSERT INTO accounts (id) VALUES (40)
  - b: UPDATE accounts SET balance = 0 WHERE id = 20
  - c: INSERT INTO accounts (id) VALUES (40)
  - a: UPDATE accounts SET balance = 1 WHERE id = 10
"""
    )
    innodb_checks = lab.server.settings.get("innodb_snapshot_isolation") == "ON"
    keeps_snapshot = lab.engine == "postgres" or innodb_checks
    assert [steps[n].conflicting_step for n in (5, 6)] == [3, 2 if keeps_snapshot else None]


@pytest.mark.parametrize(
    "step",
    [
        "INSERT INTO t (n) VALUES (0); DELETE FROM t WHERE id = 1",
        "CREATE TABLE other (id INT)",
        {"postgres": "SELECT 1 INTO other", "innodb": "CREATE TABLE other SELECT 1"},
        {
            "postgres": "SELECT set_config('search_path', '', false)",
            "innodb": "SET sql_select_limit = 0",
        },
        "BEGIN; DELETE FROM t",
    ],
    ids=["rows", "ddl", "select into", "setting", "left open"],
)
def test_every_repeat_starts_as_the_first_did(lab, step):
    text = f"""
setup:
  - postgres: CREATE TABLE t (id SERIAL PRIMARY KEY, n INT)
    innodb: CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, n INT)
  - fill: {{table: t, rows: 2, columns: {{n: n}}}}
steps:
  - a: INSERT INTO t (n) VALUES (3); SELECT id FROM t ORDER BY id
    rows: [1, 2, 3]
  - a: {json.dumps(step)}
"""
    cell = lab.cell(text, repeat=3)
    assert (cell.count, cell.steps[0].rows, cell.steps[1].outcome) == (3, ((1,), (2,), (3,)), "ok")


def test_nothing_of_one_cell_reaches_the_next(lab):
    text = """
setup:
  - postgres: CREATE SCHEMA extra; CREATE ROLE extra; CREATE PUBLICATION extra
    innodb: CREATE DATABASE extra; CREATE USER extra
steps:
  - a:
      postgres: SELECT pg_try_advisory_lock(1), current_setting('work_mem')
      innodb: SELECT GET_LOCK('x', 0), @@global.innodb_deadlock_detect
  - a: CREATE TEMPORARY TABLE scratch (id INT)
  - a:
      postgres: SET work_mem = '77MB'; ALTER ROLE CURRENT_USER SET work_mem = '78MB'
      innodb: SET GLOBAL innodb_deadlock_detect = OFF
"""
    first, second = lab.steps(text), lab.steps(text)
    assert outcomes(first) == outcomes(second) == {}
    assert first[1].rows == second[1].rows


class TestGuards:
    @pytest.fixture
    def hasty(self, outside):
        with api.Databases(outside.url(), guard=1) as databases:
            yield Lab(databases)

    def test_lock_guard(self, hasty):
        cell = hasty.cell(HELD + "  - b: DELETE FROM accounts\n  - wait: b")
        step = cell.steps[1]
        assert (step.outcome, step.error.kind) == ("unknown", "lock_timeout")
        assert "lockprobe's own 1 s guard on a lock wait" in step.reason
        assert cell.exit_code is ExitCode.NO_ANSWER

    def test_statement_guard(self, hasty):
        step = hasty.steps(f"steps:\n  - a: {sleep(30)}")[1]
        assert step.outcome == "unknown"
        assert "lockprobe's own 2 s guard on a statement" in step.reason

    def test_cell_guard(self, hasty):
        steps = hasty.steps(
            "sessions: {a: {statement_timeout: 5min}}\n"
            f"steps:\n  - a: {sleep(200)}\n  - b: SELECT 1"
        )
        assert outcomes(steps) == {1: "unknown", 2: "not_run"}
        assert "guard on the cell" in steps[1].reason

    @pytest.mark.on("postgres", "mariadb")
    def test_a_longer_timeout_of_the_scenarios_own_is_no_guard(self, hasty):
        steps = hasty.steps(
            HELD
            + """  - b:
      postgres: SET lock_timeout = '2s'; SET statement_timeout = 0
      innodb: SET innodb_lock_wait_timeout = 2, lock_wait_timeout = 2, max_statement_time = 0
  - b: DELETE FROM accounts
  - wait: b
"""
        )
        assert outcomes(steps) == {3: "lock_timeout"}
