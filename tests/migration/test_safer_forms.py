"""Safer forms are written for the statement at hand, and offered only if they pass here."""

import pytest

from lockprobe.engines.innodb import safer_forms as innodb
from lockprobe.engines.postgres import safer_forms as postgres

MORE = """
CREATE MATERIALIZED VIEW v AS SELECT generate_series(1, 9) AS id;
CREATE UNIQUE INDEX ON v (id);
CREATE TABLE whole (LIKE t) PARTITION BY RANGE (id);
CREATE TABLE "Token" (id uuid PRIMARY KEY, c int);
"""
# The statement, the form's id, and what to write instead. Each table is one migration.
POSTGRES = [
    ("create unique index i on t (c)", "index-concurrently", "create unique index CONCURRENTLY i on t (c)"),
    ("REINDEX TABLE t", "reindex-concurrently", "REINDEX TABLE CONCURRENTLY t"),
    ("ALTER TABLE t ADD UNIQUE (note, c)", "unique-using-index", "CREATE UNIQUE INDEX CONCURRENTLY t_note_key ON t (note, c); ALTER TABLE t ADD CONSTRAINT t_note_key UNIQUE USING INDEX t_note_key"),
    ("ALTER TABLE t ADD FOREIGN KEY (c) REFERENCES parent", "foreign-key-not-valid", "ALTER TABLE t ADD CONSTRAINT t_c_fkey FOREIGN KEY (c) REFERENCES parent NOT VALID; ALTER TABLE t VALIDATE CONSTRAINT t_c_fkey"),
    ('ALTER TABLE "Token" ADD d int, ADD CONSTRAINT "K" CHECK (c > 0)', "check-not-valid", 'ALTER TABLE "Token" ADD d int; ALTER TABLE "Token" ADD CONSTRAINT "K" CHECK (c > 0) NOT VALID; ALTER TABLE "Token" VALIDATE CONSTRAINT "K"'),
    ("ALTER TABLE t ALTER c SET NOT NULL", "not-null-by-check", "ALTER TABLE t ADD CONSTRAINT t_c_filled CHECK (c IS NOT NULL) NOT VALID; ALTER TABLE t VALIDATE CONSTRAINT t_c_filled; ALTER TABLE t ALTER c SET NOT NULL; ALTER TABLE t DROP CONSTRAINT t_c_filled"),
    ("ALTER TABLE parent ADD d float8 DEFAULT random()", "default-afterwards", "ALTER TABLE parent ADD d float8; ALTER TABLE parent ALTER d SET DEFAULT random(); UPDATE parent SET d = DEFAULT WHERE id BETWEEN 1 AND 1000 AND d IS NULL"),
    ("ALTER TABLE keyless ALTER c TYPE bigint", "new-column", ""),
    ("VACUUM FULL t", "plain-vacuum", "VACUUM t"),
    ("REFRESH MATERIALIZED VIEW v", "refresh-concurrently", "REFRESH MATERIALIZED VIEW CONCURRENTLY v"),
    ("UPDATE t SET required = 0 WHERE c > 0 OR c < 0", "batches", "UPDATE t SET required = 0 WHERE id BETWEEN 1 AND 1000 AND (c > 0 OR c < 0)"),
    ('UPDATE "Token" SET c = 1', "batches", 'UPDATE "Token" SET c = 1 WHERE id IN (SELECT id FROM public."Token" ORDER BY id LIMIT 1000)'),
    ("ALTER TABLE whole ATTACH PARTITION t FOR VALUES FROM (0) TO (1000)", "attach-after-check", ""),
]  # fmt: skip
INNODB = [
    ("ALTER TABLE t ADD d int, ALGORITHM=COPY", "ask-for-online", "ALTER TABLE t ADD d int, ALGORITHM=INPLACE"),
    ("ALTER TABLE t ADD FOREIGN KEY (c) REFERENCES parent (id)", "foreign-key-unchecked", "SET SESSION foreign_key_checks = 0; ALTER TABLE t ADD FOREIGN KEY (c) REFERENCES parent (id); SET SESSION foreign_key_checks = 1"),
    ("ALTER TABLE t MODIFY required bigint", "new-instant-column", ""),
    ("ALTER TABLE t ADD e int AS (id + 1) STORED", "virtual-column", "ALTER TABLE t ADD e int AS (id + 1) VIRTUAL"),
    ("CREATE TABLE t_copy AS SELECT * FROM t", "copy-in-batches", ""),
    ("UPDATE t SET d = 0", "batches", "UPDATE t SET d = 0 WHERE `id` BETWEEN 1 AND 1000"),
    ("ALTER TABLE pair DROP PRIMARY KEY", "primary-key-at-once", ""),
    ("ALTER TABLE whole EXCHANGE PARTITION p WITH TABLE keyless", "without-validation", ""),
]  # fmt: skip


def test_every_form_has_a_statement_that_calls_for_it():
    assert {rule.id for rule in postgres.RULES} == {row[1] for row in POSTGRES}
    assert {rule.id for rule in innodb.RULES} == {row[1] for row in INNODB}


def offered(cell):
    return [
        (each.sql, form.id, "; ".join(form.example))
        for each in cell.statements
        for problem in each.problems
        for form in problem.safer
    ]


@pytest.mark.on("postgres")
def test_postgres_forms(rehearse):
    cell = rehearse(";\n".join(row[0] for row in POSTGRES), more=MORE, lock_timeout=2)
    assert offered(cell) == POSTGRES


@pytest.mark.on("mysql", "mariadb")
def test_innodb_forms(rehearse):
    more = "CREATE TABLE whole (id INT NOT NULL, c INT) PARTITION BY RANGE (id) (PARTITION p VALUES LESS THAN MAXVALUE);"
    more += "CREATE TABLE pair (id INT PRIMARY KEY, c INT NOT NULL);"
    cell = rehearse(";\n".join(row[0] for row in INNODB), more=more, lock_timeout=2)
    # From 11.2, MariaDB lets writes go on while it copies a table.
    version = tuple(map(int, cell.server.version.split(".")[:2]))
    is_online = cell.server.engine == "mariadb" and version >= (11, 2)
    copies = ("ask-for-online", "new-instant-column", "virtual-column") if is_online else ()
    assert offered(cell) == [row for row in INNODB if row[1] not in copies]


@pytest.mark.on("postgres")
def test_a_form_that_fails_or_is_no_safer_is_withdrawn_and_the_next_is_still_tried(rehearse):
    more = """
    CREATE TABLE whole (id int) PARTITION BY RANGE (id);
    CREATE TABLE part PARTITION OF whole DEFAULT;
    """
    sql = """
    CREATE INDEX ON whole (id);
    UPDATE t SET c = (SELECT sum(c) FROM keyless);
    CREATE INDEX ON t (c);
    """
    cell = rehearse(sql, more=more, lock_timeout=2, transaction="file")
    assert [[form.example for form in each.problems[0].safer][-1] for each in cell.statements] == [
        (),
        (),
        ("CREATE INDEX CONCURRENTLY ON t (c)",),
    ]


def test_the_line_that_is_offered_mends_the_queue(rehearse):
    sql = "ALTER TABLE t ADD COLUMN d int"
    ((_, _, line),) = offered(rehearse(sql))
    assert rehearse(f"{line}; {sql}").exit_code == 0
