"""Transactions as long as an ORM writes them are searched whole, in few runs."""

import pytest

import lockprobe

ID = {"postgres": "BIGSERIAL PRIMARY KEY", "innodb": "BIGINT AUTO_INCREMENT PRIMARY KEY"}
SETUP = [
    "CREATE TABLE member (id ${id}, name VARCHAR(40))",
    "CREATE TABLE book (id ${id}, copies INT, lent INT)",
    "CREATE TABLE loan (id ${id}, member BIGINT, state VARCHAR(9), FOREIGN KEY (member) REFERENCES member (id))",
    "CREATE TABLE item (id ${id}, loan BIGINT, book BIGINT, FOREIGN KEY (loan) REFERENCES loan (id), FOREIGN KEY (book) REFERENCES book (id))",
    "CREATE TABLE tally (id BIGINT PRIMARY KEY, taken INT, brought INT)",
    "CREATE TABLE letter (id ${id}, body TEXT)",
    "CREATE TABLE task (id ${id}, state VARCHAR(9))",
    "INSERT INTO member (name) VALUES ('first'), ('second')",
    "INSERT INTO book (copies, lent) VALUES (5, 1), (5, 1), (5, 0), (5, 0)",
    "INSERT INTO loan (member, state) VALUES (1, 'out')",
    "INSERT INTO item (loan, book) VALUES (1, 1), (1, 2)",
    "INSERT INTO tally VALUES (1, 1, 0), (2, 0, 0)",
    "INSERT INTO task (state) VALUES ('ready')",
]
LOCK_BOOKS = "SELECT id FROM book WHERE id IN (1, 2) ORDER BY id FOR UPDATE"


def borrow(member, first, second):
    return [
        "BEGIN",
        f"SELECT * FROM member WHERE id = {member}",
        f"SELECT * FROM book WHERE id IN ({first}, {second}) ORDER BY id FOR UPDATE",
        f"INSERT INTO loan (id, member, state) VALUES (1{member}, {member}, 'out')",
        f"INSERT INTO item (loan, book) VALUES (1{member}, {first}), (1{member}, {second})",
        f"UPDATE book SET lent = lent + 1 WHERE id IN ({first}, {second})",
        "SAVEPOINT inner_block",
        f"SELECT * FROM tally WHERE id = {member} FOR UPDATE",
        f"UPDATE tally SET taken = taken + 1 WHERE id = {member}",
        "RELEASE SAVEPOINT inner_block",
        "INSERT INTO letter (body) VALUES (concat('due ', now()))",
        "INSERT INTO task (state) VALUES ('ready')",
        "COMMIT",
    ]


BRING_BACK = [
    "BEGIN",
    "SELECT * FROM task WHERE state = 'ready' ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED",
    "UPDATE task SET state = 'running' WHERE id = 1",
    "COMMIT",
    "BEGIN",
    "SELECT * FROM loan WHERE id = 1 FOR UPDATE",
    LOCK_BOOKS,
    "SAVEPOINT inner_block",
    "SELECT * FROM tally WHERE id = 1 FOR UPDATE",
    "UPDATE tally SET brought = brought + 1 WHERE id = 1",
    "RELEASE SAVEPOINT inner_block",
    "SELECT * FROM item WHERE loan = 1 ORDER BY book",
    "UPDATE book SET lent = lent - 1 WHERE id = 1",
    "UPDATE book SET lent = lent - 1 WHERE id = 2",
    "UPDATE loan SET state = 'back' WHERE id = 1",
    "COMMIT",
    "UPDATE task SET state = 'done' WHERE id = 1",
]


def search(lab, other):
    steps = [{"desk": sql} for sql in borrow(1, 1, 2)] + [{"other": sql} for sql in other]
    scenario = {"params": {"id": ID}, "setup": SETUP, "steps": steps}
    result = lockprobe.explore(scenario, db=lab.databases, isolation="read-committed", race_time=0)
    (cell,) = result.scenarios[0].cells
    assert cell.is_complete
    assert cell.runs <= 200
    return [finding.kind for finding in cell.findings]


def test_one_lock_order_only_waits(lab):
    assert search(lab, BRING_BACK) == ["wait"]


def test_two_lock_orders_deadlock(lab):
    assert search(lab, [each for each in BRING_BACK if each != LOCK_BOOKS]) == ["deadlock", "wait"]


@pytest.mark.on("postgres")
def test_the_same_work_on_other_rows_never_meets(lab):
    assert search(lab, borrow(2, 3, 4)) == []
