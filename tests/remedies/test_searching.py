"""`explore --remedies`: a remedy is judged in every order, and by racing."""

import json
import subprocess

import pytest

import lockprobe
from lockprobe.jobs.explore.explorer import Explorer
from lockprobe.jobs.remedies.by_search import Searcher
from lockprobe.jobs.remedies.search import try_remedies
from lockprobe.matrix.cells import Matrix
from lockprobe.model.names import Isolation
from lockprobe.scenario.load import loads
from tests.remedies.support import added, by_kind, failures
from tests.support import ACCOUNTS, cli


def transaction(session, *statements):
    return "".join(f"  - {session}: {sql}\n" for sql in ("BEGIN", *statements, "COMMIT"))


def transfer(session, *ids):
    return transaction(session, *(f"UPDATE accounts SET owner = 'x' WHERE id = {id}" for id in ids))


TRANSFERS = f"{ACCOUNTS}steps:\n{transfer('up', 10, 20)}{transfer('down', 20, 10)}"
DEPOSITS = f"""{ACCOUNTS}
steps:
  - a: SELECT balance FROM accounts WHERE id = 10
    save: a
  - a: UPDATE accounts SET balance = ${{a}} + 1 WHERE id = 10
  - b: SELECT balance FROM accounts WHERE id = 10
    save: b
  - b: UPDATE accounts SET balance = ${{b}} + 2 WHERE id = 10
after:
  - sql: SELECT balance FROM accounts WHERE id = 10
    rows: [103]
"""


def searched(lab, text, level="read-committed", **options):
    result = lockprobe.explore(
        loads(text), db=lab.databases, isolation=level, race_time=0, remedies=True, **options
    )
    return result.remedies[0].remedies


def judged(lab, text, explorer, kind, race_time=0):
    """Those of one kind, with another budget than the search that finds the problem."""

    class OfOneKind(Searcher):
        def can_judge(self, proposal):
            return proposal.kind == kind

    level = Isolation.READ_COMMITTED
    result = lockprobe.explore(loads(text), db=lab.databases, isolation=level, race_time=race_time)
    servers = lab.databases.servers
    judge = OfOneKind(result.scenarios[0], explorer, Matrix([level]), servers)
    return try_remedies(judge, servers).remedies


def raced(lab, text, kind):
    """Racing ends at its first hit, so the first may take as long as it likes."""
    (remedy,) = judged(lab, text, Explorer(race_time=0.2), kind, race_time=240)
    assert failures(remedy) == [None]
    return added(remedy)


def test_a_deadlock_that_the_written_order_lacks_is_cured_in_the_user_s_file(lab):
    (remedy,) = searched(lab, TRANSFERS)
    assert (remedy.efficacy, remedy.problems[0].steps) == ("works", (3, 7))
    assert added(remedy) == [
        "down: SELECT 1 FROM accounts WHERE id IN (10, 20) ORDER BY id FOR UPDATE"
    ]
    assert remedy.search.cells[0].is_complete


@pytest.mark.on("mariadb")
def test_a_share_that_the_shortest_deadlock_does_without_is_locked_first_too(lab):
    def buyer(name):
        pay = "UPDATE accounts SET balance = 0 WHERE id = 10"
        return transaction(name, "INSERT INTO bills VALUES (10)", pay)

    text = f"""{ACCOUNTS}
  - CREATE TABLE bills (account INT, FOREIGN KEY (account) REFERENCES accounts (id))
steps:
{buyer("a")}{buyer("b")}"""
    (remedy,) = judged(lab, text, Explorer(race_time=0), "lock-order")
    assert (
        remedy.description == "Have a and b lock the rows of accounts first, before steps 2 and 6"
    )
    assert remedy.efficacy == "works"


def test_a_partial_search_proves_nothing(lab):
    (remedy,) = judged(lab, TRANSFERS, Explorer(max_runs=1, race_time=0), "lock-order")
    assert remedy.efficacy == "not_proven"
    assert "The search is not complete" in remedy.trials[0].doubt


@pytest.mark.on("postgres")
def test_a_deadlock_behind_the_first_is_cured_with_it(lab):
    lock = "SELECT 1 FROM accounts WHERE id = {} FOR NO KEY UPDATE".format
    pairs = [("up", 10, 20), ("up", 20, 30), ("down", 20, 10), ("down", 30, 20)]
    text = f"{ACCOUNTS}steps:\n" + "".join(
        f"  - {name}: BEGIN; {lock(first)}\n  - {name}: {lock(second)}; COMMIT\n"
        for name, first, second in pairs
    )
    best, *others = judged(lab, text, Explorer(race_time=0), "lock-order")
    assert best.efficacy == "works"
    assert [line.partition(":")[0] for line in added(best)] == ["down", "down"]
    assert all(failures(each)[0].startswith("there is still a deadlock") for each in others)


def test_a_lost_update_is_cured_by_a_locking_read_in_a_transaction(lab):
    (remedy,) = searched(lab, DEPOSITS)
    assert remedy.efficacy == "works"
    assert added(remedy)[:3] == [
        "a: BEGIN",
        "a: SELECT balance FROM accounts WHERE id = 10 FOR UPDATE",
        "a: COMMIT",
    ]


@pytest.mark.on("postgres")
def test_words_go_into_a_param_that_holds_them_in_another_cell(lab):
    text = DEPOSITS.replace("id = 10\n    save", "id = 10 ${lock}\n    save")
    (remedy,) = searched(lab, f'params:\n  lock: {{none: "", held: FOR UPDATE}}{text}')
    assert remedy.efficacy == "works"
    assert added(remedy)[0] == 'lock: {none: "FOR UPDATE", held: FOR UPDATE}'


@pytest.mark.on("postgres")
def test_a_change_that_brings_another_hazard_does_not_work(lab):
    (remedy,) = searched(lab, DEPOSITS, "repeatable-read")
    assert remedy.efficacy == "no_help"
    assert failures(remedy)[0].startswith("it brings a serialization failure")


@pytest.mark.on("postgres")
def test_read_committed_ends_a_serialization_failure_at_a_price(lab):
    text = f"{ACCOUNTS}steps:\n{transfer('a', 10)}{transfer('b', 10)}"
    (remedy,) = searched(lab, text, "repeatable-read")
    assert (remedy.description, remedy.efficacy) == ("Run only a and b at READ COMMITTED", "works")
    assert [each.kind for each in remedy.side_effects] == ["lost_protection"]


@pytest.mark.on("postgres")
def test_a_sum_that_is_written_out_is_to_be_saved(lab):
    text = DEPOSITS.replace("${a} + 1", "101").replace("${b} + 2", "103")
    (remedy,) = searched(lab, text.replace("    save: a\n", "").replace("    save: b\n", ""))
    assert remedy.efficacy == "not_proven"
    assert "Give step 1 'save: NAME'" in remedy.reason


@pytest.mark.on("postgres")
def test_a_change_that_breaks_an_invariant_does_not_work(lab):
    reads = [f"SELECT 1 FROM accounts WHERE id = {id} FOR UPDATE" for id in (10, 20)]
    note = "INSERT INTO seen SELECT id FROM accounts WHERE id = {} FOR UPDATE"
    text = f"""{ACCOUNTS}  - CREATE TABLE seen (id INT)
steps:
{transaction("up", reads[0], note.format(20))}{transaction("down", reads[1], note.format(10))}
after:
  - {{sql: SELECT count(*) FROM seen, rows: [2]}}
"""
    remedy = by_kind(searched(lab, text))["skip-locked"]
    assert (remedy.efficacy, failures(remedy)) == ("no_help", ["it brings a broken invariant"])


def test_a_double_claim_is_cured_though_its_row_is_written_out(lab):
    claim = (
        "SELECT id FROM accounts WHERE balance > 0 ORDER BY id LIMIT 1",
        "UPDATE accounts SET balance = 0 WHERE id = 10",
    )
    text = f"""{ACCOUNTS}steps:
{transaction("w1", *claim)}{transaction("w2", *claim)}
after:
  - {{sql: SELECT count(*) FROM accounts WHERE balance = 0, rows: [2]}}
"""
    (remedy,) = searched(lab, text)
    assert (remedy.kind, remedy.efficacy) == ("locking-read", "works")


def test_a_check_before_an_insert_becomes_a_unique_key_and_an_upsert(lab):
    def sign_up(session, id):
        return f"""  - {session}: SELECT id FROM accounts WHERE owner = 'di'
    save: {session}
  - {session}: >
      INSERT INTO accounts (id, owner) SELECT {id}, 'di' FROM (SELECT 1) AS one
      WHERE ${{{session}}} IS NULL
"""

    text = f"""{ACCOUNTS}steps:
{sign_up("a", 1)}{sign_up("b", 2)}
after:
  - {{sql: SELECT count(*) FROM accounts, rows: [4]}}
"""
    best = searched(lab, text)[0]
    assert (best.kind, best.efficacy) == ("upsert", "works")
    assert "CREATE UNIQUE INDEX accounts_owner ON accounts (owner)" in added(best)


@pytest.mark.on("postgres")
def test_a_cascade_s_rows_are_locked_in_order(lab):
    text = """
setup:
  - CREATE TABLE users (id INT PRIMARY KEY)
  - >
    CREATE TABLE follows (
      fan INT REFERENCES users ON DELETE CASCADE, star INT REFERENCES users ON DELETE CASCADE,
      PRIMARY KEY (fan, star)
    )
  - INSERT INTO users VALUES (1), (2); INSERT INTO follows VALUES (1, 2), (2, 1)
steps:
  - a: DELETE FROM users WHERE id = 1
  - b: DELETE FROM users WHERE id = 2
"""
    assert raced(lab, text, "ordered-cascade")[:3] == [
        "a: BEGIN",
        "a: SELECT 1 FROM follows WHERE fan IN (SELECT id FROM users WHERE id = 1)"
        " OR star IN (SELECT id FROM users WHERE id = 1) ORDER BY fan, star FOR UPDATE",
        "a: COMMIT",
    ]


@pytest.mark.on("postgres")
def test_an_upsert_s_rows_are_sorted(lab):
    upsert = "INSERT INTO accounts (balance, id) {} ON CONFLICT (id) DO UPDATE SET balance = 0"
    text = f"""{ACCOUNTS}steps:
  - a: {upsert.format("VALUES (1, 30), (2, 10), (3, 20)")}
  - b: {upsert.format("SELECT 0, n FROM generate_series(10, 30, 10) AS n")}
"""
    assert raced(lab, text, "order-by") == [
        f"a: {upsert.format('VALUES (2, 10), (3, 20), (1, 30)')}",
        f"b: {upsert.format('SELECT 0, n FROM generate_series(10, 30, 10) AS n ORDER BY 2')}",
    ]


@pytest.mark.on("postgres")
def test_rows_are_sorted_by_what_their_trigger_locks(lab):
    text = f"""{ACCOUNTS}
  - CREATE TABLE payments (amount INT, payee INT)
  - |
    CREATE FUNCTION credit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
      UPDATE accounts SET balance = balance + 1 WHERE id = NEW.payee; RETURN NULL;
    END $$
  - CREATE TRIGGER credit AFTER INSERT ON payments FOR EACH ROW EXECUTE FUNCTION credit()
steps:
  - a: INSERT INTO payments VALUES (2, 10), (1, 20)
  - b: INSERT INTO payments VALUES (1, 20), (2, 10)
"""
    assert raced(lab, text, "order-by") == ["b: INSERT INTO payments VALUES (2, 10), (1, 20)"]


@pytest.mark.on("postgres")
def test_a_lock_of_several_rows_gets_an_order(lab):
    text = f"""{ACCOUNTS}steps:
  - a: SELECT id FROM accounts FOR UPDATE
  - b: SELECT id FROM accounts ORDER BY id DESC FOR UPDATE
"""
    assert raced(lab, text, "order-by") == [
        "a: SELECT id FROM accounts ORDER BY id FOR UPDATE",
        "b: BEGIN",
        "b: SELECT 1 FROM accounts ORDER BY id FOR UPDATE",
        "b: COMMIT",
    ]


@pytest.mark.on("postgres")
def test_ddl_on_partitions_locks_their_parent_first(lab):
    text = """
engines: [postgres]
setup:
  - CREATE TABLE mail (box INT) PARTITION BY LIST (box)
  - CREATE TABLE inbox PARTITION OF mail FOR VALUES IN (1)
  - CREATE TABLE trash PARTITION OF mail FOR VALUES IN (2)
  - INSERT INTO mail VALUES (1)
steps:
  - user: UPDATE mail SET box = 2 WHERE box = 1
  - reset: TRUNCATE trash, inbox
"""
    assert raced(lab, text, "parent-first") == [
        "reset: BEGIN",
        "reset: LOCK TABLE mail",
        "reset: COMMIT",
    ]


@pytest.mark.on("mysql")
def test_an_index_merge_gets_one_index(lab):
    text = """
setup:
  - CREATE TABLE cells (id INT PRIMARY KEY, x INT, y INT, v INT, KEY (x), KEY (y))
  - fill: {table: cells, rows: 10000, columns: {id: n, x: n % 100, y: n DIV 100, v: 0}}
steps:
  - a: BEGIN
  - a: UPDATE cells SET v = v + 1 WHERE x = 3 AND y = 50
  - b: BEGIN
  - b: UPDATE cells SET v = v + 1 WHERE x = 4 AND y = 50
  - a: COMMIT
  - b: COMMIT
"""
    assert raced(lab, text, "composite-index") == ["CREATE INDEX cells_x_y ON cells (x, y)"]


@pytest.mark.on("mysql", "mariadb")
def test_a_row_that_is_reached_by_two_indexes_is_locked_by_its_key(lab):
    text = """
setup:
  - CREATE TABLE cells (id INT PRIMARY KEY, x INT, y INT, KEY (x), KEY (y))
  - fill: {table: cells, rows: 200, columns: {id: n, x: n, y: n}}
steps:
  - a: BEGIN
  - a: DELETE FROM cells WHERE x = 9
  - b: BEGIN
  - b: DELETE FROM cells WHERE y = 9
  - a: ROLLBACK
  - b: ROLLBACK
"""
    assert raced(lab, text, "by-primary-key")[:3] == [
        "a: SELECT id FROM cells WHERE x = 9",
        "save: a_rows_2",
        "a: DELETE FROM cells WHERE id IN (${a_rows_2}) AND (x = 9) IS TRUE",
    ]


@pytest.mark.on("postgres")
def test_a_race_that_is_not_run_again_is_not_proven_gone(lab):
    text = f"""{ACCOUNTS}steps:
  - a: SELECT id FROM accounts ORDER BY id FOR UPDATE
  - b: SELECT id FROM accounts ORDER BY id DESC FOR UPDATE
"""
    (remedy,) = judged(lab, text, Explorer(race_time=0), "order-by", race_time=240)
    assert remedy.efficacy == "not_proven"
    assert remedy.trials[0].doubt.startswith("It was raced for 0 rounds")


@pytest.mark.on("postgres")
def test_the_diff_applies_and_then_explore_passes(target, tmp_path):
    (tmp_path / "t.yaml").write_text(TRANSFERS)
    words = "explore", "t.yaml", "--db", target, "--isolation", "read-committed", "--race-time=0"
    shown = cli(*words, "--remedies", "--output", "r.json", cwd=tmp_path)
    assert shown.returncode == 1
    assert "a complete search of" in shown.stdout
    (remedy,) = json.loads((tmp_path / "r.json").read_text())["scenarios"][0]["remedies"]
    assert [each["findings"] for each in remedy["searches"]] == [["wait"]]
    subprocess.run(["git", "apply"], input=remedy["diff"], text=True, cwd=tmp_path, check=True)
    assert cli(*words, cwd=tmp_path).returncode == 0
