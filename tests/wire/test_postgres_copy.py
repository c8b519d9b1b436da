"""COPY in both directions. What is copied in replays as an INSERT."""

from datetime import date

import psycopg
import pytest

from lockprobe.engines.postgres.wire import copying
from tests.wire.postgres_bench import all_received, bench, executing, sent
from tests.wire.stepping import steps_of, texts

pytestmark = pytest.mark.on("postgres")
__all__ = ["bench"]


def copying_in(sql, *pieces):
    def work(db):
        with db.cursor().copy(sql) as copy:
            for piece in pieces:
                copy.write(piece)

    return work


@pytest.mark.parametrize(
    ("sql", "data"),
    [
        ("COPY accounts FROM STDIN", "1\ta\\tb\\\\n\\303\\xa9'\t\\N\n2\t\t5"),
        ('copy public.accounts (owner, "id") from stdin;', "a\t1\r\n\\\\N\t2\r\n\\.\r\n"),
        ("COPY accounts FROM stdin WITH DELIMITER AS '|' NULL AS ''", "1|a\\|b|\n2||5\n"),
        ("COPY accounts FROM STDIN (FORMAT csv, HEADER true)", 'a,b,c\n1,"x,""y""\nz",\n2,"",5\n'),
        (
            "COPY accounts FROM STDIN (FORMAT 'csv', HEADER false, DELIMITER E'\\t')",
            "1\t\\n\t\n2\t\t5",
        ),
        (
            "COPY accounts FROM STDIN CSV QUOTE '''' ESCAPE '\\' NULL 'no'",
            "1,'a\\'b',no\n2,'no',5\n",
        ),
    ],
)
def test_rows_in_text_replay_as_the_same(bench, sql, data):
    steps, _ = bench.run(copying_in(sql, data[:3], data[3:]))
    assert [reply.affected for _, reply in steps] == [2]
    bench.assert_replays(steps)


def test_rows_in_binary_replay_as_the_same(bench):
    more = """CREATE TABLE days (
        id INT GENERATED ALWAYS AS IDENTITY, twice INT GENERATED ALWAYS AS (id * 2) STORED, "Day" DATE
    )"""
    bench.set_up(more)

    def work(db):
        with db.cursor().copy("COPY days FROM STDIN (FORMAT binary)") as copy:
            copy.set_types(["int4", "date"])
            copy.write_row([7, date(2001, 2, 3)])
            copy.write_row([8, None])

    steps, _ = bench.run(work)
    assert texts(steps) == [
        '/* COPY days FROM STDIN */ INSERT INTO days (id, "Day") OVERRIDING SYSTEM VALUE'
        " VALUES ('7', '2001-02-03'), ('8', NULL)"
    ]
    bench.assert_replays(steps, more)


def test_asyncpgs_records_are_copied(bench):
    steps, _ = bench.run_asyncpg(
        lambda db: db.copy_records_to_table("accounts", records=[(1, "a", 2)])
    )
    assert texts(steps)[-1].endswith("VALUES ('1', 'a', '2') ")
    bench.assert_replays(steps)


def test_a_copy_of_no_rows_replays(bench):
    bench.assert_replays(bench.run(copying_in("COPY accounts FROM STDIN"))[0])


def test_an_error_in_the_middle_of_the_data_leaves_the_connection_fit(bench):
    def work(db):
        rows = (f"{id}\tx\t0\n" for id in range(20_000))
        with pytest.raises(psycopg.errors.UniqueViolation):
            copying_in("COPY accounts FROM STDIN", *rows)(db)
        db.execute("SELECT 1")

    steps, _ = bench.run(work)
    assert [reply.error and reply.error.kind for _, reply in steps] == ["duplicate_key", None]
    bench.assert_replays(steps)


@pytest.mark.parametrize("ending", [sent("f", "no more"), b""], ids=["gives up", "goes"])
def test_a_copy_that_is_not_finished_leaves_no_rows_in_a_replay(bench, ending):
    client, relay = bench.raw()
    data = sent("d", b"1\ta\t0\n2\tb")
    client.sendall(sent("Q", "COPY accounts FROM STDIN") + data + ending + sent("X"))
    [(text, reply)] = steps_of(relay)
    again = bench.session().execute(text)
    assert (reply.error.kind, again.error.message) == ("error", "COPY from stdin failed")
    assert bench.rows("SELECT count(*) FROM accounts") == [(3,)]


def test_a_copy_by_the_extended_protocol_ends_with_its_second_sync(bench):
    client, relay = bench.raw()
    copy = [executing("COPY accounts FROM STDIN"), sent("S"), sent("d", b"1\ta\t0\n"), sent("c")]
    client.sendall(b"".join([*copy, sent("S"), sent("Q", "TABLE accounts"), sent("X")]))
    steps = steps_of(relay)
    assert (len(steps), all_received(client).count(b"Z\0\0\0\5I")) == (2, 3)
    bench.assert_replays(steps)


def test_a_server_that_talks_while_it_takes_the_data_does_not_stall_it(bench):
    bench.set_up("""
        CREATE FUNCTION chat() RETURNS trigger LANGUAGE plpgsql
            AS $$BEGIN RAISE NOTICE '%', NEW.owner; RETURN NEW; END$$;
        CREATE TRIGGER chat BEFORE INSERT ON accounts FOR EACH ROW EXECUTE FUNCTION chat()
    """)
    data = "".join(f"{id}\t{'x' * 10_000}\t0\n" for id in range(100, 400))
    [(_, reply)], _ = bench.run(copying_in("COPY accounts FROM STDIN", data))
    assert reply.affected == 300


@pytest.mark.parametrize("options", ["WHERE id > 0", ""], ids=["an option", "too much"])
def test_a_copy_that_no_insert_can_stand_for_keeps_its_text(bench, monkeypatch, options):
    if not options:
        monkeypatch.setattr(copying, "MOST_KEPT", 3)
    sql = f"COPY accounts FROM STDIN {options}"
    [(text, reply)], _ = bench.run(copying_in(sql, "1\ta\t0\n"))
    assert (text, reply.affected) == (sql, 1)


@pytest.mark.parametrize("format", ["text", "binary"])
def test_lines_that_are_copied_out_are_the_rows_of_the_reply(bench, format):
    def work(db):
        with db.cursor().copy(f"COPY accounts TO STDOUT (FORMAT {format})") as copy:
            return b"".join(copy)

    steps, data = bench.run(work)
    assert b"ann" in data
    bench.assert_replays(steps)
