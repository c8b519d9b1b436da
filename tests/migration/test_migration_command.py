"""The command, on what Alembic 1.20 and Django 5.2 print for two small models."""

import json
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

from lockprobe import api
from tests.support import cli, is_innodb

TOOLS = Path(__file__).parent / "tools"


def printed_by(tool, lab):
    family = "innodb" if is_innodb(lab.engine) else "postgres"
    schema, up = (TOOLS / f"{tool}-{number}.{family}.sql" for number in (1, 2))
    (cell,) = api.migration(up, schema=schema, db=lab.databases).cells
    return [
        (" ".join(each.sql.split()[:2]), [str(problem.concern) for problem in each.problems])
        for each in cell.statements
        if each.verdict != "ok"
    ]


@pytest.mark.on("postgres", "mariadb")
def test_alembic(lab):
    index = [("CREATE INDEX", ["queue"])] if is_innodb(lab.engine) else []
    expected = [("ALTER TABLE", ["queue"]), ("UPDATE orders", ["scan"]), *index]
    assert printed_by("alembic", lab) == expected


@pytest.mark.on("postgres", "mariadb")
def test_django(lab):
    queue, run_python = ("ALTER TABLE", ["queue"]), ("-- THIS", ["untested"])
    expected = [queue, queue, run_python, ("CREATE INDEX", ["scan"])]
    if is_innodb(lab.engine):
        expected = [queue, queue, ("ALTER TABLE", ["rewrite", "queue"]), run_python]
    assert printed_by("django", lab) == expected


@pytest.mark.on("postgres")
def test_every_format_and_the_choice_of_database(target, tmp_path):
    (tmp_path / "schema.sql").write_text("CREATE TABLE t (id bigserial PRIMARY KEY, c int);")
    (tmp_path / "up.sql").write_text("SELECT 1;\nCREATE INDEX ON t (c);")
    (tmp_path / "app.sql").write_text("-- name: <b>add</b>\nINSERT INTO t (c) VALUES (1);")
    outputs = [word for name in ("r.json", "r.xml", "r.md") for word in ("--output", name)]
    arguments = ("up.sql", "--schema", "schema.sql", "--workload", "app.sql", *outputs)
    done = cli("migration", *arguments, cwd=tmp_path, GITHUB_ACTIONS="true")

    assert done.returncode == 1, done.stderr
    assert "CREATE INDEX CONCURRENTLY ON t (c);" in done.stdout
    assert "::error file=up.sql,line=2" in done.stdout
    document = json.loads((tmp_path / "r.json").read_text())
    (cell,) = document["cells"]
    index = cell["statements"][1]
    assert (document["format"], document["passed"], cell["engine"]) == (1, False, "postgres")
    assert "another dialect" in document["notes"][0]
    assert index["blocks"] == index["queues"] == ["<b>add</b>"]
    assert (index["rewrites"], index["scans"]) == (False, True)
    suites = ElementTree.parse(tmp_path / "r.xml").getroot()
    assert [suites.get(count) for count in ("tests", "failures", "errors")] == ["2", "1", "0"]
    assert "&lt;b&gt;add" in (tmp_path / "r.md").read_text()


@pytest.mark.on("postgres")
def test_the_manuals_example(target, tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "migration.md").read_text()
    for text, name in re.findall(r"```sql\n(-- (\w+\.sql)\n.*?)```", page, re.S):
        (tmp_path / name).write_text(text)
    command, output = re.search(r"```sh\n(.*?)```\s+```text\n(.*?)```", page, re.S).groups()
    assert output in cli(*command.split()[1:], cwd=tmp_path, COLUMNS="100").stdout
