"""What a step gives back, when that is very much, nothing, or a COPY."""

import pytest

from lockprobe import api
from lockprobe.diagnosis.contents import content
from lockprobe.engines import rows
from lockprobe.model.errors import ExitCode
from tests.support import ACCOUNTS, Lab, causes, outcomes

MANY = """
setup:
  - CREATE TABLE t (id INT PRIMARY KEY)
  - fill: {table: t, rows: 1050, columns: {id: n}}
steps:
  - a: SELECT id, repeat('x', 92) FROM t ORDER BY id
"""


@pytest.mark.parametrize(("limit", "size"), [("MOST_ROWS", 250), ("MOST_CHARACTERS", 25_000)])
def test_a_large_result_is_counted_and_its_start_kept(lab, monkeypatch, limit, size):
    monkeypatch.setattr(rows, limit, size)
    step = lab.steps(MANY)[1]
    assert [row[0] for row in step.rows] == list(range(1, 251))
    assert (step.rows_left_out, step.row_count) == (800, 1050)


@pytest.mark.parametrize("use", ["save: ids", "rows: [[1, x]]"])
def test_a_part_of_a_result_is_never_saved_or_judged(lab, monkeypatch, use):
    monkeypatch.setattr(rows, "MOST_ROWS", 1)
    cell = lab.cell(f"{MANY}    {use}")
    assert cell.exit_code is ExitCode.BAD_INPUT
    assert "step 1 returns 1,050 rows" in cell.reason


@pytest.mark.on("postgres")
def test_copy(lab):
    steps = lab.steps(
        ACCOUNTS
        + """
steps:
  - holder: BEGIN; UPDATE accounts SET balance = 0 WHERE id = 20
  - a: SELECT 1; COPY (SELECT id, owner FROM accounts WHERE id < 30 ORDER BY id FOR UPDATE) TO STDOUT
  - holder: COMMIT
  - a: COPY accounts FROM STDIN
  - a: SELECT count(*) FROM accounts
  - a: COPY (SELECT 1 WHERE false) TO STDOUT (FORMAT binary)
""",
        "read-committed",
    )
    assert outcomes(steps) == {2: "blocked", 4: "error"}
    assert (steps[2].rows, causes(steps[2])) == (
        (("10\tann",), ("20\tbob",)),
        [("holder", 1, "row")],
    )
    assert "Use INSERT, or COPY in a setup file" in steps[4].error.message
    assert steps[5].rows == ((3,),)
    assert steps[6].rows[0][0].startswith(b"PGCOPY\n\xff")


def test_writes_that_match_nothing_are_pointed_out(lab):
    def notes(key):
        steps = f"  - a: BEGIN; UPDATE accounts SET balance = 0 WHERE id = {key}\n  - b: DELETE FROM accounts WHERE id = 30"
        return [note.split(",")[0] for note in lab.cell(f"{ACCOUNTS}steps:\n{steps}").notes]

    assert (notes(10), notes(11)) == ([], ["a's UPDATE (step 1) matched no row"])


def test_the_servers_own_idle_limits_end_no_session(target):
    limits = {
        "postgres": "idle_in_transaction_session_timeout=500",
        "mysql": "wait_timeout=1",
        "mariadb": "wait_timeout=1+idle_transaction_timeout=1+idle_write_transaction_timeout=1",
    }[target.split(":")[0]]
    with api.Databases(target) as plain:
        version = int(plain.servers.handles[0].engine().server.version.split(".")[0])
    if target.startswith("postgres"):
        newer = {"idle_session_timeout": 14, "transaction_timeout": 17}
        limits += "".join(f"+{name}=1000" for name, since in newer.items() if since <= version)
    with api.Databases(f"{target}+{limits}") as databases:
        steps = Lab(databases).steps(
            ACCOUNTS
            + """
steps:
  - a: BEGIN; UPDATE accounts SET balance = 1 WHERE id = 10
  - slow: {postgres: SELECT pg_sleep(1.5), innodb: DO SLEEP(1.5)}
  - b: UPDATE accounts SET balance = 2 WHERE id = 10
  - a: COMMIT
""",
            "read-committed",
        )
    assert outcomes(steps) == {3: "blocked"}


def test_a_server_that_runs_out_of_room_gives_no_answer(lab):
    cell = lab.cell("""
steps:
  - a:
      postgres: DO $$ BEGIN RAISE disk_full; END $$
      innodb: |
        SET max_heap_table_size = 16384;
        CREATE TABLE small (c CHAR(255)) ENGINE = MEMORY
        SELECT 'x' AS c FROM information_schema.collations, information_schema.engines
    expect: error
""")
    assert cell.exit_code is ExitCode.NO_ANSWER
    assert "ran out of disk or memory" in cell.reason


@pytest.mark.on("postgres")
def test_alter_system_ends_with_its_cell(lab):
    text = """
steps:
  - a: SELECT count(*) FROM pg_file_settings WHERE name = 'work_mem'
  - a: ALTER SYSTEM SET work_mem = '77MB'
"""
    assert [lab.steps(text)[1].rows for _ in range(2)] == [((0,),), ((0,),)]
    assert lab.steps("steps:\n  - a: SHOW work_mem")[1].rows != (("77MB",),)


@pytest.mark.on("mysql", "mariadb")
def test_xa_in_a_routine_does_not_end_its_block(lab):
    routine = "CREATE PROCEDURE p() BEGIN XA BEGIN 'x'; XA END 'x'; XA ROLLBACK 'x'; END; CALL p()"
    assert outcomes(lab.steps(f"steps:\n  - a: {routine}")) == {}


def test_results_that_differ_only_past_the_limit_differ(lab, monkeypatch):
    monkeypatch.setattr(rows, "MOST_ROWS", 5)
    text = MANY.replace(
        "steps:",
        "steps:\n  - a: BEGIN; SELECT 1 FROM t LIMIT 1\n  - b: DELETE FROM t WHERE id = 1000",
    )
    before, after = (lab.cell(text, level) for level in ("repeatable-read", "read-committed"))
    assert (before.steps[2].row_count, after.steps[2].row_count) == (1050, 1049)
    assert content(before.steps[2], lab.engine) == (1050,) != content(after.steps[2], lab.engine)


def test_a_step_that_hides_its_writes_does_not_reach_the_next_run(lab):
    instrument = "UPDATE performance_schema.setup_instruments SET ENABLED = '%s' WHERE NAME LIKE 'wait/io/table%%'"
    cell = lab.cell(
        f"""{ACCOUNTS}
steps:
  - a: SELECT count(*) FROM accounts
    rows: [3]
  - a:
      postgres: SET track_counts = off; DELETE FROM accounts
      innodb: {instrument % "NO"}; DELETE FROM accounts; {instrument % "YES"}
""",
        repeat=3,
    )
    assert (cell.count, cell.steps[1].outcome) == (3, "ok")
