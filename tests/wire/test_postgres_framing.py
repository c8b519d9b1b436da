"""Whatever a client sends, it is served or told why not, and nothing is left behind."""

import socket
import tracemalloc
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

from lockprobe.engines.postgres.wire import requests
from lockprobe.engines.postgres.wire.messages import sized
from lockprobe.engines.relay import ClientError
from tests.wire.postgres_bench import all_received, bench, executing, sent
from tests.wire.stepping import steps_of

pytestmark = pytest.mark.on("postgres")
__all__ = ["bench"]
FUZZING = settings(
    max_examples=60,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
ONE_BINARY_VALUE = b"\0\1\0\1\0\1\0\0\0\4\0\0\0\x0a\0\1\0\1"
WELL_FORMED = [
    *(sent("Q", sql) for sql in ("BEGIN", "TABLE accounts", "COPY accounts FROM STDIN", "x", "")),
    *map(executing, ("COMMIT", "COPY accounts FROM STDIN (FORMAT binary)", "SELECT 1 / 0")),
    executing("TABLE accounts", "p", most_rows=1),
    *(
        sent("P", name, "SELECT $1", b"\0\1" + type.to_bytes(4))
        for name, type in (("", 23), ("s", 1082))
    ),
    *(sent("B", portal, name, ONE_BINARY_VALUE) for portal, name in (("", ""), ("p", "s"))),
    *(sent("E", portal, bytes(4)) for portal in ("", "p")),
    *(sent(kind, b"S", "s") for kind in "DC"),
    *(sent(kind, b"P", "p") for kind in "DC"),
    sent("F", (1397).to_bytes(4), ONE_BINARY_VALUE[:-2]),
    *(sent("S"), sent("H"), sent("d", b"1\ta\t0\n"), sent("c"), sent("f", "no")),
]


@st.composite
def damaged(draw):
    message = bytearray(draw(st.sampled_from(WELL_FORMED)))
    at = draw(st.integers(0, len(message) - 1))
    message[at : at + draw(st.integers(0, 2))] = draw(st.binary(max_size=2))
    return bytes(message)


framed = st.builds(sent, st.sampled_from("BCDEFPQdcfp"), st.binary(max_size=12))
conversations = st.one_of(
    st.lists(st.sampled_from(WELL_FORMED), max_size=12),
    st.lists(st.sampled_from(WELL_FORMED) | damaged() | framed, max_size=6),
)


def has_backend(bench, relay):
    return bool(bench.rows(f"SELECT 1 FROM pg_stat_activity WHERE pid = {relay.backend.id}"))


@FUZZING
@given(messages=conversations, is_held=st.sampled_from([True, True, False]))
def test_any_messages_end_with_the_connection(bench, messages, is_held):
    client, relay = bench.raw()
    client.sendall(b"".join(messages))
    client.shutdown(socket.SHUT_WR)
    with suppress(ClientError):
        steps_of(relay) if is_held else relay.pass_all()
    client.close()
    assert not has_backend(bench, relay)


@FUZZING
@given(
    packet=st.binary(max_size=30) | st.binary(max_size=30).map(lambda it: sized(b"\0\3\0\0" + it))
)
def test_no_other_first_packet_is_let_in(bench, packet):
    with bench.dial() as client:
        client.sendall(packet)
        client.shutdown(socket.SHUT_WR)
        with suppress(ClientError):
            assert bench.accept() is None


@pytest.mark.parametrize("is_held", [True, False])
@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"Q\x7f\xff\xff\xff", "2,147,483,647 bytes, where the limits are 4 and 67,108,864"),
        (b"Q\0\0\0\3", "a message of 3 bytes"),
        (b"?\0\0\0\4", "the unknown kind 0x3f"),
    ],
)
def test_a_bad_header_ends_the_connection_at_once(bench, data, reason, is_held):
    client, relay = bench.raw()
    client.sendall(data)
    with pytest.raises(ClientError, match=reason):
        relay.receive() if is_held else relay.pass_all()
    assert reason.encode() in all_received(client)


def test_a_length_that_is_only_claimed_takes_no_memory(bench):
    client, relay = bench.raw()
    client.sendall(b"Q" + (60_000_000).to_bytes(4) + b"SELECT")
    client.shutdown(socket.SHUT_WR)
    tracemalloc.start()
    try:
        assert not relay.receive()
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()


def test_messages_that_lead_to_no_statement_are_not_kept_for_ever(bench, monkeypatch):
    monkeypatch.setattr(requests, "_MOST_MESSAGES", 50)
    client, relay = bench.raw()
    client.sendall(sent("C", b"S", "s") * 51)
    with pytest.raises(ClientError, match="more than can be kept"):
        relay.receive()


def test_a_client_that_is_sent_away_lets_go_of_its_locks_in_its_turn(bench):
    client, relay = bench.raw()
    client.sendall(sent("Q", "BEGIN; LOCK accounts") + sent("B", "no end"))
    steps = [(relay.receive(), relay.forward(), relay.statement)[2] for _ in range(2)]
    assert steps == ["BEGIN; LOCK accounts", "ROLLBACK"]
    with pytest.raises(ClientError, match="ends in the middle of a field"):
        relay.receive()


def test_another_protocol_is_told_that_it_is(bench):
    client = bench.dial()
    client.sendall(b"GET / HTTP/1.1\r\n\r\n")
    with pytest.raises(ClientError, match="not PostgreSQL's"):
        bench.accept()
    assert b"not PostgreSQL's" in all_received(client)
