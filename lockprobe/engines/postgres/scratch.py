"""The scratch database and its throwaway role."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from threading import Event
from time import sleep
from typing import Any

from psycopg.sql import SQL, Identifier, Literal

from lockprobe.engines.naming import (
    NO_ACCOUNT_HINT,
    new_name,
    new_password,
    run_of,
    snapshots_among,
)
from lockprobe.engines.postgres.connection import REPORT_WRITES, Connection, can_report_writes
from lockprobe.engines.protocol import Record, Refused
from lockprobe.engines.removal import remove_each
from lockprobe.engines.turns import await_turn
from lockprobe.model.endpoint import Endpoint
from lockprobe.model.errors import ServerError
from lockprobe.model.script import Script

INSUFFICIENT_PRIVILEGE = "42501"

# With these a waiter checks for a deadlock at once and then tells its client, in English, that it
# is still waiting. So the session that closes a cycle is always the victim, and no second is lost.
_PROMPT_DEADLOCK_CHECK = {"log_lock_waits": "on", "lc_messages": "C", "deadlock_timeout": "1ms"}
_PREPARES = re.compile(r"prepare\s+transaction", re.IGNORECASE)
_SETS_ROLE = re.compile(r"(?<!\S)(?:-c\s*|--)role=(?:\\.|\S)*")
_LOOKS_FOR_SESSIONS = 25
_ROLES = """
    SELECT rolname, ROW(r.*)::text AS attributes,
        ARRAY(SELECT roleid FROM pg_auth_members WHERE member = r.oid ORDER BY 1)::text AS parents
    FROM pg_roles AS r WHERE oid >= 16384 AND rolname <> %s
"""
_TURN = int.from_bytes(b"lockprob")
"""The key of an advisory lock in the URL's database."""


class Scratch:
    def __init__(self, endpoint: Endpoint, name: str, admin: Connection) -> None:
        self.name = name
        self.options = {**endpoint.options, "dbname": name}
        self.checks_promptly = False
        self.borrowed = endpoint.borrowed
        self.rolled_back = 0
        """How many prepared transactions it has ended."""
        self._endpoint = endpoint
        self._admin = admin
        self._has_role = False

    def create_role(self) -> None:
        password = new_password()
        # Hashed here, so that the server's log never has it.
        hashed = self._admin.driver.pgconn.encrypt_password(password.encode(), self.name.encode())
        rights = "NOSUPERUSER" if self.borrowed else "SUPERUSER"
        create = f"CREATE ROLE {{name}} LOGIN {rights} PASSWORD {{value}}"
        with self._naming_grant("CREATEROLE", "a throwaway role", f", {NO_ACCOUNT_HINT}"):
            try:
                _run(self._admin, create, self.name, hashed.decode())
            except Refused as error:
                if error.code == INSUFFICIENT_PRIVILEGE:
                    raise
                # Neon, and servers that check a password's strength, take only the password itself.
                _run(self._admin, create, self.name, password)
            self._has_role = True
            # Without a superuser, only a member may give the role a database or end its sessions.
            _run(self._admin, "GRANT {name} TO CURRENT_USER", self.name)
        self.options |= {"user": self.name, "password": password}
        # A role that the URL's options switch to is not the throwaway role's to take.
        if flags := self.options.get("options"):
            self.options["options"] = _SETS_ROLE.sub("", str(flags))

    def create_database(self, template: str | None = None) -> None:
        if template:
            self._copy(template, self.name)
        else:
            with self._naming_grant("CREATEDB", "a scratch database"):
                self._create(self.name, "TEMPLATE template0")
        settings = ";".join(
            f"ALTER DATABASE {{name}} SET {setting} = '{value}'"
            for setting, value in _PROMPT_DEADLOCK_CHECK.items()
        )
        with _as_owner(self._admin, self.name):
            _run(self._admin, "REVOKE ALL ON DATABASE {name} FROM PUBLIC", self.name)
            try:
                _run(self._admin, settings, self.name)
                self.checks_promptly = True
            except Refused:
                self.checks_promptly = False
        if can_report_writes(self._admin.driver):  # Later, they would pass for a scenario's.
            self._admin.query(REPORT_WRITES)

    def default_isolation(self) -> str:
        """That of the URL's own database and role, which the scratch ones do not inherit."""
        return str(self._admin.query("SHOW default_transaction_isolation")[0][0])

    @contextmanager
    def exclusive(self, script: Script, seconds: int, stop: Event) -> Iterator[None]:
        """The names of prepared transactions are server-wide, so runs that use them take turns."""

        def try_for_a_second() -> bool:
            with suppress(Refused):
                self._admin.query(
                    f"SET LOCAL lock_timeout = 1000; SELECT pg_advisory_lock({_TURN})"
                )
                return True
            return False

        with ExitStack() as stack:
            if self.borrowed and (script.programs or script.mentions(_PREPARES)):
                await_turn(try_for_a_second, seconds, stop, "PREPARE TRANSACTION")
                stack.callback(self._admin.query, f"SELECT pg_advisory_unlock({_TURN})")
                stack.callback(self.roll_back_prepared)
            yield

    def roll_back_prepared(self) -> None:
        self.rolled_back += len(_roll_back_prepared(self._admin, self.options))

    def roles(self) -> frozenset[Record]:
        """Those that scenarios have made, which they can only on a server of our own."""
        return frozenset(() if self.borrowed else self._admin.query(_ROLES, [self.name]))

    def copy_to(self, name: str) -> None:
        with _as_owner(self._admin, self.name):
            _end_sessions(self._admin, self.name)
        self._copy(self.name, name, "ALLOW_CONNECTIONS false")

    def drop_copy(self, name: str) -> None:
        _drop_snapshot(self._admin, self.name, name)

    def recreate(self, template: str | None = None, roles: Collection[Record] = ()) -> None:
        """For what dropping the schemas leaves: event triggers, stored settings, other roles."""
        _drop_database(self._admin, self.options)
        if self._has_role:
            _run(self._admin, "ALTER ROLE {name} RESET ALL", self.name)
        for role in self.roles().difference(roles):
            _run(self._admin, "DROP ROLE {name}", role.rolname)
        self.create_database(template)

    def remove(self) -> None:
        try:
            try:
                list(_drop(self._admin, self.options))
            except ServerError:
                if not self._admin.driver.closed:
                    raise
                with closing(_connect_admin(self._endpoint, self.name)) as admin:
                    list(_drop(admin, self.options))
        except ServerError as error:
            raise ServerError(
                f"could not remove {self.name}; run `lockprobe clean`: {error}"
            ) from None

    def _create(self, name: str, clauses: str) -> None:
        owner = f" OWNER {self.name}" if self._has_role else ""
        self._admin.query(f"CREATE DATABASE {name} {clauses}{owner}")

    def _copy(self, source: str, name: str, clauses: str = "") -> None:
        """The owner may not create a database, and a NOINHERIT member may copy only a template."""
        with ExitStack() as stack:
            if _must_set_role(self._admin, self.name):
                stack.callback(self._mark_as_template, source, is_template=False)
                self._mark_as_template(source, is_template=True)
            self._create(name, f"TEMPLATE {source} {clauses}")

    def _mark_as_template(self, name: str, *, is_template: bool) -> None:
        with _as_owner(self._admin, self.name):
            self._admin.query(f"ALTER DATABASE {name} IS_TEMPLATE {is_template}")

    @contextmanager
    def _naming_grant(self, grant: str, thing: str, otherwise: str = "") -> Iterator[None]:
        try:
            yield
        except Refused as error:
            if error.code != INSUFFICIENT_PRIVILEGE:
                raise ServerError(f"cannot create {thing}: {error}{otherwise}") from None
            role = self._admin.query("SELECT current_user AS name")[0].name
            mend = SQL("ALTER ROLE {} {}").format(Identifier(role), SQL(grant))
            raise ServerError(
                f"cannot create {thing}: {error}. Grant it with `{mend.as_string()}`{otherwise}."
            ) from None


@contextmanager
def open_scratch(endpoint: Endpoint, *, own_account: bool) -> Iterator[Scratch]:
    name = new_name()
    with ExitStack() as stack:
        # While a connection goes by this name, `remove_leftovers` knows that the run is alive.
        admin = stack.enter_context(closing(_connect_admin(endpoint, name)))
        scratch = Scratch(endpoint, name, admin)
        if endpoint.borrowed:
            stack.callback(scratch.remove)
        if own_account:
            scratch.create_role()
        scratch.create_database()
        yield scratch


def remove_leftovers(endpoint: Endpoint) -> Iterator[str]:
    with closing(_connect_admin(endpoint, "lockprobe")) as admin:
        # Names first: a run connects before it creates anything.
        made = admin.query("SELECT datname FROM pg_database UNION SELECT rolname FROM pg_roles")
        alive = admin.query("SELECT application_name FROM pg_stat_activity")
        dead = filter(None, {run_of(name) for (name,) in made} - {name for (name,) in alive})
        yield from remove_each(sorted(dead), partial(_remove_leftover, admin, endpoint))


def _connect_admin(endpoint: Endpoint, application_name: str) -> Connection:
    options = {**endpoint.options, "application_name": application_name}
    admin = Connection(
        options, statement_timeout="0", lock_timeout="30s", default_transaction_read_only="off"
    )
    # The server's limits are meant for applications. Older versions lack some of them.
    admin.query(
        "SELECT set_config(name, '0', false) FROM pg_settings WHERE name IN"
        " ('idle_session_timeout', 'idle_in_transaction_session_timeout', 'transaction_timeout')"
    )
    return admin


def _remove_leftover(admin: Connection, endpoint: Endpoint, name: str) -> Iterator[str]:
    if admin.query("SELECT 1 AS found FROM pg_prepared_xacts WHERE database = %s", [name]):
        # The throwaway role's password went with the run.
        with _as_owner(admin, name):
            _run(admin, "GRANT CONNECT ON DATABASE {name} TO SESSION_USER", name)
    yield from _drop(admin, {**endpoint.options, "dbname": name})


def _drop(admin: Connection, options: Mapping[str, Any]) -> Iterator[str]:
    """`options` connect to the scratch database."""
    name = options["dbname"]
    databases = [each.datname for each in admin.query("SELECT datname FROM pg_database")]
    for snapshot in snapshots_among(databases, name):
        _drop_snapshot(admin, name, snapshot)
        yield f"database {snapshot}"
    if name in databases:
        yield from (f"prepared transaction {gid}" for gid in _drop_database(admin, options))
        yield f"database {name}"
    if admin.query("SELECT 1 AS found FROM pg_roles WHERE rolname = %s", [name]):
        _run(admin, "DROP ROLE {name}", name)
        yield f"role {name}"


def _drop_database(admin: Connection, options: Mapping[str, Any]) -> list[str]:
    """Returns the names of the prepared transactions that went with it."""
    name = options["dbname"]
    with _as_owner(admin, name):
        _end_sessions(admin, name)
        rolled_back = _roll_back_prepared(admin, options)
        _drop_if_exists(admin, name)
    return rolled_back


def _drop_snapshot(admin: Connection, owner: str, name: str) -> None:
    with _as_owner(admin, owner):
        _drop_if_exists(admin, name)


def _drop_if_exists(admin: Connection, name: str) -> None:
    # A run that was killed while it copied one may have left the mark, which forbids a DROP.
    if admin.query(
        "SELECT 1 AS found FROM pg_database WHERE datname = %s AND datistemplate", [name]
    ):
        _run(admin, "ALTER DATABASE {name} IS_TEMPLATE false", name)
    _run(admin, "DROP DATABASE IF EXISTS {name}", name)


def _end_sessions(admin: Connection, name: str) -> None:
    """Autovacuum has no user. To copy or drop a database stops it, and waits for the others."""
    # The server would look for them only ten times a second.
    for _ in range(_LOOKS_FOR_SESSIONS):
        if not admin.query(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
            " WHERE datname = %s AND pg_has_role(usesysid, 'USAGE')",
            [name],
        ):
            return
        sleep(0.002)


def _roll_back_prepared(admin: Connection, options: Mapping[str, Any]) -> list[str]:
    """Those in the scratch database are the scenario's. Each ends only there, and by its owner."""
    prepared = admin.query(
        "SELECT gid, owner::text, quote_literal(gid) AS shown FROM pg_prepared_xacts"
        " WHERE database = %s",
        [options["dbname"]],
    )
    if prepared:
        with closing(Connection(options, statement_timeout="0")) as inside:
            for each in prepared:
                inside.query("SELECT set_config('role', %s, false)", [each.owner])
                inside.query(SQL("ROLLBACK PREPARED {}").format(Literal(each.gid)).as_string())
    return [each.shown for each in prepared]


@contextmanager
def _as_owner(admin: Connection, name: str) -> Iterator[None]:
    """A NOINHERIT member has the throwaway role's rights only while it acts as that role."""
    if not _must_set_role(admin, name):
        yield
        return
    # Whoever cleans up need not be the one who ran, and so may be no member yet.
    _run(admin, "GRANT {name} TO CURRENT_USER; SET ROLE {name}", name)
    try:
        yield
    finally:
        admin.query("RESET ROLE")


def _must_set_role(admin: Connection, name: str) -> bool:
    lacks = "SELECT 1 AS found FROM pg_roles WHERE rolname = %s AND NOT pg_has_role(oid, 'USAGE')"
    return bool(admin.query(lacks, [name]))


def _run(admin: Connection, template: str, name: str, value: str = "") -> None:
    admin.query(SQL(template).format(name=Identifier(name), value=Literal(value)).as_string())
