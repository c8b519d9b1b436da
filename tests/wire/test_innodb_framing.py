"""Long, broken and random messages in MySQL's protocol."""

import socket
import struct
import tracemalloc
from contextlib import closing, suppress

import pymysql
import pytest
from hypothesis import HealthCheck, given, settings, strategies as st
from pymysql.constants import COMMAND, FIELD_TYPE

from lockprobe.engines import gateway_for
from lockprobe.engines.innodb.wire import relay as relays
from lockprobe.engines.innodb.wire.packets import FULL, BadMessageError, PacketStream
from lockprobe.engines.innodb.wire.prepared import Prepared
from lockprobe.engines.innodb.wire.text import Spelling
from lockprobe.engines.relay import ClientError
from lockprobe.engines.wire import GoneError, Stream
from lockprobe.model.names import EngineName
from tests.wire.innodb_bench import Bench, execution
from tests.wire.stepping import step, steps_of

on_servers = pytest.mark.on("mariadb", "mysql")
steady = settings(deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))


@pytest.fixture
def bench(lab):
    with Bench.on(lab.databases.servers.handles[0].engine()) as bench:
        yield bench


class Trickle:
    """A socket that gives what it holds a few bytes at a time, and keeps what it is sent."""

    family = socket.AF_UNIX

    def __init__(self, data=b"", most=2**16):
        self.data, self._most = bytearray(data), most

    def recv(self, _):
        part = self.data[: self._most]
        del self.data[: self._most]
        return part

    def sendall(self, data):
        self.data += data


def packet(payload, sequence=0):
    return struct.pack("<I", len(payload) | sequence << 24) + payload


def send_and_hang_up(client, data):
    """Returns all that comes back."""
    received = b""
    with suppress(OSError):
        client.sendall(data)
        client.shutdown(socket.SHUT_WR)
        while part := client.recv(2**16):
            received += part
    return received


@steady
@given(st.lists(st.binary(max_size=300), max_size=300), st.integers(1, 50))
def test_messages_come_whole_however_they_are_cut_up(messages, most):
    wire = Trickle(most=most)
    sender, receiver = PacketStream(Stream(wire)), PacketStream(Stream(wire), 300)
    for message in messages:
        sender.send(message)
    assert [receiver.read_checked() for _ in messages] == messages
    assert not wire.data


@steady
@given(st.binary(max_size=200), st.integers(1, 50))
def test_any_bytes_are_a_message_within_the_limit_or_a_named_fault(data, most):
    with suppress(BadMessageError, GoneError):
        message = PacketStream(Stream(Trickle(data, most)), 100).read_checked()
        assert len(message) <= 100
        assert data.startswith(packet(message))


def test_a_length_that_is_only_claimed_takes_no_memory():
    link = PacketStream(Stream(Trickle(b"\xff\xff\xff\0" + bytes(100))), 2**30)
    tracemalloc.start()
    try:
        with pytest.raises(GoneError):
            link.read_checked()
        assert tracemalloc.get_traced_memory()[1] < FULL / 2
    finally:
        tracemalloc.stop()


TYPES = sorted({value for name, value in vars(FIELD_TYPE).items() if name.isupper()})
parameters = st.tuples(st.sampled_from(TYPES) | st.integers(0, 2**16 - 1), st.none() | st.binary())


@settings(steady, max_examples=500)
@given(st.lists(parameters, min_size=2, max_size=2), st.sampled_from(["utf8mb4", "latin1", "sjis"]))
def test_any_parameters_are_printable_sql_or_a_named_fault(values, charset):
    command = bytes([COMMAND.COM_STMT_EXECUTE]) + execution(bytes(4), *values)
    with suppress(BadMessageError):
        sql = Prepared("SELECT ?, ?", 2).bind(command, Spelling(EngineName.MYSQL, charset))
        assert sql.encode().startswith(b"SELECT ")


@on_servers
def test_any_bytes_come_back_from_a_replay_as_they_were_bound(bench):
    sessions = {
        True: bench.session("SET sql_mode = ''"),
        False: bench.session("SET sql_mode = 'NO_BACKSLASH_ESCAPES'"),
    }
    awkward = st.text("'\"\\\0\n\x1a%_?; é😀").map(str.encode)

    @steady
    @given(st.binary() | awkward, st.booleans())
    def check(data, escapes):
        literal = Spelling(bench.engine.server.engine, backslash_escapes=escapes).string(data)
        assert sessions[escapes].execute(f"SELECT HEX({literal})").rows == ((data.hex().upper(),),)

    check()


@on_servers
def test_any_login_ends_in_a_refusal_or_in_nothing(bench):
    start = struct.pack("<IIB23x", pymysql.constants.CLIENT.CAPABILITIES | 8, FULL, 45)
    starts = st.sampled_from([b"", start, start + bench.address.user.encode() + b"\0"])
    framed = st.builds(lambda start, rest: packet(start + rest, 1), starts, st.binary(max_size=60))

    @settings(steady, max_examples=60)
    @given(framed | st.binary(max_size=60))
    def check(data):
        with closing(bench.dial()) as client:
            received = bench.threads.submit(send_and_hang_up, client, data)
            with suppress(ClientError):
                assert bench.accept() is None
            received.result()

    check()
    assert bench.run(lambda client: client.rows("SELECT 1"))[1] == [(1,)]


@on_servers
def test_any_commands_end_with_the_connection_gone_and_its_locks_too(bench, monkeypatch):
    monkeypatch.setattr(relays, "EXECUTES_WITHIN", 0)
    codes = st.sampled_from([*range(2, 0x20), 0xFA]) | st.sampled_from(range(0x16, 0x1D))
    commands = st.tuples(codes, st.booleans(), st.binary(max_size=20))

    @settings(steady, max_examples=60)
    @given(st.lists(commands, max_size=4), st.binary(max_size=8))
    def check(commands, tail):
        def work(client):
            client.query("BEGIN")
            client.query("UPDATE accounts SET balance = 0")
            id = client.prepare("SELECT ?")
            sent = (packet(bytes([code]) + id * named + rest) for code, named, rest in commands)
            send_and_hang_up(client._sock, b"".join(sent) + tail)

        relay, result = bench.start(work)
        with closing(relay), suppress(ClientError):
            steps_of(relay)
        result.result()
        assert bench.rows("SELECT COUNT(*) FROM accounts FOR UPDATE") == [(3,)]

    check()


@on_servers
@pytest.mark.parametrize(
    ("data", "code", "named"),
    [
        (packet(b""), 1835, "empty"),
        (packet(b"\x0e", 5), 1156, "packet 5 came in place of 0"),
        (packet(b"\x12"), 1047, "COM_BINLOG_DUMP is not served"),
        (packet(b"\x17\x01"), 1835, "ends too soon"),
        (b"\x01\x00\x20\x00", 1153, "over 2,097,152 bytes.*max_allowed_packet"),
    ],
)
def test_a_bad_message_ends_its_connection_with_a_clear_error(bench, data, code, named):
    bench.rows("SET GLOBAL max_allowed_packet = 2097152")
    bench.gateway = gateway_for(bench.engine)
    relay, result = bench.start(lambda client: send_and_hang_up(client._sock, data))
    with pytest.raises(ClientError, match=named):
        relay.receive()
    assert result.result()[4:].startswith(b"\xff" + struct.pack("<H", code) + b"#HY000lockprobe: ")
    assert not relay.receive()


@on_servers
@pytest.mark.parametrize("size", [FULL, FULL + 1000])
def test_messages_of_16_mb_and_over_pass_both_ways(bench, size):
    bench.rows("SET GLOBAL max_allowed_packet = 67108864")
    bench.gateway = gateway_for(bench.engine)
    query = "SELECT LENGTH('{}') AS n".format
    padding = size - 1 - len(query(""))

    def work(client):
        # With its length before it, the value fills the row's message.
        [(value,)] = client.rows(f"SELECT REPEAT('x', {size - 4}) AS x")
        return len(value), client.rows(query("x" * padding))

    relay, result = bench.start(work)
    assert len(step(relay).rows[0][0]) == size - 4
    assert step(relay).rows == ((padding,),)
    assert result.result() == (size - 4, [(padding,)])
