"""The library as its users meet it: imports, types, and the manual's examples."""

import dataclasses
import inspect
import pkgutil
import re
import subprocess
import sys

import pytest

import lockprobe
from lockprobe import api
from tests.pages import DOCS, ROOT, examples, write_files
from tests.support import environment

PAGE = DOCS / "python.md"
MODULES = {module.name for module in pkgutil.iter_modules(lockprobe.__path__)}


def python(*arguments, cwd=None, **env):
    return subprocess.run(
        [sys.executable, "-B", *arguments],
        cwd=cwd,
        env=environment(**env),
        capture_output=True,
        text=True,
    )


def test_the_import_is_light():
    code = """
import sys
before = set(sys.modules)
import lockprobe
new = set(sys.modules) - before
print(sorted({name.split(".")[0] for name in new} - sys.stdlib_module_names), "lockprobe.api" in new)
"""
    assert python("-c", code).stdout == "['lockprobe'] False\n"


def test_no_public_name_is_also_a_module():
    """Importing the module would put it in the function's place."""
    assert "jobs" in MODULES
    assert MODULES.isdisjoint(api.__all__)


def test_the_public_names_can_be_listed():
    assert set(api.__all__) <= set(dir(lockprobe))
    assert [name for name in api.__all__ if getattr(lockprobe, name).__name__ != name] == []
    assert not hasattr(lockprobe, "chekc")


def test_mypy_sees_the_types_from_a_user_s_file(tmp_path):
    user = """
from typing import assert_type

import lockprobe
from lockprobe import check

scenario = assert_type(lockprobe.load({"steps": [{"a": "SELECT 1"}]}), lockprobe.Scenario)
assert_type(lockprobe.check(scenario, db=["postgres"]), lockprobe.CheckResult)
assert_type(check("outbox").differences[0], lockprobe.Difference)
assert_type(lockprobe.run(scenario).scenarios[0].cells[0].steps[0].outcome, lockprobe.Outcome)
# --strict reports an ignore that is not needed.
lockprobe.check(scenario, repeat="2")  # type: ignore[arg-type]
lockprobe.chekc  # type: ignore[attr-defined]
"""
    (tmp_path / "user.py").write_text(user + "".join(f"lockprobe.{name}\n" for name in api.__all__))
    names = write_files(PAGE, "python", tmp_path)
    options = ("--strict", "--follow-imports=silent")
    result = python("-m", "mypy", *options, "user.py", *names, cwd=tmp_path, MYPYPATH=str(ROOT))
    assert result.returncode == 0, result.stdout


def test_the_manual_s_tests_pass_until_the_application_s_sql_changes(target, tmp_path):
    write_files(PAGE, "python", tmp_path)
    write_files(DOCS / "pytest.md", "python", tmp_path)
    result = python("-m", "pytest", cwd=tmp_path, LOCKPROBE_DB=target)
    assert " 2 passed in " in result.stdout
    jobs = tmp_path / "jobs.py"
    jobs.write_text(jobs.read_text().replace(" SKIP LOCKED", ""))
    result = python("-m", "pytest", "test_jobs.py", cwd=tmp_path, LOCKPROBE_DB=target)
    assert result.returncode == 1
    assert "blocked by w1 on row" in result.stdout


def test_the_manual_s_script_prints_what_it_shows(target, tmp_path):
    write_files(PAGE, "python", tmp_path)
    result = python("waits.py", cwd=tmp_path, LOCKPROBE_DB=target)
    shown = "" if target.startswith("postgres") else examples(PAGE, "text")[0]
    assert (result.returncode, result.stdout) == (0, shown), result.stderr


def test_the_manual_s_fields_and_arguments_exist():
    text = PAGE.read_text(encoding="utf-8")
    records = re.findall(r"^\| `([A-Z]\w+)` \| (.*) \|$", text, re.MULTILINE)
    calls = re.findall(r"`(load|run|check|describe|Databases)\((.*?)\)`", text)
    assert records
    assert calls
    for name, listed in records:
        record = getattr(lockprobe, name)
        real = {*dir(record), *(field.name for field in dataclasses.fields(record))}
        assert set(re.findall(r"`(\w+)`", listed)) <= real, name
    for name, listed in calls:
        real = inspect.signature(getattr(lockprobe, name)).parameters
        assert set(re.findall(r"(?:^|, )\*?(\w+)", listed)) <= set(real), name


@pytest.mark.parametrize("attempt", range(3))
def test_threads_can_load_the_heavy_libraries_side_by_side(attempt):
    """Each server has a thread, and each thread imports what it needs when it needs it."""
    code = """
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from lockprobe.model.names import EngineName
from lockprobe.sql.statement import split

sys.setswitchinterval(1e-5)
with ThreadPoolExecutor(12) as pool:
    jobs = [pool.submit(split, f"SELECT {n}", engine) for n in (1, 2) for engine in EngineName]
    for engine in ("postgres", "innodb"):
        for part in ("connection", "scratch", "engine"):
            jobs.append(pool.submit(import_module, f"lockprobe.engines.{engine}.{part}"))
    assert all(job.result() for job in jobs)
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
