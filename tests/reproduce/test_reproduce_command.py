"""`explain --reproduce` on logs as drivers leave them, and on those that lack something."""

import json

import pytest

from lockprobe import api
from tests.reproduce.evidence import reproduced
from tests.support import cli

SCHEMA = """
-- PostgreSQL database dump
CREATE TABLE carts (
  id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, token uuid NOT NULL UNIQUE, total int NOT NULL);
CREATE TABLE items (
  id serial PRIMARY KEY, cart bigint NOT NULL REFERENCES carts, added timestamptz NOT NULL);
"""
BY_ID = "UPDATE carts SET total = total + $1 WHERE id = $2"


def log(first, second, context='while updating tuple (0,1) in relation "carts"'):
    return (
        "2026-01-01 00:00:00 UTC [11] ERROR:  deadlock detected\n"
        "2026-01-01 00:00:00 UTC [11] DETAIL:  Process 11 waits for ShareLock on transaction 7;"
        " blocked by process 12.\n"
        "\tProcess 12 waits for ShareLock on transaction 8; blocked by process 11.\n"
        f"\tProcess 11: {first}\n\tProcess 12: {second}\n"
        "2026-01-01 00:00:00 UTC [11] HINT:  See server log for query details.\n"
        f"2026-01-01 00:00:00 UTC [11] CONTEXT:  {context}\n"
    )


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "schema.sql").write_text(SCHEMA)
    (tmp_path / "error.log").write_text(log(BY_ID, BY_ID))
    return tmp_path


def explain(folder, *more):
    return cli("explain", "error.log", "--schema=schema.sql", "--reproduce", *more, cwd=folder)


@pytest.mark.on("postgres")
def test_one_command_gives_the_scenario_and_the_remedies(target, folder):
    result = explain(folder, "--db", target, "--max-time=900", "--output=out.json")
    assert result.returncode == 0, result.stderr
    assert "Saved as deadlock.yaml." in result.stdout
    assert "Works" in result.stdout
    assert "(1 of 1)" not in result.stderr
    found = json.loads((folder / "out.json").read_text())["reproduction"]
    assert (found["reproduced"], found["file"]) == (True, "deadlock.yaml")
    assert len(found["invented"]) == 4
    assert "works" in [each["efficacy"] for each in found["remedies"]]
    assert cli("check", "deadlock.yaml", "--db", target, cwd=folder).returncode == 1


@pytest.mark.on("postgres")
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ('UPDATE "carts" SET "total" = $1 WHERE "carts"."token" = $2::uuid',) * 2,
        ("SELECT c.id FROM carts c WHERE c.id = ANY($1) FOR UPDATE",) * 2,
        ("UPDATE carts SET total = 0 WHERE id IN ($1, $2)", BY_ID),
        (BY_ID, "INSERT INTO items (cart, added) VALUES ($1, $2) RETURNING id"),
        (BY_ID, "SELECT 1 FROM items JOIN carts ON carts.id = cart WHERE added < $1 FOR UPDATE"),
    ],
)
def test_values_are_invented_for_parameters(lab, folder, first, second):
    (folder / "error.log").write_text(log(first, second))
    result = reproduced(folder, lab.databases)
    assert result.path, result.missing
    assert all(step.invented for step in result.draft.steps if step.waits)


@pytest.mark.on("postgres")
@pytest.mark.parametrize(
    ("text", "why"),
    [
        (log(BY_ID, "UPDATE carts SET total = 1 WHERE id IN (4, 5"), "syntax error"),
        (log(BY_ID, "UPDATE carts SET price = 1"), 'column "price"'),
        (log(BY_ID, BY_ID, 'while locking tuple (0,1) in relation "bags"'), "no table bags"),
        (log(BY_ID, "COMMIT"), "The COMMIT of process 12 waited"),
        (log(BY_ID, "SELECT 1"), "log_statement=all"),
    ],
)
def test_it_says_what_is_missing_and_saves_nothing(lab, folder, text, why):
    (folder / "error.log").write_text(text)
    result = reproduced(folder, lab.databases)
    assert why in " ".join(result.missing)
    assert (result.exit_code, list(folder.glob("*.yaml"))) == (3, [])


KEY_CHECK = (
    'while locking tuple (0,1) in relation "carts"\n\tSQL statement "SELECT 1 FROM ONLY'
    ' "public"."carts" x WHERE "id" OPERATOR(pg_catalog.=) $1 FOR KEY SHARE OF x"'
)


@pytest.mark.on("postgres")
@pytest.mark.parametrize(
    "text",
    [log(BY_ID, "COMMIT"), log("COMMIT", BY_ID, KEY_CHECK), log("COMMIT", "COMMIT", KEY_CHECK)],
    ids=["survivor", "victim", "both"],
)
def test_a_commit_that_waited_gets_the_write_of_a_deferred_key(lab, folder, text):
    (folder / "error.log").write_text(text)
    deferred = SCHEMA.replace("REFERENCES carts", "REFERENCES carts INITIALLY DEFERRED")
    (folder / "schema.sql").write_text(deferred)
    steps = reproduced(folder, lab.databases).draft.steps
    commits = [step for step in steps if step.waits and step.sql.endswith("; COMMIT")]
    assert commits
    assert all(step.invented and "INSERT INTO public.items" in step.sql for step in commits)


@pytest.mark.on("postgres")
def test_tables_in_another_schema_get_a_search_path(lab, folder):
    (folder / "schema.sql").write_text(f'CREATE SCHEMA "Shop"; SET search_path = "Shop";{SCHEMA}')
    steps = reproduced(folder, lab.databases).draft.steps
    assert steps[0].sql == 'SET search_path = "Shop", public'


@pytest.mark.on("postgres")
def test_a_search_that_runs_out_of_time_says_so(lab, folder):
    assert "Raise --max-time." in " ".join(reproduced(folder, lab.databases, max_time=1e-9).missing)


@pytest.mark.on("mariadb")
def test_a_server_of_another_family_is_refused(lab, folder):
    with pytest.raises(api.InputError, match="The log is from PostgreSQL"):
        reproduced(folder, lab.databases)


@pytest.mark.parametrize(
    ("text", "code", "why"),
    [
        ("".join(log("a", "b").splitlines(keepends=True)[:3]), 3, "has no statement of process 11"),
        ("2026-01-01 00:00:00 UTC [11] LOG:  checkpoint starting: time\n", 2, "no deadlock"),
    ],
)
def test_a_log_that_lacks_too_much_starts_no_server(folder, text, code, why):
    (folder / "error.log").write_text(text)
    result = explain(folder)
    assert (result.returncode, "starting" in result.stderr) == (code, False)
    assert why in " ".join((result.stdout + result.stderr).split())


def test_the_explanation_is_shown_even_if_no_server_can_be_had(folder):
    result = explain(folder, "--db=nonsense")
    assert (result.returncode, "was rolled back" in " ".join(result.stdout.split())) == (2, True)


def test_an_existing_file_is_kept(folder):
    (folder / "deadlock.yaml").write_text("mine")
    assert "exists already" in explain(folder).stderr
    assert (folder / "deadlock.yaml").read_text() == "mine"


def test_a_draft_of_whole_transactions_on_a_dump_with_rows_has_no_gap(folder):
    steps = ["11: BEGIN", "12: BEGIN", "11: UPDATE a SET n = 1", "12: UPDATE b SET n = 1"]
    steps += ["12: UPDATE a SET n = 2", "11: UPDATE b SET n = 2"]
    lines = (f"2026-01-01 00:00:00 UTC [{s[:2]}] LOG:  statement:{s[3:]}\n" for s in steps)
    (folder / "error.log").write_text("".join(lines) + log(steps[-1][4:], steps[-2][4:]))
    (folder / "schema.sql").write_text("CREATE TABLE a (n int); INSERT INTO a VALUES (1);")
    (group,) = api.explain(folder / "error.log").groups
    path = api.draft(group, folder / "draft.yaml", schema=folder / "schema.sql")
    assert "TODO" not in path.read_text()
    own = [step.sql["postgres"].value for step in api.load(path).steps if step.session == "t2"]
    assert own == ["BEGIN", "UPDATE a SET n = 1", "UPDATE b SET n = 2", "COMMIT"]
