"""Causes that the text of a step does not show."""

import pytest

from lockprobe.diagnosis.steps import explain_step
from lockprobe.model.locks import Partition
from lockprobe.model.results import WideRead
from tests.support import ACCOUNTS, causes, is_innodb

CARDS = (
    ACCOUNTS
    + """  - |
    CREATE TABLE cards (id INT PRIMARY KEY, account INT,
      CONSTRAINT card_owner FOREIGN KEY (account) REFERENCES accounts (id) ON DELETE CASCADE)
  - INSERT INTO cards VALUES (1, 10), (2, 20)
  - CREATE TABLE totals (id INT PRIMARY KEY, n INT)
  - INSERT INTO totals VALUES (1, 0)
  - CREATE TABLE orders (id INT PRIMARY KEY)
  - postgres: |
      CREATE PROCEDURE add_one() LANGUAGE sql AS 'UPDATE totals SET n = n + 1';
      CREATE FUNCTION count_it() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN CALL add_one(); RETURN NULL; END';
      CREATE TRIGGER on_order AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION count_it();
      CREATE TRIGGER on_cancel AFTER DELETE ON orders FOR EACH ROW EXECUTE FUNCTION count_it()
    innodb: |
      CREATE PROCEDURE add_one() UPDATE totals SET n = n + 1;
      CREATE TRIGGER on_order AFTER INSERT ON orders FOR EACH ROW CALL add_one();
      CREATE TRIGGER on_cancel AFTER DELETE ON orders FOR EACH ROW CALL add_one()
"""
)
ROUTES = {
    "the check of the foreign key card_owner": (
        "INSERT INTO cards VALUES (3, 30)",
        "SELECT * FROM accounts WHERE id = 30 FOR UPDATE",
    ),
    "the cascade of the foreign key card_owner": (
        "DELETE FROM accounts WHERE id = 10",
        "SELECT * FROM cards WHERE id = 1 FOR UPDATE",
    ),
    "the routine add_one, from the trigger on_order on orders": (
        "INSERT INTO orders VALUES (1)",
        "UPDATE totals SET n = 0",
    ),
}


def facts(cell, number):
    return dict(explain_step(cell, cell.steps[number - 1]).facts)


@pytest.mark.parametrize("route", ROUTES)
def test_a_lock_taken_or_wanted_out_of_sight(lab, route):
    hidden, plain = ROUTES[route]
    holds = lab.cell(f"{CARDS}steps:\n  - a: BEGIN; {hidden}\n  - b: {plain}")
    wants = lab.cell(f"{CARDS}steps:\n  - a: BEGIN; {plain}\n  - b: {hidden}")
    found = [
        (wait.taken_in, wait.wanted_in) for cell in (holds, wants) for wait in cell.steps[1].waits
    ]
    assert found == [((route,), ()), ((), (route,))]
    assert facts(holds, 2)["inside"] == facts(wants, 2)["b waits in"] == route


def test_only_the_routes_that_a_statement_can_take_are_given(lab):
    def routes(holder, waiter):
        setup = (
            CARDS.replace("ON DELETE CASCADE", "ON UPDATE CASCADE")
            + """  - |
    CREATE TABLE charges (account INT, card INT,
      FOREIGN KEY (account) REFERENCES accounts (id) ON UPDATE CASCADE, FOREIGN KEY (card) REFERENCES cards (id))
"""
        )
        wait = lab.steps(
            f"{setup}steps:\n  - a: BEGIN; {holder}\n  - b: {waiter}", "read-committed"
        )[2].waits[0]
        return wait.taken_in + wait.wanted_in

    assert routes(
        "SELECT * FROM cards FOR UPDATE", "UPDATE accounts SET id = 11 WHERE id = 10"
    ) == ("the cascade of the foreign key card_owner",)
    assert routes(
        "INSERT INTO cards SELECT 3, 30 FROM accounts WHERE id = 10",
        "DELETE FROM accounts WHERE id = 30",
    ) == ("the statement itself", "the check of the foreign key card_owner")


@pytest.mark.on("postgres")
def test_what_is_declared_on_a_partition_counts_for_its_parent(lab):
    setup = f"""{ACCOUNTS}
  - CREATE TABLE fees (id INT, account INT, n INT) PARTITION BY RANGE (id)
  - CREATE TABLE low PARTITION OF fees (PRIMARY KEY (id), CONSTRAINT payer FOREIGN KEY (account) REFERENCES accounts) DEFAULT
  - INSERT INTO fees VALUES (1, 10, 0), (2, 20, 0)
steps:
"""
    steps = lab.steps(
        setup
        + "  - a: BEGIN; INSERT INTO fees VALUES (3, 30)\n  - b: DELETE FROM accounts WHERE id = 30"
    )
    assert steps[2].waits[0].taken_in == ("the check of the foreign key payer",)
    steps = lab.steps(
        setup
        + """  - a: BEGIN; SELECT sum(n) FROM fees WHERE account = 10
  - b: BEGIN; SELECT sum(n) FROM fees WHERE account = 20
  - a: UPDATE fees SET n = 1 WHERE id = 1; COMMIT
  - b: UPDATE fees SET n = 1 WHERE id = 2; COMMIT
""",
        "serializable",
    )
    assert steps[4].wide_reads == (WideRead(1, "fees"), WideRead(2, "fees"))


def test_a_partition_is_named_with_its_parent(lab):
    cell = lab.cell("""
setup:
  - postgres: |
      CREATE TABLE events (id INT PRIMARY KEY, n INT) PARTITION BY RANGE (id);
      CREATE TABLE old PARTITION OF events FOR VALUES FROM (0) TO (10);
      CREATE TABLE later PARTITION OF events FOR VALUES FROM (10) TO (99) PARTITION BY RANGE (id);
      CREATE TABLE recent PARTITION OF later DEFAULT
    innodb: |
      CREATE TABLE events (id INT PRIMARY KEY, n INT) PARTITION BY RANGE (id)
      (PARTITION old VALUES LESS THAN (10), PARTITION recent VALUES LESS THAN (99))
  - INSERT INTO events VALUES (1, 0), (11, 0)
steps:
  - a: BEGIN; UPDATE events SET n = 1 WHERE id = 11
  - b: UPDATE events SET n = 2 WHERE id = 11
  - c: {postgres: SELECT * FROM events WHERE id = 11 FOR SHARE, innodb: SELECT * FROM events WHERE id = 11 LOCK IN SHARE MODE}
""")
    waits = [wait for step in cell.steps for wait in step.waits]
    assert {(wait.lock.partition, wait.taken_in) for wait in waits} == {
        (Partition("recent", "events"), ())
    }
    place = (
        "events.PRIMARY (partition recent)"
        if is_innodb(lab.engine)
        else "recent (a partition of events)"
    )
    assert facts(cell, 2)["a holds"].startswith(f"a row lock on {place}, at id = 11")


@pytest.mark.on("mariadb")
@pytest.mark.parametrize(("waiter", "outcome"), [("c", "lock_timeout"), ("a", "deadlock")])
def test_the_auto_inc_lock(lab, waiter, outcome):
    cell = lab.cell(
        ACCOUNTS
        + f"""  - CREATE TABLE copies (id INT AUTO_INCREMENT PRIMARY KEY, balance INT)
steps:
  - a: BEGIN; UPDATE accounts SET balance = 0 WHERE id = 30
  - copier: BEGIN; INSERT INTO copies (balance) VALUES (0), (0), (0), (0), (0), (0)
  - copier: INSERT INTO copies (balance) SELECT balance FROM accounts ORDER BY id
  - {waiter}: SET innodb_lock_wait_timeout = 1; INSERT INTO copies (balance) VALUES (1)
  - wait: {waiter}
"""
    )
    step = cell.steps[3]
    assert step.outcome == outcome
    assert (causes(step), step.waits[0].lock.held_mode) == ([("copier", 3, "table")], "AUTO-INC")
    assert facts(cell, 4)["copier holds"] == "the AUTO-INC lock on copies, until its statement ends"
    assert "innodb_autoinc_lock_mode" in facts(cell, 4)["why"]


@pytest.mark.on("postgres")
@pytest.mark.parametrize(
    ("theirs", "reads", "write"),
    [
        ("{own}", (WideRead(1, "accounts"), WideRead(2, "accounts")), None),
        ("{own}, {other}", (), 3),
    ],
    ids=["unrelated rows", "write skew"],
)
def test_a_serialization_failure_from_a_wide_read(lab, theirs, reads, write):
    def read(own, other):
        return f"BEGIN; SELECT sum(balance) FROM accounts WHERE owner IN ({theirs.format(own=own, other=other)})"

    steps = lab.steps(
        f"""{ACCOUNTS}
steps:
  - a: {read("'ann'", "'bob'")}
  - b: {read("'bob'", "'ann'")}
  - a: UPDATE accounts SET balance = 0 WHERE id = 10
  - b: UPDATE accounts SET balance = 0 WHERE id = 20
  - a: COMMIT
  - b: COMMIT
""",
        "serializable",
    )
    assert steps[6].outcome == "serialization"
    assert (steps[6].wide_reads, steps[6].conflicting_step) == (reads, write)


@pytest.mark.on("mariadb")
def test_keys_that_mariadb_stores_in_its_own_way(lab):
    keys = [
        ("UUID", "0f8fad5b-d9cb-469f-a165-70867728950e"),
        ("UUID", "018f3c2e-7a10-7b3c-9d41-5e6f70819203"),
        ("UUID", "00000000-0000-0000-0000-000000000001"),
        ("INET6", "2001:db8::7"),
    ]
    for kind, key in keys:
        steps = lab.steps(f"""
setup:
  - CREATE TABLE t (id {kind} PRIMARY KEY); INSERT INTO t VALUES ('{key}')
steps:
  - a: BEGIN; DELETE FROM t
  - b: DELETE FROM t
""")
        assert steps[2].waits[0].lock.keys.record == (f"'{key}'",)
