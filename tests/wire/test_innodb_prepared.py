"""Statements in MySQL's binary protocol, and the SQL that stands for them."""

import struct

import pymysql
import pytest
from pymysql.constants import COMMAND, FIELD_TYPE

from lockprobe.engines.innodb.wire import relay as relays
from lockprobe.engines.relay import ClientError
from tests.wire.innodb_bench import Bench, execution, integer, string
from tests.wire.stepping import step, steps_of, texts

pytestmark = pytest.mark.on("mariadb", "mysql")


@pytest.fixture
def bench(lab):
    with Bench.on(lab.databases.servers.handles[0].engine()) as bench:
        yield bench


@pytest.fixture(autouse=True)
def _patient(monkeypatch):
    monkeypatch.setattr(relays, "EXECUTES_WITHIN", 300)


def once(sql, *parameters):
    return lambda client: client.execute(client.prepare(sql), *parameters)


def timed(type, layout, *parts):
    return string(struct.pack(layout, *parts), type)


UNSIGNED = 0x8000
VALUES = [
    ("TINYINT", (FIELD_TYPE.TINY, b"\xff"), "-1"),
    ("TINYINT UNSIGNED", (FIELD_TYPE.TINY | UNSIGNED, b"\xff"), "255"),
    ("SMALLINT", (FIELD_TYPE.SHORT, b"\x00\x80"), "-32768"),
    ("MEDIUMINT", (FIELD_TYPE.LONG, b"\xfe\xff\xff\xff"), "-2"),
    ("YEAR", (FIELD_TYPE.SHORT, b"\xe8\x07"), "2024"),
    ("BIGINT UNSIGNED", (FIELD_TYPE.LONGLONG | UNSIGNED, b"\xff" * 8), str(2**64 - 1)),
    ("INT", (FIELD_TYPE.DOUBLE, struct.pack("<d", 7)), "7"),
    ("DOUBLE", (FIELD_TYPE.DOUBLE, struct.pack("<d", 0.1)), "0.1e0"),
    ("FLOAT", (FIELD_TYPE.FLOAT, struct.pack("<f", 1.1)), "1.100000023841858e0"),
    ("DECIMAL(30, 3)", string(b"-12345678901234567890.5", FIELD_TYPE.NEWDECIMAL), "-12345678901234567890.5"),
    ("INT", (FIELD_TYPE.LONG, None), "NULL"),
    ("INT", (FIELD_TYPE.NULL, None), "NULL"),
    ("TEXT", string("it's \\ é ? \n😀".encode()), r"'it\'s \\ é ? \n😀'"),
    ("TEXT", string(b""), "''"),
    ("BLOB", string(b"\xff\x00'"), "_binary X'ff0027'"),
    ("VARBINARY(9)", string(b"ab", FIELD_TYPE.BLOB), "_binary X'6162'"),
    ("BIT(9)", integer(257), "257"),
    ("JSON", string(b'{"a": 1}'), r"""'{\"a\": 1}'"""),
    ("ENUM('a', 'b')", string(b"b"), "'b'"),
    ("DATE", timed(FIELD_TYPE.DATE, "<HBB", 2024, 2, 29), "'2024-02-29'"),
    ("DATETIME", timed(FIELD_TYPE.DATETIME, "<HBB", 2024, 2, 29), "'2024-02-29 00:00:00'"),
    ("DATETIME(3)", timed(FIELD_TYPE.DATETIME, "<HBBBBBI", 1999, 1, 2, 3, 4, 5, 6000), "'1999-01-02 03:04:05.006000'"),
    ("TIMESTAMP(6)", timed(FIELD_TYPE.TIMESTAMP, "<HBBBBB", 1999, 1, 2, 3, 4, 5), "'1999-01-02 03:04:05'"),
    ("TIME(1)", timed(FIELD_TYPE.TIME, "<BIBBBI", 1, 2, 3, 4, 5, 600000), "'-51:04:05.600000'"),
    ("TIME", string(b"", FIELD_TYPE.TIME), "'00:00:00'"),
]  # fmt: skip


def test_values_of_every_type_are_written_and_read_as_a_session_would(bench):
    types, parameters, literals = zip(*VALUES, strict=True)
    columns = ", ".join(f"c{at} {type} NULL" for at, type in enumerate(types))
    bench.rows(f"CREATE TABLE kinds ({columns})")

    def work(client):
        once(f"INSERT INTO kinds VALUES ({', '.join('?' * len(types))})", *parameters)(client)
        return once("SELECT * FROM kinds")(client)

    [(insert, inserted), (select, selected)], answer = bench.run(work)
    assert insert == f"INSERT INTO kinds VALUES ({', '.join(literals)})"
    assert selected == bench.reply(select)
    assert answer == bench.directly(once(select))
    assert inserted == bench.reply(insert)
    by_client, by_session = bench.rows(select)
    assert by_client == by_session


@pytest.mark.parametrize(
    ("sql", "parameters", "bound"),
    [
        ("SELECT '?', 1 AS `?`, /* ? */ 1-? AS n -- ?", [integer(-1)], "SELECT '?', 1 AS `?`, /* ? */ 1--1 AS n -- ?"),
        ("SELECT id FROM accounts WHERE id>? LIMIT?", [integer(10), integer(1)], "SELECT id FROM accounts WHERE id>10 LIMIT 1"),
        ("SELECT id FROM accounts LIMIT ?, ?", [string(b"1"), string(b"2")], "SELECT id FROM accounts LIMIT 1, 2"),
        ("SELECT id FROM accounts LIMIT ? OFFSET ?", [string(b"1"), string(b"2")], "SELECT id FROM accounts LIMIT 1 OFFSET 2"),
        ("SELECT ? AS n /*!99999 , ? */", [integer(1)], None),
    ],
)  # fmt: skip
def test_values_go_only_where_the_server_saw_a_parameter(bench, sql, parameters, bound):
    if bound is None and bench.is_mariadb:
        sql = sql.replace("/*!99999", "/*M!990000")
    [(text, reply)], _ = bench.run(once(sql, *parameters))
    assert text == bound if bound else "EXECUTE" in text
    assert reply.rows
    assert reply.rows == bench.reply(text).rows


def test_strings_follow_the_sql_mode(bench):
    def work(client):
        client.query("SET sql_mode = 'NO_BACKSLASH_ESCAPES'")
        once("SELECT '\\' AS a, ? AS b", string(b"\\'"))(client)

    steps, _ = bench.run(work)
    assert texts(steps)[1] == "SELECT '\\' AS a, '\\''' AS b"
    assert steps[1][1] == bench.session(texts(steps)[0]).execute(texts(steps)[1])


def test_types_are_sent_once_and_each_execution_is_a_step(bench):
    def work(client):
        id = client.prepare("DELETE FROM accounts WHERE id = ?")
        client.execute(id, integer(10))
        client.execute(id, integer(20), types=False)
        client.tell(COMMAND.COM_STMT_CLOSE, id)
        with pytest.raises(pymysql.Error, match="Unknown prepared statement"):
            client.execute(id, integer(30))

    relay, result = bench.start(work)
    assert relay.receive()
    assert relay.statement == "DELETE FROM accounts WHERE id = ?"
    assert relay.forward().affected == 1
    assert relay.statement == "DELETE FROM accounts WHERE id = 10"
    assert texts(steps_of(relay)) == ["DELETE FROM accounts WHERE id = 20"]
    result.result()


def test_long_data_counts_for_one_execution_unless_it_is_reset(bench):
    def work(client):
        id = client.prepare("SELECT ? AS a, ? AS b")

        def send(*parts):
            for part in parts:
                client.tell(COMMAND.COM_STMT_SEND_LONG_DATA, id + b"\0\0" + part)

        send(b"dropped")
        client.ask(COMMAND.COM_STMT_RESET, id)
        send(b"caf\xc3", b"\xa9")
        client.execute(id, (FIELD_TYPE.STRING, b""), integer(1))
        client.execute(id, string(b"short", FIELD_TYPE.STRING), integer(2), types=False)

    steps, _ = bench.run(work)
    assert texts(steps) == ["SELECT 'café' AS a, 1 AS b", "SELECT 'short' AS a, 2 AS b"]
    assert [reply.rows for _, reply in steps] == [(("café", 1),), (("short", 2),)]


def test_long_data_has_the_servers_limit(bench):
    def work(client):
        id = client.prepare("SELECT ?")
        while True:
            client.tell(COMMAND.COM_STMT_SEND_LONG_DATA, id + bytes(2**20))

    relay, result = bench.start(work)
    with pytest.raises(ClientError, match=r"a parameter is over .* max_allowed_packet"):
        step(relay)
    assert isinstance(result.exception(), pymysql.Error)


def test_a_cursors_rows_are_fetched_in_no_step(bench):
    def work(client):
        id = client.prepare("SELECT id FROM accounts")
        answers = [client.execute(id, cursor=True)]
        for _ in range(2):
            client.tell(COMMAND.COM_STMT_FETCH, id + struct.pack("<I", 2))
            answers.append(client.until_eof())
        return answers

    steps, answers = bench.run(work)
    assert texts(steps) == ["SELECT id FROM accounts"]
    assert [len(each) - 1 for each in answers[1:]] == [2, 1]
    assert answers == bench.run_unheld(work) == bench.directly(work)


def test_a_routines_results_and_out_parameters_are_passed_on(bench):
    bench.rows("CREATE PROCEDURE twice(n INT, OUT m INT) BEGIN SELECT n; SET m = 2 * n; END")
    work = once("CALL twice(?, ?)", integer(4), (FIELD_TYPE.NULL, None))
    options = {"client_flag": pymysql.constants.CLIENT.PS_MULTI_RESULTS}
    [(text, reply)], answer = bench.run(work, **options)
    assert answer == bench.directly(work, **options)
    assert reply.rows == ((8,),)
    assert not bench.reply(text).error


def test_a_prepare_waits_for_a_metadata_lock_in_its_step(bench):
    holder = bench.session("LOCK TABLES accounts WRITE")
    relay, _ = bench.start(once("SELECT owner FROM accounts WHERE id = ?", integer(10)))
    reply = bench.blocked(relay, holder)
    holder.execute("UNLOCK TABLES")
    assert reply.result().rows == (("ann",),)


def test_a_prepare_that_is_not_executed_replays_harmlessly(bench):
    def work(client):
        first = client.prepare("DELETE FROM accounts WHERE owner = 'ann' OR id = ?")
        client.tell(COMMAND.COM_STMT_CLOSE, client.prepare("DELETE FROM accounts"))
        with pytest.raises(pymysql.ProgrammingError):
            client.prepare("DELETE FROM nowhere WHERE id = ?")
        client.prepare("DELETE FROM accounts")
        client.execute(first, integer(20))

    steps, _ = bench.run(work)
    assert len(steps) == 5
    assert steps[4][1].affected == 2
    assert [reply for _, reply in steps[:4]] == [bench.reply(text) for text in texts(steps[:4])]
    assert bench.rows("SELECT id FROM accounts") == [(30,)]


def test_a_prepare_does_not_wait_for_ever(bench, monkeypatch):
    monkeypatch.setattr(relays, "EXECUTES_WITHIN", 0.01)
    connected = bench.threads.submit(bench.connect)
    relay = bench.accept()
    step(relay)
    with connected.result() as client:
        prepared = bench.threads.submit(client.prepare, "SELECT ? AS n")
        assert step(relay).rows is None
        bench.threads.submit(client.execute, prepared.result(), integer(1))
        assert step(relay).rows == ((1,),)


@pytest.mark.on("mariadb")
def test_an_execution_may_be_sent_before_its_statement_has_an_id(bench):
    def work(client):
        client.tell(COMMAND.COM_STMT_PREPARE, "SELECT ? AS n")
        client.tell(COMMAND.COM_STMT_EXECUTE, execution(b"\xff" * 4, integer(5)))
        client.prepared()
        client._next_seq_id = 1
        return client.answer()

    [(text, reply)], _ = bench.run(work)
    assert (text, reply.rows) == ("SELECT 5 AS n", ((5,),))
