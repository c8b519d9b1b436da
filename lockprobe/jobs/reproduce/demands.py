"""The rows that a statement looks for, and those that it inserts."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal, InvalidOperation
from operator import eq, ge, gt, le, lt, ne

from lockprobe.jobs.remedies.schema import Tables
from lockprobe.model.relations import grouped
from lockprobe.model.tables import Table
from lockprobe.sql.operands import INSERTED, Operand, Operands
from lockprobe.sql.queries import insert_of
from lockprobe.sql.statement import Statement

Values = dict[str, str]
"""SQL literals, by column in lower case."""

_HOLDS = {"=": eq, "IN": eq, "<>": ne, "<": lt, "<=": le, ">": gt, ">=": ge}
_ROWS_IN_A_RANGE = 3
_MOST_ROWS = 200


def comparable(literal: str) -> tuple[Decimal, str]:
    """Drivers put numbers in quotes too."""
    text = literal.strip("'\"")
    with suppress(InvalidOperation):
        if (number := Decimal(text)).is_finite():
            return number, ""
    return Decimal("Infinity"), text


def agree(one: Values, other: Values) -> bool:
    return all(comparable(one[name]) == comparable(other[name]) for name in one.keys() & other)


@dataclass(frozen=True)
class Demand:
    """What one statement asks of the rows of one table."""

    table: Table
    tests: Sequence[Operand]

    @property
    def rows(self) -> list[Values]:
        """Enough to give each value of a list, and a few of a range."""
        by_column = grouped((test.column, test) for test in self.tests)
        choices = {name: found for name, tests in by_column.items() if (found := _choices(tests))}
        count = min(max(map(len, choices.values()), default=1), _MOST_ROWS)
        return [{name: own[at % len(own)] for name, own in choices.items()} for at in range(count)]

    def admits(self, values: Values) -> bool:
        """As far as the row has values yet."""
        return all(
            _passes(value, [test for test in self.tests if test.column == name])
            for name, value in values.items()
        )


class RowWork:
    """One statement, as it bears on the schema's tables."""

    def __init__(self, statement: Statement, tables: Tables) -> None:
        self.statement = statement
        read = Operands(statement, tables.columns)
        self.operands = read.found
        self.tables = [each for name in read.tables if (each := tables.table(name))]
        insert = insert_of(statement)
        self.target = tables.table(insert.table) if insert else None
        """The table that it inserts into."""
        self._count = len(insert.rows) if insert else 0

    @property
    def demands(self) -> Iterator[Demand]:
        for table in self.tables if self.statement.is_dml else ():
            own = [each for each in self._of(table) if each.is_test and not each.is_blank]
            if not table.is_view and (table is not self.target or own):
                yield Demand(table, own)

    @property
    def inserted(self) -> list[Values]:
        given = [each for each in self.operands if each.operator == INSERTED and not each.is_blank]
        rows = range(min(self._count, _MOST_ROWS))
        return [{each.column: each.literal for each in given if each.row == at} for at in rows]

    @property
    def assigned(self) -> Values:
        """What an UPDATE sets."""
        own = self._of(self.tables[0]) if self.tables and self.statement.verb == "UPDATE" else []
        return {each.column: each.literal for each in own if not each.is_test}

    def _of(self, table: Table) -> list[Operand]:
        return [each for each in self.operands if each.table == table.bare_name.lower()]


def _passes(value: str, tests: Sequence[Operand]) -> bool:
    """Several equalities on one column are a list, or are joined by OR."""
    results = [
        (_HOLDS[test.operator], _HOLDS[test.operator](comparable(value), comparable(test.literal)))
        for test in tests
    ]
    listed = [holds for how, holds in results if how is eq]
    return any(listed or [True]) and all(holds for how, holds in results if how is not eq)


def _choices(tests: Sequence[Operand]) -> list[str]:
    if listed := [test.literal for test in tests if _HOLDS[test.operator] is eq]:
        return list(dict.fromkeys(listed))
    near = (value for test in tests if test.operator != "<>" for value in _around(test.literal))
    return [value for value in dict.fromkeys(near) if _passes(value, tests)][:_ROWS_IN_A_RANGE]


def _around(bound: str) -> list[str]:
    number, text = comparable(bound)
    steps = range(-_ROWS_IN_A_RANGE, _ROWS_IN_A_RANGE + 1)
    if number.is_finite():
        return [f"{number + step:f}" for step in steps if number + step > 0 or number <= 1]
    try:
        day = date.fromisoformat(text[:10])
        return [f"'{day + timedelta(step)}{bound[11:-1]}'" for step in steps]
    except (ValueError, OverflowError):
        return [bound]
