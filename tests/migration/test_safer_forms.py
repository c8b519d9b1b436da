"""Each safer form is suggested for a statement that has the hazard, and is itself free of it."""

import pytest

from lockprobe.diagnosis import safer_forms

MORE = """
CREATE MATERIALIZED VIEW v AS SELECT generate_series(1, 9) AS id;
CREATE TABLE whole (LIKE t) PARTITION BY RANGE (id);
"""
APP = "-- name: write\nUPDATE t SET required = 1 WHERE id = 7;"
POSTGRES = {
    "index-concurrently": "CREATE INDEX ON t (c)",
    "reindex-concurrently": "REINDEX TABLE t",
    "unique-using-index": "ALTER TABLE t ADD UNIQUE (c)",
    "foreign-key-not-valid": "ALTER TABLE t ADD FOREIGN KEY (c) REFERENCES parent",
    "check-not-valid": "ALTER TABLE t ADD CHECK (c > 0)",
    "not-null-by-check": "ALTER TABLE t ALTER c SET NOT NULL",
    "default-afterwards": "ALTER TABLE t ADD d float8 DEFAULT random()",
    "new-column": "ALTER TABLE t ALTER c TYPE bigint",
    "attach-after-check": "ALTER TABLE whole ATTACH PARTITION t FOR VALUES FROM (0) TO (1000)",
    "plain-vacuum": "VACUUM FULL t",
    "refresh-concurrently": "REFRESH MATERIALIZED VIEW v",
    "batches": "UPDATE t SET c = 0",
}
INNODB = {
    "ask-for-online": "ALTER TABLE t ADD COLUMN d int, ALGORITHM=COPY",
    "foreign-key-unchecked": "ALTER TABLE t ADD FOREIGN KEY (c) REFERENCES parent (id)",
    "new-instant-column": "ALTER TABLE t MODIFY c bigint",
    "virtual-column": "ALTER TABLE t ADD COLUMN e int AS (c + 1) STORED",
    "copy-in-batches": "CREATE TABLE t_copy AS SELECT * FROM t",
    "batches": "UPDATE t SET c = 0",
}


def test_every_form_has_a_statement_that_calls_for_it():
    assert [form.id for _, form in safer_forms.POSTGRES] == list(POSTGRES)
    assert [form.id for _, form in safer_forms.INNODB] == list(INNODB)


def suggestion(cell):
    assert cell.exit_code == 1, cell
    (problem,) = cell.statements[-1].problems
    (form,) = problem.safer
    return form


@pytest.mark.on("postgres")
@pytest.mark.parametrize("name", POSTGRES)
def test_postgres_form(rehearse, timeout, name):
    form = suggestion(rehearse(timeout + POSTGRES[name], more=MORE))
    assert form.id == name
    assert rehearse(timeout + ";".join(form.example), more=MORE).exit_code == 0


@pytest.mark.on("mysql", "mariadb")
@pytest.mark.parametrize("name", INNODB)
def test_innodb_form(rehearse, timeout, name):
    form = suggestion(rehearse(timeout + INNODB[name], workload=APP))
    assert form.id == name
    assert rehearse(timeout + ";".join(form.example), workload=APP).exit_code == 0


def test_lock_timeout(rehearse):
    form = suggestion(rehearse("ALTER TABLE t ADD COLUMN d int", workload=APP))
    assert rehearse(";".join(form.example), workload=APP).exit_code == 0
