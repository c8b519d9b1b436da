"""Each tool's folder is read, ordered and sent as that tool does it."""

import pytest

from lockprobe.jobs.migration.inputs import find_inputs
from lockprobe.jobs.migration.options import Options
from lockprobe.jobs.migration.plan import Plan
from lockprobe.model.names import EngineName

ONE, TWO = "SELECT 1;", "SELECT 1; SELECT 2;"
CONCURRENTLY = "CREATE INDEX CONCURRENTLY ON t (c);"
ADD = "ALTER TABLE t ADD CONSTRAINT k CHECK (c > 0) NOT VALID;\n"
VALIDATE = "ALTER TABLE t VALIDATE CONSTRAINT k;\n"


def plan(engine=EngineName.POSTGRES, **options):
    inputs, _ = find_inputs(Options(["db"], ["schema.sql"], **options))
    return inputs, Plan(inputs, engine)


@pytest.mark.parametrize(
    ("files", "tool", "in_transaction"),
    [
        ({"1_a.sql": f"-- +goose Up\n{ONE}", "2_b.sql": f"-- +goose NO TRANSACTION\n-- +goose Up\n{TWO}"}, "goose", [True, False]),
        ({"1_a.sql": f"-- +migrate Up\n{ONE}", "2_b.sql": f"-- +migrate Up notransaction\n{TWO}"}, "sql-migrate", [True, False]),
        ({"1_a.sql": f"-- migrate:up\n{ONE}\n-- migrate:down\n{ONE}\n-- migrate:up transaction:false\n{ONE}\n-- migrate:up transaction:false\n{TWO}"}, "dbmate", [True, False, True]),
        ({"1_a.up.sql": ONE, "2_b.up.sql": TWO}, "golang-migrate", [False, True]),
        ({"../Cargo.toml": "", "1_a.up.sql": ONE, "2_b.sql": f"-- no-transaction\n{ONE}"}, "sqlx", [True, False]),
        ({"2026-01-02-000000_b/up.sql": ONE, "2026-01-02-000000_b/metadata.toml": "run_in_transaction = false", "20260101000000_a/up.sql": ONE}, "Diesel", [True, False]),
        ({"1_a/migration.sql": TWO, "2_b/migration.sql": ONE, "3_c/migration.sql": ONE + CONCURRENTLY}, "Prisma", [True, False, False]),
        ({"z/V1__a.sql": ONE, "a/V2__b.sql": CONCURRENTLY, "V3__c.sql": TWO, "V3__c.sql.conf": "executeInTransaction=false"}, "Flyway", [True, False, False]),
        ({"1_a.sql": TWO}, "", [False]),
    ],
)  # fmt: skip
def test_what_each_tool_runs_in_a_transaction(project, files, tool, in_transaction):
    project(files)
    inputs, planned = plan()
    assert {file.tool.name for file in inputs.pending} == {tool}
    assert [unit.wrapped or unit.rejoins for unit in planned.units] == in_transaction
    assert not any(unit.wrapped or unit.rejoins for unit in plan(transaction="none")[1].units)


def test_one_message_is_no_transaction_where_ddl_commits(project):
    project({"1_a.up.sql": TWO})
    (unit,) = plan(EngineName.MYSQL)[1].units
    assert (unit.wrapped, unit.rejoins) == (False, False)


def test_one_transaction_for_all_is_broken_only_by_a_file_that_opts_out(project):
    project({"V1__a.sql": ONE, "V2__b.sql": ONE, "V3__c.sql": CONCURRENTLY, "V4__d.sql": ONE})
    units = plan(transaction="all")[1].units
    assert [(len(unit.changes), unit.wrapped) for unit in units] == [
        (2, True),
        (1, False),
        (1, True),
    ]


def test_flyways_order_callbacks_and_baselines(project):
    names = ["a/R__views", "b/V10__c", "c/V9__b", "V1__a", "B1__all", "afterClean", "afterMigrate"]
    project({f"{name}.sql": ONE for name in (*names, "beforeEachMigrate__x", "beforeMigrate")})
    inputs, planned = plan(after="1")
    assert [file.name for file in inputs.applied] == ["B1__all"]
    files = [[each.source.where.file.rpartition("/")[2][:-4] for each in unit.changes] for unit in planned.units]  # fmt: skip
    each = [["beforeEachMigrate__x", name] for name in ("V9__b", "V10__c", "R__views")]
    assert files == [["beforeMigrate"], *each, ["afterMigrate"]]


@pytest.mark.on("postgres")
def test_a_tools_transaction_keeps_a_lock_over_a_scan(project, migrate):
    project({"1_a.up.sql": ADD + VALIDATE})
    result = migrate(lock_timeout=2)
    assert [each.verdict for each in result.cells[0].statements] == ["ok", "hazard"]
    assert "Assumed golang-migrate" in result.notes[0]
    assert migrate(lock_timeout=2, transaction="none")


@pytest.mark.on("postgres")
def test_what_follows_a_commit_in_one_message_is_a_transaction_again(project, migrate):
    project({"1_a.up.sql": f"BEGIN; SELECT 1; COMMIT; {ADD} {VALIDATE}"})
    assert migrate(lock_timeout=2).cells[0].statements[-1].verdict == "hazard"


@pytest.mark.on("postgres", "mariadb")
@pytest.mark.parametrize("event", ["beforeEachMigrate", "afterConnect", "beforeMigrate"])
def test_a_callbacks_timeout_counts_if_it_has_the_migrations_connection(
    project, migrate, timeout, event
):
    files = {f"V{n}__add.sql": f"ALTER TABLE t ADD COLUMN d{n} int;" for n in (1, 2)}
    project(files | {f"{event}.sql": timeout, "afterClean.sql": "DROP TABLE t;"})
    assert bool(migrate()) == (event != "beforeMigrate")


@pytest.mark.on("postgres")
def test_a_migration_in_the_tools_own_language_is_not_tested(project, migrate):
    project({"1_a.sql": f"-- +goose Up\n{ONE}", "2_b.go": "package migrations"})
    assert [each.verdict for each in migrate().cells[0].statements] == ["ok", "not_tested"]
