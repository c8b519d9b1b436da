"""A gateway with a port before it, and a client in a thread, whose statements a test steps."""

import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress

import psycopg

from lockprobe.engines import gateway_for
from lockprobe.engines.relay import LOOPBACK
from lockprobe.model.names import Isolation
from lockprobe.model.script import SessionSettings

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
        engine.empty()
        engine.keeper.query(SCHEMA)
        with ExitStack() as stack:
            yield cls(engine, stack)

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

    def session(self):
        session = self.engine.open_session(SETTINGS)
        self._stack.callback(self.engine.release, session)
        return session

    def rows(self, sql):
        return [tuple(row) for row in self.engine.keeper.query(sql)]


def step(relay):
    assert relay.receive()
    return relay.forward()


def steps_of(relay):
    steps = []
    while relay.receive():
        reply = relay.forward()
        steps.append((relay.statement, reply))
    return steps


def texts(steps):
    return [text for text, _ in steps]
