"""A gateway with a port before it, and a client in a thread, whose statements a test steps."""

import asyncio
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress

import asyncpg
import psycopg
import pytest

from lockprobe.engines import gateway_for
from lockprobe.engines.postgres.wire.messages import message, startup_packet, strings
from lockprobe.engines.relay import LOOPBACK
from lockprobe.model.names import Isolation
from lockprobe.model.script import SessionSettings
from tests.support import until
from tests.wire.stepping import steps_of

SETTINGS = SessionSettings(Isolation.READ_COMMITTED, lock_timeout=600, statement_timeout=600)
SCHEMA = """
    CREATE TABLE accounts (id INT PRIMARY KEY, owner TEXT, balance INT);
    INSERT INTO accounts VALUES (10, 'ann', 100), (20, 'bob', 100), (30, 'cy', 100)
"""


class Bench:
    def __init__(self, engine, stack):
        self.engine, self._stack = engine, stack
        self.gateway = gateway_for(engine)
        self.threads = stack.enter_context(ThreadPoolExecutor(8))
        self._listener = stack.enter_context(socket.create_server((LOOPBACK, 0)))
        self._listener.settimeout(300)
        self.address = self.gateway.address(self._listener.getsockname()[1])

    @classmethod
    @contextmanager
    def on(cls, engine):
        with ExitStack() as stack:
            bench = cls(engine, stack)
            bench.set_up()
            yield bench

    def set_up(self, more=""):
        self.engine.empty()
        self.engine.keeper.query(f"{SCHEMA}; {more}")

    def accept(self, settings=SETTINGS):
        client, _ = self._listener.accept()
        self._stack.callback(client.close)
        try:
            relay = self.gateway.accept(client, settings)
        except BaseException:
            with suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)
            raise
        if relay:
            self._stack.callback(relay.close)
        return relay

    def connect(self, **options):
        options = {"autocommit": True, "sslmode": "prefer"} | options
        return closing(psycopg.connect(self.address.url, **options))

    def start(self, work, settings=SETTINGS, **options):
        """`work` is given a psycopg connection. Returns its relay, and its result to come."""

        def client():
            with self.connect(**options) as connection:
                return work(connection)

        result = self.threads.submit(client)
        return self.accept(settings), result

    def run(self, work, settings=SETTINGS, **options):
        """Each statement with its reply, and the result of `work`."""
        relay, result = self.start(work, settings, **options)
        return steps_of(relay), result.result()

    def start_asyncpg(self, work, **options):
        async def client():
            connection = await asyncpg.connect(self.address.url, **options)
            try:
                return await work(connection)
            finally:
                await connection.close()

        result = self.threads.submit(asyncio.run, client())
        return self.accept(), result

    def run_asyncpg(self, work, **options):
        relay, result = self.start_asyncpg(work, **options)
        return steps_of(relay), result.result()

    def dial(self):
        return self._stack.enter_context(socket.create_connection((LOOPBACK, self.address.port)))

    def raw(self):
        """A socket that has logged in, on a server that asks for the password as it is."""
        client, address = self.dial(), self.address
        login = {b"user": address.user.encode(), b"database": address.name.encode()}
        client.sendall(startup_packet(3 << 16, login) + sent("p", address.password))
        return client, self.accept()

    def forward_until_it_waits(self, relay):
        """Its reply to come, and the ids of those that it waits for."""
        reply, observer = self.threads.submit(relay.forward), self.engine.observer

        def is_seen_to_wait():
            glance = observer.glance([relay.backend])
            return reply.done() or (glance.waiting and glance.is_told())

        until(is_seen_to_wait)
        return reply, [edge.blocker for edge in observer.edges([relay.backend])]

    def assert_replays(self, steps, more=""):
        """A session that sends the same texts gets the same replies, and leaves the same rows."""
        tables = "SELECT tablename FROM pg_tables WHERE schemaname = 'public' ORDER BY 1"

        def contents():
            return [self.rows(f"SELECT t::text FROM {name} t") for (name,) in self.rows(tables)]

        left = contents()
        self.set_up(more)
        session = self.engine.open_session(SETTINGS)
        try:
            for text, reply in steps:
                again = session.execute(text)
                assert again == reply, f"{text}\n{again}\n{reply}"
            assert not session.in_transaction
        finally:
            self.engine.release(session)
        assert contents() == left

    def session(self):
        session = self.engine.open_session(SETTINGS)
        self._stack.callback(self.engine.release, session)
        return session

    def rows(self, sql):
        return [tuple(row) for row in self.engine.keeper.query(sql)]


@pytest.fixture
def bench(lab, monkeypatch):
    monkeypatch.setattr("lockprobe.engines.postgres.wire.relay.EXECUTES_WITHIN", 300)
    with Bench.on(lab.databases.servers.handles[0].engine()) as bench:
        yield bench


def sent(kind, *fields):
    """A client's message. A `str` is a field with a zero at its end."""
    parts = (strings(each.encode()) if isinstance(each, str) else each for each in fields)
    return message(ord(kind), *parts)


def executing(sql, portal="", most_rows=0):
    """With no Sync."""
    return (
        sent("P", "", sql, bytes(2))
        + sent("B", portal, "", bytes(6))
        + sent("D", b"P", portal)
        + sent("E", portal, most_rows.to_bytes(4))
    )


def all_received(client):
    received = bytearray()
    with suppress(ConnectionResetError):
        while data := client.recv(65536):
            received += data
    return bytes(received)
