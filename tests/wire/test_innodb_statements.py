"""Statements in MySQL's text protocol, held by a relay."""

from dataclasses import replace

import pymysql
import pytest
from pymysql.constants import CLIENT, COMMAND
from pymysql.cursors import SSCursor

from lockprobe.engines import gateway_for, rows
from lockprobe.engines.relay import ClientError
from lockprobe.model.names import Isolation, Outcome
from lockprobe.model.results import Budget, Rollback
from tests.support import until
from tests.wire.innodb_bench import SETTINGS, Bench
from tests.wire.stepping import step, steps_of, texts

pytestmark = pytest.mark.on("mariadb", "mysql")


@pytest.fixture
def bench(lab):
    with Bench.on(lab.databases.servers.handles[0].engine()) as bench:
        yield bench


BATCHES = {"client_flag": CLIENT.MULTI_STATEMENTS}
LOCK_ANN = "BEGIN; UPDATE accounts SET balance = 1 WHERE id = 10"
ROUTINE = "CREATE PROCEDURE two() BEGIN SELECT 1 AS a; SELECT 2 AS b; DELETE FROM accounts; END"


def send_each(*statements):
    return lambda client: [client.error_of(sql) for sql in statements]


def read_all(sql):
    def work(client):
        with client.cursor() as cursor:
            cursor.execute(sql)
            results = [cursor.fetchall()]
            while cursor.nextset():
                results.append(cursor.fetchall())
        return results

    return work


def test_a_statement_does_not_reach_the_server_before_its_turn(bench):
    relay, result = bench.start(lambda client: client.query("DELETE FROM accounts"))
    assert relay.receive()
    assert relay.statement == "DELETE FROM accounts"
    assert bench.rows("SELECT COUNT(*) FROM accounts") == [(3,)]
    assert relay.forward().affected == 3
    assert not relay.receive()
    assert result.result() == 3


def test_replies_are_those_that_a_session_gets(bench):
    statements = [
        "SELECT id, owner AS `näme`, 1.50, 2e0, NULL, x'ff', '', DATE '2024-02-29' FROM accounts",
        "SELECT * FROM accounts WHERE id = 0",
        "UPDATE accounts SET balance = 100",
        "INSERT INTO accounts VALUES (10, 'again', 0)",
        "SELECT nothing FROM accounts",
        "SET @a = 1",
    ]
    steps, _ = bench.run(send_each(*statements))
    assert steps == [(sql, bench.reply(sql)) for sql in statements]


def test_the_client_gets_the_bytes_that_the_server_would_send_it(bench):
    def work(client):
        statements = ("SET SESSION sql_mode = ''", "BEGIN", "UPDATE accounts SET balance = balance")
        answers = []
        for sql in (*statements, "SELECT '', 1 / 0, owner FROM accounts", "ROLLBACK"):
            client.tell(COMMAND.COM_QUERY, sql)
            answers.append(client.answer())
        return answers

    assert bench.run(work)[1] == bench.run_unheld(work) == bench.directly(work)


def test_a_client_sees_its_own_warnings_row_count_and_last_id(bench):
    bench.rows("CREATE TABLE notes (id INT AUTO_INCREMENT PRIMARY KEY)")
    holder = bench.session(LOCK_ANN)
    statements = ("INSERT INTO notes VALUES (), ()", "INSERT IGNORE INTO notes VALUES (1)")
    statements += ("INSERT INTO notes VALUES (1)", "DELETE FROM accounts WHERE id = 10")

    def work(client):
        client.query("SET innodb_lock_wait_timeout = 0")
        seen = []
        for question in ("SHOW WARNINGS", "SELECT ROW_COUNT(), LAST_INSERT_ID(), FOUND_ROWS()"):
            client.query("TRUNCATE notes")
            client.rows("SELECT * FROM accounts")
            seen += [(client.error_of(sql), client.rows(question)) for sql in statements]
        return seen

    seen = bench.run(work)[1]
    assert seen == bench.directly(work)
    assert [error for error, _ in seen[:4]] == [None, None, 1062, 1205]
    assert holder.in_transaction


def test_the_observer_sees_its_wait(bench):
    holder = bench.session(LOCK_ANN)
    relay, result = bench.start(lambda client: client.query("DELETE FROM accounts WHERE id = 10"))
    reply = bench.blocked(relay, holder)
    assert relay.backend.running
    holder.execute("COMMIT")
    assert reply.result().affected == result.result() == 1


def test_an_answer_that_stops_in_the_middle_is_not_over(bench):
    holder = bench.session("BEGIN; UPDATE accounts SET balance = 1 WHERE id = 30")
    seen = []

    def work(client):
        with client.cursor(SSCursor) as cursor:
            cursor.execute("SELECT id, REPEAT('x', 100000) FROM accounts FOR UPDATE")
            seen.extend(id for id, _ in cursor)

    relay, result = bench.start(work)
    reply = bench.blocked(relay, holder)
    until(lambda: seen)
    assert not reply.done()
    bench.engine.cancel(relay, force=False)
    assert reply.result().error.code == "1317"
    assert result.exception().args[0] == 1317
    assert seen == [10, 20]


def test_a_deadlock_rolls_back_the_transaction(bench):
    other = bench.session("BEGIN; UPDATE accounts SET balance = 1 WHERE id IN (20, 30)")
    update = "UPDATE accounts SET balance = 2 WHERE id = {}".format
    relay, result = bench.start(send_each("BEGIN", update(10), update(20)))
    step(relay), step(relay)
    assert relay.in_transaction
    reply = bench.blocked(relay, other)
    assert not other.execute(update(10)).error
    error = reply.result().error
    assert (error.kind, error.rolled_back) == (Outcome.DEADLOCK, Rollback.TRANSACTION)
    assert (error.transaction_open, relay.in_transaction) == (False, False)
    assert result.result() == [None, None, 1213]


def test_a_timeout_names_the_limit_that_the_program_set(bench):
    bench.session(LOCK_ANN)
    limits = "SET innodb_lock_wait_timeout = 1, lock_wait_timeout = 7"
    steps, _ = bench.run(send_each(limits, "BEGIN", "DELETE FROM accounts WHERE id = 10"))
    reply = steps[2][1]
    assert (reply.error.kind, reply.error.transaction_open) == (Outcome.LOCK_TIMEOUT, True)
    assert reply.error.rolled_back is Rollback.STATEMENT
    assert reply.error.budget == Budget("innodb_lock_wait_timeout", 1)
    assert reply.metadata_budget == Budget("lock_wait_timeout", 7)


def test_the_cells_statement_timeout_applies(bench):
    bench.session(LOCK_ANN)
    work = send_each("SELECT * FROM accounts FOR UPDATE")
    [(_, reply)], _ = bench.run(work, replace(SETTINGS, statement_timeout=2))
    assert (reply.error.kind, reply.error.budget.seconds) == (Outcome.STATEMENT_TIMEOUT, 2)


def test_the_level_is_the_cells_until_the_program_chooses(bench):
    read = "SELECT * FROM accounts"
    relay, _ = bench.start(
        send_each(
            *(read, "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE", read, read),
            *("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ", read),
            "SET session_track_system_variables = '', session_track_transaction_info = OFF",
            *("SET SESSION TRANSACTION ISOLATION LEVEL READ UNCOMMITTED", read),
        )
    )
    levels = []
    while relay.receive():
        assert not relay.forward().error
        levels += [relay.isolation] * (relay.statement == read)
    expected = ("committed", "serializable", "committed", "repeatable", "uncommitted")
    assert [level.removeprefix("read-").removesuffix("-read") for level in levels] == [*expected]
    assert levels[0] is Isolation.READ_COMMITTED


def test_several_statements_in_one_request_are_one_step(bench):
    bench.rows(ROUTINE)
    sql = "UPDATE accounts SET balance = 0 WHERE id > 10; CALL two(); SET @a = ';'; -- done"
    [(text, reply)], results = bench.run(read_all(sql), **BATCHES)
    assert (text, reply.columns, reply.rows, reply.affected) == (sql, ("b",), ((2,),), 2)
    assert [each for each in results if each] == [((1,),), ((2,),)]


def test_an_error_ends_a_batch_and_leaves_batches_on(bench):
    def work(client):
        with pytest.raises(pymysql.IntegrityError):
            read_all("BEGIN; INSERT INTO accounts (id) VALUES (10); LOCK TABLES accounts READ")(
                client
            )
        return read_all("SELECT 1; SELECT 2")(client)

    steps, results = bench.run(work, **BATCHES)
    assert steps[0][1].error.transaction_open
    assert results == [((1,),), ((2,),)]
    assert texts(steps)[-1] == "ROLLBACK"


def test_a_batch_that_the_server_refuses_is_refused_in_a_replay(bench):
    work = send_each(*["DELETE FROM accounts; DO 0"] * 2)
    steps, errors = bench.run(work)
    assert errors == [1064, 1064]
    assert bench.reply(steps[0][0]).error.code == "1064"
    assert len(bench.rows("SELECT * FROM accounts")) == 3


def test_a_routines_results_are_all_passed_on(bench):
    bench.rows(ROUTINE)
    [(_, reply)], results = bench.run(read_all("CALL two()"))
    assert reply == bench.reply("CALL two()")
    assert results == bench.run_unheld(read_all("CALL two()")) == [((1,),), ((2,),), []]


def test_results_in_any_character_set_are_passed_on(bench):
    def work(client):
        client.query("SET character_set_results = utf16")
        client.tell(COMMAND.COM_QUERY, "SELECT id, 1.5, owner FROM accounts")
        return client.answer()

    assert bench.run(work)[1] == bench.directly(work)


def test_only_the_start_of_a_long_result_is_kept(bench, monkeypatch):
    monkeypatch.setattr(rows, "MOST_ROWS", 2)
    [(_, reply)], seen = bench.run(lambda client: client.rows("SELECT id FROM accounts"))
    assert (reply.rows, reply.rows_left_out) == (((10,), (20,)), 1)
    assert len(seen) == 3


@pytest.mark.parametrize(
    ("charset", "mode", "value", "written"),
    [
        ("utf8mb4", "", b"_binary'\xff\\0\\'\x80'", "_binary X'ff002780'"),
        ("utf8mb4", "NO_BACKSLASH_ESCAPES", b"_binary'\xff''\\'", "_binary X'ff275c'"),
        ("utf8mb4", "", "'é'".encode(), "'é'"),
        ("latin1", "", b"'\xe9'", "_latin1 X'e9'"),
    ],
)
def test_raw_bytes_are_written_so_that_a_session_sends_the_same(
    bench, charset, mode, value, written
):
    work = send_each(f"SET sql_mode = '{mode}'", b"SELECT HEX(%s) AS h" % value)
    [_, (text, reply)], _ = bench.run(work, charset=charset)
    assert text == f"SELECT HEX({written}) AS h"
    assert reply == bench.reply(text)


@pytest.mark.parametrize(
    ("statements", "last"),
    [
        ([LOCK_ANN], "ROLLBACK"),
        (["LOCK TABLES accounts WRITE"], "UNLOCK TABLES"),
        (["DO GET_LOCK('name', 0)"], "DO RELEASE_ALL_LOCKS()"),
        (["XA START 'x'", "DELETE FROM accounts"], "XA END 'x'; XA ROLLBACK 'x'"),
        (["XA START 'x'; DELETE FROM accounts; XA END 'x'"], "XA ROLLBACK 'x'"),
    ],
)
def test_a_client_that_goes_with_a_lock_lets_go_in_one_more_step(bench, statements, last):
    def is_free():
        probe = "SET lock_wait_timeout = 1; SELECT id FROM accounts WHERE id = 10 FOR UPDATE NOWAIT"
        return bench.rows("SELECT IS_FREE_LOCK('name')") == [(1,)] and not bench.reply(probe).error

    def work(client):
        for sql in statements:
            read_all(sql)(client)
        client._force_close()

    relay, _ = bench.start(work, **BATCHES)
    for _ in statements:
        assert not step(relay).error
    assert relay.receive()
    assert relay.statement == last
    assert not is_free()
    assert not relay.forward().error
    assert is_free()
    assert not relay.receive()


def test_a_routine_may_have_taken_a_named_lock(bench):
    bench.rows("CREATE FUNCTION take() RETURNS INT RETURN get_lock('name', 0)")
    bench.gateway = gateway_for(bench.engine)
    assert texts(bench.run(send_each("DO take()"))[0]) == ["DO take()", "DO RELEASE_ALL_LOCKS()"]


def test_a_client_that_goes_with_no_lock_just_goes(bench):
    relay, _ = bench.start(send_each("DELETE FROM accounts", "COMMIT"), autocommit=False)
    assert texts(steps_of(relay)) == ["SET AUTOCOMMIT = 0", "DELETE FROM accounts", "COMMIT"]
    until(lambda: relay.backend.id not in [row[0] for row in bench.rows("SHOW PROCESSLIST")])


def test_a_prepared_transaction_outlives_its_client_but_not_the_cell(bench):
    bench.run(send_each("XA START 'x'", "DELETE FROM accounts", "XA END 'x'", "XA PREPARE 'x'"))
    assert len(bench.rows("XA RECOVER")) == 1
    assert bench.engine.scratch.xa.sessions_by_trx
    bench.engine.empty()
    assert bench.rows("XA RECOVER") == []


@pytest.mark.parametrize("kill", ["KILL QUERY {}", "/* cancel */ kill {}"])
def test_a_kill_from_a_second_connection_is_not_held(bench, kill):
    holder = bench.session(LOCK_ANN)
    relay, result = bench.start(send_each("DELETE FROM accounts"))
    reply = bench.blocked(relay, holder)
    assert bench.run(send_each(kill.format(relay.backend.id))) == ([], [None])
    assert reply.result().error.code in (["1317"] if "QUERY" in kill else ["1317", "1927", "2013"])
    assert not relay.receive()
    assert result.result() != [None]


def test_a_lost_server_connection_is_an_error_and_ends_the_clients(bench):
    relay, result = bench.start(send_each("BEGIN", "DO 1", "DO 2"))
    step(relay)
    bench.engine.cancel(relay, force=True)
    until(lambda: relay.backend.id not in [row[0] for row in bench.rows("SHOW PROCESSLIST")])
    assert step(relay).error.rolled_back is Rollback.TRANSACTION
    assert not relay.receive()
    assert all(result.result()[1:2])


def test_pings_and_the_like_are_not_steps(bench):
    def work(client):
        client.ping()
        client.select_db(bench.address.name)
        assert b"Uptime" in client.ask(COMMAND.COM_STATISTICS)
        client.ask(COMMAND.COM_SET_OPTION, b"\0\0")
        client.error_of("nonsense")
        return read_all("SELECT 1; SELECT 2")(client)

    steps, results = bench.run(work)
    assert texts(steps) == ["nonsense", "SELECT 1; SELECT 2"]
    assert len(results) == 2


@pytest.fixture
def load_file(bench, tmp_path):
    bench.rows("SET GLOBAL local_infile = ON")
    (tmp_path / "rows").write_text("".join(f"{id}\towner\t0\n" for id in range(100, 10_100)))
    return lambda client: client.query(
        f"LOAD DATA LOCAL INFILE '{tmp_path}/rows' INTO TABLE accounts"
    )


def test_the_setup_may_load_a_file(bench, load_file):
    assert bench.run_unheld(load_file, local_infile=True) == 10_000


def test_a_session_may_not_load_a_file(bench, load_file):
    relay, result = bench.start(load_file, local_infile=True)
    with pytest.raises(ClientError, match="LOAD DATA LOCAL"):
        step(relay)
    assert "LOAD DATA LOCAL" in str(result.exception())
    assert not relay.receive()
