"""Keeps one cell's SET GLOBAL, CREATE USER or CREATE DATABASE from reaching the next."""

from contextlib import suppress

from lockprobe.engines.innodb.connection import Connection, quoted
from lockprobe.engines.naming import run_of
from lockprobe.engines.protocol import Refused


class Baseline:
    """The state of one of lockprobe's own servers, but for what lockprobe itself makes there."""

    def __init__(self, admin: Connection) -> None:
        self._admin = admin
        self._variables = self._read_variables()
        self._databases = self._read_databases()
        self._accounts = self._read_accounts()

    def new_databases(self) -> set[str]:
        return self._read_databases() - self._databases

    def has_its_accounts(self) -> bool:
        return self._accounts <= self._read_accounts()

    def restore(self) -> None:
        for name, value in self._variables.items() - self._read_variables().items():
            with suppress(Refused):  # Some are counters, which cannot be set.
                number = value.replace(".", "", 1).isdigit()
                self._admin.query(
                    f"SET GLOBAL {name} = {value if number else '%s'}", None if number else [value]
                )
        for database in self.new_databases():
            self._admin.query(f"DROP DATABASE {quoted(database)}")
        for user, host in self._read_accounts() - self._accounts:
            if host:
                self._admin.query("DROP USER %s@%s", [user, host])
            else:  # MariaDB's roles have no host.
                self._admin.query(f"DROP ROLE {quoted(user)}")

    def _read_variables(self) -> dict[str, str]:
        rows = self._admin.query("SHOW GLOBAL VARIABLES")
        return {row.variable_name: row.value or "" for row in rows}

    def _read_databases(self) -> set[str]:
        rows = self._admin.query("SHOW DATABASES")
        return {row.database for row in rows if not run_of(row.database)}

    def _read_accounts(self) -> set[tuple[str, str]]:
        rows = self._admin.query("SELECT user, host FROM mysql.user")
        return {(row.user, row.host) for row in rows if not run_of(row.user)}
