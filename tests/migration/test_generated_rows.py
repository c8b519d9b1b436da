import pytest

from tests.support import is_innodb

COMMON = """
CREATE TABLE region (code CHAR(2) NOT NULL, year SMALLINT NOT NULL, PRIMARY KEY (code, year));
CREATE TABLE person (
    id INT PRIMARY KEY, email VARCHAR(50) NOT NULL UNIQUE, boss INT NOT NULL, best_order INT,
    state VARCHAR(10) NOT NULL CHECK (state IN ('new', 'done')), age INT NOT NULL CHECK (age >= 18),
    code CHAR(2) NOT NULL, year SMALLINT NOT NULL, c INT,
    FOREIGN KEY (boss) REFERENCES person (id), FOREIGN KEY (code, year) REFERENCES region (code, year)
);
CREATE TABLE orders (
    id INT PRIMARY KEY, person INT NOT NULL UNIQUE, price DECIMAL(3, 2) NOT NULL, paid BOOLEAN NOT NULL,
    starts DATE NOT NULL, ends DATE NOT NULL, doc JSON NOT NULL, c INT,
    CHECK (ends > starts), FOREIGN KEY (person) REFERENCES person (id)
);
ALTER TABLE person ADD FOREIGN KEY (best_order) REFERENCES orders (id);
"""
POSTGRES = """
CREATE TYPE mood AS ENUM ('it''s', 'fine');
CREATE DOMAIN code AS varchar(3) NOT NULL CHECK (VALUE IN ('abc', 'def'));
CREATE SCHEMA "Odd one";
CREATE TABLE "Odd one"."a""%b" (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, u uuid NOT NULL UNIQUE, m mood NOT NULL, k code,
    tags text[] NOT NULL, ip inet NOT NULL, at timestamptz NOT NULL, b bytea NOT NULL, bits bit(4) NOT NULL,
    span tstzrange NOT NULL, twice bigint GENERATED ALWAYS AS (id * 2) STORED, place point, c int
);
CREATE TABLE events (at date NOT NULL, c int) PARTITION BY RANGE (at);
CREATE TABLE events_2031 PARTITION OF events FOR VALUES FROM ('2031-01-01') TO ('2032-01-01');
"""
INNODB = """
CREATE TABLE `a``%b` (
    id BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY, u BINARY(16) NOT NULL UNIQUE, m ENUM('it''s', 'fine') NOT NULL,
    s SET('a', 'b') NOT NULL, at DATETIME(6) NOT NULL, ts TIMESTAMP NOT NULL, y YEAR NOT NULL, bits BIT(1) NOT NULL,
    body LONGTEXT NOT NULL, small TINYINT NOT NULL, twice INT AS (small * 2), place POINT, c INT
);
"""
UNFILLABLE = "CREATE TABLE hard (id INT PRIMARY KEY, code VARCHAR(9) NOT NULL CHECK (code LIKE 'X-%'), c INT);"


def test_rows_fit_keys_checks_and_common_types(rehearse, lab):
    odd = ["`a``%b`"] if is_innodb(lab.engine) else ['"Odd one"."a""%b"', "events"]
    cell = rehearse(
        "".join(f"UPDATE {name} SET c = 0;" for name in ("person", "orders", *odd)),
        schema=COMMON + (INNODB if is_innodb(lab.engine) else POSTGRES),
    )
    for each in cell.statements:
        assert [problem.concern for problem in each.problems] == ["scan"], each.problems


@pytest.mark.on("postgres", "mariadb")
def test_without_rows_a_verdict_that_needs_them_is_not_tested(rehearse, timeout):
    cell = rehearse(
        f"{timeout} ALTER TABLE hard ADD d int; UPDATE hard SET c = 0;", more=UNFILLABLE
    )
    assert [each.verdict for each in cell.statements] == ["ok", "ok", "not_tested"]
    assert "did not fit" in cell.statements[2].problems[0].message
    assert "second --schema" in cell.statements[2].problems[0].message
    assert cell.exit_code == 2
    given = UNFILLABLE + "INSERT INTO hard VALUES (1, 'X-1', 1);"
    assert rehearse("UPDATE hard SET c = 0;", more=given).exit_code == 1


@pytest.mark.on("postgres")
def test_a_not_null_column_with_no_default(rehearse):
    sql = "ALTER TABLE t ADD COLUMN d int NOT NULL;"
    statement = rehearse(sql).statements[0]
    assert (statement.verdict, statement.error.code) == ("failed", "23502")
    assert "any table that has rows" in statement.reason
    assert rehearse(sql, rows=0).statements[0].verdict == "not_tested"


@pytest.mark.on("postgres", "mariadb")
def test_a_statement_that_fails_only_on_generated_rows_says_so(rehearse, timeout):
    cell = rehearse(f"{timeout} ALTER TABLE t ADD CHECK (c > 5000); ALTER TABLE parent ADD d int;")
    assert [each.verdict for each in cell.statements] == ["ok", "not_tested", "ok"]
    assert "only on the generated rows of t" in cell.statements[1].problems[-1].message
    assert rehearse("INSERT INTO parent VALUES (1, 'seed');").exit_code == 0
    real = "INSERT INTO t (id, c, required) VALUES (1, 1, 1);"
    failed = rehearse("ALTER TABLE t ADD CHECK (c > 5000);", more=real).statements[0]
    assert (failed.verdict, failed.reason) == ("failed", None)


def test_rows_for_a_check_that_allows_exactly_one_of_several_columns(rehearse):
    more = """
    CREATE TABLE remark (
        id INT PRIMARY KEY, on_t INT, on_parent INT, c INT,
        FOREIGN KEY (on_t) REFERENCES t (id), FOREIGN KEY (on_parent) REFERENCES parent (id),
        CHECK ((on_t IS NULL) <> (on_parent IS NULL))
    );
    """
    assert rehearse("UPDATE remark SET c = 0", more=more).statements[0].verdict == "hazard"
