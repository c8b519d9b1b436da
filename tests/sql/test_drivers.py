"""Which of a driver's statements are housekeeping, and which have a step's text."""

import pytest

from lockprobe.model.names import EngineName
from lockprobe.sql.drivers import has_text, is_housekeeping, landmarks, runs_text
from lockprobe.sql.statement import Statement

PG, MY = EngineName.POSTGRES, EngineName.MYSQL


@pytest.mark.parametrize(
    ("engine", "sql"),
    [
        (PG, "SELECT 1"),
        (PG, "select pg_catalog.version()"),
        (PG, "SELECT set_config('TimeZone', 'UTC', false)"),
        (PG, "SELECT t.oid FROM pg_catalog.pg_type t JOIN pg_range r ON t.oid = r.rngtypid"),
        (PG, "SET client_min_messages TO warning"),
        (MY, "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED"),
        (MY, "SET @@SESSION.sql_mode = CONCAT(@@sql_mode, ',STRICT_ALL_TABLES')"),
        (MY, "SELECT VERSION(), @@sql_mode, CONVERT_TZ('2001-01-01', 'UTC', 'UTC') IS NOT NULL"),
        (MY, "SELECT column_name FROM information_schema.columns"),
        (MY, "SHOW FULL TABLES"),
    ],
)
def test_housekeeping(engine, sql):
    assert is_housekeeping(Statement(sql, engine))


@pytest.mark.parametrize(
    ("engine", "sql"),
    [
        (PG, "SELECT claim_job()"),
        (PG, "SELECT pg_advisory_lock(oid::int) FROM pg_class"),
        (PG, "SELECT count(*) FROM pg_locks"),
        (PG, "SELECT 1 FROM pg_class JOIN jobs ON true"),
        (PG, "SET CONSTRAINTS ALL IMMEDIATE"),
        (PG, "DISCARD ALL"),
        (PG, "LISTEN jobs"),
        (MY, "SELECT claim_job() FROM DUAL"),
        (MY, "SET @id = claim_job()"),
        (MY, "SET @n = (SELECT n FROM jobs)"),
        (MY, "SELECT GET_LOCK('k', 1)"),
        (EngineName.MARIADB, "SELECT NEXT VALUE FOR ids"),
    ],
)
def test_work(engine, sql):
    assert not is_housekeeping(Statement(sql, engine))


@pytest.mark.parametrize(
    ("sql", "text", "has_it"),
    [
        ('update "jobs"\n   SET n = 1', "UPDATE jobs set", True),
        ("UPDATE `jobs_done` SET n = 1", "update jobs", True),
        ("SELECT updated_at FROM jobs", "UPDATE", False),
        ("BEGIN ISOLATION LEVEL READ COMMITTED", "COMMIT", False),
        ("SELECT count(*) FROM jobs", "count(*)", True),
    ],
)
def test_until(sql, text, has_it):
    assert has_text(sql, text) is has_it


def test_to_prepare_is_not_to_run():
    claim = "SELECT id FROM jobs FOR UPDATE"
    assert runs_text(f"PREPARE unused AS SELECT 1; {claim}", "FOR UPDATE", PG)
    assert not runs_text(f"BEGIN; PREPARE claim AS {claim}", "FOR UPDATE", PG)


def test_landmarks_hold_no_value():
    sql = 'SELECT 5 FROM "app"."jobs" WHERE id = 7 FOR UPDATE'
    assert list(landmarks(sql, PG)) == ["FROM app.jobs", "FOR UPDATE", "SELECT"]
