"""Puts rows into empty tables, since a backfill of none blocks nothing and any NOT NULL holds."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from lockprobe.engines.inspection import Ask, Inspector, rows_of
from lockprobe.jobs.migration.values import value_for, value_within_checks
from lockprobe.model.tables import Column, Table
from lockprobe.model.values import Value

_ROWS_AT_ONCE = 1000


class _Style(Enum):
    """Tried in this order, until the table takes the rows."""

    PLAIN = auto()
    WITHIN_CHECKS = auto()
    ONLY_REQUIRED = auto()


@dataclass
class Contents:
    generated: set[str] = field(default_factory=set)
    empty: dict[str, str] = field(default_factory=dict)
    """For each table that has no rows, why not."""
    counts: dict[str, int] = field(default_factory=dict)
    """How many rows each table has at the start."""


@dataclass(frozen=True)
class RowMaker:
    inspector: Inspector
    literal: Callable[[Value], str]
    count: int
    left_null: Collection[str] = ()
    """The columns in which the migration looks for NULL, so that it finds some."""

    def fill(
        self,
        ask: Ask,
        tables: Sequence[Table],
        spared: Mapping[str, str],
        given: Collection[str] | None = None,
    ) -> Contents:
        """`spared` gives the tables to leave as they are, each with the reason.

        A table that is not among the `given` has only a migration's seeds, and gets more rows.
        """
        by_name = {table.name: table for table in tables}
        before = {each.name: _count(ask, each) for each in tables if not each.is_view}
        reasons = dict(spared)
        waiting = [
            by_name[name]
            for name, count in before.items()
            if not count or (given is not None and by_name[name].bare_name.lower() not in given)
        ]
        while waiting:
            table = min(waiting, key=lambda each: _unfilled_parents(each, waiting))
            waiting.remove(table)
            # A partition, or a table that a trigger writes to, may have got some meanwhile.
            if table.name not in spared and _count(ask, table) == before[table.name]:
                reasons[table.name] = self._fill(ask, table, by_name, before[table.name])
        counts = {name: _count(ask, by_name[name]) for name in before}
        return Contents(
            {name for name, count in counts.items() if count > before[name]},
            {name: why for name, why in reasons.items() if not counts.get(name)},
            counts,
        )

    def one_more(self, table: Table, tables: Sequence[Table]) -> str:
        """An INSERT like the application's, which looks its parents up as it runs."""
        references: dict[str, list[str]] = {}
        for key in table.foreign_keys:
            parent = next((each for each in tables if each.name == key.parent != table.name), None)
            theirs = [parent.column(name).sql for name in key.parent_columns] if parent else []
            for name, column in zip(key.columns, theirs, strict=False):
                source = f"{parent and parent.sql} ORDER BY {', '.join(theirs)}"
                references[name] = [f"(SELECT {column} FROM {source} LIMIT 1)"]
        return self._insert(table, [self.count + 1], _Style.WITHIN_CHECKS, references)

    def _fill(self, ask: Ask, table: Table, tables: Mapping[str, Table], had: int) -> str:
        """Returns what to say if the table is still empty afterwards."""
        if not self.count:
            return "--rows is 0"
        references, numbers = self._references(ask, table, tables), range(1, self.count + 1)
        problem = "it let in none of the generated rows"
        for style, nulls in _attempts(table):
            maker = replace(self, left_null={*self.left_null, *nulls})
            for start in range(0, self.count, _ROWS_AT_ONCE):
                batch = numbers[start : start + _ROWS_AT_ONCE]
                if error := ask(maker._insert(table, batch, style, references)).error:
                    problem = f"generated rows did not fit: {error.message}"
                    break
            if _count(ask, table) > had:
                break
        return problem

    def _references(
        self, ask: Ask, table: Table, tables: Mapping[str, Table]
    ) -> dict[str, list[str]]:
        """For each column of a foreign key, the values that its parent has."""
        found = {}
        for key in table.foreign_keys:
            if not (parent := tables.get(key.parent)):
                continue
            theirs = [parent.column(name).sql for name in key.parent_columns]
            rows = rows_of(
                ask,
                f"SELECT {', '.join(theirs)} FROM {parent.sql}"
                f" WHERE {' AND '.join(f'{name} IS NOT NULL' for name in theirs)}"
                f" ORDER BY {', '.join(theirs)} LIMIT {self.count}",
            )
            for place, name in enumerate(key.columns):
                if rows:
                    found[name] = [self.literal(row[place]) for row in rows]
                elif table.column(name).nullable:
                    found[name] = ["NULL"]
        return found

    def _insert(
        self, table: Table, numbers: Sequence[int], style: _Style, references: dict[str, list[str]]
    ) -> str:
        columns: dict[str, list[str]] = {}
        for place, column in enumerate(table.columns):
            if column.automatic or (column.nullable and column.name.lower() in self.left_null):
                continue
            if choices := references.get(column.name):
                columns[column.sql] = [choices[(n - 1) % len(choices)] for n in numbers]
            elif _needs_value(column, table, style):
                values = [_value(column, table, n, place, style) for n in numbers]
                if None not in values:
                    columns[column.sql] = [self.literal(value) for value in values]
        rows = [[values[at] for values in columns.values()] for at in range(len(numbers))]
        return self.inspector.insert(table, list(columns), rows)


def _needs_value(column: Column, table: Table, style: _Style) -> bool:
    if style is _Style.ONLY_REQUIRED:
        return not (column.nullable or column.has_default)
    return not column.has_default or any(column.name in key for key in table.unique_keys)


def _value(column: Column, table: Table, n: int, place: int, style: _Style) -> Value:
    checked = None if style is _Style.PLAIN else value_within_checks(column, table, n)
    return value_for(column, n, place) if checked is None else checked


def _attempts(table: Table) -> Iterator[tuple[_Style, set[str]]]:
    """Each style with the columns to leave null, since a CHECK may allow only one of several."""
    yield from ((style, set()) for style in (_Style.PLAIN, _Style.WITHIN_CHECKS))
    nullable = [column.name.lower() for column in table.columns if column.nullable]
    checks = [set(re.findall(r"[\w$]+", check.lower())) for check in table.checks]
    rivals = [names for check in checks if (names := [each for each in nullable if each in check])]
    everything = {name for names in rivals for name in names}
    for at in range(max(map(len, rivals), default=0)):
        yield _Style.WITHIN_CHECKS, everything - {names[at % len(names)] for names in rivals}
    yield _Style.ONLY_REQUIRED, set()
    if everything:
        yield _Style.ONLY_REQUIRED, everything


def _count(ask: Ask, table: Table) -> int:
    return int(str(rows_of(ask, f"SELECT count(*) FROM {table.sql}")[0][0]))


def _unfilled_parents(table: Table, waiting: Sequence[Table]) -> tuple[int, int]:
    """Those that it must refer to, and then all: a circle is broken where NULL is allowed."""
    names = {each.name for each in waiting} - {table.name}
    keys = [key for key in table.foreign_keys if key.parent in names]
    return sum(not table.column(key.columns[0]).nullable for key in keys), len(keys)
