"""The plugin, in a pytest of its own that is run as a user would run it."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import psutil
import pytest

from tests.support import ACCOUNTS, cli, environment, until

CLAIM = f"""{ACCOUNTS}
steps:
  - w1: BEGIN
  - w1: SELECT id FROM accounts ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED
  - w2: SELECT id FROM accounts ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED
  - w1: COMMIT
"""
TRIVIAL = "steps: [a: SELECT 1]\n"
NOT_YAML = "{{ this is a template"
ONE_LEVEL = "--lockprobe-isolation=read-committed"
UNUSED_PLUGINS = ("-pno:hypothesispytest", "-pno:cacheprovider")
# For what does not depend on the engine.
one_engine = pytest.mark.on("postgres")


class Project:
    def __init__(self, root, temporary):
        self.root = root
        self.temporary = temporary
        self.write({"pytest.ini": "[pytest]\n"})

    def write(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text)

    def start(self, *arguments, **env):
        return subprocess.Popen(
            [sys.executable, "-m", "pytest", "--strict-markers", *UNUSED_PLUGINS, *arguments],
            cwd=self.root,
            env=environment(TMPDIR=str(self.temporary), PYTEST_ADDOPTS="", **env),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
            # A shell's background job inherits SIGINT as ignored.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    def run(self, *arguments, **env):
        """The exit code, the counts of the last line, and the whole output."""
        process = self.start(*arguments, **env)
        output = process.communicate(timeout=900)[0]
        counts = re.findall(r"(\d+) (passed|failed|skipped|error)", output.strip().split("\n")[-1])
        return process.returncode, {word: int(count) for count, word in counts}, output

    def ids(self, *arguments, **env):
        output = self.run("--collect-only", "-q", *arguments, **env)[2]
        return [line for line in output.splitlines() if "::" in line]

    def leftovers(self):
        commands = (
            " ".join(each.info["cmdline"] or ()) for each in psutil.process_iter(["cmdline"])
        )
        running = [command for command in commands if str(self.temporary) in command]
        return [*running, *self.temporary.glob("lockprobe-*")]


@pytest.fixture
def project(tmp_path, own_tmpdir):
    return Project(tmp_path, Path(own_tmpdir))


def test_a_project_that_does_not_use_it_pays_nothing(project):
    strays = ["docker-compose.yml", "tests/test_api.yaml", "tests/data/steps.yaml", "ci/main.yml"]
    project.write(dict.fromkeys(strays, NOT_YAML))
    probe = """
import sys
def test_imports():
    assert "lockprobe.pytest_plugin" in sys.modules
    assert not {"lockprobe.api", "psycopg", "pydantic", "ruamel.yaml", "sqlglot", "typer"} & set(sys.modules)
"""
    project.write({"tests/test_probe.py": probe})
    assert project.run(LOCKPROBE_DB="nonsense")[:2] == (0, {"passed": 1})


def test_the_ways_to_opt_in(project):
    files = ["tests/a.lockprobe.yaml", "locks/deep/b.yml", "tests/c.yaml", "locks/.d.yaml"]
    project.write(dict.fromkeys(files, TRIVIAL))
    project.write({"pytest.ini": "[pytest]\ntestpaths = tests\nlockprobe_paths = locks\n"})
    one_cell = (ONE_LEVEL, "--lockprobe-db=postgres")
    assert project.ids(*one_cell) == [
        "tests/a.lockprobe.yaml::a[postgres-read-committed]",
        "locks/deep/b.yml::b[postgres-read-committed]",
    ]
    assert project.ids(*one_cell, "tests/c.yaml") == ["tests/c.yaml::c[postgres-read-committed]"]


@pytest.mark.parametrize(
    ("path", "files", "message"),
    [
        ("renamed", [], "there is no scenario at"),
        ("locks", ["locks/.a.yaml", "locks/build/b.yaml"], "there is no scenario at"),
        (".ci/locks", [".ci/locks/a.yaml"], "norecursedirs keeps pytest from reaching"),
    ],
)
def test_a_listed_path_that_would_run_nothing_is_an_error(project, path, files, message):
    project.write(dict.fromkeys(files, TRIVIAL) | {"test_it.py": "def test_it(): pass"})
    code, _, output = project.run("-o", f"lockprobe_paths={path}")
    assert (code, message in output) == (pytest.ExitCode.USAGE_ERROR, True)


def test_a_named_file_is_left_to_the_plugin_that_claims_it(project):
    other = """
import pytest
class Request(pytest.Item):
    def runtest(self): pass
class Requests(pytest.File):
    def collect(self): yield Request.from_parent(self, name="request")
def pytest_collect_file(file_path, parent):
    if file_path.suffix == ".yaml": return Requests.from_parent(parent, path=file_path)
"""
    project.write({"conftest.py": other, "test_api.yaml": NOT_YAML})
    assert project.run("test_api.yaml")[:2] == (0, {"passed": 1})


def test_ids_are_distinct_and_can_be_selected(project):
    project.write(
        {"s.yaml": "params: {n: [1 + 1, 1 * 1, 1 / 1], k: 5}\nsteps:\n- a: SELECT ${n}, ${k}"}
    )
    assert project.ids("s.yaml", "-k", "innodb and repeatable-read and n:1_1") == [
        "s.yaml::s[innodb-repeatable-read-n:1_1]",
        "s.yaml::s[innodb-repeatable-read-n:1_1.2]",
    ]
    one = "s.yaml::s[postgres-read-committed-n:1_+_1]"
    assert project.ids(one) == [one]


def test_where_the_databases_come_from(project):
    def server(*arguments, **env):
        (only,) = project.ids("s.yaml", ONE_LEVEL, *arguments, **env)
        return re.search(r"\[(.*)-read", only)[1]

    project.write({"s.yaml": TRIVIAL, "pyproject.toml": "[tool.lockprobe]\ndb = 'postgres:13'"})
    assert server() == "postgres:13"
    assert server(LOCKPROBE_DB="postgres:14") == "postgres:14"
    project.write({"pytest.ini": "[pytest]\nlockprobe_db = postgres:15"})
    assert server(LOCKPROBE_DB="postgres:14") == "postgres:15"
    assert server("--lockprobe-db=postgres:16") == "postgres:16"


@pytest.mark.parametrize(
    ("text", "option", "message"),
    [
        ("steps:\n  - a: SELECT 1\n    expect: blokced\n", ONE_LEVEL, "s.yaml:3"),
        ("steps:\n  - a: {mysql: SELECT 1}\n", "--lockprobe-db=postgres", "s.yaml:2"),
        (TRIVIAL, "--lockprobe-db=postgers", "Did you mean 'postgres'?"),
        (TRIVIAL, "--lockprobe-repeat=0", "--lockprobe-repeat must be"),
    ],
)
def test_a_mistake_is_a_collection_error(project, text, option, message):
    project.write({"s.yaml": text})
    _, counts, output = project.run("s.yaml", "--collect-only", option)
    assert counts == {"error": 1}
    assert message in output
    assert "nodes.py" not in output


@one_engine
def test_a_failure_reads_as_check_prints_it(project, target):
    project.write({"claim.yaml": CLAIM.replace(" SKIP LOCKED", "")})
    code, counts, output = project.run("claim.yaml", f"--lockprobe-db={target}", ONE_LEVEL)
    assert (code, counts) == (1, {"failed": 1})
    checked = cli(
        "check", "claim.yaml", "--db", target, "--isolation", "read-committed", cwd=project.root
    )
    finding = checked.stdout.split("\n\n")[0]
    assert "blocked by w1 on row" in finding
    assert finding in output


def test_one_server_serves_files_and_python_tests_and_no_other_starts(project, target):
    python = """
import lockprobe
def test_python(lockprobe_db):
    assert lockprobe.check({"steps": [{"a": "SELECT 1"}]}, db=lockprobe_db)
"""
    project.write({"a.lockprobe.yaml": CLAIM, "b.lockprobe.yaml": CLAIM, "test_it.py": python})
    _, counts, output = project.run("-s", "-m", "lockprobe", f"--lockprobe-db={target}")
    assert (counts, output.count(" is ready")) == ({"passed": 5}, 1)
    other = "mariadb" if target.startswith("postgres") else "postgres"
    both = (f"--lockprobe-db={target}", f"--lockprobe-db={other}")
    _, counts, output = project.run("-s", "a.lockprobe.yaml", *both, "-k", f"not {other}")
    assert (counts, output.count(" is ready")) == ({"passed": 2}, 1)
    assert project.leftovers() == []


@one_engine
def test_xdist(project, target):
    project.write({"locks/a.yaml": CLAIM, "locks/b.yaml": CLAIM.replace(" SKIP LOCKED", "")})
    project.write({"tests/test_it.py": "def test_it(): pass"})
    project.write({"pytest.ini": "[pytest]\ntestpaths = tests\nlockprobe_paths = locks\n"})
    _, counts, output = project.run("-n2", LOCKPROBE_DB=target)
    assert counts == {"passed": 3, "failed": 2}
    assert "blocked by w1 on row" in output
    assert project.leftovers() == []


def test_a_url_s_password_is_shown_nowhere(project, outside):
    project.write({"claim.yaml": CLAIM.replace(" SKIP LOCKED", "")})
    urls = (outside.url(), outside.url("stranger", "wrong-secret"))
    options = (
        *(f"--lockprobe-db={url}" for url in urls),
        "-vv",
        "--showlocals",
        "--junitxml=j.xml",
    )
    _, counts, output = project.run("claim.yaml", ONE_LEVEL, *options)
    assert counts == {"failed": 1, "error": 1}
    assert "could not run" in output
    cases = ElementTree.parse(project.root / "j.xml").iter("testcase")
    assert [case.get("name").partition("-")[2] for case in cases] == [
        "url-read-committed]",
        "url.2-read-committed]",
    ]
    shown = output + (project.root / "j.xml").read_text()
    assert outside.password not in shown
    assert "wrong-secret" not in shown
    assert outside.leftovers() == []


def test_a_server_that_cannot_be_had_is_an_error(project):
    project.write({"s.yaml": TRIVIAL})
    options = ("--lockprobe-db=postgres:1", "--lockprobe-source=installed")
    assert project.run("s.yaml", *options)[:2] == (1, {"error": 2})


@one_engine
def test_setup_that_fails_is_no_pass(project, outside):
    project.write({"s.yaml": f"setup: [SELECT * FROM nowhere]\n{TRIVIAL}"})
    _, counts, output = project.run("s.yaml", ONE_LEVEL, LOCKPROBE_DB=outside.url())
    assert counts == {"failed": 1}
    assert "could not run" in output


def test_another_engine_s_cell_is_skipped_only_if_the_scenario_has_a_database(project):
    project.write({"s.yaml": f"engines: [mariadb]\n{TRIVIAL}"})
    _, counts, output = project.run("s.yaml", ONE_LEVEL, LOCKPROBE_DB="postgres")
    assert counts == {"error": 1}
    assert "It ran on no database" in output
    _, counts, output = project.run(
        "s.yaml", "-rs", "-k", "postgres", LOCKPROBE_DB="postgres,mariadb"
    )
    assert counts == {"skipped": 2}
    assert "s.yaml:1: The scenario is for mariadb only." in output


@pytest.mark.on("mariadb")
def test_a_server_that_turns_out_to_be_another_engine_is_no_database(project, outside):
    project.write({"s.yaml": f"engines: [mysql]\n{TRIVIAL}"})
    assert project.run("s.yaml", ONE_LEVEL, LOCKPROBE_DB=outside.url())[1] == {"error": 1}


@one_engine
@pytest.mark.parametrize(
    ("number", "options"), [(signal.SIGINT, ()), (signal.SIGTERM, ()), (signal.SIGINT, ("-n1",))]
)
def test_an_interrupt_removes_the_servers(project, target, number, options):
    slow = "steps: [a: SELECT pg_sleep(600)]"
    announce = "def pytest_runtest_call(): open('running', 'w').close()"
    project.write({"s.yaml": slow, "conftest.py": announce})
    process = project.start("s.yaml", *options, LOCKPROBE_DB=target)
    until(lambda: (project.root / "running").exists() or process.poll() is not None)
    assert project.leftovers()
    os.killpg(process.pid, number)
    process.communicate(timeout=900)
    assert process.returncode == pytest.ExitCode.INTERRUPTED
    assert project.leftovers() == []
