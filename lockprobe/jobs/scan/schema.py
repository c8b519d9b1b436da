"""The tables of one of the suite's databases, and how their keys are tied together."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence

from lockprobe.engines.suites import SuiteCatalog, TextRow
from lockprobe.model.relations import reached
from lockprobe.model.tables import Table

_CASCADES = re.compile("ON (DELETE|UPDATE) (CASCADE|SET)")

Data = Mapping[str, Sequence[TextRow]]
"""By the table's name."""
Domain = tuple[str, str]
"""A table and a column of a key, standing also for every foreign key that leads there."""


class Schema:
    """Tables go by their bare names, and columns by theirs, in lower case."""

    def __init__(self, catalog: SuiteCatalog) -> None:
        self.definitions = catalog.definitions
        self.code = [each for each in self.definitions if each.code]
        self.cascades = any(_CASCADES.search(each.sql) for each in self.definitions)
        self.defers = any("INITIALLY DEFERRED" in each.sql for each in self.definitions)
        self.tables: dict[str, Table] = {each.bare_name.lower(): each for each in catalog.tables}
        names = {each.name: name for name, each in self.tables.items()}
        self.columns = {
            name: {column.name.lower(): at for at, column in enumerate(table.columns)}
            for name, table in self.tables.items()
        }
        self.unique_keys = {
            name: [key for key in map(_lower, table.unique_keys) if self._has(name, key)]
            for name, table in self.tables.items()
        }
        self.foreign_keys = {
            name: [
                (_lower(key.columns), names[key.parent], _lower(key.parent_columns))
                for key in table.foreign_keys
                if key.parent in names and self._has(name, _lower(key.columns))
            ]
            for name, table in self.tables.items()
        }
        self.domains = {
            name: {
                column: self._root(name, column)
                for key in (*self.unique_keys[name], *(each[0] for each in self.foreign_keys[name]))
                for column in key
            }
            for name in self.tables
        }

    def parents(self, table: str) -> set[str]:
        return {parent for _, parent, _ in self.foreign_keys[table]}

    def children(self, table: str) -> set[str]:
        return {name for name in self.tables if table in self.parents(name)}

    def above(self, tables: Iterable[str]) -> set[str]:
        return set(reached(tables, self.parents))

    def below(self, tables: Iterable[str]) -> set[str]:
        return set(reached(tables, self.children))

    def runs_code(self, names: Collection[str]) -> bool:
        """A statement with these names may reach any table, through a trigger, view or routine."""
        words = (
            {str(each.code).lower(), *(self._mentioned(each.sql) if _is_trigger(each.sql) else ())}
            for each in self.code
        )
        return any(not each.isdisjoint(names) for each in words)

    def _mentioned(self, sql: str) -> set[str]:
        head = sql.lower().partition("for each")[0]
        return {name for name in self.tables if name in head}

    def _has(self, table: str, columns: Iterable[str]) -> bool:
        return self.columns[table].keys() >= set(columns)

    def _root(self, table: str, column: str) -> Domain:
        seen = [(table, column)]
        for table, column in seen:
            for own, parent, theirs in self.foreign_keys[table]:
                if column in own and (step := (parent, theirs[own.index(column)])) not in seen:
                    seen.append(step)
                    break
        return seen[-1]


def _is_trigger(sql: str) -> bool:
    return "TRIGGER" in sql.upper().split()[:3]


def _lower(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(name.lower() for name in names)
