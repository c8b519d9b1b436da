"""Which statements a server refuses inside a transaction, and which turn autocommit off."""

import pytest

from lockprobe.model.names import EngineName
from lockprobe.sql.statement import Statement

SETUP = """
setup:
  - CREATE TABLE t (a INT PRIMARY KEY, vacuum INT)
  - CREATE INDEX i ON t (vacuum)
  - CREATE TABLE whole (a INT) PARTITION BY LIST (a)
  - CREATE TABLE part PARTITION OF whole FOR VALUES IN (1)
  - CREATE MATERIALIZED VIEW v AS SELECT a FROM t
  - CREATE UNIQUE INDEX ON v (a)
"""
REFUSED = [
    "VACUUM",
    "vacuum (analyze) t",
    "DISCARD ALL",
    "ALTER SYSTEM RESET work_mem",
    "CREATE DATABASE other",
    "DROP DATABASE IF EXISTS other",
    "ALTER DATABASE other SET TABLESPACE pg_default",
    "CREATE TABLESPACE other LOCATION ''",
    "DROP TABLESPACE IF EXISTS other",
    "COMMIT PREPARED 'x'",
    "ROLLBACK PREPARED 'x'",
    "CLUSTER",
    "CLUSTER VERBOSE",
    "REINDEX SCHEMA public",
    "REINDEX (VERBOSE) SCHEMA public",
    "REINDEX DATABASE other",
    "REINDEX SYSTEM other",
    "REINDEX TABLE CONCURRENTLY t",
    "REINDEX (CONCURRENTLY) INDEX i",
    "CREATE INDEX CONCURRENTLY ON t (a)",
    "CREATE UNIQUE INDEX CONCURRENTLY j ON t (a)",
    "DROP INDEX CONCURRENTLY IF EXISTS i",
    "ALTER TABLE whole DETACH PARTITION part CONCURRENTLY",
]
ALLOWED = [
    "ANALYZE t",
    "DISCARD PLANS",
    "CLUSTER t USING i",
    "REINDEX TABLE t",
    "REINDEX (VERBOSE) INDEX i",
    "CREATE INDEX ON t (vacuum)",
    "REFRESH MATERIALIZED VIEW CONCURRENTLY v",
    "ALTER TABLE whole DETACH PARTITION part",
    "CREATE PROCEDURE p() LANGUAGE sql BEGIN ATOMIC SELECT 1 AS concurrently; END",
    "SELECT 'VACUUM'",
]
# The first major version that has the syntax, where that is not every one.
SINCE = {"REINDEX TABLE CONC": 12, "REINDEX (CONC": 14, "part CONC": 14, "ATOMIC": 14}


@pytest.mark.parametrize("sql", [*REFUSED, *ALLOWED])
def test_what_stands_alone(sql):
    assert Statement(sql, EngineName.POSTGRES).stands_alone == (sql in REFUSED)


@pytest.mark.on("postgres")
def test_the_server_refuses_just_those(lab):
    major = int(lab.server.version.split(".")[0])
    known = [
        sql
        for sql in (*REFUSED, *ALLOWED)
        if all(major >= first for text, first in SINCE.items() if text in sql)
    ]
    steps = "".join(f"  - a: BEGIN\n  - a: {sql}\n  - a: ROLLBACK\n" for sql in known)
    ran = lab.steps(f"{SETUP}steps:\n{steps}").values()
    errors = {step.sql: step.error.code for step in ran if step.error}
    assert errors == {sql: "25001" for sql in known if sql in REFUSED}


def test_where_ddl_commits_nothing_is_refused():
    statement = Statement("DROP DATABASE other", EngineName.MARIADB)
    assert statement.commits_first
    assert not statement.stands_alone


@pytest.mark.parametrize(
    ("sql", "value"),
    [
        ("SET autocommit=0", False),
        ("set @@session.autocommit = 'OFF'", False),
        ("SET @@autocommit := false, sql_mode = ''", False),
        ("SET NAMES utf8mb4, autocommit = ON", True),
        ("SET SESSION autocommit = 1", True),
        ("SET GLOBAL autocommit = 0", None),
        ("SET @autocommit = 0", None),
        ("UPDATE t SET autocommit = 0", None),
    ],
)
def test_autocommit(sql, value):
    assert Statement(sql, EngineName.MYSQL).autocommit is value
