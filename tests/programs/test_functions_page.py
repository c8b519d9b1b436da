"""The tests in docs/functions.md pass, and fail when the code is broken as the page says."""

import subprocess
import sys

import pytest

from tests.pages import DOCS, write_files
from tests.support import environment

# What a Django project has already. PyMySQL stands in for mysqlclient, which needs a compiler.
CONFTEST = """
import django, functools, lockprobe, pymysql
from django.conf import settings

pymysql.install_as_MySQLdb()
settings.configure(INSTALLED_APPS=["bank"], DEFAULT_AUTO_FIELD="django.db.models.AutoField")
django.setup()
lockprobe.explore = functools.partial(lockprobe.explore, race_time=0)  # It is tested elsewhere.
"""


@pytest.mark.parametrize(
    ("test", "module", "lock"),
    [
        ("test_django_bank.py", "bank/services.py", ".select_for_update()"),
        ("test_ledger.py", "ledger.py", ", with_for_update=True"),
    ],
    ids=["django", "sqlalchemy"],
)
def test_the_page_s_test_passes_until_the_code_is_broken(test, module, lock, target, tmp_path):
    write_files(DOCS / "functions.md", "python", tmp_path)
    (tmp_path / "conftest.py").write_text(CONFTEST)
    code = (tmp_path / module).read_text()

    def run_without(text, exit_code):
        (tmp_path / module).write_text(code.replace(text, ""))
        done = subprocess.run(
            [sys.executable, "-B", "-m", "pytest", "--tb=short", test],
            cwd=tmp_path,
            env=environment(LOCKPROBE_DB=target),
            capture_output=True,
            text=True,
        )
        assert done.returncode == exit_code, done.stdout + done.stderr
        return done.stdout

    assert " 1 passed" in run_without("", 0)
    deadlock = run_without("sorted", 1)
    assert "A deadlock" in deadlock
    assert f"{module}:{len(code.partition(lock)[0].splitlines())}" in deadlock
    assert "A broken invariant" in run_without(lock, 1)
