"""Whatever a play did, the next one finds the database as a new setup would leave it."""

import json
from contextlib import closing
from itertools import count
from threading import Event
from unittest.mock import patch

import pytest

from lockprobe import engines
from lockprobe.model.scenario import Location
from lockprobe.model.script import Guards, SetupStatement
from lockprobe.runner.setup import run_setup
from lockprobe.runner.stepping.connections import Connections
from tests.servers.borrowed import endpoint_of

TABLE = "CREATE TABLE t (id SERIAL PRIMARY KEY, v INT)"
ROWS = "INSERT INTO t (v) VALUES (3), (1), (2)"
PLAIN = (TABLE, ROWS)
BIG = (
    "CREATE TABLE big (id INT PRIMARY KEY)",
    "INSERT INTO big WITH RECURSIVE s (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM s WHERE n < 59)"
    " SELECT a.n * 60 + b.n FROM s a, s b",
)
WRITE = "UPDATE t SET v = v + 1"
UNDONE = "BEGIN; INSERT INTO t (v) VALUES (7); ROLLBACK"
CIRCLE = (
    "CREATE TABLE t (id INT PRIMARY KEY DEFAULT 9, v INT)",
    "CREATE TABLE u (id INT PRIMARY KEY, t INT, FOREIGN KEY (t) REFERENCES t (id))",
    "INSERT INTO t VALUES (1, 1)",
    "INSERT INTO u VALUES (1, 1)",
    "ALTER TABLE t ADD FOREIGN KEY (v) REFERENCES u (id)",
)
CASCADE = (
    "CREATE TABLE t (id INT PRIMARY KEY DEFAULT 9, v INT)",
    "CREATE TABLE u (t INT, FOREIGN KEY (t) REFERENCES t (id) ON DELETE CASCADE)",
    "INSERT INTO t VALUES (1, 1), (2, 2)",
    "INSERT INTO u VALUES (2), (1)",
)
# Each is a setup, a play, and whether it must be undone without a new setup.
ANYWHERE = {
    "a write": (PLAIN, WRITE, True),
    "a rolled-back insert": (PLAIN, UNDONE, True),
    "a failed insert": ((*PLAIN, "CREATE UNIQUE INDEX v ON t (v)"), "!" + ROWS, True),
    "no primary key": (("CREATE TABLE t (v INT)", "CREATE INDEX v ON t (v)", ROWS), WRITE, True),
    "an empty table": ((TABLE,), ROWS, True),
    "a circle of foreign keys": (CIRCLE, "UPDATE u SET t = NULL", True),
    "a cascade": (CASCADE, "DELETE FROM t", True),
    "a generated column": (
        ("CREATE TABLE t (v INT, w INT GENERATED ALWAYS AS (v * 2) STORED)", ROWS),
        WRITE,
        True,
    ),
    "awkward values": (
        (
            "CREATE TABLE t (v INT, t TEXT, f DOUBLE PRECISION, d DATE, j JSON)",
            "INSERT INTO t VALUES (1, 'it''s 5%s \"\\\\ {é}', 1e0 / 3, '2020-02-29', '[1, null]')",
        ),
        WRITE,
        True,
    ),
    "beside a big table": ((*PLAIN, *BIG), WRITE, True),
    "a big table": ((*PLAIN, *BIG), "DELETE FROM big WHERE id = 1", False),
    "a new index": (PLAIN, "CREATE INDEX v ON t (v)", False),
    "a new table": (PLAIN, "CREATE TABLE u AS SELECT * FROM t", False),
    "TRUNCATE": (PLAIN, "TRUNCATE t", False),
}
ON_POSTGRES = {
    "an index built on rows": ((*PLAIN, "CREATE INDEX ON t (v) WHERE v > 1"), WRITE, True),
    "an index built on none": (
        (TABLE, "CREATE INDEX ON t (v) WHERE v > 1", "CREATE INDEX ON t (v)", ROWS),
        WRITE,
        True,
    ),
    "an analysed table": ((*PLAIN, "ANALYZE t"), WRITE, False),
    "a vacuumed table": ((*PLAIN, "VACUUM t"), WRITE, False),
    "an identity": (
        ("CREATE TABLE t (id INT GENERATED ALWAYS AS IDENTITY, v INT)", ROWS),
        UNDONE,
        True,
    ),
    "a value that is stored apart": (
        ("CREATE TABLE t (v INT, t TEXT)", "ALTER TABLE t ALTER t SET STORAGE EXTERNAL", ROWS),
        "UPDATE t SET t = repeat('x', 9000)",
        True,
    ),
    "a sequence alone": (PLAIN, "SELECT nextval('t_id_seq')", True),
    "partitions": (
        (
            "CREATE TABLE t (v INT) PARTITION BY LIST (v)",
            "CREATE TABLE one PARTITION OF t FOR VALUES IN (1)",
            "CREATE TABLE rest PARTITION OF t DEFAULT",
            ROWS,
        ),
        WRITE,
        True,
    ),
    "inheritance": (
        (*PLAIN, "CREATE TABLE u () INHERITS (t)", "INSERT INTO u (v) VALUES (5)"),
        "DELETE FROM ONLY t",
        True,
    ),
    "a dead last row": ((*PLAIN, "DELETE FROM t WHERE v = 2"), WRITE, False),
    "a trigger": (
        (
            *PLAIN,
            "CREATE SEQUENCE s",
            "CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql"
            " AS 'BEGIN PERFORM nextval(''s''); RETURN NEW; END'",
            "CREATE TRIGGER f AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION f()",
        ),
        WRITE,
        False,
    ),
    "a rule": ((*PLAIN, "CREATE RULE r AS ON INSERT TO t DO ALSO NOTIFY n"), WRITE, False),
    "DDL in a function": (
        (*PLAIN, "CREATE FUNCTION f() RETURNS void LANGUAGE sql AS 'ALTER TABLE t ADD w INT'"),
        "SELECT f()",
        False,
    ),
    "SELECT INTO": (PLAIN, "SELECT * INTO u FROM t", False),
    "GRANT": (PLAIN, "GRANT SELECT ON t TO PUBLIC", False),
    "ANALYZE": (PLAIN, "ANALYZE t", False),
    "ANALYZE of no rows": ((TABLE,), "ANALYZE t", False),
    "VACUUM": (PLAIN, "VACUUM t", False),
    "a large object": (PLAIN, "SELECT lo_create(42)", False),
    "a materialised view": (
        (TABLE, "CREATE MATERIALIZED VIEW u AS SELECT * FROM t", ROWS),
        "REFRESH MATERIALIZED VIEW u",
        False,
    ),
    "a stored setting": (PLAIN, "ALTER ROLE CURRENT_USER SET enable_seqscan = off", False),
    "a write beside DDL": (PLAIN, f"{WRITE}; ALTER TABLE t ADD w INT", False),
    "a prepared insert": (PLAIN, f"BEGIN; {ROWS}; PREPARE TRANSACTION 'reset'; BEGIN", False),
    "a session that dies": (
        PLAIN,
        f"!BEGIN; {ROWS}; SELECT pg_terminate_backend(pg_backend_pid())",
        False,
    ),
}
POSTGRES_STATE = (
    "SELECT relname, reltuples, relpages, relallvisible, relnatts, relacl, pg_relation_size(oid),"
    " query_to_xml('SELECT ctid, * FROM ' || relname, true, false, '')"
    " FROM pg_class WHERE oid >= 16384 AND relkind IN ('r', 'm') ORDER BY 1",
    "SELECT relname, CASE WHEN indpred IS NOT NULL THEN (reltuples, relpages) END"
    " FROM pg_class JOIN pg_index ON oid = indexrelid"
    " WHERE relnamespace = 'public'::regnamespace ORDER BY oid",
    "SELECT sequencename, last_value FROM pg_sequences ORDER BY 1",
    "SELECT tablename, attname FROM pg_stats WHERE schemaname = 'public' ORDER BY 1, 2",
    "SELECT count(*), current_setting('enable_seqscan') FROM pg_largeobject_metadata",
    "EXPLAIN SELECT * FROM t WHERE v > 1",
    "INSERT INTO t (v) VALUES (NULL) RETURNING ctid, *",
)
ON_INNODB = {
    "a key that is changed back": (
        PLAIN,
        "UPDATE t SET id = id + 9; UPDATE t SET id = id - 9",
        True,
    ),
    "a counter ahead of the rows": ((*PLAIN, UNDONE.split("; ")[0], ROWS, "ROLLBACK"), WRITE, True),
    "a float": (("CREATE TABLE t (v FLOAT)", "INSERT INTO t VALUES (1e0 / 3)"), WRITE, False),
    "a trigger": (
        (*PLAIN, "CREATE TRIGGER f BEFORE INSERT ON t FOR EACH ROW SET NEW.v = NEW.v + 1"),
        WRITE,
        False,
    ),
    "a write by a trigger": (
        (
            *PLAIN,
            "CREATE TABLE u (v INT)",
            "CREATE TRIGGER f AFTER UPDATE ON t FOR EACH ROW INSERT INTO u VALUES (1)",
        ),
        WRITE,
        True,
    ),
    "partitions": (
        ("CREATE TABLE t (v INT) PARTITION BY HASH (v) PARTITIONS 2", ROWS),
        WRITE,
        False,
    ),
    "DDL in a procedure": (
        (*PLAIN, "CREATE PROCEDURE p() ALTER TABLE t ADD w INT"),
        "CALL p()",
        False,
    ),
    "DDL by EXECUTE": (PLAIN, "PREPARE s FROM 'CREATE VIEW u AS SELECT 1'; EXECUTE s", False),
    "a global setting": (PLAIN, "SET GLOBAL div_precision_increment = 9", False),
    "a prepared insert": (PLAIN, f"XA START 'r'; {ROWS}; XA END 'r'; XA PREPARE 'r'", False),
}
INNODB_STATE = (
    "SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() ORDER BY 1",
    "SHOW CREATE TABLE t",
    "SHOW INDEX FROM t",
    "SELECT *, v * 1e0, 1 / 3 FROM t USE INDEX ()",
    "CHECKSUM TABLE t, u, big",
    "INSERT INTO t (v) VALUES (NULL)",
    "DELETE FROM t WHERE v = 2",
    "CHECKSUM TABLE t, u",
)


def own(lab):
    return lab.databases.servers.handles[0].engine()


@pytest.fixture(params=["own", "borrowed"])
def engine(request, target):
    if request.param == "own":
        yield own(request.getfixturevalue("lab"))
    else:
        url = request.getfixturevalue("outside").url()
        with engines.open_engine(endpoint_of(url), Guards()) as engine:
            yield engine


def play(engine, setup, *steps):
    """Returns the steps' rows, and whether the setup had to be loaded. One with ! must fail."""
    statements = tuple(SetupStatement(sql, Location("setup", 1)) for sql in setup)
    with patch.object(engine, "empty", wraps=engine.empty) as empty:
        run_setup(engine, statements, Event())
    with closing(Connections(engine, Event())) as connections:
        session = connections.sessions["a"] = engine.open_setup()
        replies = [session.execute(sql.removeprefix("!")) for sql in steps]
    assert [bool(each.error) for each in replies] == [sql[0] == "!" for sql in steps], replies
    return [each.rows for each in replies], empty.called


def can_restore(engine):
    return engine.server.engine != "postgres" or int(engine.server.version.split(".")[0]) >= 15


def check(engine, state, cases):
    for name, (setup, change, is_restored) in cases.items():
        fresh, _ = play(engine, (*setup, f"SELECT '{name}'"), *state)
        play(engine, setup, change)
        found, was_loaded = play(engine, setup, *state)
        assert found == fresh, name
        assert not (is_restored and was_loaded and can_restore(engine)), name


@pytest.mark.on("postgres")
def test_postgres_is_as_after_setup(engine):
    check(engine, POSTGRES_STATE, ANYWHERE | ON_POSTGRES)


@pytest.mark.on("mysql", "mariadb")
def test_innodb_is_as_after_setup(lab):
    check(own(lab), INNODB_STATE, ANYWHERE | ON_INNODB)


@pytest.mark.parametrize(
    ("value", "is_kept"), [("(v) VALUES (1)", False), ("VALUES (1, '2020-01-01')", True)]
)
def test_a_setup_that_reads_the_clock_runs_every_time(lab, value, is_kept):
    setup = (
        "CREATE TABLE t (v INT, at TIMESTAMP(6) DEFAULT CURRENT_TIMESTAMP(6))",
        f"INSERT INTO t {value}",
    )
    with patch("lockprobe.runner.setup.monotonic", count(step=2).__next__):
        loads = [play(own(lab), setup, WRITE)[1] for _ in range(4)]
    assert loads == [True, True] + [not (is_kept and can_restore(own(lab)))] * 2


@pytest.mark.on("postgres")
@pytest.mark.parametrize(
    ("routine", "step"),
    [
        ("AS 'SELECT 1'", "SET app.tenant = '1'"),
        ("AS 'SELECT 1'", 'BEGIN; SET LOCAL "app.tenant" TO 1; ROLLBACK'),
        ("AS 'SELECT 1'", "SELECT set_config('app.' || 'tenant', '1', true)"),
        ("AS 'SELECT 1'", "SELECT set_config('app' || '.tenant', '1', true)"),
        ("AS $$ SELECT set_config('app.tenant', '1', true) $$", "SELECT f()"),
        ("SET app.tenant = 1 AS 'SELECT 1'", "SELECT f()"),
        ("AS 'SELECT 1'", "DO $$ BEGIN EXECUTE format('SET %I.%I = 1', 'app', 'tenant'); END $$"),
        ("AS $a$ DO $$ BEGIN EXECUTE 'SET ' || 'app.tenant = 1'; END $$ $a$", "SELECT f()"),
    ],
)
def test_a_setting_of_the_applications_own_is_unknown_in_every_play(lab, routine, step):
    lab.cell("steps: [a: SELECT 1]")  # An earlier case with the same setup has ended all reuse.
    scenario = {
        "setup": [f"CREATE FUNCTION f() RETURNS void LANGUAGE sql {routine}"],
        "steps": [
            {"a": "SELECT current_setting('app.tenant', true) IS NULL", "rows": [True]},
            {"a": step},
        ],
    }
    cell = lab.cell(json.dumps(scenario), repeat=3)
    assert (cell.count, cell.steps[0].rows, cell.steps[1].outcome) == (3, ((True,),), "ok")


@pytest.mark.on("postgres")
def test_a_session_has_the_settings_that_the_setup_stored(lab):
    steps = "steps:\n  - a: SHOW work_mem\n"
    lab.cell(steps)
    stored = lab.cell(f"setup: [ALTER ROLE CURRENT_USER SET work_mem = '77MB']\n{steps}")
    assert (stored.steps[0].rows, lab.cell(steps).steps[0].rows) == ((("77MB",),), (("4MB",),))


@pytest.mark.on("postgres")
@pytest.mark.parametrize(
    "item",
    [
        {"fill": {"table": "t", "rows": 3, "columns": {"v": "n"}}},
        "DO $$ BEGIN EXECUTE 'INSERT INTO ' || 't' || ' DEFAULT VALUES'; END $$",
        "CREATE TRIGGER g BEFORE UPDATE ON t FOR EACH ROW"
        " EXECUTE PROCEDURE suppress_redundant_updates_trigger()",
    ],
)
def test_an_execute_that_sets_nothing_costs_no_new_connection(lab, item):
    times = (
        "SELECT extract(epoch FROM backend_start), extract(epoch FROM now())"
        " FROM pg_stat_activity WHERE pid = pg_backend_pid()"
    )
    # To find who stopped the NOWAIT, lockprobe sends an EXECUTE of its own.
    steps = [{"a": times}, {"a": f"BEGIN; {WRITE}"}, {"b": "SELECT * FROM t FOR UPDATE NOWAIT"}]
    scenario = json.dumps({"setup": [*PLAIN, item], "steps": steps})
    first, second = (lab.steps(scenario) for _ in range(2))
    [(_, first_ran)], [(second_connected, _)] = first[1].rows, second[1].rows
    assert [each.blocker for each in first[3].waits] == ["a"]
    assert second_connected < first_ran
