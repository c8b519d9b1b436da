"""Real clients of MySQL and MariaDB, each stepped against a second copy of itself."""

import json
import re
import shlex
import sys
from pathlib import Path

import pytest

from lockprobe.engines.innodb.wire import relay
from lockprobe.model.locks import Keys
from tests.support import ACCOUNTS

pytestmark = pytest.mark.on("mariadb", "mysql")

FOLDER = Path(__file__).parent / "innodb_clients"
MODULES = Path(__file__).parents[2] / ".clients" / "node_modules"
PYTHON = shlex.quote(sys.executable)
JAVA = "java -XX:TieredStopAtLevel=1 -cp /usr/share/java/mariadb-java-client.jar WithJdbc.java"
SHELL = "mariadb -h ${db.host} -P ${db.port} -u ${db.user} -p${db.password} ${db.name}"
WITHDRAW = (
    "BEGIN; SELECT balance INTO @balance FROM accounts WHERE id = 10 FOR UPDATE;"
    " UPDATE accounts SET balance = @balance - 1 WHERE id = 10; COMMIT"
)


def installed(id, command):
    return pytest.param(command, id=id, marks=pytest.mark.clients)


def twice(command, steps):
    program = {"command": command, "folder": str(FOLDER), "max_time": "5min"}
    program["env"] = {"NODE_PATH": str(MODULES)}
    return f"{ACCOUNTS}sessions: {json.dumps({'a': program, 'b': program})}\n{steps}"


@pytest.mark.parametrize(
    "command",
    [
        pytest.param(f"{PYTHON} with_pymysql.py", id="pymysql"),
        pytest.param(f"{PYTHON} with_django.py withdraw", id="django"),
        pytest.param(f"{PYTHON} with_sqlalchemy.py", id="sqlalchemy"),
        installed("mysql2-query", "node with_mysql2.js query"),
        installed("mysql2-execute", "node with_mysql2.js execute"),
        installed("mariadb", f"{SHELL} -e '{WITHDRAW}'"),
        installed("jdbc-text", f"{JAVA} useServerPrepStmts=false"),
        installed("jdbc-binary", f"{JAVA} useServerPrepStmts=true"),
    ],
)
def test_a_wait_is_seen_with_its_cause(lab, command, monkeypatch):
    monkeypatch.setattr(relay, "EXECUTES_WITHIN", 300)
    steps = """
steps:
  - a: {until: FOR UPDATE}
  - b: {finish: true}
after:
  - sql: SELECT balance FROM accounts WHERE id = 10
    rows: [98]
"""
    cell = lab.cell(twice(command, steps), "read-committed")
    assert cell.status == "ran", cell.reason
    assert [each.exit_code for each in cell.programs] == [0, 0], cell.programs
    [waiter] = (step for step in cell.steps if step.blocked)
    [wait] = waiter.waits
    taker, release = cell.steps[wait.blocker_step - 1], cell.steps[wait.released_by - 1]
    assert (waiter.session, wait.blocker, wait.lock.kind) == ("b", "a", "row")
    assert wait.lock.keys == Keys(("id",), ("10",))
    assert re.search(r"id`? = 10\b.* FOR UPDATE", taker.sql, re.DOTALL)
    assert (taker.session, release.session, release.sql.upper()) == ("a", "a", "COMMIT")
    assert cell.after[0].rows == ((98,),)


def race_get_or_create(lab, level):
    """The loser's step, and how its program ended."""
    steps = "steps:\n  - b: {until: FROM accounts}\n  - a: {finish: true}\n  - b: {finish: true}"
    # Django sets its own level, whatever the cell's.
    cell = lab.cell(twice(f"{PYTHON} with_django.py enrol {level}", steps), "serializable")
    winner, loser = cell.programs
    assert (winner.exit_code, winner.output) == (0, "created")
    return cell.result(3), loser


def test_get_or_create_recovers_from_a_race_at_read_committed(lab):
    step, loser = race_get_or_create(lab, "read committed")
    assert (step.outcome, loser.exit_code, loser.output) == ("duplicate_key", 0, "found")


def test_get_or_create_raises_in_a_race_at_repeatable_read(lab):
    step, loser = race_get_or_create(lab, "repeatable read")
    is_strict = lab.server.settings.get("innodb_snapshot_isolation") == "ON"
    raised = "OperationalError: (1020" if is_strict else "IntegrityError: (1062"
    assert loser.exit_code == 1
    assert raised in loser.output.splitlines()[-1]
    assert step.error
