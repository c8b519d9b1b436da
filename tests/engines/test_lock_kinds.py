"""The contract: each kind of wait is seen and attributed alike on every engine."""

import pytest

from tests.support import ACCOUNTS, causes, is_innodb, outcomes

innodb = pytest.mark.on("mysql", "mariadb")
postgres = pytest.mark.on("postgres")


def test_row(lab):
    steps = lab.steps(
        ACCOUNTS
        + """
steps:
  - a: BEGIN
  - a: UPDATE accounts SET balance = 1 WHERE id = 10
  - a: UPDATE accounts SET balance = 1 WHERE id = 20
  - a: UPDATE accounts SET balance = 1 WHERE id = 30
  - b: UPDATE accounts SET balance = 2 WHERE id = 20
  - a: COMMIT
""",
        "read-committed",
    )
    assert outcomes(steps) == {5: "blocked"}
    assert causes(steps[5]) == [("a", 3, "row")]
    wait = steps[5].waits[0]
    assert (wait.lock.table, wait.lock.keys.columns, wait.lock.keys.record) == (
        "accounts",
        ("id",),
        ("20",),
    )
    assert (wait.end, wait.released_by) == ("released", 6)
    assert steps[5].affected == 1
    assert [scan.table for scan in steps[3].plan] == ["accounts"]


def test_gap_on_innodb_only(lab):
    steps = lab.steps(
        ACCOUNTS
        + """
steps:
  - a: BEGIN
  - a: SELECT * FROM accounts WHERE id = 15 FOR UPDATE
  - b: INSERT INTO accounts VALUES (25, 'free', 0)
  - b: INSERT INTO accounts VALUES (12, 'stuck', 0)
  - a: ROLLBACK
"""
    )
    if not is_innodb(lab.engine):
        assert outcomes(steps) == {}
        return
    assert outcomes(steps) == {4: "blocked"}
    assert causes(steps[4]) == [("a", 2, "gap")]
    lock = steps[4].waits[0].lock
    assert (lock.index, lock.keys.previous, lock.keys.record) == ("PRIMARY", ("10",), ("20",))


def test_a_read_queues_behind_an_alter_behind_a_reader(lab):
    steps = lab.steps(
        ACCOUNTS
        + """
steps:
  - reader: BEGIN
  - reader: SELECT 1
  - reader: SELECT count(*) FROM accounts
  - reader: SELECT count(*) FROM accounts
  - ddl: ALTER TABLE accounts ADD COLUMN note INT
  - web: SELECT count(*) FROM accounts
  - reader: COMMIT
"""
    )
    kind = "metadata" if is_innodb(lab.engine) else "table"
    assert causes(steps[5]) == [("reader", 3, kind)]
    assert causes(steps[6]) == [("ddl", 5, kind)]
    assert [steps[n].waits[0].lock.queued for n in (5, 6)] == [False, True]
    assert [steps[n].waits[0].released_by for n in (5, 6)] == [7, 5]
    assert steps[6].waits[0].lock.table == "accounts"


def test_explicit_table_lock_spares_a_fellow_reader(lab):
    steps = lab.steps(
        ACCOUNTS
        + """
steps:
  - reader: BEGIN; SELECT * FROM accounts
  - locker:
      postgres: BEGIN; LOCK TABLE accounts IN SHARE MODE
      innodb: LOCK TABLES accounts READ
  - writer: UPDATE accounts SET balance = 0
  - locker: {postgres: COMMIT, innodb: UNLOCK TABLES}
"""
    )
    assert causes(steps[3]) == [("locker", 2, "metadata" if is_innodb(lab.engine) else "table")]
    assert steps[3].waits[0].released_by == 4


def test_table_lock_waits_for_a_writer(lab):
    steps = lab.steps(
        ACCOUNTS
        + """
steps:
  - reader: BEGIN; SELECT * FROM accounts
  - writer: BEGIN; UPDATE accounts SET balance = 0 WHERE id = 10
  - locker:
      postgres: BEGIN; LOCK TABLE accounts IN SHARE MODE
      innodb: LOCK TABLES accounts READ
  - writer: COMMIT
"""
    )
    assert [cause[:2] for cause in causes(steps[3])] == [("writer", 2)]


@pytest.mark.on("mariadb")
def test_innodb_table_lock_behind_a_foreign_key(lab):
    steps = lab.steps(
        ACCOUNTS
        + """  - CREATE TABLE cards (account INT, FOREIGN KEY (account) REFERENCES accounts (id))
steps:
  - app: BEGIN
  - app: INSERT INTO cards VALUES (10)
  - ddl: ALTER TABLE accounts ADD COLUMN note INT
  - web: SELECT * FROM accounts
  - app: COMMIT
"""
    )
    assert causes(steps[3]) == [("app", 2, "table")]
    assert causes(steps[4]) == [("ddl", 3, "metadata")]


def test_advisory_lock_is_blamed_on_its_last_taking(lab):
    steps = lab.steps("""
steps:
  - a: &take {postgres: SELECT pg_advisory_lock(-2), innodb: "SELECT GET_LOCK('job', 60)"}
  - a: &free {postgres: SELECT pg_advisory_unlock(-2), innodb: "SELECT RELEASE_LOCK('job')"}
  - a: *take
  - a: SELECT 1
  - b: *take
  - a: *free
""")
    assert causes(steps[5]) == [("a", 3, "advisory")]
    assert steps[5].waits[0].lock.name == ("'job'" if is_innodb(lab.engine) else "-2")
    assert steps[5].waits[0].released_by == 6


def test_unique_key(lab):
    steps = lab.steps(
        ACCOUNTS
        + """
steps:
  - a: BEGIN
  - a: INSERT INTO accounts VALUES (40, 'x', 0)
  - a: INSERT INTO accounts VALUES (50, 'x', 0)
  - a: INSERT INTO accounts VALUES (60, 'x', 0)
  - b: INSERT INTO accounts VALUES (50, 'y', 0)
  - a: COMMIT
"""
    )
    assert outcomes(steps) == {5: "duplicate_key"}
    assert steps[5].blocked
    assert causes(steps[5]) == [("a", 3, "row" if is_innodb(lab.engine) else "transaction")]
    lock = steps[5].waits[0].lock
    assert (lock.table, lock.index) == (
        "accounts",
        "PRIMARY" if is_innodb(lab.engine) else "accounts_pkey",
    )
    assert not is_innodb(lab.engine) or lock.keys.record == ("50",)


@postgres
def test_concurrent_index_waits_for_a_transaction(lab):
    steps = lab.steps(
        ACCOUNTS
        + """
steps:
  - a: BEGIN
  - a: SELECT 1
  - ddl: CREATE INDEX CONCURRENTLY by_owner ON accounts (owner)
  - a: COMMIT
"""
    )
    assert causes(steps[3]) == [("a", 2, "transaction")]


@postgres
def test_safe_snapshot(lab):
    steps = lab.steps(
        ACCOUNTS
        + """
steps:
  - a: BEGIN; UPDATE accounts SET balance = 0
  - report: BEGIN READ ONLY DEFERRABLE; SELECT * FROM accounts
  - a: COMMIT
""",
        "serializable",
    )
    assert causes(steps[2]) == [("a", 1, "transaction")]


@postgres
def test_a_buffer_pin_is_unknown_and_never_ok(lab):
    steps = lab.steps(
        ACCOUNTS
        + """
steps:
  - a: BEGIN; DECLARE c CURSOR FOR SELECT * FROM accounts; FETCH 1 FROM c
  - b: VACUUM FREEZE accounts
  - a: COMMIT
"""
    )
    assert outcomes(steps) == {2: "unknown"}
    assert "buffer pin" in steps[2].reason


@innodb
def test_global_read_lock(lab):
    steps = lab.steps(
        ACCOUNTS
        + """
steps:
  - a: BEGIN; UPDATE accounts SET balance = 0 WHERE id = 10
  - backup: FLUSH TABLES WITH READ LOCK
  - a: COMMIT
  - b: UPDATE accounts SET balance = 0 WHERE id = 20
  - backup: UNLOCK TABLES
"""
    )
    assert causes(steps[3]) == causes(steps[4]) == [("backup", 2, "metadata")]


def test_chain(lab):
    steps = lab.steps(
        ACCOUNTS
        + """
steps:
  - a: BEGIN; UPDATE accounts SET balance = 1 WHERE id = 10
  - b: BEGIN; UPDATE accounts SET balance = 2 WHERE id = 20
  - b: UPDATE accounts SET balance = 2 WHERE id = 10
  - c: UPDATE accounts SET balance = 3 WHERE id = 20
  - a: COMMIT
  - b: COMMIT
""",
        "read-committed",
    )
    assert causes(steps[3]) == [("a", 1, "row")]
    assert causes(steps[4]) == [("b", 2, "row")]
    assert [steps[n].waits[0].released_by for n in (3, 4)] == [5, 6]


def test_two_row_deadlock_has_its_whole_cycle(lab):
    steps = lab.steps(
        ACCOUNTS
        + """
steps:
  - a: BEGIN; UPDATE accounts SET balance = 1 WHERE id = 10
  - b: BEGIN; UPDATE accounts SET balance = 2 WHERE id = 20
  - a: UPDATE accounts SET balance = 1 WHERE id = 20
  - b: UPDATE accounts SET balance = 2 WHERE id = 10
"""
    )
    assert outcomes(steps) == {3: "blocked", 4: "deadlock"}
    assert causes(steps[4]) == [("a", 1, "row")]
    assert steps[3].waits[0].released_by == 4
    cycle = [(link.step, link.wait.blocker, link.wait.lock.keys.record) for link in steps[4].cycle]
    assert cycle == [(4, "a", ("10",)), (3, "b", ("20",))]


@innodb
def test_deadlock_whose_closer_survives(lab):
    steps = lab.steps(
        ACCOUNTS
        + """
steps:
  - light: BEGIN; UPDATE accounts SET balance = 1 WHERE id = 10
  - heavy: BEGIN; UPDATE accounts SET balance = 2 WHERE id = 20
  - heavy: INSERT INTO accounts (id) VALUES (41), (42), (43), (44)
  - light: UPDATE accounts SET balance = 1 WHERE id = 20
  - heavy: UPDATE accounts SET balance = 2 WHERE id = 10
"""
    )
    assert outcomes(steps) == {4: "deadlock"}
    assert [(link.step, link.wait.blocker_step) for link in steps[4].cycle] == [(4, 2), (5, 1)]
    assert not steps[5].blocked


@innodb
def test_gap_deadlock_names_the_gap_as_it_was(lab):
    steps = lab.steps(
        ACCOUNTS
        + """
steps:
  - a: BEGIN; SELECT * FROM accounts WHERE id = 12 FOR UPDATE
  - b: BEGIN; SELECT * FROM accounts WHERE id = 14 FOR UPDATE
  - a: INSERT INTO accounts (id) VALUES (12)
  - b: INSERT INTO accounts (id) VALUES (14)
"""
    )
    assert causes(steps[4]) == [("a", 1, "gap")]
    assert [
        (link.wait.lock.keys.previous, link.wait.lock.keys.record) for link in steps[4].cycle
    ] == [(("10",), ("20",))] * 2


@innodb
def test_metadata_deadlock_is_not_read_from_an_older_row_deadlock(lab):
    steps = lab.steps(
        ACCOUNTS
        + """
steps:
  - a: BEGIN; UPDATE accounts SET balance = 1 WHERE id = 10
  - b: BEGIN; UPDATE accounts SET balance = 2 WHERE id = 20
  - a: UPDATE accounts SET balance = 1 WHERE id = 20
  - b: UPDATE accounts SET balance = 2 WHERE id = 10
  - a: COMMIT
  - b: BEGIN; SELECT * FROM accounts
  - a: ALTER TABLE accounts ADD COLUMN note INT
  - queued: SELECT * FROM accounts
  - b: UPDATE accounts SET balance = 2 WHERE id = 10
"""
    )
    assert outcomes(steps) == {
        3: "blocked",
        4: "deadlock",
        7: "blocked",
        8: "blocked",
        9: "deadlock",
    }
    assert causes(steps[9]) == [("a", 7, "metadata")]
    assert [link.step for link in steps[9].cycle] == [9, 7]


def test_nowait_names_the_holder(lab):
    steps = lab.steps(
        ACCOUNTS
        + """
steps:
  - bystander: BEGIN; SELECT * FROM accounts WHERE id = 10 FOR UPDATE
  - a: BEGIN; SELECT * FROM accounts WHERE id = 20 FOR UPDATE
  - a: SELECT * FROM accounts WHERE id = 30 FOR UPDATE
  - b: SELECT * FROM accounts WHERE id = 20 FOR UPDATE NOWAIT
"""
    )
    assert outcomes(steps) == {4: "lock_timeout"}
    assert causes(steps[4]) == [("a", 2, "row")]


@postgres
def test_a_row_is_named_whatever_its_table_is_called(lab):
    steps = lab.steps("""
setup:
  - CREATE SCHEMA "A b"
  - CREATE TABLE "A b"."5%s" ("n%" TEXT, id INT, PRIMARY KEY (id, "n%"))
  - INSERT INTO "A b"."5%s" VALUES ('x', 7)
steps:
  - a: BEGIN; DELETE FROM "A b"."5%s"
  - b: DELETE FROM "A b"."5%s"
""")
    keys = steps[2].waits[0].lock.keys
    assert (keys.columns, keys.record) == (("id", "n%"), ("7", "'x'"))
