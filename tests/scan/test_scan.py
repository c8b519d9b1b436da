"""Scans of small projects, whose deadlocks and safe look-alikes are known."""

import json
import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from lockprobe import api
from tests.pages import ROOT
from tests.support import cli, is_innodb

HERE = Path(__file__).parent
PLANTED = {("accounts",), ("invoices", "stock"), ("tags",), ("quotas",), ("cart_lines", "carts")}
PYTEST = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "tests.py"]


@pytest.fixture
def project(tmp_path, monkeypatch):
    shutil.copytree(HERE, tmp_path / "project", ignore=shutil.ignore_patterns("test_*"))
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.delenv("PYTEST_CURRENT_TEST")
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)
    monkeypatch.setenv("NODE_PATH", str(ROOT / ".clients/node_modules"))
    return tmp_path / "project"


@pytest.fixture
def scan(lab, project, monkeypatch):
    def scan(*command, folder=".", **options):
        monkeypatch.chdir(project / folder)
        monkeypatch.delenv("PYTEST_CURRENT_TEST", raising=False)
        return api.scan(command, db=lab.databases, **{"remedy_time": 0, **options}).cells[0]

    return scan


@pytest.fixture
def jobs(scan):
    return lambda *names, **options: scan(sys.executable, "jobs.py", *names, **options)


def tables(cell, evidence, kind="deadlock"):
    assert cell.problem is None, cell.output
    # jobs.py adds its first rows before a test adds its own tables.
    assert {each.reason for each in cell.not_tried} <= {"they ran on different schemas"}
    return {each.tables for each in cell.findings if (each.kind, each.evidence) == (kind, evidence)}


def line(location):
    return Path(location.file).read_text().splitlines()[location.line - 1].strip()


def test_django(scan):
    cell = scan(sys.executable, "manage.py", "test", folder="django_shop")
    assert tables(cell, "same_reads") == {*PLANTED, ("authors", "counters")}
    assert tables(cell, "same_counts") == {("safe_labelled",)}
    assert len(cell.findings) == 7
    assert cell.exit_code == 1
    by_tables = {each.tables: each for each in cell.findings}
    assert "reads label = " in by_tables["safe_labelled",].difference
    # The transaction of `delete()` sends no savepoint.
    parties = {each.test: line(each.source) for each in by_tables["cart_lines", "carts"].parties}
    assert parties["shop.tests.Planted.test_abandon"].endswith(".delete()")
    assert ".update(" in parties["shop.tests.Planted.test_add_one"]


SPIED = """
from unittest import mock
from django.test import TestCase
from shop import models, services
from shop.tests import new


def spy(model, id, bump=services.bump):
    if id % 2:
        return bump(model, id)
    return bump(model, id)


class Spied(TestCase):
    def test_transfer(self):
        with mock.patch.object(services, "bump", spy):
            for way in (1, -1):
                services.transfer(*[new(models.Account), new(models.Account)][::way])

    def test_members(self):
        with mock.patch.object(services, "bump", spy):
            for way in (1, -1):
                team = new(models.Team)
                members = [new(models.Member, parent_id=team) for _ in range(2)]
                services.swap_members(team, *members[::way])

    def test_a_stand_in_that_writes(self):
        for way in (1, -1):
            ids = [new(models.Sorted), new(models.Sorted)]
            others = iter(ids[::way])

            def write(model, id):
                model.objects.filter(pk=next(others)).update(n=1)

            with mock.patch.object(services, "bump", write):
                services.transfer_sorted(*ids)
"""


def test_a_spy_does_not_cut_a_django_transaction_in_two(scan, project):
    (project / "django_shop/shop/test_spied.py").write_text(SPIED)
    cell = scan(sys.executable, "manage.py", "test", "shop.test_spied", folder="django_shop")
    assert cell.transactions == 6
    assert tables(cell, "same_reads") == {("accounts",)}
    assert tables(cell, "same_counts") == {("safe_sorted",)}


def test_nor_one_of_sqlalchemys(scan, project):
    (project / "sqlalchemy_shop/test_spied.py").write_text(
        "from tests import both_ways, engine, new, session, shop\n"
        "@both_ways\n"
        "def test_transfer(session, new, way, monkeypatch):\n"
        "    def spy(session, first, second, bump=shop.bump):\n"
        "        bump(session, first)\n"
        "        bump(session, second)\n"
        "    monkeypatch.setattr(shop, 'bump', spy)\n"
        "    shop.commit_bumps(session, *[(shop.Account, new(shop.Account)) for _ in 'ab'][::way])\n"
    )
    cell = scan(*PYTEST[:-1], "test_spied.py", folder="sqlalchemy_shop")
    assert tables(cell, "same_reads") == {("accounts",)}


def test_under_pytest_the_transaction_of_a_django_test_is_not_the_application_s(scan):
    tests = "shop/tests.py::Safe::test_left_and_right"
    cell = scan(*PYTEST[:-1], "-p", "manage", tests, folder="django_shop")
    assert (cell.problem, cell.transactions, cell.findings) == (None, 3, ())


def test_workers_with_a_database_each_give_the_same_findings(scan):
    cell = scan(*PYTEST[:-1], "-p", "manage", "-n2", "shop/tests.py", folder="django_shop")
    assert (cell.transactions, cell.left_out, cell.not_tried) == (24, {}, ())
    assert tables(cell, "same_reads") == {*PLANTED, ("authors", "counters")}
    assert all(party.test and party.source for each in cell.findings for party in each.parties)


def test_sqlalchemy(scan):
    cell = scan(*PYTEST, folder="sqlalchemy_shop")
    assert tables(cell, "same_reads") == {*PLANTED, ("authors",)}
    assert tables(cell, "same_counts") == {("safe_labelled",)}
    (tags,) = (each for each in cell.findings if each.tables == ("tags",))
    assert {each.test for each in tags.parties} == {f"tests.py::test_tags[{n}]" for n in (1, -1)}
    assert {line(each.source) for each in tags.parties} == {"session.flush()"}
    assert not tags.needs_tiny_table


@pytest.mark.clients
@pytest.mark.parametrize("style", ["commits", "savepoints"])
def test_node(scan, style):
    cell = scan("node", "suite.js", style, folder="node_shop")
    assert tables(cell, "same_reads") == {*PLANTED, ("authors",)}
    assert tables(cell, "same_counts") == {("safe_ranked",)}


def test_a_scan_that_locks_the_table_stalls_an_insert_only_on_innodb(jobs, lab):
    cell = jobs("claim", "enqueue")
    assert tables(cell, "same_reads", "stall") == ({("jobs",)} if is_innodb(lab.engine) else set())
    assert cell.exit_code == 0
    for stall in cell.findings:
        assert [each.statement[:6] for each in stall.parties] == ["SELECT", "INSERT"]
        assert stall.needs_tiny_table is False


@pytest.mark.parametrize(
    "names", ["pay pay", "under_a_named_lock", "tokens", "constants", "renumber", "pay rolled_back"]
)
def test_no_deadlock_is_invented(jobs, names):
    cell = jobs(*names.split())
    assert (cell.problem, cell.findings) == (None, ())
    assert cell.shapes > 1
    assert sum(cell.left_out.values()) == ("rolled_back" in names)


@pytest.mark.parametrize(
    ("name", "expected"), [("trigger", ("jobs", "totals")), ("odd_values", ("odd",))]
)
def test_the_schema_and_the_rows_are_made_again(jobs, name, expected):
    assert tables(jobs(name), "same_reads") == {expected}


@pytest.mark.parametrize("job", ["dump", "lock_and_never_unlock"])
def test_only_what_is_under_lock_tables_is_left_out(jobs, lab, job):
    cell = jobs(job, "pay")
    assert cell.transactions == 2  # The first rows, and `pay`.
    assert sum(cell.left_out.values()) == (2 if is_innodb(lab.engine) else 0)


@pytest.mark.on("mysql", "mariadb")
def test_transfers_that_take_turns_by_lock_tables_are_not_accused(jobs):
    cell = jobs("pay_both_ways_under_lock_tables", "pay")
    assert (cell.problem, cell.findings) == (None, ())
    assert [("LOCK TABLES" in why, count) for why, count in cell.left_out.items()] == [(True, 4)]


@pytest.mark.parametrize(
    ("job", "evidence"),
    [
        ("order_under_new_numbers", "same_reads"),
        ("order_under_one_number", "same_counts"),
        ("order_under_a_rows_number", "same_counts"),
    ],
)
def test_a_new_unique_name_hides_no_deadlock_after_it(jobs, job, evidence):
    assert [(each.tables, each.evidence) for each in jobs(job).findings] == [(("jobs",), evidence)]


def test_the_statement_that_closes_a_cycle_is_named_though_its_transaction_goes_on(jobs):
    (found,) = jobs("pay_back", "pay_and_go_on").findings
    assert {each.statement for each in found.parties} == {
        "UPDATE jobs SET n = n - 1 WHERE id = 1",
        "UPDATE jobs SET n = n + 2 WHERE id = 2",
    }


def test_calls_whose_first_lines_are_alike_have_different_ids(jobs):
    findings = jobs("two_calls_that_start_alike").findings
    assert [each.tables for each in findings] == [("jobs", "log")] * 2


def test_a_transaction_that_gave_up_on_a_lock_in_its_test_is_replayed(jobs):
    assert tables(jobs("pay", "pay_back_and_give_up"), "same_reads") == {("jobs",)}


@pytest.mark.on("postgres")
def test_a_transaction_in_one_query_is_counted(jobs):
    cell = jobs("pay", "all_in_one_query")
    assert cell.left_out == {"it sends several statements in one query": 1}


def test_more_tests_of_the_same_shapes_need_no_more_pairs(jobs):
    few, many = jobs("pay"), jobs(*["pay"] * 10)
    assert many.transactions == few.transactions + 9
    assert (many.shapes, many.pairs) == (few.shapes, few.pairs)


def test_a_command_that_proves_nothing_is_no_clean_result(jobs, scan):
    failed = jobs("pay", "fail")
    assert (failed.exit_code, failed.command_exit_code, failed.output) == (3, 1, "1 test failed")
    for cell, words in (
        (jobs(), "no transaction"),
        (jobs("enqueue"), "single statements"),
        (scan("true"), "command never connected"),
        (scan("false"), "failed with exit code 1, and never connected"),
    ):
        assert cell.exit_code == 3
        assert words in cell.problem


def test_an_accepted_id_survives_an_unrelated_edit(jobs, project):
    (found,) = jobs("pay", "pay_back").findings
    (project / "accepted").write_text(f"# Known\n{found.id}  # It is retried.\n")
    (project / "jobs.py").write_text("\n\n" + (project / "jobs.py").read_text())
    cell = jobs("pay_back", "enqueue", "pay", accepted="accepted")
    assert [(each.id, each.is_accepted) for each in cell.findings] == [(found.id, True)]
    assert cell.exit_code == 0
    assert jobs("pay", "pay_back", "odd_values", accepted="accepted").exit_code == 1


def test_an_id_is_the_same_in_another_checkout_for_code_above_the_folder(scan, project):
    shutil.copytree(project, project / "again")
    command = (sys.executable, "../jobs.py", "pay", "pay_back")
    (one,), (other,) = (scan(*command, folder=f"{at}/node_shop").findings for at in (".", "again"))
    assert one.id == other.id


def test_the_library_describes_a_scan(lab, project, monkeypatch):
    monkeypatch.chdir(project)
    result = api.scan(
        [sys.executable, "jobs.py", "pay", "pay_back"], db=lab.databases, remedy_time=0
    )
    assert f"({result.cells[0].findings[0].id})" in api.describe(result)


def test_the_command_reports_and_saves(target, lab, project):
    outputs = [f"--output=out.{suffix}" for suffix in ("json", "xml", "html", "md")]
    suite = [sys.executable, "jobs.py", "pay", "pay_back"]
    options = ["--db", target, "--save=found", "--remedy-time=600", *outputs]
    result = cli("scan", *options, "--", *suite, cwd=project, GITHUB_ACTIONS="true")
    assert result.returncode == 1, result.stderr
    assert "::error file=jobs.py,line=" in result.stdout
    (cell,) = json.loads((project / "out.json").read_text())["cells"]
    (finding,) = cell["findings"]
    assert (cell["exit_code"], finding["evidence"]) == (0, "same_reads")
    assert all(each["source"].startswith("jobs.py:") for each in finding["parties"])
    assert finding["remedies"][0]["description"] in " ".join(result.stdout.split())
    assert len(ElementTree.parse(project / "out.xml").findall(".//failure")) == 1
    assert all(finding["id"] in (project / f"out.{each}").read_text() for each in ("html", "md"))
    (saved,) = (project / "found").iterdir()
    for again in api.run(saved, db=lab.databases).scenarios[0].cells:
        assert "deadlock" in [step.outcome for step in again.steps]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--db=postgresql://ann:secret@localhost:1/shop", "--", "true"], "never runs against"),
        (["--db=postgres", "--", "no-such-program"], "no such program"),
        (["--db=postgres", "--", "echo", "${db.prot}"], "Did you mean 'db.port'?"),
        (["--db=postgres", "--accepted=jobs.py", "--", "true"], "jobs.py:1: "),
        (["--db=postgres", "--accepted=absent", "--", "true"], "cannot be read"),
    ],
)
def test_bad_input_is_refused_before_a_server_starts(arguments, words):
    result = cli("scan", *arguments, cwd=HERE)
    assert result.returncode == 2
    assert words in result.stderr
    assert "secret" not in result.stderr
    assert "starting" not in result.stderr
