import gzip
from pathlib import Path

import pytest
from hypothesis import given, strategies as st

from lockprobe import api
from lockprobe.model.errors import InputError
from lockprobe.model.names import EngineName, Isolation
from lockprobe.scenario import limits
from lockprobe.scenario.files import innodb, postgres, read_sql_file
from lockprobe.scenario.files.cursor import Cursor
from lockprobe.scenario.load import from_data, load
from lockprobe.scenario.params import combinations
from lockprobe.scenario.prepare import prepare
from lockprobe.sql.statement import split
from tests.support import is_innodb

POSTGRES, MYSQL, MARIADB = EngineName


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, contents):
    path = Path(name)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    return path


def read(contents, engine):
    return read_sql_file(write("x.sql", contents).resolve(), engine)


def kept(contents, engine):
    return [" ".join(each.sql.split()) for each in read(contents, engine).statements]


def setups(scenario, engine):
    level = Isolation.READ_COMMITTED
    return [prepare(scenario, engine, level, labels).setup for labels in combinations(scenario)]


def test_paths_are_relative_to_the_scenario_and_take_params():
    write("app/v1.sql", "SELECT '${version}'")
    text = 'params: {version: [v1.sql, ""]}\nsetup:\n- file: ${version}\nsteps: [a: x]'
    (file,), nothing = setups(load(write("app/s.yaml", text)), POSTGRES)
    assert (file.statements[0].sql, nothing) == ("SELECT '${version}'", ())


@pytest.mark.parametrize(
    "entry",
    [
        {"file": {"postgres": "a.sql", "mysql": "b.sql"}},
        {"postgres": {"file": "a.sql"}, "mysql": {"file": "b.sql"}},
    ],
)
def test_a_file_for_each_engine(entry):
    write("a.sql", "SELECT 1"), write("b.sql", "SELECT 2")
    scenario = from_data({"setup": [entry], "steps": [{"a": "x"}]})
    names = [[file.name for file in setups(scenario, engine)[0]] for engine in EngineName]
    assert names == [["a.sql"], ["b.sql"], []]


def test_one_engines_file_overrides_the_default_sql():
    write("a.sql", "SELECT 1")
    entry = {"default": "SELECT 2", "postgres": {"file": "a.sql"}}
    scenario = from_data({"setup": [entry], "steps": [{"a": "x"}]})
    assert [each.name for each in setups(scenario, POSTGRES)[0]] == ["a.sql"]
    assert [each.sql for each in setups(scenario, MYSQL)[0]] == ["SELECT 2"]


@pytest.mark.parametrize(("name", "problem"), [("no.sql", "No such file"), (".", "Is a directory")])
def test_a_file_that_cannot_be_read_is_found_on_loading(name, problem):
    with pytest.raises(InputError, match=rf"s\.yaml:2: .* cannot be read: {problem}"):
        load(write("s.yaml", f"setup:\n- file: {name}\nsteps: [a: x]"))


def test_the_empty_file_of_a_failed_dump_is_refused():
    write("dump.sql", "")
    with pytest.raises(InputError, match=r"dump\.sql is empty"):
        from_data({"setup": [{"file": "dump.sql"}], "steps": [{"a": "x"}]})


def test_a_dump_for_the_other_family_is_refused_before_the_default_servers_start():
    write("pg.sql", "--\n-- PostgreSQL database dump\n--\nSELECT 1;")
    with pytest.raises(InputError, match=r"pg\.sql:2: This is a dump from PostgreSQL"):
        api.run({"setup": [{"file": "pg.sql"}], "steps": [{"a": "SELECT 1"}]})


def test_a_file_is_parsed_again_only_when_it_changes():
    path = write("x.sql", "SELECT 1")
    assert read_sql_file(path, MYSQL) is read_sql_file(path, MYSQL)
    write("x.sql", "SELECT 22")
    assert read_sql_file(path, MYSQL).statements[0].sql == "SELECT 22"


def test_a_file_past_the_limit_is_refused_unread():
    with Path("big.sql").open("wb") as sparse:
        sparse.truncate(limits.SQL_FILE_BYTES + 1)
    with pytest.raises(InputError, match="the limit is 200,000,000"):
        read_sql_file(Path("big.sql"), POSTGRES)


@pytest.mark.parametrize("engine", [POSTGRES, MYSQL])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_statements_keep_their_lines(engine, end):
    text = (
        "\ufeff-- one; two\nSELECT 1; -- trailing\n\n/* it's */\n-- b\nSELECT\n2;;\n"
        "-- rows\nINSERT INTO t VALUES (';');\nSELECT 3\n-- done"
    )
    found = read(text.replace("\n", end), engine).statements
    assert [(each.where.line, each.sql.split()[0]) for each in found] == [
        (2, "SELECT"),
        (6, "SELECT"),
        (9, "INSERT"),
        (10, "SELECT"),
    ]


@pytest.mark.parametrize(
    ("engine", "statement"),
    [
        (POSTGRES, "ALTER TABLE t RENAME owner TO keeper"),
        (POSTGRES, "ALTER TABLE t RENAME COLUMN owner TO keeper"),
        (POSTGRES, "ALTER POLICY p ON t RENAME TO q"),
        (POSTGRES, "CREATE POLICY p ON t TO PUBLIC USING (a SIMILAR TO 'x')"),
        (POSTGRES, "CREATE SCHEMA public_data"),
        (POSTGRES, "DROP SCHEMA shop"),
        (POSTGRES, "CREATE INDEX i ON event (begin)"),
        (POSTGRES, "CREATE FUNCTION f(begin INT) RETURNS INT RETURN CASE WHEN true THEN 1 END"),
        (POSTGRES, "DO $x$ BEGIN " + "GRANT a TO b; $$ \\i ' " * 500 + "END $x$"),
        (POSTGRES, "PREPARE p AS SELECT $1, $2, a$b$c /* ; /* ; */ ; */ FROM t"),
        (POSTGRES, r"INSERT INTO t VALUES (E'\';', 'a\', $$;$$)"),
        (MYSQL, r"""INSERT INTO t VALUES ('\';', ";", \N, 1--1)"""),
        (MYSQL, "CREATE TABLE t (definer INT, source INT, `delimiter` INT)"),
        (MYSQL, "CREATE SQL SECURITY DEFINER VIEW v AS SELECT a FROM t USE INDEX (i)"),
        (MYSQL, "CREATE PROCEDURE p() BEGIN IF a THEN DO 1; END IF; DO 2; END"),
        (MYSQL, "/*!50003 SET sql_mode = '*/;' */"),
        (MYSQL, "/*M!100616 SET NOTE_VERBOSITY=0 */"),
    ],
    ids=lambda value: value[:40],
)
def test_what_only_looks_special_runs_as_written(engine, statement):
    file = read(f"{statement};\nSELECT 1;", engine)
    assert [each.sql for each in file.statements] == [statement, "SELECT 1"]
    assert not file.omissions


@pytest.mark.parametrize(
    ("engine", "text", "left"),
    [
        (POSTGRES, "SET transaction_timeout = 0; SET default_table_access_method = heap", []),
        (POSTGRES, "\\set ON_ERROR_STOP on\n\\echo it's going\n\\timing\nSELECT 1", ["SELECT 1"]),
        (POSTGRES, "ALTER TABLE t ADD c INT, OWNER TO x", ["ALTER TABLE t ADD c INT"]),
        (POSTGRES, "CREATE SCHEMA AUTHORIZATION app", ["CREATE SCHEMA app"]),
        (POSTGRES, 'CREATE POLICY p ON t TO a, "B" USING (x)', ["CREATE POLICY p ON t USING (x)"]),
        (POSTGRES, "\\c postgres\nCREATE DATABASE shop;\n\\c shop\nSELECT 1", ["SELECT 1"]),
        (
            POSTGRES,
            "CREATE SCHEMA public; DROP SCHEMA public; CREATE SCHEMA public",
            ["DROP SCHEMA public", "CREATE SCHEMA public"],
        ),
        (
            MYSQL,
            "SET @MYSQLDUMP_TEMP_LOG_BIN = @@SESSION.SQL_LOG_BIN;\nSET @@SESSION.SQL_LOG_BIN= 0;\n"
            "SET @@GLOBAL.GTID_PURGED=/*!80000 '+'*/ 'a:1-5,\nb:1';\n"
            "SET GLOBAL gtid_slave_pos='0-1-2';\nCHANGE MASTER TO MASTER_LOG_POS=4;",
            [],
        ),
        (MYSQL, "SET sql_log_bin = 0, a = IF(1, 2, 3), gtid_next = 1", ["SET a = IF(1, 2, 3)"]),
        (MYSQL, "CREATE DEFINER=app@10.0.0.1 VIEW v AS SELECT 1", ["CREATE VIEW v AS SELECT 1"]),
        (
            MYSQL,
            "CREATE DEFINER = CURRENT_USER() PROCEDURE e() DO 1",
            ["CREATE PROCEDURE e() DO 1"],
        ),
        (MYSQL, "CREATE DEFINER = CURRENT_USER() EVENT e DO 1; DROP EVENT e", []),
        (MYSQL, "/*!50106 CREATE*/ /*!50117 DEFINER=`a`@`%`*/ /*!50106 EVENT e DO 1 */", []),
        (
            MYSQL,
            "CREATE DEFINER=root@localhost EVENT e DO 1; DROP TABLE event",
            ["DROP TABLE event"],
        ),
        (MYSQL, "GRANT ALL ON *.* TO x; FLUSH PRIVILEGES; CREATE OR REPLACE DATABASE shop", []),
        (
            MYSQL,
            "use shop\nINSERT INTO shop.t VALUES ('shop.t')",
            ["INSERT INTO t VALUES ('shop.t')"],
        ),
        (
            MYSQL,
            "USE shop; SELECT shop.id, shop.shop.id FROM shop.shop JOIN shop.t",
            ["SELECT shop.id, shop.id FROM shop JOIN t"],
        ),
    ],
)
def test_what_ties_a_file_to_its_server_is_left_out_and_listed(engine, text, left):
    assert kept(text, engine) == left
    assert read(text, engine).omissions


@pytest.mark.parametrize("mark", ["//", "$$", ";;", "|", "@@"])
def test_any_delimiter(mark):
    body = f"CREATE PROCEDURE p() BEGIN DO '{mark}'; /* {mark} */ END"
    text = f"delimiter {mark}\r\n{body}{mark}\r\n{body} {mark}\nDELIMITER ;\nDO 1; DO 2"
    assert kept(text, MYSQL) == [body, body, "DO 1", "DO 2"]


@pytest.mark.parametrize(
    ("engine", "contents", "message"),
    [
        (POSTGRES, gzip.compress(b"SELECT 1"), ":1: This file is compressed"),
        (POSTGRES, "SELECT 1".encode("utf-16"), ":1: This is UTF-16"),
        (MYSQL, "SELECT 1".encode("utf-16-le"), ":1: This is UTF-16"),
        (MYSQL, "-- a\rSELECT 1;\r", ":1: Its lines end in a bare CR"),
        (POSTGRES, "-- MySQL dump 10.13\n", ":1: This is a dump from MySQL"),
        (POSTGRES, "--\n-- PostgreSQL database cluster dump\n", ":1: pg_dumpall"),
        (POSTGRES, "\\c a\nSELECT 1;\n\\c b\nSELECT 2;", ":4: This file holds several"),
        (MYSQL, "USE a;\nDO 1;\nUSE b;\nDO 2;", ":4: This file holds several"),
        (POSTGRES, "SELECT 1;\n\\i more.sql", r":2: Only psql .* 'file:' entry"),
        (POSTGRES, "\\copy t from 'rows.csv'", ":1: Only psql .* FROM stdin"),
        (POSTGRES, "\\if :fresh", ":1: Only psql"),
        (POSTGRES, "\\set name 'x'", ":1: Only psql"),
        (POSTGRES, "\\echo loading \\i more.sql", ":1: Only psql"),
        (POSTGRES, "SELECT 'DROP TABLE t'\n\\gexec", r":2: \\gexec is a command"),
        (MYSQL, "DO 1;\nsource more.sql", ":2: Only the mysql client .* 'file:' entry"),
        (MYSQL, "\\. more.sql", ":1: Only the mysql client"),
        (MYSQL, "DELIMITER\nDO 1", ":1: DELIMITER needs"),
        (POSTGRES, "COPY t FROM stdin;\n1\n2\n", ":1: No line .* cut short"),
        (POSTGRES, "SELECT 1;\nSELECT\n'open; DROP DATABASE shop;", ":3: A quote or a comment"),
        (MYSQL, "DO 1;\n/* open; DO 2;", ":2: A quote or a comment"),
    ],
)
def test_refusals_name_the_line(engine, contents, message):
    with pytest.raises(InputError, match=rf"x\.sql{message}"):
        read(contents, engine)


STRING = st.text("ab;'\\-/*$\"`\n ", max_size=8)


@pytest.mark.parametrize("engine", [POSTGRES, MYSQL])
@given(values=st.lists(st.tuples(st.sampled_from(["", "E", "-1,", "/*;*/"]), STRING), min_size=1))
def test_inserts_that_skip_the_tokenizer_split_as_it_would_split_them(engine, values):
    text = ""
    for prefix, value in values:
        if is_innodb(engine) or prefix == "E":
            value = value.replace("\\", "\\\\").replace("'", "\\'")
        else:
            value = value.replace("'", "''")
        text += f"INSERT INTO t VALUES ({prefix}'{value}');\n"
    reader = innodb if is_innodb(engine) else postgres
    found = [chunk.sql for chunk in Cursor(text, "x.sql", reader.CLIENT)]
    assert found == [piece.sql for piece in split(text, engine)]
    assert len(found) == len(values)
