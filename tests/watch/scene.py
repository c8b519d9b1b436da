"""Plain client connections to a server, and a watch on it."""

import secrets
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from lockprobe import api
from lockprobe.engines.innodb.connection import Connection as InnodbConnection
from lockprobe.engines.postgres.connection import Connection as PostgresConnection
from lockprobe.model.errors import ServerError
from tests.support import command, environment, is_innodb, until

CONSUMERS = "UPDATE performance_schema.setup_consumers SET ENABLED = '{}' WHERE NAME IN ('events_statements_current', 'events_statements_history')"


class Client:
    def __init__(self, scene, database):
        options = dict(scene.server.endpoint.options)
        if is_innodb(scene.engine):
            self.connection = InnodbConnection({**options, "database": database})
            self.id = self.connection.driver.thread_id()
            self.run("SET innodb_lock_wait_timeout = 600")
        else:
            self.connection = PostgresConnection({**options, "dbname": database})
            self.id = self.connection.driver.info.backend_pid
        self._thread = ThreadPoolExecutor(1)

    def run(self, *statements):
        for sql in statements:
            self.connection.query(sql)
        return self

    def send(self, sql):
        """For a statement that will wait."""
        self.sent = self._thread.submit(self.connection.query, sql)
        return self

    def close(self):
        self._thread.shutdown()
        self.connection.close()


class Viewer:
    """Looks only when the test asks it to, so that nothing depends on timing."""

    def __init__(self, live):
        self.live = live
        self.incidents, self.notes = [], []
        self._updates = iter(live)
        self.look()

    def look(self, times=1):
        for _ in range(times):
            self.update = next(self._updates)
            self.incidents += self.update.incidents
            self.notes += self.update.notes

    def until(self, find):
        deadline = time.monotonic() + 120
        while not (found := find()):
            assert time.monotonic() < deadline, (self.incidents, self.notes)
            self.look()
        return found

    def records(self, client):
        waits = (each for each in self.incidents if each.kind == "wait")
        return [each for each in waits if each.transactions[0].connection_id == client.id]

    def wait_of(self, client):
        return self.until(lambda: self.records(client))[0]

    def finish(self):
        """Takes whatever the iteration has left to give."""
        for update in self._updates:
            self.incidents += update.incidents

    def note(self, text):
        return self.until(lambda: [note for note in self.notes if text in note])[0]


class Scene:
    def __init__(self, server, stack):
        self.server, self.engine, self._stack = server, server.engine, stack
        self._clients = []
        self.database = f"shop{secrets.token_hex(4)}"
        server.query(f"CREATE DATABASE {self.database}")
        stack.callback(server.query, f"DROP DATABASE {self.database}")
        stack.callback(self._end_clients)
        self.admin = self.client().run(
            "CREATE TABLE accounts (id INT PRIMARY KEY, owner VARCHAR(200), balance INT)",
            "INSERT INTO accounts VALUES (70701, 'ann', 100), (70702, 'bob', 100)",
        )

    def client(self):
        self._clients.append(Client(self, self.database))
        return self._clients[-1]

    def url(self, *login):
        return self.server.url(*login).replace("/postgres?", f"/{self.database}?")

    def account(self, *grants):
        """The name of a new account, whose password is `Pw-` and that name."""
        name = f"watcher{secrets.token_hex(4)}"
        how = "IDENTIFIED BY" if is_innodb(self.engine) else "PASSWORD"
        self.server.query(f"CREATE USER {name} {how} 'Pw-{name}'")
        self._stack.callback(self.server.query, f"DROP USER {name}")
        for grant in grants:
            self.server.query(f"GRANT {grant} TO {name}")
        return name

    def observer(self):
        if is_innodb(self.engine):
            return self.account("PROCESS ON *.*", "SELECT ON performance_schema.*")
        return self.account("pg_read_all_stats")

    def connections_of(self, name):
        if is_innodb(self.engine):
            query = f"SELECT id FROM information_schema.processlist WHERE user = '{name}'"
        else:
            query = f"SELECT pid FROM pg_stat_activity WHERE usename = '{name}'"
        return [id for (id,) in self.server.query(query)]

    def watch(self, url=None, **options):
        live = api.watch(url or self.url(), interval=0.2, **options)
        return Viewer(self._stack.enter_context(live))

    def watch_as(self, name):
        return self.watch(self.url(name, f"Pw-{name}"))

    def queue(self, sql, count=1):
        """Clients that are all waiting for a row by the time this returns."""
        clients = [self.client().send(sql) for _ in range(count)]
        self.until_waiting(count)
        return clients

    def until_waiting(self, count):
        query = (
            "SHOW GLOBAL STATUS LIKE 'Innodb_row_lock_current_waits'"
            if is_innodb(self.engine)
            else "SELECT count(*) FROM pg_locks WHERE NOT granted"
        )
        until(lambda: int(self.server.query(query)[0][-1]) == count)

    def start_command(self, folder, *options, interval="200ms"):
        """Returns once it is watching. Its streams are in the files `out` and `err`."""
        with (folder / "out").open("w") as out, (folder / "err").open("w") as err:
            arguments = command("watch", self.url(), "--interval", interval, *options)
            process = subprocess.Popen(
                arguments, stdout=out, stderr=err, env=environment(COLUMNS="120")
            )
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)
        until(lambda: "Watching" in (folder / "err").read_text() or process.poll() is not None)
        return process

    def keep_history(self, keep=True):
        """MySQL keeps statements by default, and MariaDB does not."""
        if is_innodb(self.engine):
            default = "YES" if self.engine == "mysql" else "NO"
            self._stack.callback(self.server.query, CONSUMERS.format(default))
            self.server.query(CONSUMERS.format("YES" if keep else "NO"))

    def kill(self, id):
        with suppress(ServerError):
            self.server.query(
                f"KILL {id}" if is_innodb(self.engine) else f"SELECT pg_terminate_backend({id})"
            )

    def _end_clients(self):
        for client in self._clients:
            self.kill(client.id)
        for client in self._clients:
            client.close()


def roots(incident):
    return sorted(each.connection_id for each in incident.roots)


def statements(participant):
    return (*participant.earlier, *filter(None, [participant.sql]))
