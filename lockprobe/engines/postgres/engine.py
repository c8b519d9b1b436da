"""A scratch database on PostgreSQL, and the sessions in it."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from threading import Event

from lockprobe.engines.checkpoint import Checkpoint
from lockprobe.engines.naming import NO_ACCOUNT_HINT
from lockprobe.engines.postgres.checkpoint import digest, pack, take_checkpoint
from lockprobe.engines.postgres.connection import Connection, SpareConnection
from lockprobe.engines.postgres.dialect import PostgresDialect
from lockprobe.engines.postgres.observer import PostgresObserver
from lockprobe.engines.postgres.scratch import Scratch, open_scratch
from lockprobe.engines.postgres.sender import Sender
from lockprobe.engines.postgres.session import OUTLASTS_A_RESET, PostgresSession
from lockprobe.engines.postgres.snapshot import PostgresSnapshot, TemplateDatabases, read_properties
from lockprobe.engines.protocol import NoSnapshotError, Record, Refused
from lockprobe.engines.queries import query_file
from lockprobe.engines.versions import require_supported
from lockprobe.model.endpoint import Endpoint
from lockprobe.model.errors import ServerError
from lockprobe.model.names import EngineName
from lockprobe.model.results import Server
from lockprobe.model.script import Guards, Script, SessionSettings

# Analysing a tiny table turns its index scans into full ones, which changes serializable outcomes.
ANALYZE_FROM_ROWS = 1000
_MOST_IDLE = 8
_SLOW_CHECK = (
    "This account cannot set deadlock_timeout, so a deadlock takes that long to be found and its"
    " victim depends on timing. A superuser's URL makes it the session that closes the cycle."
)
# A session idles while the others take their turns. Each is given with the version that added it.
_IDLE_LIMITS = {
    "idle_in_transaction_session_timeout": 10,
    "idle_session_timeout": 14,
    "transaction_timeout": 17,
}
_SESSION_DEFAULTS = {
    "lock_timeout": "0",
    "statement_timeout": "0",
    "synchronous_commit": "off",  # Scratch data need not survive a crash.
}
# For lockprobe's own small queries, from PostgreSQL 12. Even a TRUNCATE plans its index builds.
_LITTLE_PLANNING = (
    "SET plan_cache_mode = force_generic_plan; SET jit = off;"
    " SET max_parallel_maintenance_workers = 0"
)


@contextmanager
def open_engine(
    endpoint: Endpoint, guards: Guards, *, own_account: bool
) -> Iterator["PostgresEngine"]:
    with (
        open_scratch(endpoint, own_account=own_account) as scratch,
        closing(PostgresEngine(scratch, endpoint.origin, guards)) as engine,
    ):
        yield engine


def read_version(connection: Connection) -> str:
    number = connection.driver.info.server_version
    # Before 10, the second number was part of the major version.
    version = f"{number // 10000}.{number % 10000 if number >= 100000 else number // 100 % 100}"
    require_supported(EngineName.POSTGRES, version)
    return version


class PostgresEngine:
    dialect = PostgresDialect()

    def __init__(self, scratch: Scratch, origin: str, guards: Guards) -> None:
        self.guards = guards
        self.options = scratch.options
        self.spare = SpareConnection(scratch.options)
        self._scratch = scratch
        self._idle: list[PostgresSession] = []
        self._may_reuse = True
        """Until the next setup, a connection that is reset is as good as a new one."""
        self._unreported: set[int] = set()
        """The sessions whose writes the server may not have counted yet."""
        self._checkpoint: Checkpoint | None = None
        self._snapshots = TemplateDatabases(scratch)
        self._origin: PostgresSnapshot | None = None
        """The snapshot that the scratch database is a copy of."""
        self._system_is_altered = False
        self._clean: Record = None
        """The contents of the scratch database when it is empty, if it began so."""
        self._connect()
        self.server = self._describe_server(origin)

    def ping(self) -> None:
        self._watcher.query("SELECT 1")

    def exclusive(self, script: Script, stop: Event) -> AbstractContextManager[None]:
        return self._scratch.exclusive(script, self.guards.cell, stop)

    def empty(self) -> None:
        self._forget_plays()
        if self._clean and not self._system_is_altered:
            contents = self.keeper.query(query_file("postgres/contents"), [])[0]
            if contents.residue == self._clean.residue:
                # Before PostgreSQL 15 a new database's `public` is not its owner's to drop.
                with suppress(Refused):
                    self._drop(contents)
                    return
        self._recreate(None)

    def open_setup(self) -> PostgresSession:
        return self._session(self.settings_for(None))

    def finish_setup(self, setup: PostgresSession) -> tuple[str, ...]:
        for table in self._large_tables():
            self.keeper.query(f"ANALYZE {table}")
        self._check_stored_code()
        return ()

    def take_snapshot(self) -> PostgresSnapshot:
        if self._system_is_altered:
            raise NoSnapshotError("it runs ALTER SYSTEM")
        if self.keeper.query("SELECT 1 FROM pg_prepared_xacts WHERE database = current_database()"):
            raise NoSnapshotError("it leaves a prepared transaction")
        properties, packed = read_properties(self.keeper), pack(self.keeper)
        self._clean = None
        self.close()
        return self._snapshots.take(properties, packed)

    def load_snapshot(self, snapshot: PostgresSnapshot) -> bool:
        if is_whole := self._snapshots.is_whole(snapshot):
            self._forget_plays()
            self._recreate(snapshot)
            snapshot.set_properties(self.keeper)
            self._check_stored_code()
        return is_whole

    def drop_snapshot(self, snapshot: PostgresSnapshot) -> None:
        self._snapshots.drop(snapshot)

    def save(self) -> bool:
        packed = self._origin.packed if self._origin else ()
        self._checkpoint = take_checkpoint(self.keeper, packed)
        return self._checkpoint is not None

    def restore(self) -> bool:
        if self._unreported or self._scratch.rolled_back or self._system_is_altered:
            return False
        return self._checkpoint is not None and self._checkpoint.restore()

    def digest(self) -> object:
        return digest(self.keeper)

    def open_session(self, settings: SessionSettings) -> PostgresSession:
        return self._session(self.settings_for(settings))

    def settings_for(self, session: SessionSettings | None) -> dict[str, str]:
        """What a connection starts with. None is for the setup."""

        def milliseconds(seconds: float) -> str:
            return str(max(1, round(seconds * 1000)))

        defaults = self._no_idle_limits | _SESSION_DEFAULTS
        if session is None:
            return defaults
        return defaults | {
            "default_transaction_isolation": session.isolation.sql.lower(),
            "lock_timeout": milliseconds(session.lock_timeout or self.guards.lock),
            "statement_timeout": milliseconds(session.statement_timeout or self.guards.statement),
            "client_min_messages": "log",
        }

    def admit(self, sender: Sender) -> None:
        """For a connection that a program has made."""
        self._unreported.add(sender.backend.id)

    def dismiss(self, sender: Sender) -> None:
        """Once its backend has exited, which makes it report its writes."""
        self._system_is_altered |= sender.alters_system and not self._scratch.borrowed
        self._unreported.discard(sender.backend.id)

    def notes_on(self, name: str, settings: SessionSettings) -> tuple[str, ...]:
        return ()

    def cancel(self, session: Sender, *, force: bool) -> None:
        """The backend has its signal by the time this returns, so no later statement is hit."""
        function = "pg_terminate_backend" if force else "pg_cancel_backend"
        self.keeper.query(f"SELECT {function}(%s::int)", [session.backend.id])

    def release(self, session: PostgresSession) -> None:
        self._system_is_altered |= session.alters_system and not self._scratch.borrowed
        self._may_reuse &= not session.leaves_traces
        if session.reset():
            self._unreported.discard(session.backend.id)
            self._idle.append(session)
        else:
            session.close()
        if not self._may_reuse:
            self._close_idle()

    def close(self) -> None:
        self._close_idle()
        self.spare.close()
        self._watcher.close()
        self.keeper.close()

    def _close_idle(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _check_stored_code(self) -> None:
        code = self.keeper.query(query_file("postgres/stored_code"), [])
        self._may_reuse &= not any(OUTLASTS_A_RESET.search(text) for (text,) in code)

    def _forget_plays(self) -> None:
        self._scratch.roll_back_prepared()
        self._may_reuse = True
        self._checkpoint, self._unreported, self._scratch.rolled_back = None, set(), 0

    def _recreate(self, snapshot: PostgresSnapshot | None) -> None:
        if self._system_is_altered:
            self.keeper.query("ALTER SYSTEM RESET ALL")
            self.keeper.query("SELECT pg_reload_conf()")
            self._system_is_altered = False
        self._origin, self._clean = snapshot, None
        self.close()
        self._snapshots.recreate(snapshot)
        self._connect()

    def _large_tables(self) -> list[str]:
        # 1,000 rows cannot fit in fewer than four pages.
        tables = self.keeper.query(
            "SELECT oid::regclass::text AS name FROM pg_class WHERE oid >= 16384"
            " AND relpersistence <> 't' AND relispopulated"
            " AND (relkind = 'p' OR relkind IN ('r', 'm') AND pg_relation_size(oid) >= 32768)"
        )
        last_row = f"OFFSET {ANALYZE_FROM_ROWS - 1} LIMIT 1"
        return [
            each.name
            for each in tables
            if self.keeper.query(f"SELECT 1 FROM {each.name} {last_row}")
        ]

    def _drop(self, contents: Record) -> None:
        """Only the tables if that will do: dropping a schema makes every session plan afresh."""
        is_as_made = (contents.schemas, contents.rights) == (["public"], self._clean.rights)
        if is_as_made and all(contents.tables):
            if contents.tables:
                self.keeper.query(f"DROP TABLE {', '.join(contents.tables)} CASCADE")
            return
        drops = "".join(f"DROP SCHEMA {name} CASCADE; " for name in contents.schemas)
        self.keeper.query(f"{drops}CREATE SCHEMA public")
        self._clean = self.keeper.query(query_file("postgres/contents"), [])[0]

    def _connect(self) -> None:
        options = self._scratch.options
        try:
            self.keeper = Connection(
                options,
                **_SESSION_DEFAULTS | {"lock_timeout": f"{self.guards.lock}s"},
                extra_float_digits="3",  # Its copies of rows must be exact.
            )
        except ServerError as error:
            raise ServerError(
                f"the scratch database was made, but {error}. Let pg_hba.conf admit roles and"
                f" databases named lockprobe..., {NO_ACCOUNT_HINT}."
            ) from None
        # The observer must never join a lock queue that it is watching.
        self._watcher = Connection(
            options, lock_timeout="1ms", default_transaction_isolation="read committed"
        )
        self.observer = PostgresObserver(
            self._watcher, checks_promptly=self._scratch.checks_promptly
        )
        major = self.keeper.driver.info.server_version // 10000
        self._no_idle_limits = {name: "0" for name, since in _IDLE_LIMITS.items() if since <= major}
        for connection in (self.keeper, self._watcher):
            connection.query(";".join(f"SET {name} = 0" for name in self._no_idle_limits))
            with suppress(Refused):
                connection.query(_LITTLE_PLANNING)
        if not self._origin:
            self._clean = self.keeper.query(query_file("postgres/contents"), [])[0]

    def _session(self, settings: dict[str, str]) -> PostgresSession:
        if session := next((each for each in self._idle if each.settings == settings), None):
            self._idle.remove(session)
        else:
            if len(self._idle) > _MOST_IDLE:
                self._idle.pop(0).close()
            session = PostgresSession(self._scratch.options, settings)
        self._unreported.add(session.backend.id)
        return session

    def _describe_server(self, origin: str) -> Server:
        version = read_version(self.keeper)
        settings = {
            "default_transaction_isolation": self._scratch.default_isolation(),
            "deadlock_timeout": self.keeper.query("SHOW deadlock_timeout")[0][0],
        }
        if self._scratch.checks_promptly:
            settings["deadlock_timeout"] += " (lockprobe's own)"
        notes = () if self._scratch.checks_promptly else (_SLOW_CHECK,)
        return Server(EngineName.POSTGRES, version, origin, settings, notes)
