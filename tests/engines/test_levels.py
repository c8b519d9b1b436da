"""The level that each step ran at is the server's word, however the session chose it."""

import pytest

from lockprobe import api
from lockprobe.scenario.load import loads
from tests.support import ACCOUNTS, is_innodb

READ = "SELECT * FROM accounts"
FOR_THE_SESSION = {
    "postgres": [
        "SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL READ COMMITTED",
        "SET default_transaction_isolation TO 'Read Committed'",
        "SELECT set_config('default_transaction' || '_isolation', 'read committed', false)",
    ],
    "mysql": [
        "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED",
        "SET @@session.transaction_isolation = 1",
        "PREPARE s FROM 'SET transaction_isolation = ''READ-COMMITTED'''; EXECUTE s",
    ],
    "mariadb": [
        "/*!40101 SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED */",
        "SET tx_isolation = CONCAT('READ-', 'COMMITTED')",
        "BEGIN NOT ATOMIC SET SESSION tx_isolation = 1; END",
    ],
}


def levels(lab, *statements):
    """Those of the reads."""
    scenario = {
        "setup": ["CREATE TABLE accounts (id INT)"],
        "steps": [{"a": each} for each in statements],
    }
    cell = api.run(scenario, db=lab.databases, isolation="repeatable-read").scenarios[0].cells[0]
    assert {step.outcome for step in cell.steps} == {"ok"}
    return [str(step.isolation) for step in cell.steps if READ in step.sql]


def test_for_the_session(lab):
    for change in FOR_THE_SESSION[lab.engine]:
        found = levels(lab, READ, change, "BEGIN", READ, "COMMIT", READ)
        assert found == ["repeatable-read", "read-committed", "read-committed"], change


def test_for_one_transaction(lab):
    choose = "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE"
    begin = [choose, "BEGIN"] if is_innodb(lab.engine) else ["BEGIN", choose]
    expected = ["serializable", "repeatable-read"]
    assert levels(lab, *begin, READ, "COMMIT", READ) == expected
    assert levels(lab, "; ".join([*begin, READ, "COMMIT"]), READ) == expected
    if is_innodb(lab.engine):
        assert levels(lab, choose, READ, READ) == expected


@pytest.mark.on("mysql", "mariadb")
def test_a_change_within_a_transaction_counts_from_the_next(lab):
    found = levels(lab, "BEGIN", READ, FOR_THE_SESSION["mysql"][0], READ, "COMMIT", READ)
    assert found == ["repeatable-read", "repeatable-read", "read-committed"]


def test_the_table_shows_it_under_the_columns_own_level(lab):
    text = f"""{ACCOUNTS}
steps:
  - a: {FOR_THE_SESSION[lab.engine][0]}
  - a: BEGIN; SELECT * FROM accounts WHERE id > 10 FOR UPDATE
  - b: INSERT INTO accounts (id) VALUES (40)
"""
    result = api.run(loads(text), db=lab.databases, isolation="repeatable-read")
    rows = [line.split() for line in api.describe(result).splitlines() if "runs at" in line]
    assert rows == [["a", "runs", "at", "READ", "COMM."]]
