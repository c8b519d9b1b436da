"""Work is what the server did, whatever the text suggests."""

import pytest

from tests.support import is_innodb

pytestmark = pytest.mark.on("postgres", "mysql", "mariadb")
LIMITED = "UPDATE t SET required = 0 WHERE id IN (SELECT id FROM t {} LIMIT 500)"


def verdicts(rehearse, statements, **options):
    """Each statement is rolled back, so that one migration can try them all."""
    sql = "".join(f"BEGIN; {each}; ROLLBACK;\n" for each in statements)
    results = rehearse(sql, lock_timeout=2, **options).statements[1::3]
    return {each.sql: (str(each.verdict), *each.scanned) for each in results}


def test_a_key_in_the_text_does_not_hide_a_scan(rehearse):
    total = "UPDATE parent SET name = (SELECT max(c) FROM keyless) WHERE"
    expected = {
        f"{total} id = 1": ("hazard", "keyless"),
        f"{total} id BETWEEN 1 AND 1000": ("hazard", "keyless"),
        "UPDATE t SET c = 0 WHERE id = 1 AND c NOT IN (SELECT c + 1 FROM keyless)": ("hazard", "keyless"),
        "UPDATE t SET c = 0 WHERE id BETWEEN 1 AND 1000 AND note = 'x'": ("ok",),
        "UPDATE t SET c = 0 WHERE id BETWEEN 5001 AND 6000": ("ok",),
        "UPDATE t SET note = (SELECT name FROM parent WHERE parent.id = t.parent_id) WHERE id < 900": ("ok",),
        "UPDATE t SET c = 0 WHERE id = 1 AND EXISTS (SELECT 1 FROM keyless WHERE c > 0)": ("hazard", "keyless"),
        "UPDATE t SET c = 0 WHERE id = 1 AND EXISTS (SELECT 1 FROM parent p WHERE p.id = t.id AND p.name <> '')": ("ok",),
        "DELETE FROM t WHERE id IN (1, 2, 3)": ("ok",),
        "INSERT INTO t (id, required, parent_id) VALUES (900, 1, 1)": ("ok",),
    }  # fmt: skip
    assert verdicts(rehearse, expected) == expected
    # No row here has these keys, so the subquery does not even run.
    far = f"{total} id BETWEEN 5001 AND 6000"
    ((verdict, table),) = verdicts(rehearse, [far]).values()
    assert (verdict != "ok", table) == (True, "keyless")


@pytest.mark.on("postgres")
def test_cascades_triggers_casts_and_limits_on_postgres(rehearse):
    more = """
    CREATE TABLE owner (id int PRIMARY KEY);
    CREATE TABLE pet (id int PRIMARY KEY, owner int NOT NULL REFERENCES owner ON DELETE CASCADE);
    CREATE TABLE shelf (id int PRIMARY KEY);
    CREATE TABLE book (id int PRIMARY KEY, shelf int NOT NULL REFERENCES shelf ON DELETE CASCADE);
    CREATE INDEX ON book (shelf);
    CREATE INDEX ON t (id) WHERE c IS NULL;
    CREATE FUNCTION recount() RETURNS trigger LANGUAGE plpgsql AS
        $$ BEGIN UPDATE parent SET name = (SELECT sum(c) FROM keyless) WHERE id = 1; RETURN NULL; END $$;
    CREATE TABLE tally (id int PRIMARY KEY);
    CREATE TRIGGER recount AFTER INSERT ON tally EXECUTE FUNCTION recount();
    """
    expected = {
        "DELETE FROM owner WHERE id = 1": ("hazard", "pet"),
        "DELETE FROM shelf WHERE id BETWEEN 1 AND 1000": ("ok",),
        "INSERT INTO tally VALUES (900)": ("hazard", "keyless"),
        "UPDATE t SET required = 0 WHERE id = 5.0": ("hazard", "t"),
        LIMITED.format("WHERE note IS NULL"): ("hazard", "t"),
        LIMITED.format("WHERE note IS NULL ORDER BY id"): ("hazard", "t"),
        LIMITED.format("ORDER BY note"): ("hazard", "t"),
        LIMITED.format("WHERE c IS NULL ORDER BY id"): ("ok",),
        LIMITED.format("WHERE id > 5 ORDER BY id"): ("ok",),
    }
    assert verdicts(rehearse, expected, more=more) == expected


@pytest.mark.on("mysql", "mariadb")
def test_triggers_casts_and_limits_on_innodb(rehearse):
    more = """
    CREATE INDEX t_c ON t (c);
    CREATE TABLE code (name varchar(9) PRIMARY KEY, c int);
    CREATE TABLE tally (id int PRIMARY KEY, c int);
    CREATE TRIGGER recount BEFORE UPDATE ON tally FOR EACH ROW SET NEW.c = (SELECT sum(c) FROM keyless);
    """
    expected = {
        "UPDATE tally SET c = 0 WHERE id = 1": ("hazard", "keyless"),
        "UPDATE code SET c = 0 WHERE name BETWEEN 1 AND 1000": ("hazard", "code"),
        "UPDATE code SET c = 0 WHERE name = '5'": ("ok",),
        "UPDATE t SET note = '' WHERE note IS NULL LIMIT 500": ("hazard", "t"),
        "UPDATE t SET note = '' WHERE required % 2 = 1 LIMIT 500": ("hazard", "t"),
        "UPDATE t JOIN parent p ON p.id = t.parent_id SET t.note = p.name WHERE t.id < 900": (
            "ok",
        ),
        "DELETE FROM t ORDER BY note LIMIT 500": ("hazard", "t"),
        "UPDATE t SET c = 0 WHERE c IS NULL LIMIT 500": ("ok",),
        "DELETE FROM t WHERE id > 5 ORDER BY id LIMIT 500": ("ok",),
    }
    assert verdicts(rehearse, expected, more=more) == expected


@pytest.mark.on("postgres")
def test_a_server_that_counts_nothing_gives_no_answer(rehearse, target):
    cell = rehearse("UPDATE t SET c = 0", db=f"{target}+track_counts=off")
    assert (cell.exit_code, cell.statements) == (3, ())
    assert "track_counts is off" in cell.reason


def test_too_few_rows_to_tell_is_no_pass(rehearse):
    sql = "UPDATE t SET c = (SELECT max(id) FROM parent) WHERE id = 1"
    assert rehearse(sql, rows=5).statements[0].verdict == "not_tested"


def test_batches_add_up_over_their_transaction(rehearse):
    batches = "".join(
        f"UPDATE t SET c = 0 WHERE id BETWEEN {low + 1} AND {low + 4000};"
        for low in range(0, 16000, 4000)
    )
    assert rehearse(batches).exit_code == 0
    together = rehearse(batches, transaction="file").statements
    assert [each.verdict for each in together] == ["ok", "ok", "hazard", "ok"]


@pytest.mark.on("postgres")
def test_a_lock_that_a_savepoint_gave_back_blocks_no_longer(rehearse):
    sql = "BEGIN; SAVEPOINT s; LOCK t; ROLLBACK TO s; CREATE INDEX ON t (c); COMMIT;"
    index = rehearse(sql).statements[4]
    assert [stop.name for stop in index.blocks] == ["insert into t", "update t", "delete from t"]


@pytest.mark.on("mysql", "mariadb")
def test_innodb_work_on_a_new_table_that_holds_up_an_old_one(rehearse):
    cell = rehearse(
        """
        SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED;
        CREATE TABLE fresh LIKE keyless;
        ALTER TABLE fresh ADD FOREIGN KEY (id) REFERENCES parent (id);
        CREATE TABLE filled LIKE keyless;
        INSERT INTO filled SELECT * FROM keyless;
        ALTER TABLE filled ADD FOREIGN KEY (id) REFERENCES parent (id);
        LOCK TABLES parent WRITE, t READ;
        LOCK TABLES keyless READ;
        UNLOCK TABLES;
        """,
        lock_timeout=2,
    )
    assert [each.verdict for each in cell.statements] == [*["ok"] * 5, "hazard", *["ok"] * 3]
    assert "update parent" in [stop.name for stop in cell.statements[5].blocks]


def test_a_table_that_the_workload_omits_gets_the_default_probes(rehearse, lab):
    change = "MODIFY c bigint, LOCK=SHARED" if is_innodb(lab.engine) else "ALTER c TYPE bigint"
    app = "-- name: show\nSELECT * FROM parent WHERE id = 1;"
    cell = rehearse(f"ALTER TABLE keyless {change}", workload=app, lock_timeout=2)
    assert cell.statements[0].verdict == "hazard"
    assert "update keyless" in [stop.name for stop in cell.statements[0].blocks]


def test_what_no_workload_vouches_for_may_not_be_dropped_or_renamed(rehearse):
    sql = """
    ALTER TABLE t DROP COLUMN note;
    ALTER TABLE t ADD COLUMN d int;
    ALTER TABLE t DROP COLUMN d;
    ALTER TABLE parent RENAME COLUMN name TO title;
    ALTER TABLE keyless RENAME TO keyless_2;
    CREATE VIEW keyless AS SELECT * FROM keyless_2;
    """
    blind = rehearse(sql, lock_timeout=2, transaction="file").statements
    assert [at for at, each in enumerate(blind) if each.verdict == "breaks_workload"] == [0, 3]
    assert "parent.name" in blind[3].problems[0].message
    app = "SELECT t.id FROM t JOIN parent ON parent.id = t.parent_id;"
    assert rehearse(sql, lock_timeout=2, workload=app).exit_code == 0


def test_a_branch_that_never_ran_is_not_tested(rehearse, lab):
    body = """BEGIN
        IF EXISTS (SELECT 1 FROM parent WHERE id = {}) THEN ALTER TABLE t ADD COLUMN {} int; END IF;
    END"""
    taken, missed = body.format(1, "d"), body.format(-1, "e")
    either = "BEGIN IF true THEN ALTER TABLE t ADD f int; ELSE ALTER TABLE t ADD g int; END IF; END"
    form = "CREATE PROCEDURE p{0}() {1}; CALL p{0}();"
    if not is_innodb(lab.engine):
        form = "DO $$ {1} $$;"
    sql = "".join(form.format(*each) for each in enumerate((taken, missed, either)))
    calls = [each for each in rehearse(sql, lock_timeout=2).statements if "PROC" not in each.sql]
    gaps = [" ".join(one.message for one in each.problems) for each in calls]
    assert "did not run" not in gaps[0]
    assert "did not run here, and may in production: ALTER TABLE t ADD COLUMN e int." in gaps[1]
    assert "ALTER TABLE t ADD g int" in gaps[2]


@pytest.mark.on("mysql", "mariadb")
def test_a_prepared_statement_that_a_condition_passed_over(rehearse):
    form = "SET @s = IF({}, 'ALTER TABLE t ADD {} int', 'DO 0'); PREPARE s FROM @s; EXECUTE s;"
    cell = rehearse(form.format("true", "d") + form.format("false", "e"), lock_timeout=2)
    assert [each.verdict for each in cell.statements[2::3]] == ["ok", "not_tested"]


@pytest.mark.on("postgres")
def test_limits_that_end_a_session_bound_the_queue_and_not_the_rehearsal(rehearse):
    add = "ALTER TABLE t ADD COLUMN d int;"
    cell = rehearse(f"SET idle_in_transaction_session_timeout = 1; {add}")
    assert [each.verdict for each in cell.statements] == ["ok", "hazard"]
    if int(cell.server.version.split(".")[0]) >= 17:
        bounded = rehearse(f"BEGIN; SET LOCAL transaction_timeout = '50s'; {add} COMMIT; DROP INDEX t_required")  # fmt: skip
        assert [each.verdict for each in bounded.statements] == [*["ok"] * 4, "hazard"]
        assert bounded.statements[2].timeout.seconds == 50
