"""A gateway with a port before it, and a client in a thread, whose statements a test steps."""

import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import pymysql
from pymysql.constants import COMMAND

from lockprobe.engines import gateway_for
from lockprobe.engines.relay import LOOPBACK
from lockprobe.model.names import Isolation
from lockprobe.model.script import SessionSettings
from tests.support import until
from tests.wire.stepping import step, steps_of

SETTINGS = SessionSettings(Isolation.READ_COMMITTED, lock_timeout=600, statement_timeout=700)
SCHEMA = """
    CREATE TABLE accounts (id INT PRIMARY KEY, owner VARCHAR(200), balance INT);
    INSERT INTO accounts VALUES (10, 'ann', 100), (20, 'bob', 100), (30, 'cy', 100)
"""
COM_RESET_CONNECTION = 0x1F


class Bench:
    def __init__(self, engine, stack):
        self.engine, self._stack = engine, stack
        self.is_mariadb = engine.server.engine == "mariadb"
        self.gateway = gateway_for(engine)
        self.threads = stack.enter_context(ThreadPoolExecutor(8))
        self._listener = stack.enter_context(socket.create_server((LOOPBACK, 0)))
        self._listener.settimeout(300)
        self.address = self.gateway.address(self._listener.getsockname()[1])

    @classmethod
    @contextmanager
    def on(cls, engine):
        engine.empty()
        with ExitStack() as stack:
            stack.callback(engine.empty)  # Or the next scenario might start from our checkpoint.
            bench = cls(engine, stack)
            bench.rows(SCHEMA)
            yield bench

    def accept(self, settings=SETTINGS):
        relay = self.gateway.accept(self._listener.accept()[0], settings)
        if relay:
            self._stack.callback(relay.close)
        return relay

    def dial(self):
        return self._stack.enter_context(socket.create_connection((LOOPBACK, self.address.port)))

    def connect(self, **options):
        address = self.address
        usual = {"host": address.host, "port": address.port, "database": address.name}
        usual |= {"user": address.user, "password": address.password, "ssl_disabled": True}
        return Client(**(usual | {"autocommit": True} | options))

    def submit(self, work, **options):
        def client():
            connection = self.connect(**options)
            try:
                return work(connection)
            finally:
                with suppress(pymysql.Error):
                    connection.close()

        return self.threads.submit(client)

    def start(self, work, settings=SETTINGS, **options):
        """`work` is given a Client. Returns its relay, past the driver's SET NAMES, and its result."""
        result = self.submit(work, **options)
        relay = self.accept(settings)
        step(relay)
        return relay, result

    def run(self, work, settings=SETTINGS, **options):
        """Each statement with its reply, and the result of `work`."""
        relay, result = self.start(work, settings, **options)
        return steps_of(relay), result.result()

    def run_unheld(self, work, **options):
        result = self.submit(work, **options)
        self.accept(None).pass_all()
        return result.result()

    def directly(self, work, **options):
        """The same client, with no proxy."""
        with Client(**(self.engine.program_options() | {"autocommit": True} | options)) as client:
            return work(client)

    def session(self, *statements, settings=SETTINGS):
        session = self.engine.open_session(settings)
        self._stack.callback(self.engine.release, session)
        for sql in statements:
            assert not session.execute(sql).error
        return session

    def reply(self, sql):
        """What one of a scenario's sessions gets."""
        session = self.engine.open_session(SETTINGS)
        try:
            return session.execute(sql)
        finally:
            self.engine.release(session)

    def rows(self, sql):
        reply = self.reply(sql)
        assert not reply.error, reply.error
        return list(reply.rows or ())

    def blocked(self, relay, blocker):
        """Forwards its next statement, and waits until the observer sees who stops it."""
        assert relay.receive()
        reply = self.threads.submit(relay.forward)
        observer, backends = self.engine.observer, [relay.backend, blocker.backend]

        def is_seen():
            assert not reply.done(), reply.result()
            edges = observer.edges(backends) if observer.glance(backends).waiting else ()
            return (relay.backend.id, blocker.backend.id) in [(e.waiter, e.blocker) for e in edges]

        until(is_seen)
        return reply


class Client(pymysql.Connection):
    """PyMySQL, with the commands that it lacks."""

    def rows(self, sql, params=None):
        with self.cursor() as cursor:
            cursor.execute(sql, params)
            return list(cursor.fetchall())

    def error_of(self, sql):
        try:
            self.rows(sql)
        except pymysql.Error as error:
            return error.args[0]
        return None

    def tell(self, code, body=b""):
        self._execute_command(code, body)

    def ask(self, code, body=b""):
        self.tell(code, body)
        return self.message()

    def message(self):
        return self._read_packet().get_all_data()

    def until_eof(self):
        messages = [self.message()]
        while not (messages[-1][:1] == b"\xfe" and len(messages[-1]) < 9):
            messages.append(self.message())
        return messages

    def prepare(self, sql):
        """Returns the statement's id, as it is sent."""
        self.tell(COMMAND.COM_STMT_PREPARE, sql)
        return self.prepared()

    def prepared(self):
        first = self.message()
        for count in struct.unpack_from("<HH", first, 5):
            if count:
                self.until_eof()
        return first[1:5]

    def execute(self, id, *parameters, types=True, cursor=False):
        self.tell(COMMAND.COM_STMT_EXECUTE, execution(id, *parameters, types=types, cursor=cursor))
        return self.answer(cursor)

    def answer(self, cursor=False):
        """All of its messages."""
        messages = [self.message()]
        if messages[0][0]:
            messages += self.until_eof()
            messages += [] if cursor else self.until_eof()
        return messages + (self.answer() if messages[-1][3] & 8 else [])


def execution(id, *parameters, types=True, cursor=False):
    """A parameter is its type and its bytes, or None for NULL."""
    body = id + struct.pack("<BI", cursor, 1)
    if not parameters:
        return body
    nulls = sum(1 << at for at, (_, data) in enumerate(parameters) if data is None)
    body += nulls.to_bytes((len(parameters) + 7) // 8, "little") + bytes([types])
    body += b"".join(struct.pack("<H", type) for type, _ in parameters if types)
    return body + b"".join(data or b"" for _, data in parameters)


def integer(value):
    return pymysql.FIELD_TYPE.LONGLONG, struct.pack("<q", value)


def string(data, type=pymysql.FIELD_TYPE.VAR_STRING):
    return type, bytes([len(data)]) + data
