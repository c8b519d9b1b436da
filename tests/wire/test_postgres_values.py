"""A value in a statement's text means what it meant on the wire."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from ipaddress import ip_address
from uuid import UUID

import asyncpg
import pytest
from psycopg.types.json import Jsonb
from psycopg.types.numeric import Float4, Int8
from psycopg.types.range import Int4Range

from lockprobe.engines.postgres.wire.binding import Parameter, bind
from tests.wire.postgres_bench import bench
from tests.wire.stepping import texts

__all__ = ["bench"]
INT2, INT4, INT8, BOOL, VARCHAR, JSONB = 21, 23, 20, 16, 1043, 3802
VALUES = [
    *(0, -1, 40_000, -(2**31), 2**40, -(2**63), 10**30, Int8(7), True, False, None),
    *(0.1, -0.0, 1e300, float("inf"), Float4(0.1), Decimal("1.50"), Decimal("-1E+3")),
    *("", "it's", "back\\slash", "$1 %s --", "žluť 🐘\n", b"", b"\0\xff'\\"),
    *(date(2001, 2, 3), time(4, 5, 6, 7), datetime(2001, 2, 3, 4), timedelta(-1, 2)),
    *(datetime(2001, 2, 3, 4, tzinfo=UTC), UUID(int=5), ip_address("10.0.0.1")),
    *(Jsonb({"a": ["'", 1.5]}), Int4Range(1, 5), [1, None], ["a,b", '"'], [[b"\1"]]),
]


@pytest.mark.on("postgres")
@pytest.mark.parametrize("format", ["t", "b"], ids=["text", "binary"])
def test_psycopgs_values_replay_as_the_same(bench, format):
    def work(db):
        for value in VALUES:
            db.execute(f"SELECT %{format} AS value", [value], binary=format == "b")

    steps, _ = bench.run(work)
    assert [reply.error for _, reply in steps] == [None] * len(VALUES)
    bench.assert_replays(steps)


@pytest.mark.on("postgres")
def test_a_value_keeps_its_type_where_that_picks_a_function(bench):
    values = [each for each in VALUES if not isinstance(each, str | list | None)]
    steps, _ = bench.run(lambda db: [db.execute("SELECT pg_typeof(%s)", [it]) for it in values])
    assert [reply.rows for _, reply in steps[:3]] == [(("smallint",),)] * 2 + [(("integer",),)]
    bench.assert_replays(steps)


@pytest.mark.on("postgres")
def test_binary_values_that_python_has_no_word_for_replay_as_the_same(bench):
    more = """
        CREATE TYPE mood AS ENUM ('calm', 'cross'); CREATE TYPE pair AS (n INT, word TEXT);
        CREATE TABLE things (moods mood[], pair pair, day DATE, span INTERVAL, bits BIT(3), doc JSONB)
    """
    bench.set_up(more)

    async def work(db):
        for name, binary in (("interval", b"\0" * 15 + b"\1"), ("date", b"\x7f\xff\xff\xff")):
            codec = {"encoder": lambda _, binary=binary: binary, "decoder": bytes}
            await db.set_type_codec(name, schema="pg_catalog", format="binary", **codec)
        insert = "INSERT INTO things VALUES ($1, $2, $3, $4, $5, $6) RETURNING *"
        await db.fetch(insert, ["calm"], (1, "a b"), 0, 0, asyncpg.BitString("101"), '{"n": 1.10}')

    steps, _ = bench.run_asyncpg(work)
    [(text, reply)] = [each for each in steps if each[1].affected]
    assert reply.rows == (("{calm}", '(1,"a b")', "infinity", "1 mon", "101", '{"n": 1.10}'),)
    bench.assert_replays([(text.removeprefix("BEGIN; "), reply)], more)


@pytest.mark.on("postgres")
def test_the_clients_own_encoding_is_followed(bench):
    def work(db):
        db.execute("SELECT 'é', %s", ["ü"])
        db.execute("SET client_encoding = WIN1251")
        db.execute("SELECT 'я'")

    steps, _ = bench.run(work, client_encoding="LATIN1")
    assert texts(steps)[::2] == ["SELECT 'é', 'ü'", "SELECT 'я'"]
    assert [reply.rows for _, reply in steps[::2]] == [(("é", "ü"),), (("я",),)]


@pytest.mark.parametrize(
    ("sql", "value", "type", "expected"),
    [
        ("id = $1", 10, INT2, "id = 10"),
        ("id = $1", 10, INT8, "id = 10"),
        ("VALUES ($1)", "10", INT8, "VALUES (10)"),
        ("n * $1", 10, INT8, "n * '10'::int8"),
        ("f(1, $1)", 10, INT2, "f(1, '10'::int2)"),
        ("f($1)", 10, INT4, "f(10)"),
        ("n -$1", -3, INT4, "n -(-3)"),
        ("ORDER BY n, $1 LIMIT $1", 2, INT4, "ORDER BY n, '2'::int4 LIMIT 2"),
        ("id = $1", "1 OR true", INT4, "id = '1 OR true'::int4"),
        ("ok = $1", "TRUE", BOOL, "ok = true"),
        ("ok = $1", "yes", BOOL, "ok = 'yes'::bool"),
        ("name = $1", "x", VARCHAR, "name = 'x'::varchar"),
        ("name = $1", None, VARCHAR, "name = NULL::varchar"),
        ("$1[1]", "{1}", 1007, "('{1}'::int4[])[1]"),
        ("'$1' \"$1\" $$ $1 $$ a$1 $10 $1 -- $1", "x", 0, "'$1' \"$1\" $$ $1 $$ a$1 $10 'x' -- $1"),
    ],
)
def test_a_type_is_written_only_where_it_may_matter(sql, value, type, expected):
    assert bind(sql, [Parameter(value, type, is_declared=True)]) == expected


def test_an_inferred_type_is_written_if_its_parameter_is_used_twice():
    parameters = [Parameter("{}", JSONB)]
    assert bind("doc = $1", parameters) == "doc = '{}'"
    assert bind("doc = $1 OR $1 ? 'a'", parameters) == "doc = '{}'::jsonb OR '{}'::jsonb ? 'a'"
