"""A scratch database on MySQL or MariaDB, and the sessions in it."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import replace
from itertools import count
from math import ceil
from threading import Event
from typing import Any

from lockprobe.engines.checkpoint import Checkpoint
from lockprobe.engines.innodb.baseline import Baseline
from lockprobe.engines.innodb.checkpoint import digest, take_checkpoint
from lockprobe.engines.innodb.connection import Connection, quoted
from lockprobe.engines.innodb.dialect import InnodbDialect
from lockprobe.engines.innodb.levels import TRACK_LEVELS
from lockprobe.engines.innodb.observer import InnodbObserver
from lockprobe.engines.innodb.scratch import Scratch, open_scratch
from lockprobe.engines.innodb.session import InnodbSession
from lockprobe.engines.innodb.snapshot import InnodbSnapshot
from lockprobe.engines.innodb.tracked import TrackedConnection
from lockprobe.engines.naming import snapshot_name
from lockprobe.engines.protocol import NoSnapshotError, Refused
from lockprobe.engines.versions import require_supported
from lockprobe.model.durations import show_seconds
from lockprobe.model.endpoint import Endpoint
from lockprobe.model.errors import ServerError
from lockprobe.model.names import EngineName
from lockprobe.model.results import Server
from lockprobe.model.script import Guards, Script, SessionSettings

_SETTINGS = (
    "innodb_autoinc_lock_mode",
    "innodb_deadlock_detect",
    "innodb_rollback_on_timeout",
    "innodb_snapshot_isolation",
    "transaction_isolation",
    "tx_isolation",
)
_ONE_YEAR = 365 * 86400
_PURGE = (
    "Setup deleted rows or changed keys. InnoDB purges the old index entries in its own time, and"
    " the gaps around them widen when it does, so a gap result here may vary from run to run."
)


@contextmanager
def open_engine(
    endpoint: Endpoint, guards: Guards, *, own_account: bool
) -> Iterator["InnodbEngine"]:
    with closing(Connection({**endpoint.options, "read_timeout": guards.cell})) as watcher:
        server = describe_server(watcher, endpoint.origin)
        # The observer must not sit for long in a lock queue that it is watching.
        watcher.query(InnodbDialect(server.engine).set_timeouts(0, guards.lock))
        watcher.query("SET SESSION time_zone = '+00:00', sql_mode = '', wait_timeout = 86400")
        observer = InnodbObserver(watcher, server.engine, borrowed=endpoint.borrowed)
        with open_scratch(endpoint, own_account=own_account) as scratch:
            yield InnodbEngine(
                scratch, observer, replace(server, notes=tuple(observer.notes)), guards
            )


class InnodbEngine:
    def __init__(
        self, scratch: Scratch, observer: InnodbObserver, server: Server, guards: Guards
    ) -> None:
        self.server = server
        self.guards = guards
        self.observer = observer
        self.dialect = InnodbDialect(server.engine)
        self.scratch = scratch
        self._admin = scratch.admin
        # Only on a server of our own can a scenario reach past the scratch database.
        self._baseline = None if scratch.borrowed else Baseline(self._admin)
        self._reached_out = self._awaits_purge = False
        self._checkpoint: Checkpoint | None = None
        self._snapshot_numbers = count(1)
        self._in_force = self._baseline
        """The baseline that the server was last brought to."""

    def ping(self) -> None:
        self._admin.query("DO 0")

    def exclusive(self, script: Script, stop: Event) -> AbstractContextManager[None]:
        return self.scratch.exclusive(script, self.guards.cell, stop)

    def empty(self) -> None:
        self._empty(self._baseline)

    def open_setup(self) -> InnodbSession:
        return self._session(None)

    def finish_setup(self, setup: InnodbSession) -> tuple[str, ...]:
        self.note_setup(setup)
        setup.execute("UNLOCK TABLES")
        self._analyze()
        self._awaits_purge = self._awaits_purge and not self._finish_purge()
        return (_PURGE,) if self._awaits_purge else ()

    def note_setup(self, setup: TrackedConnection) -> None:
        """For each connection of the setup, once it has done its work."""
        if setup.has_changed_rows():
            self._awaits_purge = True

    def take_snapshot(self) -> InnodbSnapshot:
        if self._baseline and (others := self._baseline.new_databases()):
            raise NoSnapshotError(f"it makes another database, {min(others)}")
        name = snapshot_name(self.scratch.name, next(self._snapshot_numbers))
        return InnodbSnapshot(self.scratch, name)

    def load_snapshot(self, snapshot: InnodbSnapshot) -> bool:
        if snapshot.baseline and not snapshot.baseline.has_its_accounts():
            return False
        self._empty(snapshot.baseline)
        snapshot.load()
        self._analyze()
        return True

    def drop_snapshot(self, snapshot: InnodbSnapshot) -> None:
        snapshot.drop()

    def save(self) -> bool:
        if not (self.scratch.borrowed or self._awaits_purge):
            self._checkpoint = take_checkpoint(self._admin)
        return self._checkpoint is not None

    def restore(self) -> bool:
        return not self._reached_out and self._checkpoint is not None and self._checkpoint.restore()

    def digest(self) -> object:
        return None if self.scratch.borrowed else digest(self._admin)

    def open_session(self, settings: SessionSettings) -> InnodbSession:
        return self._session(settings)

    def opening(self, settings: SessionSettings | None) -> tuple[list[str], float | None]:
        """The SQL that a session starts with, and its guard. With no settings, the setup's."""
        if settings is None:
            return [self.dialect.allow_idling(), self.dialect.set_timeouts(_ONE_YEAR, 0)], None
        timeouts = self.dialect.set_timeouts(
            settings.lock_timeout or self.guards.lock,
            settings.statement_timeout or self.guards.statement,
        )
        level = f"SET SESSION TRANSACTION ISOLATION LEVEL {settings.isolation.sql}"
        guard = None if settings.statement_timeout else self.guards.statement
        return [self.dialect.allow_idling(), TRACK_LEVELS, level, timeouts], guard

    def program_options(self) -> dict[str, Any]:
        """How programs log in. On a server of our own too, they reach only the scratch database."""
        if self._baseline and not self.scratch.account:
            self.scratch.create_account()
        return self.scratch.options | self.scratch.account

    def notes_on(self, name: str, settings: SessionSettings) -> tuple[str, ...]:
        notes = []
        if asked := settings.lock_timeout:
            rounded = "" if asked == ceil(asked) else f", rounded up from {show_seconds(asked)}"
            notes.append(
                f"{name}'s lock_timeout is set as innodb_lock_wait_timeout and lock_wait_timeout,"
                f" in whole seconds: {ceil(asked)} s{rounded}."
            )
        if settings.statement_timeout and self.server.engine is EngineName.MYSQL:
            notes.append(
                f"{name}'s statement_timeout is max_execution_time, which covers only SELECT."
            )
        return tuple(notes)

    def cancel(self, session: InnodbSession, *, force: bool) -> None:
        session.cancelled = True
        if force:  # It goes on rolling back in its own time.
            self._checkpoint = None
        try:
            self._admin.query(f"KILL {'CONNECTION' if force else 'QUERY'} {session.backend.id}")
        except Refused:
            # Any account may kill its own. The URL's need not have the right to kill another's.
            with closing(Connection(self.scratch.options)) as peer, suppress(Refused):
                peer.query(f"KILL {'CONNECTION' if force else 'QUERY'} {session.backend.id}")

    def release(self, session: InnodbSession) -> None:
        self._reached_out |= session.reaches_out
        session.close()

    def _empty(self, baseline: Baseline | None) -> None:
        self.scratch.xa.roll_back(self._admin)
        if baseline and (self._reached_out or baseline is not self._in_force):
            baseline.restore()
        self._reached_out = self._awaits_purge = False
        self._checkpoint, self._in_force = None, baseline
        self.scratch.recreate()
        if not self.scratch.borrowed:
            self._admin.query(f"USE {self.scratch.name}")

    def _analyze(self) -> None:
        tables = self._admin.query(
            "SELECT table_name FROM information_schema.tables"
            " WHERE table_schema = %s AND engine = 'InnoDB'",
            [self.scratch.name],
        )
        if tables:
            names = (f"{self.scratch.name}.{quoted(row.table_name)}" for row in tables)
            self._admin.query(f"ANALYZE LOCAL TABLE {', '.join(names)}")

    def _session(self, settings: SessionSettings | None) -> InnodbSession:
        statements, guard = self.opening(settings)
        session = InnodbSession(self.scratch.options, self.server.engine, guard, self.scratch.xa)
        if error := session.configure(*statements):
            session.close()
            raise ServerError(f"cannot set up a session: {error.message}")
        return session

    def _finish_purge(self) -> bool:
        """Only MariaDB can be told to, and only through a global setting."""
        if self.scratch.borrowed or self.server.engine is not EngineName.MARIADB:
            return False
        self._admin.query("SET GLOBAL innodb_max_purge_lag_wait = 0")
        return True


def describe_server(connection: Connection, origin: str) -> Server:
    banner = connection.query("SELECT VERSION() AS banner")[0].banner
    engine = EngineName.MARIADB if "mariadb" in banner.lower() else EngineName.MYSQL
    numbers = re.findall(r"\d+", banner)[:3]
    server = Server(engine, ".".join(numbers), origin)
    require_supported(engine, server.version)
    rows = connection.query("SHOW GLOBAL VARIABLES WHERE Variable_name IN %s", [_SETTINGS])
    # MariaDB before 11.1 has only the older name.
    settings = {row.variable_name.replace("tx_", "transaction_"): row.value for row in rows}
    return replace(server, settings=settings)
