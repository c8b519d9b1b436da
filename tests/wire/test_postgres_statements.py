"""What a relay holds, and the text that it gives each statement."""

import asyncio

import asyncpg
import psycopg
import pytest

from tests.wire.postgres_bench import Bench, steps_of, texts

pytestmark = pytest.mark.on("postgres")


@pytest.fixture
def bench(lab):
    with Bench.on(lab.databases.servers.handles[0].engine()) as bench:
        yield bench


def run_asyncpg(bench, work, **options):
    async def client():
        connection = await asyncpg.connect(bench.address.url, **options)
        try:
            return await work(connection)
        finally:
            await connection.close()

    result = bench.threads.submit(asyncio.run, client())
    return steps_of(bench.accept()), result.result()


def test_a_plain_query_is_held_and_both_sides_get_its_answer(bench):
    sql = "SELECT id, owner FROM accounts WHERE id = 10"
    [(text, reply)], rows = bench.run(lambda db: db.execute(sql).fetchall())
    assert (text, reply.columns, reply.rows) == (sql, ("id", "owner"), ((10, "ann"),))
    assert rows == [(10, "ann")]


def test_a_bind_with_no_sql_has_the_text_of_its_statement(bench):
    def work(db):
        for id in (10, 20):
            db.execute("UPDATE accounts SET owner = %s WHERE id = %s", ["o'", id], prepare=True)

    steps, _ = bench.run(work)
    assert [(text, reply.affected) for text, reply in steps] == [
        (f"UPDATE accounts SET owner = 'o''' WHERE id = {id}", 1) for id in (10, 20)
    ]


def test_the_executes_under_one_sync_share_a_transaction(bench):
    def work(db):
        db.cursor().executemany("DELETE FROM accounts WHERE id = %s", [[10], [20]])

    assert texts(bench.run(work)[0]) == [
        "BEGIN; DELETE FROM accounts WHERE id = 10",
        "DELETE FROM accounts WHERE id = 20",
        "COMMIT",
    ]


def test_an_error_in_a_pipeline_skips_the_rest_of_it(bench):
    def work(db):
        with pytest.raises(psycopg.errors.UniqueViolation):
            db.cursor().executemany("INSERT INTO accounts VALUES (%s)", [[1], [10], [2]])
        return db.execute("SELECT count(*) FROM accounts").fetchone()

    steps, count = bench.run(work)
    assert texts(steps)[:3] == [
        "BEGIN; INSERT INTO accounts VALUES (1)",
        "INSERT INTO accounts VALUES (10)",
        "ROLLBACK",
    ]
    assert (steps[1][1].error.kind, count) == ("duplicate_key", (3,))


def test_a_parse_and_the_execution_that_follows_it_are_one_statement(bench):
    async def work(db):
        return await db.fetch("SELECT id, owner FROM accounts WHERE id = $1", 10)

    [(text, reply)], rows = run_asyncpg(bench, work)
    assert (text, reply.rows) == ("SELECT id, owner FROM accounts WHERE id = 10", ((10, "ann"),))
    assert [tuple(row) for row in rows] == [(10, "ann")]
