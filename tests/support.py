"""Helpers that the tests share."""

import os
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from urllib.parse import quote, urlencode

from lockprobe import api
from lockprobe.engines.innodb.connection import Connection as InnodbConnection
from lockprobe.engines.postgres.connection import Connection as PostgresConnection
from lockprobe.model.results import Status
from lockprobe.scenario.load import loads
from lockprobe.servers import SourceOptions, parse_target, provide

ACCOUNTS = """
setup:
  - CREATE TABLE accounts (id INT PRIMARY KEY, owner VARCHAR(200), balance INT)
  - INSERT INTO accounts VALUES (10, 'ann', 100), (20, 'bob', 100), (30, 'cy', 100)
"""


def is_innodb(engine):
    return engine.traits.family == "innodb"


class Lab:
    def __init__(self, databases):
        self.databases = databases

    @property
    def server(self):
        return self.databases.servers.handles[0].engine().server

    @property
    def engine(self):
        return self.server.engine

    def cell(self, text, level="repeatable-read", **options):
        result = api.run(loads(text), db=self.databases, isolation=level, **options)
        return result.scenarios[0].cells[0]

    def steps(self, text, level="repeatable-read", **options):
        """By step number."""
        cell = self.cell(text, level, **options)
        assert cell.status is Status.RAN, cell.reason
        return {step.number: step for step in cell.steps}


class Outside:
    def __init__(self, endpoint):
        self.endpoint = endpoint
        self.engine = endpoint.engine
        self.password = endpoint.options["password"]

    @classmethod
    @contextmanager
    def start(cls, target):
        arguments = (SourceOptions(), threading.Event(), lambda text: None)
        with provide(parse_target(target), *arguments) as endpoint:
            yield cls(endpoint)

    def url(self, user=None, password=None):
        options = self.endpoint.options
        login = f"{user or options['user']}:{quote(password or self.password, safe='')}"
        if is_innodb(self.engine):
            return (
                f"mysql://{login}@localhost/?{urlencode({'unix_socket': options['unix_socket']})}"
            )
        place = {name: options[name] for name in ("host", "port") if name in options}
        return f"postgresql://{login}@/postgres?{urlencode(place)}"

    def connect(self, database=None):
        options = dict(self.endpoint.options)
        if database:
            options["database" if is_innodb(self.engine) else "dbname"] = database
        return closing(
            (InnodbConnection if is_innodb(self.engine) else PostgresConnection)(options)
        )

    def query(self, *statements, database=None):
        """The last statement's rows, as tuples."""
        with self.connect(database) as connection:
            rows = [connection.query(sql) for sql in statements][-1]
        return [tuple(vars(row).values()) if is_innodb(self.engine) else tuple(row) for row in rows]

    def leftovers(self):
        if is_innodb(self.engine):
            rows = self.query("SHOW DATABASES") + self.query("SELECT user FROM mysql.user")
        else:
            rows = self.query(
                "SELECT datname FROM pg_database UNION ALL SELECT rolname FROM pg_roles"
            )
        own = self.endpoint.options["user"]
        return sorted(name for (name,) in rows if name.startswith("lockprobe") and name != own)


def outcomes(steps):
    """Only the steps that are not ok."""
    return {number: str(step.outcome) for number, step in steps.items() if step.outcome != "ok"}


def causes(step):
    return [(wait.blocker, wait.blocker_step, str(wait.lock.kind)) for wait in step.waits]


def until(condition):
    """Polls for something that another process is about to do."""
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def command(*arguments):
    return [sys.executable, "-m", "lockprobe", *map(str, arguments)]


def environment(**changes):
    kept = {name: value for name, value in os.environ.items() if not name.startswith("GITHUB_")}
    kept.pop("LOCKPROBE_DB", None)
    return {**kept, "COLUMNS": "80", **changes}


def cli(*arguments, cwd=None, stdin=None, **env):
    return subprocess.run(
        command(*arguments),
        capture_output=True,
        text=True,
        cwd=cwd,
        input=stdin,
        env=environment(**env),
        timeout=900,
    )
