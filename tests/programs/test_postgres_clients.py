"""Two copies of a real client each take 7 from one account, and the second has to wait."""

import json
import shlex
import sys
from pathlib import Path

import pytest

from tests.support import ACCOUNTS, cli

pytestmark = pytest.mark.on("postgres")
CLIENTS = Path(__file__).with_name("postgres_clients")
NODE_MODULES = Path(__file__).parents[2] / ".clients/node_modules"
SCENARIO = """
sessions:
  first: &client
    command: {command}
    folder: {folder}
    max_time: 600s
  second: *client
steps:
  - first: {{until: UPDATE accounts}}
  - first: {{until: SELECT}}
  - second: {{finish: true}}
"""


def python(client):
    return pytest.param([sys.executable, f"with_{client}.py"], id=client)


def installed(name, *command):
    return pytest.param(command, id=name, marks=pytest.mark.clients)


@pytest.mark.parametrize(
    "command",
    [
        *map(python, ("psycopg", "psycopg2", "asyncpg", "django", "sqlalchemy")),
        installed("node-postgres", "node", "with_pg.js"),
        installed("psql", "psql", "-qAtX", "--file=with_psql.sql"),
        installed("jdbc", "java", "-cp", "/usr/share/java/postgresql.jar", "WithJdbc.java"),
    ],
)
def test_a_wait_and_its_cause_are_found(outside, tmp_path, command):
    places = {"command": shlex.join(command), "folder": str(CLIENTS)}
    file = tmp_path / "two.yaml"
    file.write_text(ACCOUNTS + SCENARIO.format_map({k: json.dumps(v) for k, v in places.items()}))
    options = ("--isolation=read-committed", "--guard=600", "--format=json")
    result = cli("run", file, "--db", outside.url(), *options, NODE_PATH=str(NODE_MODULES))
    assert result.returncode == 0, result.stderr
    [cell] = json.loads(result.stdout)["scenarios"][0]["cells"]

    outputs = [(each["exit_code"], each["output"].split()[-1]) for each in cell["programs"]]
    assert outputs == [(0, "93"), (0, "86")]
    steps = {step["number"]: step for step in cell["steps"]}
    [waiter] = [step for step in steps.values() if step["waits"]]
    [wait] = waiter["waits"]
    assert (waiter["session"], wait["blocker"], wait["kind"]) == ("second", "first", "row")
    for step in (waiter, steps[wait["blocker_step"]]):
        assert step["sql"].startswith("UPDATE")
        assert "= 10" in step["sql"].replace("'", "")
