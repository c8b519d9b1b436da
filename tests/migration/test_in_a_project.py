"""One folder and one line: the history as the schema, settings, sizes, and a report that is short."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from lockprobe import api
from lockprobe.jobs.migration.estimates import extrapolate
from lockprobe.jobs.migration.inputs import find_inputs
from lockprobe.jobs.migration.options import Options
from lockprobe.jobs.migration.sizes import find_sizes
from lockprobe.model.errors import InputError
from lockprobe.model.migration import (
    Concern,
    MigrationCell,
    MigrationProblem,
    MigrationResult,
    StatementResult,
)
from lockprobe.model.names import EngineName
from lockprobe.model.results import Server
from lockprobe.model.scenario import Location
from lockprobe.report.migration import migration_findings, migration_report
from lockprobe.report.terminal import Terminal
from tests.support import cli, is_innodb

HISTORY = {
    "0001_users.up.sql": "CREATE TABLE users (id int PRIMARY KEY, c int); INSERT INTO users VALUES (1, 1);",
    "0001_users.down.sql": "DROP TABLE users;",
    "0002_notes.up.sql": "CREATE ROLE nobody_here; CREATE TABLE notes (id int PRIMARY KEY, c int);",
}


def git(*words):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    subprocess.run(["git", *identity, *words], check=True, capture_output=True)


def commit_all():
    git("init")
    git("add", ".")
    git("commit", "--no-gpg-sign", "-m", "deployed")


def pending(**options):
    inputs, notes = find_inputs(Options(["db"], **options))
    return [file.name for file in inputs.pending], notes


@pytest.mark.parametrize("name", ["0001_users", "0001_users.up.sql", "0001", "1", "db/0001_users.up.sql"])  # fmt: skip
def test_after_takes_a_name_a_version_or_a_path(project, name):
    project(HISTORY)
    assert pending(after=name) == (["0002_notes"], [])


def test_since_goes_by_what_the_ref_has_and_not_by_order(project):
    project({"V2__b.sql": "", "V3__c.sql": "", "R__same.sql": "", "R__edited.sql": ""})
    commit_all()
    project({"V1__late.sql": "", "V3__c.sql": "SELECT 1;", "R__edited.sql": "SELECT 1;"})
    names, (note,) = pending(since="HEAD")
    assert names == ["V1__late", "R__edited"]
    assert note.startswith("Edited since HEAD, but not rehearsed")
    assert "V3__c" in note
    for ref in ("origin/main", "--help"):
        with pytest.raises(InputError, match="git cannot find this"):
            pending(since=ref)


def test_a_folder_that_has_moved_is_no_pass(project):
    project({})
    commit_all()
    project(HISTORY)
    with pytest.raises(InputError, match="None of the migrations is applied"):
        pending(since="HEAD")


def test_nothing_pending_is_green_and_needs_no_server(project, tmp_path):
    project(HISTORY)
    commit_all()
    done = cli("migration", "db", "--since", "HEAD", "--db", "postgres:10", cwd=tmp_path)
    assert (done.returncode, done.stdout.strip()) == (0, "No migration is pending.")


@pytest.mark.on("postgres", "mariadb")
def test_the_history_is_the_schema_and_its_seeds_do_not_stand_for_the_rows(project, migrate):
    backfill = "UPDATE users SET c = 0 WHERE id > 1;"
    project(HISTORY | {"0003_fill.up.sql": backfill})
    for result in (migrate(schema=(), after="2"), migrate("db/0003_fill.up.sql", schema="db")):
        assert [each.verdict for each in result.cells[0].statements] == ["hazard"]
    Path("rows.sql").write_text("INSERT INTO users VALUES (0, 0);")
    (statement,) = migrate(schema="rows.sql", after="2").cells[0].statements
    assert statement.verdict != "ok"
    assert "users" not in " ".join(migrate(schema="rows.sql", after="2").cells[0].notes)


@pytest.mark.on("postgres")
def test_the_whole_command_can_stand_in_pyproject(project, target, tmp_path):
    two = "ALTER TABLE users ADD d int;\nALTER TABLE notes ADD d int;"
    project(HISTORY | {"0003_add.up.sql": two})
    settings = "[tool.lockprobe]\nmigrations = 'db'\nafter = '0002'\n"
    Path("pyproject.toml").write_text(settings)
    done = cli("migration", "--db", target, "--output", "r.json", cwd=tmp_path / "db")
    assert (done.returncode, done.stdout.count("SET lock_timeout = '2s';")) == (1, 1), done.stderr
    (cell,) = json.loads(Path("db/r.json").read_text())["cells"]
    assert cell["findings"] == [{"concern": "queue", "file": "0003_add.up.sql", "lines": [1, 2]}]


@pytest.mark.on("postgres", "mariadb")
def test_a_declared_lock_timeout_counts_like_the_files_own(project, migrate):
    project({"1.sql": "ALTER TABLE t ADD d int;"})
    Path("pyproject.toml").write_text("[tool.lockprobe]\nlock-timeout = '5s'")
    assert migrate().cells[0].statements[0].timeout.seconds == 5
    assert not migrate(lock_timeout="10min")


@pytest.mark.parametrize("setting", ["rows = '5'", "since = 3", "schema = [1]", "lock-timeout = true"])  # fmt: skip
def test_a_setting_of_the_wrong_type(project, setting):
    project(HISTORY)
    Path("pyproject.toml").write_text(f"[tool.lockprobe]\n{setting}")
    with pytest.raises(InputError, match=f"{setting.split()[0]} must be"):
        api.migration("db")


@pytest.mark.parametrize(
    "text",
    [
        "orders,1200000\nbilling.plans,4\n",
        '\ufefftable;rows\r\n"orders";"1,200,000"\r\nbilling.plans;4\r\n;\r\n',
        "# from the replica\npublic.orders: 1_200_000\nbilling.plans = 4\nfresh -1",
        " relname | n_live_tup\n---------+----\n orders  | 1.2e+06\n billing.plans | 4\n(2 rows)\n",
    ],
)
def test_a_file_of_sizes(tmp_path, text):
    (tmp_path / "sizes").write_text(text, encoding="utf-8")
    assert find_sizes(tmp_path / "sizes").rows == {"orders": 1200000, "billing.plans": 4}


@pytest.mark.parametrize("text", ["orders,1.200", "orders,1,5", "orders 2M", "a,1\na,2", "a,1\nb,", ""])  # fmt: skip
def test_a_count_that_could_be_misread_is_refused(tmp_path, text):
    (tmp_path / "sizes").write_text(text)
    with pytest.raises(InputError, match="sizes"):
        find_sizes(tmp_path / "sizes")


@pytest.mark.on("postgres", "mariadb")
def test_work_on_a_small_table_passes_and_the_rest_is_ranked(project, migrate):
    project(
        {"1.sql": "UPDATE parent SET name = '';\nUPDATE keyless SET c = 0;\nUPDATE t SET c = 0;"}
    )
    Path("sizes.csv").write_text("parent,40\nkeyless,50000\nt,90000000")
    result = migrate(sizes="sizes.csv")
    statements = result.cells[0].statements
    assert [(each.verdict, each.rows) for each in statements] == [
        ("ok", 40),
        ("hazard", 50000),
        ("hazard", 90000000),
    ]
    assert [each.place for each in migration_findings(result)] == ["db/1.sql:3", "db/1.sql:2"]
    assert statements[0].estimate is None


@pytest.mark.on("postgres", "mariadb")
def test_a_small_table_does_not_hide_a_cascade_into_a_large_one(project, migrate):
    project({"1.sql": "DELETE FROM kind WHERE c > 0;"})
    Path("more.sql").write_text("""
        CREATE TABLE kind (id int PRIMARY KEY, c int);
        CREATE TABLE item (id int PRIMARY KEY, FOREIGN KEY (id) REFERENCES kind (id) ON DELETE CASCADE);
    """)
    Path("sizes.csv").write_text("kind,4\nitem,900000")
    (delete,) = migrate(schema="more.sql", sizes="sizes.csv").cells[0].statements
    assert (delete.verdict, delete.rows) == ("hazard", 900004)


def test_an_estimate_follows_the_line_through_two_timings():
    assert extrapolate((2000, 0.03), (20000, 0.21), 5_000_000) == 50
    assert extrapolate((2000, 0.3), (20000, 0.2), 5_000_000) is None
    assert extrapolate((100, 0.1), (100, 0.2), 5_000_000) is None


def test_sizes_from_a_servers_statistics(outside):
    values = ", ".join(f"({n})" for n in range(40))
    analyze = "ANALYZE TABLE" if is_innodb(outside.engine) else "ANALYZE"
    filling = (f"INSERT INTO counted VALUES {values}", f"{analyze} counted")
    url = re.sub(r"/(postgres)?\?", "/sized?", outside.url())
    outside.query("CREATE DATABASE sized")
    try:
        outside.query("CREATE TABLE counted (id int PRIMARY KEY)", *filling, database="sized")
        # PostgreSQL may count the INSERT once more, when the session reports it.
        assert find_sizes(url).rows in ({"counted": 40}, {"counted": 80})
    finally:
        outside.query(f"DROP DATABASE sized{'' if is_innodb(outside.engine) else ' WITH (FORCE)'}")


def test_a_long_run_fits_two_screens_and_loses_no_finding():
    concerns = list(Concern)
    statements = tuple(
        StatementResult(
            f"ALTER TABLE t{n} ADD c int",
            Location(f"db/{n // 4:04}_change/migration.sql", n % 4 + 1),
            scanned=(f"t{n}",),
            problems=(MigrationProblem(concerns[n % 5], "Something is wrong."),),
        )
        for n in range(200)
    )
    result = MigrationResult((MigrationCell(Server(EngineName.POSTGRES, "16.1", ""), statements),))
    short = Terminal(100).render(migration_report(result))
    assert len(short.splitlines()) < 100
    assert "0003_change" in short
    assert "Not listed: " in short
    assert len(list(migration_findings(result))) == 200
    assert "db/0049_change/migration.sql:4" in Terminal(100).render(migration_report(result, verbose=True))  # fmt: skip
