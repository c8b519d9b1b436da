"""The scratch database and its throwaway account."""

import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from threading import Event
from typing import Any

from lockprobe.engines.innodb.connection import Connection, quoted
from lockprobe.engines.innodb.xa import XaTransactions, roll_back_noted
from lockprobe.engines.naming import (
    NO_ACCOUNT_HINT,
    new_name,
    new_password,
    run_of,
    snapshots_among,
)
from lockprobe.engines.protocol import Refused
from lockprobe.engines.removal import remove_each
from lockprobe.engines.turns import await_turn
from lockprobe.model.endpoint import Endpoint
from lockprobe.model.errors import ServerError
from lockprobe.model.script import Script

_ACCESS_DENIED = {"1044", "1045", "1142", "1227"}
_LOCK_WAIT_TIMEOUT = "1205"
_IS_A_DEFINER = "4006"
# Spelt out, because the administrator of a managed server may not grant ALL.
_RIGHTS = (
    "SELECT, INSERT, UPDATE, DELETE, CREATE, DROP, REFERENCES, INDEX, ALTER, LOCK TABLES, EXECUTE,"
    " CREATE TEMPORARY TABLES, CREATE VIEW, SHOW VIEW, CREATE ROUTINE, ALTER ROUTINE, EVENT,"
    " TRIGGER"
)
_SERVER_WIDE_NAMES = re.compile(r"get_lock|\bxa\s", re.IGNORECASE)
_TURN = "lockprobe turn"
DROP_TIMEOUT = 30


class Scratch:
    def __init__(self, endpoint: Endpoint, name: str, admin: Connection) -> None:
        self.name = name
        self.admin = admin
        self.borrowed = endpoint.borrowed
        self._connect_admin = partial(_connect_admin, admin.with_same_tls(endpoint.options))
        self.options = admin.with_same_tls(endpoint.options) | {"database": name}
        self.xa = XaTransactions(name, self._connect_admin, borrowed=self.borrowed)
        self.account: dict[str, str] = {}
        """The user and password of the throwaway account, once there is one."""
        self._hosts: list[str] = []

    def create_database(self) -> None:
        with self._naming_grant("a scratch database"):
            self.admin.query(f"CREATE DATABASE {self.name}")

    def create_account(self) -> None:
        password = new_password()
        for host in _hosts_for(self.admin):
            account = (self.name, host)
            with self._naming_grant("a throwaway account", "CREATE USER ON *.*", NO_ACCOUNT_HINT):
                self.admin.query("CREATE USER %s@%s IDENTIFIED BY %s", [*account, password])
            self._hosts.append(host)
            with self._naming_grant(
                "a throwaway account", otherwise=NO_ACCOUNT_HINT, option=" WITH GRANT OPTION"
            ):
                self.admin.query(f"GRANT {_RIGHTS} ON {self.name}.* TO %s@%s", account)
        self.account = {"user": self.name, "password": password}

    @contextmanager
    def exclusive(self, script: Script, seconds: int, stop: Event) -> Iterator[None]:
        """The names of GET_LOCK and of XA are server-wide, so runs that use them take turns."""

        def try_for_a_second() -> bool:
            return bool(self.admin.query("SELECT GET_LOCK(%s, 1) AS got", [_TURN])[0].got)

        with ExitStack() as stack:
            if self.borrowed and (script.programs or script.mentions(_SERVER_WIDE_NAMES)):
                await_turn(try_for_a_second, seconds, stop, "GET_LOCK or XA")
                stack.callback(self.admin.query, "DO RELEASE_LOCK(%s)", [_TURN])
                stack.callback(self.xa.roll_back, self.admin)
            yield

    @contextmanager
    def opened_up(self) -> Iterator[None]:
        """Meanwhile the throwaway account may make and use other databases."""
        for host in self._hosts:
            self.admin.query(f"GRANT {_RIGHTS} ON *.* TO %s@%s", [self.name, host])
        try:
            yield
        finally:
            for host in self._hosts:
                self.admin.query(f"REVOKE {_RIGHTS} ON *.* FROM %s@%s", [self.name, host])

    def connect_as_owner(self) -> Connection:
        """Under the scenario's account, and free of the server's limits as the administrator is."""
        return _connect_admin(self.options)

    def recreate(self) -> None:
        _drop_database(self.admin, self.name)
        self.create_database()

    def remove(self) -> None:
        try:
            try:
                self._remove(self.admin)
            except ServerError:
                if self.admin.driver.open:
                    raise
                with closing(self._connect_admin()) as admin:
                    self._remove(admin)
        except ServerError as error:
            raise ServerError(
                f"could not remove {self.name}; run `lockprobe clean`: {error}"
            ) from None

    def _remove(self, admin: Connection) -> None:
        _end_sessions(admin, self.name)
        self.xa.roll_back(admin)
        list(_drop_snapshots(admin, self.name))
        for host in self._hosts:
            _drop_account(admin, self.name, host)
        _drop_database(admin, self.name)

    @contextmanager
    def _naming_grant(
        self, thing: str, grant: str = "", otherwise: str = "", option: str = ""
    ) -> Iterator[None]:
        """With no `grant`, it is the rights on scratch databases that are missing."""
        try:
            yield
        except Refused as error:
            if error.code not in _ACCESS_DENIED:
                raise ServerError(f"cannot create {thing}: {error}") from None
            advice = "Grant it with"
            if not grant and self._takes_wildcards_literally():
                advice = (
                    "With partial_revokes on, a grant on `lockprobe%` matches no scratch database."
                    " Grant it on every database, and REVOKE it on those to protect"
                )
                grant = f"{_RIGHTS} ON *.*"
            grant = grant or "ALL ON `lockprobe%`.*"
            mend = f"GRANT {grant} TO {current_account(self.admin)}{option}"
            raise ServerError(
                f"cannot create {thing}: {error}. {advice}: {mend}"
                + (f", {otherwise}." if otherwise else "")
            ) from None

    def _takes_wildcards_literally(self) -> bool:
        rows = self.admin.query("SHOW GLOBAL VARIABLES LIKE 'partial_revokes'")
        return any(row.value == "ON" for row in rows)


def current_account(admin: Connection) -> str:
    user, _, host = admin.query("SELECT CURRENT_USER() AS name")[0].name.rpartition("@")
    return f"{quoted(user)}@{quoted(host)}"


@contextmanager
def open_scratch(endpoint: Endpoint, *, own_account: bool) -> Iterator[Scratch]:
    name = new_name()
    with ExitStack() as stack:
        admin = stack.enter_context(closing(_connect_admin(endpoint.options)))
        # While this lock is held, `remove_leftovers` knows that the run is alive.
        admin.query("SELECT GET_LOCK(%s, 0)", [name])
        scratch = Scratch(endpoint, name, admin)
        scratch.create_database()
        if endpoint.borrowed:
            stack.callback(scratch.remove)
            if own_account:
                scratch.create_account()
                scratch.options |= scratch.account
        yield scratch


def remove_leftovers(endpoint: Endpoint) -> Iterator[str]:
    with closing(_connect_admin(endpoint.options)) as admin:
        # The database is the first thing made and the last dropped, so it finds the accounts too.
        dead = [
            run
            for run in sorted(filter(None, {run_of(name) for name in _databases(admin)}))
            if admin.query("SELECT IS_FREE_LOCK(%s) AS free", [run])[0].free
        ]
        yield from remove_each(dead, partial(_remove_leftover, admin))


def _connect_admin(options: Mapping[str, Any]) -> Connection:
    admin = Connection(options)
    # The server's limits are meant for applications. This connection idles for a whole run.
    admin.query(
        f"SET SESSION lock_wait_timeout = {DROP_TIMEOUT},"
        f" innodb_lock_wait_timeout = {DROP_TIMEOUT}, wait_timeout = 2147483, sql_mode = '',"
        " sql_select_limit = 18446744073709551615"
    )
    for row in admin.query(
        "SHOW SESSION VARIABLES WHERE Variable_name"
        " REGEXP '^(max_(execution|statement)_time|idle_.*transaction_timeout)$' AND Value <> 0"
    ):
        admin.query(f"SET SESSION {row.variable_name} = 0")
    return admin


def _remove_leftover(admin: Connection, name: str) -> Iterator[str]:
    _end_sessions(admin, name)
    rolled_back, unproved = roll_back_noted(admin, name)
    yield from (f"XA transaction {xid}" for xid in rolled_back)
    yield from _drop_snapshots(admin, name)
    dropped = []
    for host in _account_hosts(admin, name):
        with suppress(Refused):  # There is none under --use-url-account.
            _drop_account(admin, name, host)
            dropped.append(host)
            yield f"account {name}@{host}"
    _drop_database(admin, name)
    yield f"database {name}"
    problems = [
        f"an XA transaction is named {xid}, as one of the run's was, but nothing proves that it is"
        f" the same. If no client of yours uses that name, run: XA ROLLBACK {xid}"
        for xid in unproved
    ]
    if dropped == ["%"]:
        problems.append(
            "its account for the host that it ran on was not found. An account that can read"
            f" mysql.user finds it under the name {name}, and DROP USER removes it."
        )
    if problems:
        raise ServerError("\n".join(problems))


def _end_sessions(admin: Connection, name: str) -> None:
    """A statement outlives its client, and would hold up the DROP."""
    for process in admin.query("SHOW PROCESSLIST"):
        if name in (process.db, process.user):
            with suppress(Refused):
                admin.query("KILL %s", [process.id])


def _databases(admin: Connection) -> list[str]:
    return [row.database for row in admin.query("SHOW DATABASES")]


def _drop_snapshots(admin: Connection, name: str) -> Iterator[str]:
    for snapshot in snapshots_among(_databases(admin), name):
        _drop_database(admin, snapshot)
        yield f"database {snapshot}"


def _drop_database(admin: Connection, name: str) -> None:
    try:
        admin.query(f"DROP DATABASE IF EXISTS {name}")
    except Refused as error:
        if error.code != _LOCK_WAIT_TIMEOUT:
            raise
        raise ServerError(
            f"{name} is still locked: {error}. If the scenario prepared an XA transaction in a"
            " routine or by EXECUTE, lockprobe cannot tell it from another client's. Find it with"
            " XA RECOVER (on MySQL that takes XA_RECOVER_ADMIN), end it with XA ROLLBACK, and run"
            " `lockprobe clean`."
        ) from None


def _drop_account(admin: Connection, name: str, host: str) -> None:
    try:
        admin.query("DROP USER %s@%s", [name, host])
    except Refused as error:
        if error.code != _IS_A_DEFINER:
            raise
        # MySQL keeps an account that a view, trigger or routine names. An empty database stays,
        # by which `remove_leftovers` would find the account.
        _drop_database(admin, name)
        admin.query(f"CREATE DATABASE {name}")
        admin.query("DROP USER %s@%s", [name, host])


def _hosts_for(admin: Connection) -> list[str]:
    """An anonymous account for this host would be tried before one for any host."""
    return ["%", admin.query("SELECT SUBSTRING_INDEX(USER(), '@', -1) AS host")[0].host]


def _account_hosts(admin: Connection, name: str) -> list[str]:
    try:
        return [
            row.host for row in admin.query("SELECT host FROM mysql.user WHERE user = %s", [name])
        ]
    except Refused:
        return _hosts_for(admin)
