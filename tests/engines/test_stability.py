"""The same steps must give the same outcomes, however starved the machine is."""

import os
import subprocess
import sys

import pytest

from lockprobe import api
from tests.support import ACCOUNTS, causes, is_innodb

RUNS = int(os.environ.get("LOCKPROBE_TEST_RUNS", "10"))


@pytest.fixture
def busy_cores():
    spin = [sys.executable, "-c", "while True: pass"]
    burners = [subprocess.Popen(spin) for _ in range(os.cpu_count())]
    yield
    for burner in burners:
        burner.kill()
        burner.wait()


def test_outbox(lab, busy_cores):
    for cell in api.run("outbox", db=lab.databases, repeat=RUNS).scenarios[0].cells:
        assert (cell.count, cell.variations) == (RUNS, ())
        stalls = (is_innodb(lab.engine), cell.isolation, cell.params["backlog"])
        expected = [[("worker", 2, "gap")]] if stalls == (True, "repeatable-read", "5") else []
        assert [causes(step) for step in cell.steps if step.outcome != "ok"] == expected


def test_two_row_deadlock(lab, busy_cores):
    text = """
steps:
  - a: BEGIN; UPDATE accounts SET balance = 1 WHERE id = 10
  - b: BEGIN; UPDATE accounts SET balance = 2 WHERE id = 20
  - a: UPDATE accounts SET balance = 1 WHERE id = 20
  - b: UPDATE accounts SET balance = 2 WHERE id = 10
  - a: COMMIT
"""
    cell = lab.cell(ACCOUNTS + text, repeat=RUNS)
    assert (cell.count, cell.variations) == (RUNS, ())
    assert [step.outcome for step in cell.steps] == ["ok", "ok", "blocked", "deadlock", "ok"]
