"""Transactions, timeouts, backfills and workloads, on real servers."""

import pytest

from lockprobe import api
from tests.support import is_innodb

pytestmark = pytest.mark.on("postgres", "mariadb")
ADD = "ALTER TABLE t ADD COLUMN d int;"
APP = """
-- name: show
SELECT note FROM t WHERE id = 7;
-- name: edit :exec
UPDATE t SET required = 1 WHERE id = 7;
-- name: rename parent
UPDATE parent SET name = 'x' WHERE id = 7;
"""


def concerns(statement):
    return [str(problem.concern) for problem in statement.open_problems]


def names(stops):
    return [stop.name for stop in stops]


def messages(statement):
    return " ".join(problem.message for problem in statement.problems)


@pytest.mark.on("postgres")
def test_a_lock_left_from_an_earlier_statement_counts_against_a_scan(rehearse, timeout):
    add = "ALTER TABLE t ADD CONSTRAINT k CHECK (c > 0) NOT VALID;"
    validate = "ALTER TABLE t VALIDATE CONSTRAINT k;"
    cell = rehearse(f"BEGIN;\n{timeout}\n{add}\n{validate}\nCOMMIT;", workload=APP)
    scan = cell.statements[3]
    assert (concerns(scan), names(scan.blocks)) == (["scan"], ["show", "edit"])
    assert [(lock.mode, lock.taken_by.line) for lock in scan.locks] == [("AccessExclusiveLock", 3)]
    assert scan.held_until == "COMMIT at up.sql:5"
    assert scan.problems[0].safer[0].id == "commit-first"

    assert rehearse(timeout + add + validate).exit_code == 0
    assert rehearse(timeout + add + validate, transaction="file").exit_code == 1
    assert rehearse(timeout + add, validate, transaction="file").exit_code == 0
    assert rehearse(timeout + add, validate, transaction="all").exit_code == 1


@pytest.mark.on("postgres")
def test_a_wait_for_a_second_table_holds_up_the_first(rehearse):
    cell = rehearse(f"BEGIN; {ADD} ALTER TABLE keyless ADD COLUMN d int; COMMIT;", workload=APP)
    assert names(cell.statements[2].queues)[:2] == ["show", "edit"]


@pytest.mark.on("postgres")
def test_a_statement_that_cannot_run_in_a_transaction(rehearse):
    sql = "CREATE INDEX CONCURRENTLY i ON t (c); ALTER TABLE t SET (fillfactor = 50);"
    assert rehearse(sql).exit_code == 0
    assert rehearse(f"-- +goose NO TRANSACTION\n{sql}", transaction="file").exit_code == 0
    wrapped = rehearse(sql, transaction="file")
    assert [each.verdict for each in wrapped.statements] == ["failed", "not_run"]
    assert "outside a transaction" in wrapped.statements[0].reason
    assert wrapped.exit_code == 2


@pytest.mark.on("postgres", "mysql", "mariadb")
def test_a_foreign_key_stops_writes_to_its_parent(rehearse, timeout):
    sql = "ALTER TABLE keyless ADD FOREIGN KEY (c) REFERENCES parent (id);"
    statement = rehearse(timeout + sql, workload=APP).statements[1]
    assert names(statement.blocks)[:2] == ["rename parent", "insert into keyless"]
    assert {lock.table for lock in statement.locks} >= {"keyless", "parent"}
    assert statement.verdict == "hazard"


@pytest.mark.on("postgres")
@pytest.mark.parametrize(
    ("sql", "bounded"),
    [
        (f"SET lock_timeout = '1ms'; {ADD}", True),
        (f"SET statement_timeout = '5s'; {ADD}", True),
        (f"BEGIN; SET LOCAL lock_timeout = '1s'; ALTER TABLE keyless ADD d int; {ADD}", True),
        (f"SELECT set_config('lock_timeout', '1s', false); {ADD}", True),
        (f"BEGIN; LOCK TABLE t NOWAIT; {ADD}", True),
        (f"DO $$ BEGIN SET LOCAL lock_timeout = '300ms'; {ADD} END $$", True),
        (f"SET LOCAL lock_timeout = '1s'; {ADD}", False),
        (f"BEGIN; SET LOCAL lock_timeout = '1s'; COMMIT; {ADD}", False),
        (f"BEGIN; SET lock_timeout = '1s'; ROLLBACK; {ADD}", False),
        (f"SET lock_timeout = '1s'; RESET lock_timeout; {ADD}", False),
        (f"SET lock_timeout = '1s'; SELECT set_config('lock_timeout', '0', false); {ADD}", False),
        (f"SET lock_timeout = '1h'; {ADD}", False),
    ],
)
def test_postgres_timeouts(rehearse, sql, bounded):
    cell = rehearse(sql, workload=APP)
    assert [concern for each in cell.statements for concern in concerns(each)] == (
        [] if bounded else ["queue"]
    )
    assert cell.exit_code == (0 if bounded else 1)


@pytest.mark.on("mariadb")
@pytest.mark.parametrize(
    ("sql", "bounded"),
    [
        (f"SET lock_wait_timeout = 0; ALTER TABLE keyless ADD d int; {ADD}", True),
        (f"SET max_statement_time = 5; {ADD}", True),
        ("ALTER TABLE t NOWAIT ADD COLUMN d int", True),
        ("ALTER TABLE t WAIT 5 ADD COLUMN d int", True),
        ("CREATE INDEX i ON t (c) NOWAIT", True),
        (f"SET STATEMENT lock_wait_timeout = 0 FOR {ADD}", True),
        (f"SET innodb_lock_wait_timeout = 1; {ADD}", False),
        (f"SET lock_wait_timeout = 1; SET lock_wait_timeout = DEFAULT; {ADD}", False),
        ("ALTER TABLE t ADD COLUMN nowait int", False),
    ],
)
def test_mariadb_timeouts(rehearse, sql, bounded):
    cell = rehearse(sql, workload=APP)
    assert cell.statements[-1].algorithm in ("INSTANT", "NOCOPY")
    assert cell.exit_code == (0 if bounded else 1)


@pytest.mark.on("mysql")
def test_mysqls_other_timeouts_bound_no_wait_for_a_table(rehearse):
    cell = rehearse(f"SET innodb_lock_wait_timeout = 1, max_execution_time = 1000; {ADD}")
    assert concerns(cell.statements[1]) == ["queue"]


def test_a_timeout_bounds_the_queue_but_does_not_reach_the_next_file(rehearse, timeout):
    cell = rehearse(timeout + ADD, "ALTER TABLE t ADD COLUMN e int;", workload=APP)
    _, first, second = cell.statements
    assert names(first.queues)[:2] == ["show", "edit"]
    assert (first.timeout.seconds, concerns(first)) == (2, [])
    assert (second.timeout, concerns(second)) == (None, ["queue"])


def test_a_table_of_the_migrations_own_is_no_hazard(rehearse):
    cell = rehearse(
        "CREATE TABLE fresh (id int, c int); INSERT INTO fresh VALUES (1, 1);",
        "CREATE INDEX i ON fresh (c); UPDATE fresh SET c = 2; ALTER TABLE fresh ADD UNIQUE (id);",
    )
    assert cell.exit_code == 0
    assert any("fresh" in note for note in cell.notes)


def test_a_renamed_table_is_still_in_use(rehearse, timeout):
    cell = rehearse(f"{timeout} ALTER TABLE t RENAME TO u; UPDATE u SET c = 0;")
    assert [concerns(each) for each in cell.statements] == [[], ["breakage"], ["scan"]]


@pytest.mark.on("postgres", "mysql", "mariadb")
def test_a_backfill_blocks_writers_and_a_batch_is_no_hazard(rehearse):
    whole, batch = rehearse(
        "UPDATE t SET c = 0 WHERE c IS NULL; UPDATE t SET c = 1 WHERE id BETWEEN 1 AND 1000;",
        workload=APP,
    ).statements
    assert (names(whole.blocks), concerns(whole), whole.rewrites) == (["edit"], ["scan"], False)
    assert (names(batch.blocks), concerns(batch)) == (["edit"], [])


@pytest.mark.on("postgres")
@pytest.mark.parametrize(
    ("sql", "workload", "why"),
    [
        ("UPDATE t SET c = 0 WHERE note = 'legacy'", None, "locked none"),
        ("UPDATE t SET c = 0 WHERE c % 2 = 0", APP, "cannot be told"),
        ("UPDATE t SET c = 0", APP.replace("7", "7777"), "'edit' matches none"),
        ("DO $$ BEGIN UPDATE t SET c = 0 WHERE note = 'legacy'; END $$", None, "locked none"),
        ("DO $$ BEGIN UPDATE t SET c = 0; COMMIT; END $$", None, "commit as it goes"),
    ],
)
def test_a_backfill_that_met_nothing_is_not_tested(rehearse, sql, workload, why):
    cell = rehearse(sql, workload=workload)
    assert (cell.statements[0].verdict, cell.exit_code) == ("not_tested", 2)
    assert why in messages(cell.statements[0])


@pytest.mark.on("postgres")
def test_the_users_own_rows_settle_a_backfill(rehearse):
    rows = "INSERT INTO t (id, note, required) VALUES (6, 'legacy', 1), (7, 'new', 1);"
    sql = "UPDATE t SET c = 0 WHERE note = 'legacy'"
    assert rehearse(sql, more=rows, workload=APP).exit_code == 0
    assert rehearse(sql, more=rows, workload=APP.replace("7", "6")).exit_code == 1


@pytest.mark.on("mariadb")
@pytest.mark.parametrize(
    ("sql", "verdict"),
    [
        ("DELETE FROM t WHERE note = 'legacy' LIMIT 100", "hazard"),
        ("CREATE TABLE u AS SELECT * FROM t", "hazard"),
        ("CREATE PROCEDURE p() UPDATE t SET c = 0; CALL p()", "hazard"),
        ("CREATE PROCEDURE p() BEGIN UPDATE t SET c = 0; COMMIT; END; CALL p()", "not_tested"),
        ("PREPARE s FROM 'ALTER TABLE t MODIFY c bigint'; EXECUTE s", "hazard"),
        ("PREPARE s FROM 'ALTER TABLE t ADD FULLTEXT (note)'; EXECUTE s", "not_tested"),
        ("PREPARE s FROM 'ALTER TABLE t ADD d int'; EXECUTE s", "ok"),
        ("LOCK TABLES t WRITE; ALTER TABLE t ADD INDEX (c)", "hazard"),
        ("LOCK TABLES t WRITE; UNLOCK TABLES; ALTER TABLE t ADD INDEX (c)", "ok"),
        (f"SET old_alter_table = 1; {ADD}", "hazard"),
        ("ALTER TABLE keyless ENGINE = MyISAM", "hazard"),
        ("CREATE TABLE u LIKE keyless; RENAME TABLE keyless TO old, u TO keyless", "ok"),
    ],
)
def test_innodb_work_that_is_no_plain_alter(rehearse, timeout, sql, verdict):
    assert rehearse(timeout + sql).statements[-1].verdict == verdict


@pytest.mark.on("mariadb")
def test_a_table_whose_name_innodb_encodes(rehearse, timeout):
    more = "CREATE TABLE café (id int PRIMARY KEY, c int);"
    cell = rehearse(f"{timeout} ALTER TABLE café ADD INDEX (c), LOCK=SHARED", more=more)
    assert concerns(cell.statements[1]) == ["scan"]


@pytest.mark.on("mariadb")
def test_ddl_commits_implicitly(rehearse, timeout):
    sql = f"{timeout}BEGIN;\nUPDATE t SET c = 0 WHERE id = 7;\nCREATE INDEX i ON t (c);\nCOMMIT;"
    _, _, update, index, _ = rehearse(sql, workload=APP).statements
    assert (names(update.blocks), update.held_until) == (
        ["edit"],
        "the implicit commit at up.sql:3",
    )
    assert (index.blocks, index.blocks_evidence, index.verdict) == ((), "declared", "ok")


def test_a_workload_statement_that_the_migration_breaks(rehearse, timeout):
    sql = f"{timeout} BEGIN; ALTER TABLE t DROP COLUMN note; {ADD} COMMIT;"
    cell = rehearse(sql, workload=APP)
    assert [concerns(each) for each in cell.statements] == [[], [], ["breakage"], [], []]
    assert "'show'" in messages(cell.statements[2])
    assert cell.exit_code == 2


def test_a_workload_statement_that_never_runs_is_no_pass(rehearse, timeout):
    cell = rehearse(timeout + ADD, workload="-- name: lookup\nSELECT * FROM t WHERE id = ?;")
    assert cell.exit_code == 2
    assert "app.sql:2: 'lookup' was not tested" in cell.reason
    assert "in place of its parameters" in cell.reason
    for_new_code = rehearse(timeout + ADD, workload="-- name: new\nSELECT d FROM t;")
    assert for_new_code.exit_code == 0


def test_workload_statements_leave_nothing_for_each_other(rehearse, timeout):
    insert = "INSERT INTO t (id, required) VALUES (500, 1);"
    app = f"-- name: a\nBEGIN; {insert} DELETE FROM t; COMMIT;\n-- name: b\n{insert}"
    statement = rehearse(f"{timeout} UPDATE t SET c = 0 WHERE id = 1;", workload=app).statements[1]
    assert (names(statement.blocks)[:1], statement.failing) == (["a"], ())
    assert "b" not in names(statement.blocks)


def test_a_comment_accepts_only_what_it_names(rehearse):
    cell = rehearse(
        f"{ADD} -- lockprobe: accept queue (quiet hours)\n"
        "ALTER TABLE t ADD COLUMN e int;\n"
        "-- lockprobe: accept rewrite\n"
        "ALTER TABLE t ADD COLUMN f int;\n"
    )
    assert [each.verdict for each in cell.statements] == ["accepted", "hazard", "hazard"]
    assert cell.statements[0].acceptance == "quiet hours"
    assert "up.sql:4 accepts rewrite, which it does not have here." in cell.notes


def test_accounts_and_other_databases_are_left_alone(rehearse, outside, timeout):
    if is_innodb(outside.engine):
        sql = "CREATE DATABASE elsewhere; USE elsewhere; CREATE USER zed; SET GLOBAL max_connections = 11;"
        asked = "SELECT schema_name FROM information_schema.schemata UNION SELECT user FROM mysql.user UNION SELECT @@max_connections"
    else:
        sql = "CREATE DATABASE elsewhere;\n\\c elsewhere\nCREATE ROLE zed; ALTER SYSTEM SET work_mem = '1MB';"
        asked = "SELECT datname::text FROM pg_database UNION SELECT rolname FROM pg_roles UNION SELECT name FROM pg_file_settings"
    before = sorted(outside.query(asked))
    with api.Databases(outside.url(), use_url_account=True) as db:
        cell = rehearse(sql + timeout + ADD, db=db)
    assert [each.verdict for each in cell.statements] == ["skipped", "skipped", "ok", "ok"]
    assert sorted(outside.query(asked)) == before


def test_a_throwaway_account_sees_a_rewrite(rehearse, outside):
    change = "MODIFY c bigint" if is_innodb(outside.engine) else "ALTER c TYPE bigint"
    statement = rehearse(f"ALTER TABLE t {change}", db=outside.url()).statements[0]
    assert (concerns(statement), statement.work_evidence) == (["rewrite", "queue"], "observed")
    assert outside.leftovers() == []
