"""The remedies for DDL, for inserts, for a row that is written out, and for a server."""

import pytest

import lockprobe
from lockprobe.scenario.load import load, loads
from tests.remedies.support import added, effects, failures, ranked, remedies
from tests.support import ACCOUNTS, Outside

SWEEP = """CREATE FUNCTION sweep() RETURNS void LANGUAGE plpgsql AS $body$
BEGIN IF true THEN TRUNCATE TABLE ONLY accounts RESTART IDENTITY; END IF; END $body$"""
CLAIMS = f"""{ACCOUNTS}
steps:
  - w1: BEGIN
  - w1: &claim SELECT {{columns}} FROM accounts WHERE balance > 0 ORDER BY id LIMIT 1 FOR UPDATE
  - w2: BEGIN
  - w2: *claim
  - w2: &done UPDATE accounts SET balance = 0 WHERE id = 10
  - w1: {{last}}
  - w1: COMMIT
  - w2: COMMIT
"""
COPY = """
setup:
  - CREATE TABLE old (id INT PRIMARY KEY, v INT)
  - CREATE TABLE new (id INT AUTO_INCREMENT PRIMARY KEY, v INT)
  - INSERT INTO old VALUES (1, 0), (2, 0)
steps:
  - app: BEGIN; UPDATE old SET v = 1 WHERE id = 2
  - copy: INSERT INTO new (v) SELECT v FROM old LOCK IN SHARE MODE
  - other: INSERT INTO new (v) VALUES (9)
  - app: COMMIT
"""


@pytest.mark.on("postgres")
@pytest.mark.parametrize(
    ("query", "columns"),
    [
        ("SELECT sum(balance), lower(owner) AS who FROM accounts GROUP BY lower(owner)", "who"),
        ("SELECT owner, count(*), balance FROM accounts GROUP BY 3, owner", "balance, owner"),
        ("SELECT id, owner FROM accounts", "id, owner"),
    ],
)
def test_a_view_is_refreshed_concurrently(lab, query, columns):
    text = f"""engines: [postgres]{ACCOUNTS}
  - CREATE MATERIALIZED VIEW sums AS {query}
steps:
  - job: BEGIN; REFRESH MATERIALIZED VIEW sums
  - reader: SELECT count(*) FROM sums
  - job: COMMIT
"""
    (remedy,) = ranked(lab, text)
    assert (remedy.efficacy, effects(remedy)) == ("works", [])
    assert added(remedy) == [
        f"CREATE UNIQUE INDEX ON sums ({columns})",
        "job: BEGIN; REFRESH MATERIALIZED VIEW CONCURRENTLY sums",
    ]


@pytest.mark.on("postgres")
def test_a_partition_is_attached(lab):
    text = """
setup:
  - CREATE TABLE hits (day INT CHECK (day > 0), n INT DEFAULT 0) PARTITION BY RANGE (day)
  - CREATE TABLE hits_1 PARTITION OF hits FOR VALUES FROM (1) TO (2)
steps:
  - app: BEGIN; INSERT INTO hits VALUES (1)
  - job: CREATE TABLE public.hits_2 PARTITION OF public.hits FOR VALUES FROM (2) TO (3)
  - app: COMMIT
  - app: INSERT INTO hits VALUES (2) RETURNING tableoid::regclass::text
"""
    best = ranked(lab, text)[0]
    assert (best.kind, best.efficacy, effects(best)) == ("attach-partition", "works", [])
    assert best.rerun.cells[0].steps[3].rows == (("hits_2",),)


@pytest.mark.on("postgres")
def test_an_index_is_built_concurrently_for_those_that_queue_behind_it(lab):
    text = f"""{ACCOUNTS}
steps:
  - slow: BEGIN; UPDATE accounts SET balance = 1 WHERE id = 10
  - job: CREATE INDEX by_owner ON accounts (owner)
  - app: UPDATE accounts SET balance = 1 WHERE id = 20
  - slow: COMMIT
"""
    remedy = remedies(lab, text)["index-concurrently"]
    assert {each.problem.steps: each.failure for each in remedy.trials} == {
        (2,): "it still waits",
        (3,): None,
    }


def test_truncate_becomes_delete(lab):
    text = f"""{ACCOUNTS}
steps:
  - reader: BEGIN; SELECT count(*) FROM accounts
  - job: TRUNCATE TABLE accounts
  - reader: COMMIT
"""
    best = ranked(lab, text)[0]
    assert (best.efficacy, added(best)) == ("works", ["job: DELETE FROM accounts"])


@pytest.mark.on("postgres")
@pytest.mark.parametrize("is_in_a_file", [False, True])
def test_truncate_is_found_in_a_function(lab, tmp_path, is_in_a_file):
    (tmp_path / "sweep.sql").write_text(f"-- CREATE it once\n{SWEEP};\n")
    entry = "file: sweep.sql" if is_in_a_file else "|\n    " + SWEEP.replace("\n", "\n    ")
    (tmp_path / "s.yaml").write_text(f"""{ACCOUNTS}  - {entry}
steps:
  - job: BEGIN; SELECT sweep()
  - reader: SELECT 1 FROM accounts LIMIT 0
  - job: COMMIT
""")
    (remedy,) = ranked(lab, load(tmp_path / "s.yaml"))
    assert remedy.efficacy == "works"
    assert "THEN DELETE FROM ONLY accounts; END IF" in remedy.diff
    assert ("CREATE OR REPLACE FUNCTION sweep" in remedy.diff) == is_in_a_file


def test_a_timeout_ends_the_queue_behind_ddl(lab):
    text = f"""{ACCOUNTS}
steps:
  - report: BEGIN; SELECT count(*) FROM accounts
  - migration: ALTER TABLE accounts ADD COLUMN note INT
  - app: SELECT count(*) FROM accounts
  - report: COMMIT
"""
    (remedy,) = ranked(lab, text)
    assert (remedy.efficacy, failures(remedy)) == ("works", [None, None])
    assert added(remedy) == ["sessions:", "migration: {lock_timeout: 1s}", "wait: migration"]
    assert ("new_error", "migration's ALTER (step 2) now fails with lock_timeout") in effects(
        remedy
    )


def test_an_upsert_takes_the_place_of_a_duplicate_key(lab):
    text = f"""{ACCOUNTS}
steps:
  - a: SELECT 1 FROM accounts WHERE id = 40
  - b: SELECT 1 FROM accounts WHERE id = 40
  - a: INSERT INTO accounts VALUES (40, 'a', 0)
  - b: INSERT INTO accounts VALUES (40, 'b', 0)
"""
    (remedy,) = ranked(lab, text)
    assert (remedy.kind, remedy.efficacy, effects(remedy)) == ("upsert", "works", [])
    assert "innodb: ON DUPLICATE KEY UPDATE id = id" in remedy.diff


@pytest.mark.on("mysql", "mariadb")
def test_an_upsert_needs_no_lock_on_a_gap(lab):
    text = f"""engines: [innodb]{ACCOUNTS}
steps:
  - a: BEGIN; SELECT 1 FROM accounts WHERE id = 41 FOR UPDATE
  - b: BEGIN; SELECT 1 FROM accounts WHERE id = 42 FOR UPDATE
  - a: INSERT INTO accounts VALUES (41, 'a', 0)
  - b: INSERT INTO accounts VALUES (42, 'b', 0)
  - a: COMMIT
  - b: COMMIT
"""
    best = ranked(lab, text, "repeatable-read")[0]
    assert best.efficacy == "works"
    assert added(best)[::2] == [
        "a: BEGIN; SELECT 1 FROM accounts WHERE id = 41",
        "a: INSERT INTO accounts VALUES (41, 'a', 0) ON DUPLICATE KEY UPDATE id = id",
    ]


@pytest.mark.on("mysql", "mariadb")
def test_a_column_is_not_made_unique_to_end_a_wait(lab):
    text = f"""{ACCOUNTS}
steps:
  - a: BEGIN; SELECT 1 FROM accounts WHERE owner = 'di' FOR UPDATE
  - b: SELECT 1 FROM accounts WHERE owner = 'di'; INSERT INTO accounts VALUES (41, 'di', 0)
  - a: COMMIT
"""
    assert set(remedies(lab, text, "repeatable-read")) == {"index", "read-committed"}


@pytest.mark.on("mysql", "mariadb")
def test_the_key_that_an_upsert_meets_becomes_the_primary_one(lab):
    upsert = "INSERT INTO tags (name, uses) VALUES ('{}', 1) ON DUPLICATE KEY UPDATE uses = 2"
    text = f"""
setup:
  - CREATE TABLE tags (id INT AUTO_INCREMENT PRIMARY KEY, name CHAR(1) UNIQUE, uses INT)
  - INSERT INTO tags (name, uses) VALUES ('m', 1)
steps:
  - a: BEGIN; {upsert.format("m")}
  - b: {upsert.format("c")}
  - a: COMMIT
"""
    best = ranked(lab, text, "repeatable-read")[0]
    assert (best.kind, best.efficacy) == ("natural-key", "works")


@pytest.mark.on("postgres")
def test_a_run_that_breaks_an_invariant_gets_a_locking_read(lab):
    text = f"""{ACCOUNTS}
steps:
  - {{a: BEGIN; SELECT balance FROM accounts WHERE id = 10, save: a}}
  - {{b: BEGIN; SELECT balance FROM accounts WHERE id = 10, save: b}}
  - a: UPDATE accounts SET balance = ${{a}} + 1 WHERE id = 10; COMMIT
  - b: UPDATE accounts SET balance = ${{b}} + 2 WHERE id = 10; COMMIT
after:
  - {{sql: SELECT balance FROM accounts WHERE id = 10, rows: [103]}}
"""
    (remedy,) = ranked(lab, text)
    assert (remedy.kind, remedy.efficacy) == ("locking-read", "works")
    assert remedy.rerun.cells[0].after[0].rows == ((103,),)


def test_later_steps_follow_the_row_that_was_claimed(lab):
    text = CLAIMS.format(columns="id", last="DELETE FROM accounts WHERE id = 10")
    (remedy,) = ranked(lab, text)
    assert remedy.efficacy == "works"
    assert remedy.rerun.cells[0].steps[4].sql.endswith(("id IN (20)", "id IN ('20')"))


@pytest.mark.parametrize(
    ("columns", "last"), [("owner, id", "DELETE FROM accounts WHERE id = 10"), ("id", "*done")]
)
def test_where_they_cannot_be_made_to_it_says_what_to_save(lab, columns, last):
    (remedy,) = ranked(lab, CLAIMS.format(columns=columns, last=last))
    assert remedy.efficacy == "not_proven"
    assert remedy.reason.startswith("Step 5 has id = 10 written out, though step 4 may now return")


@pytest.mark.on("mysql", "mariadb")
def test_a_setting_is_tried_on_a_server_of_its_own(target):
    db = f"{target}+innodb_autoinc_lock_mode=1"
    (found,) = lockprobe.find_remedies(loads(COPY), db=db, isolation="read-committed").remedies
    (remedy,) = (each for each in found.remedies if each.settings)
    assert (remedy.efficacy, remedy.diff) == ("works", None)
    assert remedy.rerun.cells[0].server.settings["innodb_autoinc_lock_mode"] == "2"


@pytest.mark.on("mariadb")
def test_a_borrowed_server_keeps_its_settings(target):
    with Outside.start(target) as outside:
        result = lockprobe.find_remedies(loads(COPY), db=outside.url(), isolation="read-committed")
    (remedy,) = (each for each in result.remedies[0].remedies if each.settings)
    assert remedy.efficacy == "not_tried"
    assert "given by URL" in remedy.reason
