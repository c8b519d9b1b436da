"""What is read from a statement's text."""

import subprocess
import sys

import pytest

from lockprobe.model.names import EngineName, Isolation
from lockprobe.sql.lexer import scan
from lockprobe.sql.shorten import shorten
from lockprobe.sql.statement import Statement, main_statement, split

POSTGRES, MYSQL = EngineName.POSTGRES, EngineName.MYSQL


@pytest.mark.parametrize(
    ("engine", "sql", "expected"),
    [
        (POSTGRES, r"a 'it''s; \' b", "A ? B"),
        (POSTGRES, r"a E'\'; x' b", "A ? B"),
        (POSTGRES, "a $f$ $$ ; $$ $f$ $1 x$y$", "A ? $1 X$Y$"),
        (POSTGRES, 'a "b""; c" d', "A ? D"),
        (POSTGRES, "a /* b /* c */ d */ e --f\ng # h", "A E G # H"),
        (POSTGRES, "a /*! b */ c::int <= 1.5e-3", "A C :: INT <= 1.5E-3"),
        (MYSQL, r"""a 'b\'; c' "d\"" `e\` f""", "A ? ? ? F"),
        (MYSQL, "a /* b /* c */ d # e\n1--1 -- f", "A D 1 - - 1"),
        (MYSQL, "a /*!50003 b '*/' */ c /*+ d */ /*M!999999\\- e */", "A B ? C"),
        (MYSQL, "@@x x'ff' 0xff größe END$$", "@@ X ? 0XFF GRÖSSE END$$"),
    ],
)
def test_words(engine, sql, expected):
    words, readable = scan(sql, engine.traits.syntax)
    assert (" ".join(word.text for word in words), readable) == (expected, True)
    assert all(sql[word.start : word.end] == word.spelling for word in words)


@pytest.mark.parametrize("tail", ["'b", '"b', r"E'b\'", "$x$ b $y$", "/* b /* c */", "'b''"])
def test_reading_stops_at_a_quote_that_is_never_closed(tail):
    words, readable = scan(f"a; {tail}", POSTGRES.traits.syntax)
    assert ([word.text for word in words], readable) == (["A", ";"], False)
    assert [each.sql for each in split(f"a; {tail}", POSTGRES)] == [f"a; {tail}"]


@pytest.mark.parametrize(
    ("sql", "begins", "ends"),
    [
        ("begin", True, False),
        ("/* c */ START TRANSACTION READ ONLY", True, False),
        ("XA START 'x'", True, False),
        ("BEGIN NOT ATOMIC SELECT 1; END", False, False),
        ("START REPLICA", False, False),
        ("END", False, True),
        ("abort work", False, True),
        ("PREPARE TRANSACTION 'x'", False, True),
        ("ROLLBACK TO SAVEPOINT s", False, False),
        ("UPDATE t SET started_at = 'begin'", False, False),
    ],
)
def test_what_begins_and_ends_a_transaction(sql, begins, ends):
    statement = Statement(sql, MYSQL)
    assert (statement.begins, statement.ends) == (begins, ends)


@pytest.mark.parametrize(
    ("sql", "verb"),
    [
        ("ROLLBACK; UPDATE t SET v = 1", "UPDATE"),
        ("END; BEGIN; (SELECT 1); COMMIT", "SELECT"),
        ("COMMIT; BEGIN", "COMMIT"),
        ("SET STATEMENT lock_wait_timeout = 1 FOR DELETE FROM t", "DELETE"),
        ("-- nothing", ""),
    ],
)
def test_a_step_is_named_after_its_work(sql, verb):
    assert main_statement(sql, MYSQL).verb == verb


def test_the_level_that_a_statement_chooses():
    sql = """BEGIN ISOLATION LEVEL repeatable
        read; SET transaction_isolation = 'serializable'; SELECT 'read committed'"""
    levels = [each.level for each in split(sql, POSTGRES)]
    assert levels == [Isolation.REPEATABLE_READ, Isolation.SERIALIZABLE, None]


def test_the_tables_that_a_statement_writes():
    sql = 'INSERT INTO app."Log" SELECT * FROM t ON CONFLICT (id) DO UPDATE SET n = 1'
    written = set(Statement(sql, POSTGRES).writes())
    assert written >= {("INSERT", "log"), ("UPDATE", "log")}
    assert "t" not in dict(written).values()


def test_fingerprints_differ_by_names_and_not_by_values():
    def fingerprint(rest):
        return Statement(f"SELECT * FROM {rest}", POSTGRES).fingerprint

    assert fingerprint("t WHERE id IN (1, -2)") == fingerprint("T /* c */ where id in ($1)")
    assert fingerprint('"t" WHERE id = 1') != fingerprint('"u" WHERE id = 1')


COLUMNS = ", ".join(f'"jobs"."column_{number}"' for number in range(20))
BARE_COLUMNS = COLUMNS.replace('"jobs".', "")


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT a,\n  b FROM t", "SELECT a, b FROM t"),
        (
            f'SELECT {COLUMNS} FROM "jobs" WHERE "jobs"."id" = 1 FOR UPDATE',
            'SELECT ... FROM "jobs" WHERE "jobs"."id" = 1 FOR UPDATE',
        ),
        (
            f"BEGIN; SELECT {COLUMNS} FROM jobs WHERE jobs.state = 'new' AND jobs.queue = 'mail'"
            " LOCK IN SHARE MODE".replace('"', "`"),
            "BEGIN; SELECT ... FROM jobs WHERE state = 'new' AND queue = 'mail' LOCK IN SHARE MODE",
        ),
        (
            f"INSERT INTO jobs ({BARE_COLUMNS}) VALUES (1, 2) RETURNING {COLUMNS}",
            "INSERT INTO jobs (...) VALUES (1, 2) RETURNING ...",
        ),
        (
            f"UPDATE jobs SET ({BARE_COLUMNS}) = (SELECT * FROM old) WHERE id = 7",
            "UPDATE jobs SET ... WHERE id = 7",
        ),
        (
            f"SELECT {COLUMNS} FROM jobs WHERE id IN ({'1, ' * 99}1) FOR UPDATE SKIP LOCKED",
            "SELECT ... FROM jobs WHERE id IN (1, 1, 1, 1, 1, 1, 1, 1, 1, 1,"
            " ... FOR UPDATE SKIP LOCKED",
        ),
        (f"SELECT '{'x' * 200}", f"SELECT '{'x' * 47} ... {'x' * 30}"),
    ],
)
def test_shortening_keeps_what_decides_the_locks(sql, expected):
    assert shorten(sql, 90) == expected


def test_reading_sql_loads_no_parser():
    code = """
import sys
from lockprobe.model.names import EngineName
from lockprobe.sql.statement import split
import lockprobe.matrix.cells, lockprobe.report.run

assert len(split("BEGIN; SELECT 1", EngineName.POSTGRES)) == 2
assert "sqlglot" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
