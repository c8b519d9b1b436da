"""From a server's own log and a schema with no rows, to a scenario that `check` fails."""

import pytest

from lockprobe import api
from lockprobe.scenario.load import loads
from tests.explain.test_patterns import DEADLOCKS, faulty
from tests.reproduce.evidence import keep, reproduced, statement_witness

IN_STEPS = sorted(
    {
        (name, engine)
        for name, engines, *_ in DEADLOCKS
        for engine in engines
        if api.load(name).path.parent.name != "races"
    }
)


def of(engine):
    return pytest.mark.parametrize("name", [name for name, each in IN_STEPS if each == engine])


def from_its_log(witness, scenario, folder, general=None, **options):
    params = faulty(scenario) if isinstance(scenario, str) else {}
    scenario = api.load(scenario) if isinstance(scenario, str) else scenario
    log = witness.run(scenario, **params).logs["stderr"]
    keep(folder, log, scenario, params, witness.engine, general)
    result = reproduced(folder, witness.databases, **options)
    assert result.path, result.missing
    assert result.differences == ()
    assert api.check(result.path, db=witness.databases, isolation="read-committed").exit_code == 1
    return result


def invented(result):
    return [(step.session, step.sql) for step in result.draft.steps if step.invented]


@pytest.mark.on("postgres")
@of("postgres")
def test_each_builtin_on_postgres(witness, name, tmp_path):
    from_its_log(witness, name, tmp_path)


@pytest.mark.on("mariadb")
@of("mariadb")
def test_each_builtin_on_mariadb(witness, name, tmp_path):
    from_its_log(witness, name, tmp_path)


@pytest.mark.on("mysql")
@pytest.mark.parametrize("name", ["claim-then-delete", "duplicate-key-race", "upserts-in-one-gap"])
def test_the_hardest_builtins_on_mysql(witness, name, tmp_path):
    from_its_log(witness, name, tmp_path)


def test_the_file_is_red_as_it_stands_and_green_with_its_remedy(witness, tmp_path):
    result = from_its_log(witness, "opposite-order", tmp_path, remedies=True)
    best = result.remedies.remedies[0]
    assert best.description in " ".join(api.describe(result).split())
    assert best.efficacy == "works"
    assert api.check(best.rerun.scenario, db=witness.databases).exit_code == 0
    assert result.path.read_text().count("# Invented: Some earlier statement took a row lock") == 2


def test_nothing_is_invented_where_the_statements_were_logged(target, tmp_path):
    with statement_witness(target) as (witness, general):
        result = from_its_log(witness, "opposite-order", tmp_path, general)
    assert invented(result) == []
    assert "UPDATE accounts SET balance = balance - 20 WHERE id = 2" in result.path.read_text()


CASCADE = """
setup:
  - CREATE TABLE towns (id INT PRIMARY KEY)
  - |
    CREATE TABLE roads (
      a INT REFERENCES towns ON DELETE CASCADE, b INT REFERENCES towns ON DELETE CASCADE,
      PRIMARY KEY (a, b))
  - INSERT INTO towns VALUES (4), (9)
  - INSERT INTO roads VALUES (4, 9), (9, 4)
steps:
  - other: BEGIN; SELECT FROM roads WHERE a = 4 FOR UPDATE
  - x: DELETE FROM towns WHERE id = 4
  - y: DELETE FROM towns WHERE id = 9
  - other: ROLLBACK
"""
TWO_INDEXES = """
setup:
  - CREATE TABLE passes (id INT PRIMARY KEY, code INT, owner INT, KEY (code), KEY (owner))
  - fill: {table: passes, rows: 50, columns: {id: n, code: 100 + n, owner: 200 + n}}
steps:
  - other: BEGIN; SELECT id FROM passes WHERE id = 9 FOR UPDATE
  - x: DELETE FROM passes WHERE code = 109
  - y: DELETE FROM passes WHERE owner = 209
  - other: ROLLBACK
"""


def test_a_race_inside_two_statements_gets_no_invented_earlier_ones(witness, tmp_path):
    text = CASCADE if witness.engine == "postgres" else TWO_INDEXES
    result = from_its_log(witness, loads(text), tmp_path)
    assert [session for session, _ in invented(result)] == ["third"]


RING = """
setup:
  - CREATE TABLE owners (id INT PRIMARY KEY, name VARCHAR(9) NOT NULL UNIQUE)
  - |
    CREATE TABLE pots (
      code VARCHAR(20) PRIMARY KEY, owner INT NOT NULL, size INT NOT NULL CHECK (size < 9),
      FOREIGN KEY (owner) REFERENCES owners (id))
  - INSERT INTO owners VALUES (1, 'x')
  - INSERT INTO pots VALUES ('it''s', 1, 1), ('secret', 1, 1), ('\\${c}', 1, 1)
steps:
  - a: BEGIN; UPDATE pots SET size = 2 WHERE code = 'it''s'
  - b: BEGIN; UPDATE pots SET size = 2 WHERE code = 'secret'
  - c: BEGIN; UPDATE pots SET size = 2 WHERE code = '\\${c}'
  - a: UPDATE pots SET size = 3 WHERE code = 'secret'
  - b: UPDATE pots SET size = 3 WHERE code = '\\${c}'
  - c: UPDATE pots SET size = 3 WHERE code = 'it''s'
"""


def test_a_cycle_of_three_on_rows_that_need_parents_and_checks(witness, tmp_path):
    result = from_its_log(witness, loads(RING), tmp_path)
    assert [session for session, _ in invented(result)] == ["t1", "t2", "t3"]


def test_a_masked_reproduction_has_none_of_the_values(witness, tmp_path):
    result = from_its_log(witness, loads(RING), tmp_path, mask=True)
    assert "secret" not in result.path.read_text() + str(result.cell)


@pytest.mark.on("mariadb")
def test_tables_that_are_named_with_their_database(witness, tmp_path):
    scenario, params = api.load("opposite-order"), faulty("opposite-order")
    log = witness.run(scenario, **params).logs["stderr"].replace("UPDATE acc", "UPDATE `shop`.acc")
    log = log.replace("WHERE id", "WHERE `shop`.`accounts`.`id`")
    keep(tmp_path, log, scenario, params, witness.engine)
    text = reproduced(tmp_path, witness.databases).path.read_text()
    assert "UPDATE accounts SET balance = balance + 10 WHERE `accounts`.`id` = 2" in text


UNIQUE_KEY = """
setup:
  - CREATE TABLE labels (id SERIAL PRIMARY KEY, name TEXT NOT NULL UNIQUE)
steps:
  - a: BEGIN; INSERT INTO labels (name) VALUES ('x')
  - b: BEGIN; INSERT INTO labels (name) VALUES ('y')
  - a: INSERT INTO labels (name) VALUES ('y')
  - b: INSERT INTO labels (name) VALUES ('x')
"""
PARTITION = """
setup:
  - CREATE TABLE lines (name TEXT PRIMARY KEY)
  - CREATE TABLE calls (line TEXT, id INT, n INT, PRIMARY KEY (line, id)) PARTITION BY LIST (line)
  - CREATE TABLE calls_in PARTITION OF calls FOR VALUES IN ('in')
  - ALTER TABLE calls_in ADD FOREIGN KEY (line) REFERENCES lines
  - INSERT INTO lines VALUES ('in'); INSERT INTO calls VALUES ('in', 1), ('in', 2)
steps:
  - a: BEGIN; UPDATE calls SET n = 1 WHERE id = 1
  - b: BEGIN; UPDATE calls SET n = 1 WHERE id = 2
  - a: UPDATE calls SET n = 1 WHERE id = 2
  - b: UPDATE calls SET n = 1 WHERE id = 1
"""


@pytest.mark.on("postgres")
@pytest.mark.parametrize("text", [UNIQUE_KEY, PARTITION], ids=["index", "partition"])
def test_a_log_whose_relation_is_not_the_table_of_the_statement(witness, text, tmp_path):
    from_its_log(witness, loads(text), tmp_path)


CHILD = """
setup:
  - CREATE TABLE firms (id INT PRIMARY KEY, n INT)
  - CREATE TABLE bills (id INT PRIMARY KEY, firm INT NOT NULL REFERENCES firms ON DELETE CASCADE)
  - INSERT INTO firms VALUES (5, 0); INSERT INTO bills VALUES (8, 5)
steps:
  - a: BEGIN
  - a: SELECT FROM bills WHERE id = 8 FOR UPDATE
  - b: BEGIN
  - b: DELETE FROM firms WHERE id = 5
  - a: UPDATE firms SET n = 1 WHERE id = 5
"""


@pytest.mark.on("postgres")
def test_rows_that_no_statement_ties_together_may_be_parent_and_child(target, tmp_path):
    with statement_witness(target) as (witness, _):
        assert invented(from_its_log(witness, loads(CHILD), tmp_path)) == []


LONG_KEYS = f"""
setup:
  - CREATE TABLE uses (id INT AUTO_INCREMENT PRIMARY KEY, org CHAR(32) NOT NULL UNIQUE, n INT)
steps:
  - a: SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED
  - b: SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED
  - a: BEGIN
  - b: BEGIN
  - a: &one INSERT INTO uses (org, n) VALUES ('{"1" * 32}', 1) ON DUPLICATE KEY UPDATE n = n + 1
  - b: &two INSERT INTO uses (org, n) VALUES ('{"2" * 32}', 1) ON DUPLICATE KEY UPDATE n = n + 1
  - a: *two
  - b: *one
"""


@pytest.mark.on("mariadb", "mysql")
def test_a_logged_level_is_pinned_and_no_remedy_locks_an_id_yet_to_be_made(target, tmp_path):
    with statement_witness(target) as (witness, general):
        result = from_its_log(witness, loads(LONG_KEYS), tmp_path, general, remedies=True)
    assert set(result.draft.levels.values()) == {"read-committed"}
    assert "ISOLATION" not in result.path.read_text()
    tried = [each.description + (each.diff or "") for each in result.remedies.remedies]
    assert tried
    assert not any("READ COMMITTED" in each or "`id` IN" in each for each in tried)


OVERLAPPING = """
setup:
  - CREATE TABLE slots (id INT PRIMARY KEY); INSERT INTO slots VALUES (30), (50)
steps:
  - a: BEGIN
  - b: BEGIN
  - a: INSERT INTO slots VALUES (15)
  - b: INSERT INTO slots VALUES (35)
  - a: SELECT id FROM slots WHERE id = 40 FOR UPDATE
  - b: SELECT id FROM slots WHERE id = 20 FOR UPDATE
  - a: INSERT INTO slots VALUES (21)
  - b: INSERT INTO slots VALUES (41)
"""


@pytest.mark.on("mariadb")
def test_transactions_whose_earlier_statements_must_have_overlapped(target, tmp_path):
    with statement_witness(target) as (witness, general):
        assert invented(from_its_log(witness, loads(OVERLAPPING), tmp_path, general)) == []
