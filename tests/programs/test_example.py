"""examples/outbox does what its README says."""

import os
import shlex
import shutil
import sys
from pathlib import Path

from tests.pages import ROOT, examples
from tests.support import cli

EXAMPLE = ROOT / "examples/outbox"
SCRIPTS_FIRST = f"{Path(sys.executable).parent}:{os.environ['PATH']}"


def test_one_line_of_the_worker_turns_the_check_from_red_to_green(target, tmp_path):
    [command], [fix] = (examples(EXAMPLE / "README.md", each) for each in ("sh", "python"))
    arguments = shlex.split(command.partition(" --db")[0])[1:]
    worker = shutil.copytree(EXAMPLE, tmp_path / "examples/outbox") / "worker.py"
    code = worker.read_text()

    def check():
        return cli(*arguments, "--db", target, cwd=tmp_path, PATH=SCRIPTS_FIRST, COLUMNS="200")

    def line(file, text):
        before, _ = (EXAMPLE / file).read_text().split(text)
        return f"{file}:{len(before.splitlines())}"

    before = check()
    if target.startswith("postgres"):
        assert before.returncode == 0, before.stdout + before.stderr
    else:
        assert before.returncode == 1, before.stdout + before.stderr
        assert "1 cell with a difference" in before.stdout
        assert "REPEATABLE READ" in before.stdout
        assert "blocked by worker on gap" in before.stdout
        assert "outbox_due" in before.stdout
        assert line("worker.py", "execute(CLAIM)") in before.stdout
        assert line("checkout.py", "INSERT INTO outbox") in before.stdout

    assert code.count(f"# {fix}") == 1
    worker.write_text(code.replace(f"# {fix}", fix))
    after = check()
    assert after.returncode == 0, after.stdout + after.stderr
