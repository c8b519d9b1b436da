"""Which sessions a lock order changes, what they lock, and how it ranks."""

import pytest

from tests.remedies.support import added, effects, ranked, remedies
from tests.support import ACCOUNTS

ALBUMS = """
setup:
  - CREATE TABLE albums (id INT PRIMARY KEY, plays INT)
  - >
    CREATE TABLE tracks (
      id INT PRIMARY KEY, album INT NOT NULL, plays INT, FOREIGN KEY (album) REFERENCES albums (id)
    )
  - INSERT INTO albums VALUES (1, 0), (2, 0)
  - INSERT INTO tracks VALUES (5, 1, 0), (6, 1, 0), (7, 2, 0)
"""


def test_only_the_session_that_takes_a_child_before_its_parent_changes(lab):
    text = f"""{ALBUMS}
params: {{album: 1}}
steps:
  - editor: BEGIN
  - editor: UPDATE albums SET plays = 0 WHERE id = 1
  - player: BEGIN
  - player: UPDATE tracks SET plays = 1 WHERE id = 5
  - editor: UPDATE tracks SET plays = 0 WHERE id = 5
  - player: UPDATE albums SET plays = 1 WHERE id = ${{album}}
  - editor: COMMIT
  - player: COMMIT
"""
    (remedy,) = (each for each in ranked(lab, text) if each.kind == "lock-order")
    assert remedy.efficacy == "works"
    assert added(remedy) == ["player: SELECT 1 FROM albums WHERE id = ${album} FOR UPDATE"]
    assert effects(remedy) == [("new_wait", "player's new SELECT waits for editor")]


def test_a_lock_order_comes_before_a_row_that_vanishes(lab):
    text = f"""{ACCOUNTS}
steps:
  - up: BEGIN
  - up: SELECT balance FROM accounts WHERE id = 10 FOR UPDATE
  - down: BEGIN
  - down: SELECT balance FROM accounts WHERE id = 30 FOR UPDATE
  - up: SELECT balance FROM accounts WHERE id = 30 FOR UPDATE
  - down: SELECT balance FROM accounts WHERE id = 10 FOR UPDATE
  - up: COMMIT
  - down: COMMIT
together:
  - exactly_one_deadlocks: [5, 6]
"""
    first, second = ranked(lab, text)
    assert added(first) == [
        "down: SELECT 1 FROM accounts WHERE id IN (10, 30) ORDER BY id FOR UPDATE",
        "exactly_one_deadlocks: [6, 7]",
    ]
    assert (second.kind, second.efficacy) == ("skip-locked", "works")
    assert "missing_row" in dict(effects(second))


@pytest.mark.on("mysql", "mariadb")
def test_all_that_share_a_parent_s_lock_take_it_first(lab):
    text = f"""{ALBUMS}
steps:
  - a: BEGIN
  - a: INSERT INTO tracks VALUES (8, 2, 0)
  - b: BEGIN
  - b: INSERT INTO tracks VALUES (9, 2, 0)
  - a: UPDATE albums SET plays = 1 WHERE id = 2
  - b: UPDATE albums SET plays = 2 WHERE id = 2
  - a: COMMIT
  - b: COMMIT
"""
    (remedy,) = ranked(lab, text)
    assert remedy.efficacy == "works"
    assert added(remedy) == [
        f"{name}: SELECT 1 FROM albums WHERE id = 2 FOR UPDATE" for name in "ab"
    ]


@pytest.mark.on("mysql", "mariadb")
def test_a_lock_comes_before_giving_up_serializable(lab):
    text = f"""{ACCOUNTS}
steps:
  - a: BEGIN; SELECT sum(balance) FROM accounts
  - b: BEGIN; SELECT sum(balance) FROM accounts
  - a: UPDATE accounts SET owner = 'a' WHERE id = 10
  - b: UPDATE accounts SET owner = 'b' WHERE id = 20
  - a: COMMIT
  - b: COMMIT
"""
    first, second, *_ = ranked(lab, text, "serializable")
    # With snapshot isolation, the read that has waited for its lock is refused.
    refuses = lab.server.settings.get("innodb_snapshot_isolation") == "ON"
    assert (first.kind, first.efficacy) == ("take-turns" if refuses else "lock-order", "works")
    assert (second.kind, list(dict(effects(second)))) == ("read-committed", ["lost_protection"])
    assert second.description == "Run a and b at READ COMMITTED"


def test_sessions_that_meet_among_one_parent_s_children_can_queue_on_it(lab):
    text = f"""{ALBUMS}
steps:
  - a: BEGIN; UPDATE tracks SET plays = 1 WHERE album = 1 AND id = 5
  - b: BEGIN; UPDATE tracks SET plays = 2 WHERE album = 1 AND id = 6
  - a: UPDATE tracks SET plays = 1 WHERE album = 1 AND id = 6
  - b: UPDATE tracks SET plays = 2 WHERE album = 1 AND id = 5
  - a: COMMIT
  - b: COMMIT
"""
    remedy = remedies(lab, text)["parent-first"]
    assert remedy.efficacy == "works"
    assert remedy.diff.count("BEGIN; SELECT 1 FROM albums WHERE id IN (1) ORDER BY id FOR") == 2


def test_a_shared_read_becomes_an_exclusive_one(lab):
    text = f"""{ACCOUNTS}
params:
  share: {{default: FOR SHARE, mariadb: LOCK IN SHARE MODE}}
steps:
  - a: BEGIN; SELECT balance FROM accounts WHERE id = 10 ${{share}}
  - b: BEGIN; SELECT balance FROM accounts WHERE id = 10 ${{share}}
  - a: UPDATE accounts SET owner = 'a' WHERE id = 10
  - b: UPDATE accounts SET owner = 'b' WHERE id = 10
  - a: COMMIT
  - b: COMMIT
"""
    best = ranked(lab, text)[0]
    assert (best.kind, best.efficacy) == ("locking-read", "works")
    assert best.rerun.cells[0].steps[0].sql.endswith("id = 10 FOR UPDATE")


def test_where_no_order_can_be_written_the_sessions_take_turns(lab):
    text = f"""{ACCOUNTS}
steps:
  - a: BEGIN
  - a: INSERT INTO accounts VALUES (1, 'a', 0)
  - b: BEGIN
  - b: INSERT INTO accounts VALUES (2, 'b', 0)
  - a: INSERT INTO accounts VALUES (2, 'a', 0)
  - b: INSERT INTO accounts VALUES (1, 'b', 0)
  - a: ROLLBACK
  - b: ROLLBACK
"""
    best = ranked(lab, text)[0]
    assert (best.kind, best.efficacy) == ("take-turns", "works")
    assert len(best.rerun.cells[0].steps) == 12
