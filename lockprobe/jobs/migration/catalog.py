"""The tables as other sessions see them, and which of them the application is using."""

from collections.abc import Iterable, Sequence

from lockprobe.model.relations import grouped, reached
from lockprobe.model.tables import Table
from lockprobe.sql.statement import Statement

# Only the migration tool itself reads these.
_BOOKKEEPING = {
    *("alembic_version", "django_migrations", "schema_migrations", "ar_internal_metadata"),
    *("flyway_schema_history", "databasechangelog", "databasechangeloglock", "goose_db_version"),
    *("_prisma_migrations", "knex_migrations", "knex_migrations_lock", "gorp_migrations"),
    *("__efmigrationshistory", "__diesel_schema_migrations", "_sqlx_migrations", "sequelizemeta"),
}


class Catalog:
    def __init__(self, tables: Sequence[Table]) -> None:
        self.tables = tables
        self._known = {table.name for table in tables}
        self._live = {each.name for each in tables if each.bare_name.lower() not in _BOOKKEEPING}
        self.created: set[str] = set()
        """The migration's own, which nobody is using yet."""
        self.copies: set[str] = set()
        """The names in statements that copied rows: a new table may be as large as an old one."""

    @property
    def live(self) -> list[Table]:
        return [table for table in self.tables if table.name in self._live]

    @property
    def large(self) -> list[Table]:
        """Those that may have any number of rows in production."""
        return [
            t for t in self.tables if t.name in self._live or t.bare_name.lower() in self.copies
        ]

    def is_live(self, name: str | None) -> bool:
        return name in self._live

    def is_idle(self, name: str | None) -> bool:
        """A name that is not known at all is not taken to be idle."""
        return name in self._known and name not in self._live

    def has_live_identity(self, identity: int | str) -> bool:
        return any(table.identity == identity for table in self.live)

    def named_in(self, statement: Statement) -> list[str]:
        return [table.name for table in self.live if table.bare_name.lower() in statement.names]

    def only_live(self, names: Iterable[str | None]) -> list[Table]:
        wanted = set(names)
        return [table for table in self.live if table.name in wanted]

    def with_children(self, names: Iterable[str]) -> set[str]:
        """These, and all that a cascade from them could reach."""
        children = grouped((key.parent, t.name) for t in self.tables for key in t.foreign_keys)
        return set(reached(names, lambda name: children.get(name, ())))

    def tied_to(self, names: Iterable[str]) -> set[str]:
        """Where a write to these may lock rows, by way of foreign keys."""
        below = self.with_children(names)
        return below | {k.parent for t in self.tables if t.name in below for k in t.foreign_keys}

    def with_parents(self, names: Iterable[str]) -> list[Table]:
        parents = grouped((t.name, key.parent) for t in self.live for key in t.foreign_keys)
        return self.only_live(reached(names, lambda name: parents.get(name, ())))

    def update(self, tables: Sequence[Table]) -> None:
        """A renamed table is still in use, and so is one that takes the name of one that was."""
        names = {table.name for table in tables}
        lost_one = any(table.name not in names for table in self.live)
        for table in tables:
            if table.name not in self._known:
                renamed = self.has_live_identity(table.identity) if table.identity else lost_one
                if renamed:
                    self._live.add(table.name)
                elif table.bare_name.lower() not in _BOOKKEEPING:
                    self.created.add(table.name)
        self._known |= names
        self.tables = tables
