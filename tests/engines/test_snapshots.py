"""A setup that has a program runs once, and every play finds the database as the first did."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path
from threading import Event
from unittest.mock import patch

import pytest

from lockprobe import engines
from lockprobe.model.scenario import Location
from lockprobe.model.script import Guards, Program, SetupStatement
from lockprobe.runner.setup import run_setup
from lockprobe.runner.stepping.connections import Connections
from tests.engines import test_reset as reset
from tests.engines.test_reset import PLAIN, ROWS, WRITE, can_restore, own
from tests.servers.borrowed import account, endpoint_of, least_rights
from tests.support import is_innodb

WHERE = Location("setup", 1)
DDL = "CREATE TABLE extra (v INT)"
postgres = pytest.mark.on("postgres")
innodb = pytest.mark.on("mysql", "mariadb")


def send(engine, statements):
    """Returns their rows. One that starts with ! must fail."""
    with closing(Connections(engine, Event())) as connections:
        session = connections.sessions["a"] = engine.open_setup()
        replies = [session.execute(sql.removeprefix("!")) for sql in statements]
    assert [bool(each.error) for each in replies] == [sql[0] == "!" for sql in statements], replies
    return [each.rows for each in replies]


def program(*statements):
    return Program(tuple((sql,) for sql in statements), (), Path(), WHERE)


def sql(text):
    return SetupStatement(text, WHERE)


@pytest.fixture
def ran():
    """The programs that have run. Here each sends its words as SQL, which spares a process."""
    programs = []

    def run(engine, program, stop):
        programs.append(program)
        send(engine, [text for (text,) in program.words])

    with patch("lockprobe.runner.setup.run_to_end", run):
        yield programs


@pytest.fixture(params=["own", "borrowed"])
def engine(request, target):
    """The borrowed server's administrator has the least rights that will do."""
    if request.param == "own":
        yield own(request.getfixturevalue("lab"))
        return
    outside = request.getfixturevalue("outside")
    rights = least_rights(outside) + ([] if is_innodb(outside.engine) else ["NOINHERIT"])
    with account(outside, rights) as url:
        with engines.open_engine(endpoint_of(url), Guards()) as engine:
            yield engine
        assert outside.leftovers() == []


def play(engine, setup, *steps):
    """Returns the steps' rows, and whether a snapshot had to be loaded."""
    with patch.object(engine, "load_snapshot", wraps=engine.load_snapshot) as load:
        assert run_setup(engine, setup, Event()) == ()
    return send(engine, steps), load.called


def check(engine, ran, state, cases):
    """Each case is a program's SQL, a play, and whether a checkpoint must do to undo it."""
    for name, (statements, change, is_quick) in cases.items():
        setup = [program(*statements, f"SELECT '{name}'")]
        first, _ = play(engine, setup, *state)
        play(engine, setup, change)
        second, was_loaded = play(engine, setup, *state, DDL)
        assert first == second[:-1] == play(engine, setup, *state)[0], name
        assert ran.count(setup[0]) == 1, name
        assert not (is_quick and was_loaded and has_checkpoints(engine)), name


def has_checkpoints(engine):
    return not engine.scratch.borrowed if is_innodb(engine.server.engine) else can_restore(engine)


CHURN = (*PLAIN, WRITE, "DELETE FROM t WHERE v = 3", "CREATE INDEX v ON t (v)", ROWS)
ANYWHERE = {
    "updated and deleted rows": (CHURN, WRITE, True),
    "a circle of foreign keys": reset.ANYWHERE["a circle of foreign keys"],
    "a big table": ((*PLAIN, *reset.BIG), "DELETE FROM big WHERE id = 1", False),
}
ON_POSTGRES = {
    "an analysed table": ((*CHURN, "ANALYZE t"), WRITE, False),
    "a partial index": reset.ON_POSTGRES["an index built on none"],
    "a trigger": reset.ON_POSTGRES["a trigger"],
}


@postgres
def test_postgres_starts_each_play_alike(engine, ran):
    check(engine, ran, reset.POSTGRES_STATE, ANYWHERE | ON_POSTGRES)


@innodb
def test_innodb_starts_each_play_alike(engine, ran):
    check(engine, ran, reset.INNODB_STATE, ANYWHERE)


def is_as_it_was_made(engine, statements, state):
    """The reference is the same SQL as a plain setup, of which no snapshot is taken."""
    expected, _ = play(engine, list(map(sql, statements)), *state)
    assert play(engine, [program(*statements)], *state, DDL)[0][:-1] == expected
    assert play(engine, [program(*statements)], *state) == (expected, True)


@postgres
def test_all_that_postgres_held_comes_back(engine, ran):
    statements = (
        *PLAIN,
        "ANALYZE t",
        'CREATE SCHEMA "Other"',
        'CREATE TABLE "Other".u (id SERIAL, v INT)',
        'INSERT INTO "Other".u (v) VALUES (1), (2)',
        'UPDATE "Other".u SET v = 5 WHERE id = 1',
        "CREATE TABLE loose AS SELECT 0 AS v",
        "DO $$ BEGIN"
        " EXECUTE format('ALTER DATABASE %I SET search_path = public, \"Other\"', current_database());"
        " EXECUTE format('GRANT TEMPORARY ON DATABASE %I TO PUBLIC', current_database()); END $$",
        "ALTER ROLE CURRENT_USER SET work_mem = '5MB'",
    )
    state = (
        'INSERT INTO "Other".u (v) VALUES (7); SELECT * FROM "Other".u',
        "SELECT reltuples, (SELECT count(*) FROM pg_stats WHERE tablename = relname)"
        " FROM pg_class WHERE relname = 't'",
        "SELECT unnest(setconfig) FROM pg_db_role_setting ORDER BY 1",
        "SELECT has_database_privilege('public', current_database(), 'TEMPORARY')",
    )
    is_as_it_was_made(engine, statements, state)
    assert play(engine, [sql(DDL)], "!TABLE t", "SHOW work_mem")[0][1] == (("4MB",),)


@postgres
def test_a_row_that_a_constraint_would_refuse_stays(lab, ran):
    statements = (*PLAIN, "ALTER TABLE t ADD CHECK (v > 1) NOT VALID")
    is_as_it_was_made(own(lab), statements, ["TABLE t"])


@innodb
def test_all_that_innodb_held_comes_back(engine, ran):
    is_mariadb = engine.server.engine == "mariadb"
    statements = (
        "SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO'",
        "CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, v INT, f FLOAT, b BLOB, j JSON,"
        " d DATE, e ENUM('é', '5%'), w INT AS (v * 2) STORED, hidden INT INVISIBLE)",
        "INSERT INTO t (id, v, f, b, j, d, e, hidden) VALUES (9, 1, 0, '', '1', NULL, '5%', 1),"
        " (0, 1, 1e0 / 3, x'ff00', '[1.50]', '0000-00-00', 'é', 4), (5, 2, 0, '', '2', 0, '', 2)",
        "DELETE FROM t WHERE id = 9",
        "CREATE TABLE `a ``log` (v INT, t INT, KEY (v), FOREIGN KEY (t) REFERENCES t (id))",
        "INSERT INTO `a ``log` VALUES (3, 0), (1, 5), (2, 0)",
        "CREATE TABLE parts (v INT) PARTITION BY HASH (v) PARTITIONS 2",
        "CREATE TABLE old ENGINE = MyISAM AS SELECT 1 AS v",
        "ALTER DATABASE COLLATE utf8mb4_bin",
        "CREATE TRIGGER b BEFORE INSERT ON t FOR EACH ROW SET NEW.v = NEW.v + 1",
        "CREATE TRIGGER a BEFORE INSERT ON t FOR EACH ROW SET NEW.v = NEW.v * 10",
        "CREATE TRIGGER c BEFORE INSERT ON t FOR EACH ROW PRECEDES b SET NEW.v = -NEW.v",
        "SET sql_mode = 'ANSI'",
        "CREATE FUNCTION f() RETURNS TEXT DETERMINISTIC RETURN '5%' || 'é'",
        'CREATE PROCEDURE p() BEGIN SELECT count(*) FROM "t"; END',
        "CREATE VIEW z AS SELECT id, f() AS f FROM t",
        "CREATE VIEW y AS SELECT * FROM z",
        "CREATE EVENT later ON SCHEDULE AT '2037-01-01' DO DELETE FROM t",
        *(("CREATE SEQUENCE s", "DO NEXTVAL(s)") if is_mariadb else ()),
        *(() if is_mariadb else ("ANALYZE TABLE t UPDATE HISTOGRAM ON v WITH 7 BUCKETS",)),
    )
    state = (
        "SHOW CREATE TABLE t",
        "SHOW CREATE TABLE `a ``log`",
        "SHOW CREATE TABLE parts",
        "SELECT @@collation_database, v FROM old",
        "INSERT INTO t (v) VALUES (2)",
        "SELECT *, f * 1e0, hidden FROM t",
        "SELECT * FROM `a ``log` USE INDEX ()",
        "!DELETE FROM t",
        "SELECT * FROM y",
        "CALL p()",
        "SELECT event_name, execute_at FROM information_schema.events",
        "SELECT NEXTVAL(s)"
        if is_mariadb
        else "SELECT table_name, column_name FROM information_schema.column_statistics"
        " WHERE schema_name = DATABASE()",
    )
    notes = patch("lockprobe.engines.innodb.engine.InnodbEngine._finish_purge", return_value=True)
    with notes:  # The plain setup would have a note on its DELETE.
        is_as_it_was_made(engine, statements, state)


@innodb
def test_what_show_create_misprints_comes_back(engine, ran):
    statements = (
        *PLAIN,
        "CREATE TABLE u (id SERIAL, t BIGINT UNSIGNED, e ENUM('a', '🔒'), d CHAR(1) DEFAULT '🔒',"
        " FOREIGN KEY (t) REFERENCES t (id) ON DELETE CASCADE) CHARSET utf8mb4 AUTO_INCREMENT 7",
        "CREATE TABLE w (v INT, b BINARY(2) DEFAULT x'ff00')",
    )
    state = (
        "INSERT INTO u (t, e) VALUES (1, 2), (2, 2); DELETE FROM t WHERE id = 1; SELECT * FROM u",
        "INSERT INTO w (v) VALUES (1); SELECT * FROM w",
    )
    is_as_it_was_made(engine, statements, state)


def test_setups_that_begin_alike_share_their_programs(lab, ran):
    engine, migrate = own(lab), program(*PLAIN, "SELECT 'shared'")
    lots = "random() * 1e9" if engine.server.engine == "postgres" else "RAND() * 1e9"
    seed = sql(f"INSERT INTO t (v) VALUES ({lots})")
    first, _ = play(engine, [migrate, seed], "SELECT v FROM t")
    assert len(first[0]) == 4
    assert play(engine, [migrate, program("DELETE FROM t")], "SELECT v FROM t")[0] == [()]
    assert len(play(engine, [migrate], "SELECT v FROM t")[0][0]) == 3
    play(engine, [sql(DDL)], "!SELECT v FROM t")
    elsewhere = replace(seed, where=Location("another", 2))
    assert play(engine, [migrate, elsewhere], "SELECT v FROM t")[0] == first
    assert ran.count(migrate) == 1


def test_the_snapshot_that_was_used_least_lately_makes_way(outside, ran):
    a, b, c = (program(f"CREATE TABLE {name} (v INT)") for name in "abc")
    with (
        patch("lockprobe.runner.snapshots.MOST_KEPT", 2),
        engines.open_engine(endpoint_of(outside.url()), Guards()) as engine,
    ):
        for each in (a, b, a, c, a, b):
            play(engine, [each])
        assert ran == [a, b, c, b]
        assert len(set(outside.leftovers())) == 3


def test_a_setups_accounts_last_as_long_as_it_does(lab, ran):
    engine = own(lab)
    make = program(*PLAIN, "CREATE ROLE reader", "GRANT SELECT ON t TO reader")
    for _ in range(2):
        play(engine, [make], "!CREATE ROLE reader", "CREATE ROLE writer", DDL)
    assert ran == [make]
    play(engine, [sql("CREATE ROLE reader")], "DROP ROLE reader")
    play(engine, [make], "!CREATE ROLE reader")
    assert ran == [make, make]


def test_a_setup_that_cannot_be_kept_runs_again_and_says_so(lab, ran):
    engine = own(lab)
    if is_innodb(lab.engine):
        obstacle, cause = ("CREATE VIEW v AS SELECT id FROM t", "ALTER TABLE t DROP id"), "view v"
    else:
        obstacle, cause = ("ALTER SYSTEM SET work_mem = '5MB'",), "ALTER SYSTEM"
    for _ in range(2):
        (note,) = run_setup(engine, [program(*PLAIN, *obstacle)], Event())
        assert cause in note
        assert send(engine, ["SELECT v FROM t ORDER BY v", DDL])[0] == ((1,), (2,), (3,))
