import pytest

from lockprobe import api
from tests.support import is_innodb

# Schema-only, as most dumps are, and the same on every engine.
SHOP = """
CREATE TABLE parent (id INT PRIMARY KEY, name VARCHAR(20));
CREATE TABLE t (
    id INT PRIMARY KEY, c INT, note VARCHAR(20), required INT NOT NULL, parent_id INT,
    CONSTRAINT t_parent FOREIGN KEY (parent_id) REFERENCES parent (id)
);
CREATE INDEX t_required ON t (required);
CREATE TABLE keyless (id INT NOT NULL, c INT);
"""


@pytest.fixture
def rehearse(lab, tmp_path, monkeypatch):
    """Runs a migration on SHOP, or on a schema of its own, and returns the one cell."""
    monkeypatch.chdir(tmp_path)

    def run(*ups, schema=SHOP, more="", workload=None, **options):
        names = ["up.sql"] if len(ups) == 1 else [f"{n}.sql" for n in range(1, len(ups) + 1)]
        files = {**dict(zip(names, ups, strict=True)), "schema.sql": schema + more}
        for name, text in (files | {"app.sql": workload or ""}).items():
            (tmp_path / name).write_text(text, encoding="utf-8")
        options.setdefault("db", lab.databases)
        result = api.migration(
            *names, schema="schema.sql", workload="app.sql" if workload else (), **options
        )
        return result.cells[0]

    return run


@pytest.fixture
def timeout(lab):
    """The statement that bounds a wait for a table."""
    return "SET lock_wait_timeout = 2;" if is_innodb(lab.engine) else "SET lock_timeout = '2s';"


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Writes files into db/, beside SHOP as schema.sql."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "schema.sql").write_text(SHOP)

    def write(files):
        for name, text in files.items():
            path = tmp_path / "db" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")

    return write


@pytest.fixture
def migrate(lab):
    """Rehearses the project's migrations."""

    def run(what="db", **options):
        return api.migration(what, **{"schema": "schema.sql", "db": lab.databases, **options})

    return run
