"""What a relay holds, and that the text it gives each statement does the same in a session."""

import asyncio
from threading import Event

import psycopg
import psycopg2
import pytest

from lockprobe.engines import rows as rows_module
from lockprobe.engines.postgres.wire import relay as relay_module
from tests.wire.postgres_bench import all_received, bench, executing, sent
from tests.wire.stepping import step, steps_of, texts

pytestmark = pytest.mark.on("postgres")
__all__ = ["bench"]
SYNC = sent("S")


def raw_steps(bench, *messages):
    client, relay = bench.raw()
    client.sendall(b"".join([*messages, sent("X")]))
    return steps_of(relay), all_received(client)


def test_a_statement_reaches_the_server_only_in_its_turn(bench):
    relay, result = bench.start(lambda db: db.execute("DELETE FROM accounts").rowcount)
    assert relay.receive()
    assert (relay.statement, result.done()) == ("DELETE FROM accounts", False)
    assert bench.rows("SELECT count(*) FROM accounts") == [(3,)]
    assert (relay.forward().affected, result.result()) == (3, 3)
    assert not relay.receive()


def test_plain_queries_have_the_replies_that_a_session_gets(bench):
    def work(db):
        for sql in (
            "SELECT id, owner, 1.50, 0.1::float4, true, NULL, '\\x00'::bytea, 'infinity'::date FROM accounts",
            "UPDATE accounts SET balance = 0 RETURNING id; SELECT FROM accounts",
            "SELECT 1 WHERE false",
            "BEGIN; SAVEPOINT s",
            "INSERT INTO accounts VALUES (10)",
            "SELECT 1",
            "ROLLBACK TO s; RELEASE s",
            "SELECT 1 / (id - 30) FROM accounts",
            "ROLLBACK",
            "SELEC",
        ):
            db.pgconn.exec_(sql.encode())

    steps, _ = bench.run(work)
    errors = [(reply.error.kind, reply.error.rolled_back) for _, reply in steps if reply.error]
    assert errors == [
        ("duplicate_key", "savepoint"),
        ("aborted", "savepoint"),
        ("error", "transaction"),
        ("error", "statement"),
    ]
    bench.assert_replays(steps)


def test_a_ping_is_no_statement(bench):
    steps, _ = bench.run(lambda db: [db.execute(sql) for sql in ("", ";", "-- ping", ";;SELECT 1")])
    assert texts(steps) == [";;SELECT 1"]


def test_only_the_start_of_a_large_result_is_kept(bench, monkeypatch):
    monkeypatch.setattr(rows_module, "MOST_ROWS", 700)
    sql = "SELECT generate_series(1, 20000)"
    [(_, reply)], rows = bench.run(lambda db: db.execute(sql).fetchall())
    assert (len(rows), reply.rows[-1], reply.rows_left_out) == (20000, (700,), 19300)


def test_a_bind_with_no_sql_has_the_text_of_its_statement(bench):
    def work(db):
        for id in (10, 20):
            db.execute("UPDATE accounts SET owner = %s WHERE id = %s", ["o'", id], prepare=True)

    steps, _ = bench.run(work)
    assert texts(steps) == [f"UPDATE accounts SET owner = 'o''' WHERE id = {id}" for id in (10, 20)]
    bench.assert_replays(steps)


def test_a_statement_that_the_server_refused_does_not_replace_its_namesake(bench):
    steps, _ = raw_steps(
        bench,
        *(sent("P", "s", f"SHOW {name}", bytes(2)) + SYNC for name in ("port", "work_mem")),
        sent("B", "", "s", bytes(6)) + sent("E", "", bytes(4)) + SYNC,
        sent("Q", "DEALLOCATE s"),
    )
    assert texts(steps) == ["SHOW port"]


def test_what_sql_has_prepared_or_declared_can_be_run_by_the_protocol(bench):
    steps, _ = raw_steps(
        bench,
        sent("Q", "BEGIN; PREPARE p AS SELECT $1::int; DECLARE c CURSOR FOR TABLE accounts"),
        sent("B", "", "p", b"\0\0\0\1\0\0\0\x017\0\0") + sent("D", b"P", ""),
        sent("E", "", bytes(4)) + SYNC,
        sent("D", b"P", "c") + sent("E", "c", (2).to_bytes(4)) + SYNC,
    )
    assert texts(steps)[1:] == ["EXECUTE \"p\"('7')", 'FETCH 2 FROM "c"', "ROLLBACK"]
    bench.assert_replays(steps)


def test_the_executes_under_one_sync_share_a_transaction(bench):
    def work(db):
        db.cursor().executemany("DELETE FROM accounts WHERE id = %s", [[10], [20]])

    steps, _ = bench.run(work)
    assert texts(steps) == [
        "BEGIN; DELETE FROM accounts WHERE id = 10",
        "DELETE FROM accounts WHERE id = 20",
        "COMMIT",
    ]
    bench.assert_replays(steps)


@pytest.mark.parametrize("autocommit", [True, False])
def test_an_error_in_a_pipeline_skips_the_rest_of_it(bench, autocommit):
    def work(db):
        with pytest.raises(psycopg.errors.UniqueViolation):
            db.cursor().executemany("INSERT INTO accounts VALUES (%s)", [[1], [10], [2]])
        db.rollback()

    steps, _ = bench.run(work, autocommit=autocommit)
    assert "; ".join(texts(steps)).startswith(
        "BEGIN; INSERT INTO accounts VALUES (1); INSERT INTO accounts VALUES (10); ROLLBACK"
    )
    bench.assert_replays(steps)


@pytest.mark.parametrize(
    ("pipeline", "expected"),
    [
        (["BEGIN", "TABLE accounts", "COMMIT"], ["BEGIN", "TABLE accounts", "COMMIT"]),
        (["SELECT 1", "BEGIN"], ["BEGIN; SELECT 1", "BEGIN", "ROLLBACK"]),
        (["SELECT 1", "COMMIT", "SELECT 2"], ["BEGIN; SELECT 1", "COMMIT", "SELECT 2"]),
        (
            ["BEGIN", "COMMIT AND CHAIN", "SELECT 1", "END"],
            ["BEGIN", "COMMIT AND CHAIN", "SELECT 1", "END"],
        ),
        (["VACUUM accounts", "SELECT 1"], ["VACUUM accounts", "SELECT 1"]),
        (["SELECT 1 / 0", "SELECT 2"], ["BEGIN; SELECT 1 / 0", "ROLLBACK"]),
    ],
)
def test_the_texts_of_a_pipeline_begin_and_end_where_it_does(bench, pipeline, expected):
    steps, _ = raw_steps(bench, *map(executing, pipeline), SYNC)
    assert texts(steps) == expected
    bench.assert_replays(steps)


def test_a_deferred_constraint_fails_at_the_sync(bench):
    bench.set_up(more := "CREATE TABLE once (n INT UNIQUE INITIALLY DEFERRED)")
    steps, _ = raw_steps(bench, *[executing("INSERT INTO once VALUES (1)")] * 2, SYNC)
    assert (steps[-1][0], steps[-1][1].error.kind) == ("COMMIT", "duplicate_key")
    bench.assert_replays(steps, more)


@pytest.mark.parametrize("cache", [0, 100], ids=["unnamed", "named"])
def test_a_parse_and_the_execution_that_follows_it_are_one_statement(bench, cache):
    async def work(db):
        sql = "SELECT id, owner FROM accounts WHERE id = $1"
        return [tuple(row) for id in (10, 20) for row in await db.fetch(sql, id)]

    steps, rows = bench.run_asyncpg(work, statement_cache_size=cache)
    assert texts(steps) == [f"SELECT id, owner FROM accounts WHERE id = {id}" for id in (10, 20)]
    assert rows == [(10, "ann"), (20, "bob")]
    bench.assert_replays(steps)


def test_a_parse_that_is_never_executed_replays_as_its_locks_alone(bench):
    async def work(db):
        await db.prepare("DELETE FROM accounts WHERE id = $1; -- never")
        await db.execute("SELECT 1")

    relay, _ = bench.start_asyncpg(work)
    steps = [(step(relay), relay.statement)[::-1]]
    held = "SELECT mode FROM pg_locks WHERE relation = 'accounts'::regclass"
    assert (relay.in_transaction, bench.rows(held)) == (True, [("RowExclusiveLock",)])
    steps += steps_of(relay)
    assert texts(steps) == [
        "BEGIN; PREPARE unused AS DELETE FROM accounts WHERE id = $1 -- never\n; DEALLOCATE unused",
        "COMMIT; SELECT 1",
    ]
    bench.assert_replays(steps)


@pytest.mark.parametrize(
    "sql",
    [
        "EXPLAIN (COSTS off) TABLE accounts",
        "DECLARE c CURSOR WITH HOLD FOR TABLE accounts",
        "CREATE TEMP TABLE t WITH (fillfactor = 50) AS TABLE accounts WITH NO DATA",
    ],
)
def test_a_parse_is_held_for_the_query_inside_another_statement(bench, sql):
    steps, _ = raw_steps(bench, sent("P", "", sql, bytes(2)), SYNC)
    assert texts(steps) == ["PREPARE unused AS TABLE accounts; DEALLOCATE unused"]


def test_the_settings_of_the_login_are_a_statement_so_that_a_replay_has_them(bench):
    bench.set_up(more := 'CREATE SCHEMA "My app"; CREATE TABLE "My app".t AS SELECT 1 AS n')
    options = r'-c search_path="My\ app",Public --app.user=o\'s -clock_timeout=5min'
    read = "SELECT current_setting('app.user'), n FROM t, accounts LIMIT 1"
    steps, _ = bench.run(
        lambda db: [db.execute(sql) for sql in (read, "RESET ALL", read)], options=options
    )
    chosen = (
        "SET search_path = 'My app', 'public'; SET \"app\".\"user\" = 'o''s';"
        " SET lock_timeout = '5min'"
    )
    assert texts(steps) == [chosen, read, "RESET ALL", chosen, read]
    bench.assert_replays(steps, more)


def test_a_client_that_is_slow_to_execute_does_not_keep_the_others_waiting(bench, monkeypatch):
    monkeypatch.setattr(relay_module, "EXECUTES_WITHIN", 0.01)
    go_on = Event()

    async def work(db):
        statement = await db.prepare("DELETE FROM accounts WHERE id = $1")
        await asyncio.to_thread(go_on.wait)
        await statement.fetch(10)

    relay, _ = bench.start_asyncpg(work)
    steps = [(step(relay), relay.statement)[::-1]]
    go_on.set()
    steps += steps_of(relay)
    assert texts(steps)[1:] == ["DELETE FROM accounts WHERE id = 10", "COMMIT"]
    bench.assert_replays(steps)


def test_a_parse_that_fails_replays_as_the_same_error(bench):
    async def work(db):
        with pytest.raises(Exception, match="does not exist"):
            await db.fetch("SELECT * FROM nowhere WHERE id = $1", 1)
        await db.execute("SELECT 1")

    steps, _ = bench.run_asyncpg(work)
    assert [reply.error and reply.error.code for _, reply in steps] == ["42P01", None]
    bench.assert_replays(steps)


def test_a_portal_that_is_read_in_parts_replays_as_a_cursor(bench):
    async def work(db):
        async with db.transaction():
            cursor = await db.cursor("SELECT id FROM accounts WHERE id > $1 FOR UPDATE", 0)
            return [[row[0] for row in await cursor.fetch(2)] for _ in range(2)]

    steps, parts = bench.run_asyncpg(work)
    assert parts == [[10, 20], [30]]
    assert texts(steps)[1:3] == [
        "DECLARE portal_1 NO SCROLL CURSOR FOR SELECT id FROM accounts WHERE id > 0 FOR UPDATE;"
        " FETCH 2 FROM portal_1",
        "FETCH 2 FROM portal_1",
    ]
    bench.assert_replays(steps)


@pytest.mark.parametrize(
    ("sql", "text"),
    [
        ("SELECT id FROM accounts FOR UPDATE;", "SELECT id FROM accounts FOR UPDATE LIMIT 1"),
        ("SELECT id FROM accounts LIMIT 1", "SELECT id FROM accounts LIMIT 1"),
        ("TABLE accounts LIMIT 2", "SELECT * FROM (TABLE accounts LIMIT 2) AS portal LIMIT 1"),
        ("SELECT 1 WHERE false", "SELECT 1 WHERE false"),
    ],
)
def test_a_query_that_is_left_after_one_row_replays_as_far(bench, sql, text):
    steps, _ = bench.run_asyncpg(lambda db: db.fetchrow(sql))
    assert texts(steps) == [text]
    bench.assert_replays(steps)


def test_a_write_whose_rows_are_read_in_parts_is_one_statement(bench):
    sql = "DELETE FROM accounts RETURNING id"
    more = sent("E", "p", bytes(4))
    steps, received = raw_steps(bench, executing(sql, "p", most_rows=1), more, SYNC)
    assert texts(steps) == [f"BEGIN; {sql}", "COMMIT"]
    assert b"30" in received


def test_a_write_that_is_left_after_one_row_has_still_written_all(bench):
    sql = "UPDATE accounts SET balance = 0 RETURNING id"
    steps, _ = bench.run_asyncpg(lambda db: db.fetchrow(sql))
    assert texts(steps) == [sql]


def test_the_calls_behind_a_large_object_replay_as_queries(bench):
    def client():
        connection = psycopg2.connect(bench.address.url)
        connection.lobject(0, "wb", 4242).write(b"\0\xff")
        connection.close()

    result = bench.threads.submit(client)
    steps = steps_of(bench.accept())
    result.result()
    assert "SELECT lowrite(0, E'\\\\x00ff'::bytea)" in texts(steps)
    session = bench.session()
    assert [session.execute(text).error for text in texts(steps)] == [None] * len(steps)


def test_the_client_gets_the_bytes_that_it_would_get_if_nothing_were_held(bench):
    messages = [
        sent("Q", "BEGIN; SET application_name = 'x'; COPY accounts TO STDOUT"),
        *(
            executing("TABLE accounts", "p", 1),
            sent("E", "p", bytes(4)),
            sent("C", b"P", "p"),
            SYNC,
        ),
        *(sent("P", "", "SELECT 1", bytes(2)), SYNC, sent("B", "", "", bytes(6)), SYNC),
        *(sent("E", "", bytes(4)), executing("SELECT 1 / 0"), executing("SELECT 2"), SYNC),
        sent("Q", "ROLLBACK; DO $$BEGIN RAISE NOTICE 'hello'; END$$"),
    ]
    _, held = raw_steps(bench, *messages)
    client, relay = bench.raw()
    client.sendall(b"".join([*messages, sent("X")]))
    relay.pass_all()
    passed = all_received(client)
    ready = b"Z\0\0\0\5I"
    assert b"hello" in held
    assert held[held.index(ready) :] == passed[passed.index(ready) :]
