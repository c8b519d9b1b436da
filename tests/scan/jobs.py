"""A queue with no ORM. Each argument names a function here, which stands for a test."""

import os
import secrets
import sys
from urllib.parse import urlsplit

url = urlsplit(os.environ["DATABASE_URL"])
is_postgres = url.scheme == "postgresql"


def connect(database):
    login = {"host": url.hostname, "port": url.port, "user": url.username}
    if is_postgres:
        import psycopg

        return psycopg.connect(**login, password=url.password, dbname=database, autocommit=True)
    import pymysql

    return pymysql.connect(**login, password=url.password, database=database, autocommit=True)


def run(*statements, on=None):
    for sql in statements:
        with (on or connection).cursor() as cursor:
            cursor.execute(sql)


def claim():
    run("BEGIN")
    run("SELECT id FROM jobs WHERE state = 'new' FOR UPDATE")
    run("UPDATE jobs SET state = 'taken' WHERE id = 1", "COMMIT")


def enqueue():
    run("INSERT INTO jobs VALUES (7, 'new', 0)")


def pay():
    run("BEGIN")
    run("UPDATE jobs SET n = n + 1 WHERE id = 1")
    run("UPDATE jobs SET n = n + 2 WHERE id = 2")
    run("COMMIT")


def pay_back():
    run("BEGIN")
    run("UPDATE jobs SET n = n - 2 WHERE id = 2")
    run("UPDATE jobs SET n = n - 1 WHERE id = 1")
    run("COMMIT")


def pay_and_go_on():
    """It has written more, so on InnoDB it closes the cycle and is not the victim."""
    run("BEGIN")
    run(f"INSERT INTO jobs VALUES {', '.join(f'({id}, NULL, 0)' for id in range(20, 40))}")
    run("UPDATE jobs SET n = n + 1 WHERE id = 1")
    run("UPDATE jobs SET n = n + 2 WHERE id = 2")
    run(*["UPDATE jobs SET n = n + 3 WHERE id = 20"] * 5, "COMMIT")


def under_a_named_lock():
    take, give = "SELECT pg_advisory_lock(77)", "SELECT pg_advisory_unlock(77)"
    if not is_postgres:
        take, give = "SELECT GET_LOCK('pay', 30)", "SELECT RELEASE_LOCK('pay')"
    for each in (pay, pay_back):
        run(take)
        each()
        run(give)


def rolled_back():
    run("BEGIN", *(f"UPDATE jobs SET n = 9 WHERE id = {id}" for id in (2, 1)), "ROLLBACK")


def tokens():
    run("CREATE TABLE tokens (token VARCHAR(40) PRIMARY KEY)")
    for way in (1, -1):
        run("BEGIN")
        for token in sorted(secrets.token_hex(16) for _ in range(2))[::way]:
            run(f"INSERT INTO tokens VALUES ('{token}')")
        run("COMMIT")


def constants():
    run("CREATE TABLE counters (name VARCHAR(9) PRIMARY KEY, n INT)")
    run("INSERT INTO counters VALUES ('in', 0), ('out', 0)")
    job = "UPDATE jobs SET n = 1 WHERE id = 1"
    run("BEGIN", "UPDATE counters SET n = 1 WHERE name = 'in'", job, "COMMIT")
    run("BEGIN", job, "UPDATE counters SET n = 1 WHERE name = 'out'", "COMMIT")


def trigger():
    run("CREATE TABLE totals (id INT PRIMARY KEY, n INT)", "INSERT INTO totals VALUES (1, 0)")
    count = "UPDATE totals SET n = n + 1 WHERE id = 1"
    start = "CREATE TRIGGER counts AFTER UPDATE ON jobs FOR EACH ROW"
    if is_postgres:
        body = f"$$ BEGIN {count}; RETURN NULL; END $$"
        run(f"CREATE FUNCTION count_it() RETURNS trigger LANGUAGE plpgsql AS {body}")
        run(f"{start} EXECUTE FUNCTION count_it()")
    else:
        run(f"{start} {count}")
    run("UPDATE jobs SET n = 5 WHERE id = 1")
    run("BEGIN", count, "SELECT id FROM jobs WHERE id = 1 FOR UPDATE", "COMMIT")


def odd_values():
    if is_postgres:
        run("CREATE TYPE mood AS ENUM ('up', 'down')")
        kinds = "mood", "JSONB", "BYTEA", "BOOLEAN"
        data = "'\\x00ff'"
    else:
        kinds = "ENUM('up', 'down')", "JSON", "BLOB", "BIT(1)"
        data = "x'00ff'"
    columns = ", ".join(f"c{at} {kind}" for at, kind in enumerate(kinds))
    twice = "twice INT GENERATED ALWAYS AS (n * 2) STORED"
    run(f"CREATE TABLE odd (id INT PRIMARY KEY, n INT, t TEXT, {columns}, {twice})")
    values = f"""1, 'it''s ${{é}} \\\\ ;', 'up', '{{"a": [1]}}', {data}, TRUE"""
    run(f"INSERT INTO odd (id, n, t, c0, c1, c2, c3) VALUES (1, {values}), (2, {values})")
    for ids in ((1, 2), (2, 1)):
        run("BEGIN", *(f"SELECT * FROM odd WHERE id = {id} FOR UPDATE" for id in ids), "COMMIT")


def renumber():
    """Nothing here is ever given the id that the other makes."""
    run("BEGIN", "UPDATE jobs SET id = id + 10 WHERE id = 2")
    run("UPDATE jobs SET n = 5 WHERE id = 1")
    run("UPDATE jobs SET n = 6 WHERE id = 12", "COMMIT")
    run("BEGIN", "UPDATE jobs SET n = 7 WHERE id = 1")
    run("INSERT INTO jobs VALUES (3, 'new', 0)", "COMMIT")


def dump():
    if not is_postgres:
        run("LOCK TABLES jobs WRITE", "INSERT INTO jobs VALUES (8, 'new', 0)", "UNLOCK TABLES")


def lock_and_never_unlock():
    if not is_postgres:
        run("LOCK TABLES jobs WRITE", "INSERT INTO jobs VALUES (8, 'new', 0)")


def pay_both_ways_under_lock_tables():
    run("SET autocommit = 0")
    for ids in ((1, 2), (2, 1)):
        updates = (f"UPDATE jobs SET n = n + 1 WHERE id = {id}" for id in ids)
        run("LOCK TABLES jobs WRITE", *updates, "COMMIT", "UNLOCK TABLES")


def order(*numbers):
    run("CREATE TABLE orders (number VARCHAR(20) PRIMARY KEY)")
    for number, ids in zip(numbers, ((1, 2), (2, 1)), strict=True):
        updates = (f"UPDATE jobs SET n = n + 1 WHERE id = {id}" for id in ids)
        run("BEGIN", f"INSERT INTO orders VALUES ('{number}')", *updates, "COMMIT")
        run("TRUNCATE orders")


def order_under_new_numbers():
    order(*(f"A{number}" for number in (1007, 1008)))


def order_under_one_number():
    order(*["nightly".upper()] * 2)


def order_under_a_rows_number():
    order(*(f"job-{id}" for id in (1, 2)))


def two_calls_that_start_alike():
    run("CREATE TABLE log (id INT PRIMARY KEY, n INT, m INT)", "INSERT INTO log VALUES (1, 0, 0)")
    run(
        "BEGIN", "UPDATE log SET n = 1 WHERE id = 1", "UPDATE jobs SET n = 1 WHERE id = 1", "COMMIT"
    )
    with connection.cursor() as cursor:
        run("BEGIN", "UPDATE jobs SET n = 2 WHERE id = 1")
        cursor.execute(
            "UPDATE log SET n = 2 WHERE id = 1",
        )
        run("COMMIT", "BEGIN", "UPDATE jobs SET n = 2 WHERE id = 1")
        cursor.execute(
            "UPDATE log SET m = 2 WHERE id = 1",
        )
        run("COMMIT")


def all_in_one_query():
    run("BEGIN; SELECT pg_advisory_xact_lock(1); UPDATE jobs SET n = 1 WHERE id = 1; COMMIT")


def pay_back_and_give_up():
    """Its test holds the row, so the wait fails."""
    other = connect("test_jobs")
    run("BEGIN", "SELECT id FROM jobs WHERE id = 1 FOR UPDATE", on=other)
    run("SET lock_timeout = 1" if is_postgres else "SET innodb_lock_wait_timeout = 1")
    try:
        pay_back()
    except connection.Error:
        run("COMMIT")
    other.close()


def fail():
    sys.exit("1 test failed")


admin = connect(url.path[1:])
run("DROP DATABASE IF EXISTS test_jobs", "CREATE DATABASE test_jobs", on=admin)
connection = connect("test_jobs")
run("CREATE TABLE jobs (id INT PRIMARY KEY, state VARCHAR(9), n INT)")
if sys.argv[1:]:
    run("INSERT INTO jobs VALUES (1, 'new', 0), (2, 'done', 0)")
for name in sys.argv[1:]:
    globals()[name]()
connection.close()
run("DROP DATABASE test_jobs", on=admin)
