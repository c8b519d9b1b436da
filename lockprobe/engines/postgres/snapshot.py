"""A snapshot on PostgreSQL: a database that takes no connections, and serves as a template."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass
from itertools import count

from lockprobe.engines.naming import snapshot_name
from lockprobe.engines.postgres.connection import Connection
from lockprobe.engines.postgres.scratch import Scratch
from lockprobe.engines.protocol import Record
from lockprobe.engines.queries import query_file


@dataclass(frozen=True)
class PostgresSnapshot:
    name: str
    roles: frozenset[Record]
    """Those that the setup made. They belong to the server, so no copy holds them."""
    properties: Collection[str]
    packed: Collection[Hashable]
    """The tables that have no dead rows. A copy's statistics start at zero, and cannot tell."""

    def set_properties(self, keeper: Connection) -> None:
        present = read_properties(keeper)
        for sql in self.properties:
            if sql not in present:
                keeper.query(sql)


def read_properties(keeper: Connection) -> list[str]:
    return [each.sql for each in keeper.query(query_file("postgres/properties"))]


class TemplateDatabases:
    """Those of one scratch database. All but `drop` end its connections."""

    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self._numbers = count(1)
        self._kept: list[PostgresSnapshot] = []

    def take(self, properties: Collection[str], packed: Collection[Hashable]) -> PostgresSnapshot:
        name = snapshot_name(self._scratch.name, next(self._numbers))
        self._scratch.copy_to(name)
        self._kept.append(PostgresSnapshot(name, self._scratch.roles(), properties, packed))
        return self._kept[-1]

    def is_whole(self, snapshot: PostgresSnapshot) -> bool:
        return snapshot in self._kept and snapshot.roles <= self._scratch.roles()

    def recreate(self, snapshot: PostgresSnapshot | None) -> None:
        """With none, the scratch database is left empty."""
        roles = snapshot.roles if snapshot else frozenset()
        # Another setup must not find these roles, and a database that names one would keep it.
        for other in [each for each in self._kept if not each.roles <= roles]:
            self.drop(other)
        self._scratch.recreate(snapshot.name if snapshot else None, roles)

    def drop(self, snapshot: PostgresSnapshot) -> None:
        if snapshot in self._kept:
            self._kept.remove(snapshot)
            self._scratch.drop_copy(snapshot.name)
