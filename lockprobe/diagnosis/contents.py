"""What a step gave back, in a form that can be compared between servers."""

import re
from collections import Counter
from collections.abc import Hashable
from datetime import date, timedelta

from lockprobe.model.names import EngineName, Outcome
from lockprobe.model.results import StepResult
from lockprobe.model.values import Value
from lockprobe.sql.statement import is_ordered

_TIMESTAMP = re.compile(r"(\d{4}-\d\d-\d\d) \d\d:\d\d:\d\d(?:\.\d+)?(?:[+-][\d:]+)?")
_UUID = re.compile(r"\b[\da-f]{8}(-?[\da-f]{4}){3}-?[\da-f]{12}\b")


def content(result: StepResult, engine: EngineName) -> Hashable:
    """None if there is nothing to compare. True equals 1, and 1.50 equals 1.5."""
    if result.outcome not in (Outcome.OK, Outcome.BLOCKED):
        return None
    if result.rows is None:
        return result.affected
    if result.rows_left_out:  # Which rows come first may differ between servers.
        return (result.row_count,)
    steady = _without_lots if result.scenario_step else _without_clock
    rows = tuple(tuple(map(steady, row)) for row in result.rows)
    return rows if is_ordered(result.sql, engine) else frozenset(Counter(rows).items())


def _without_lots(value: Value) -> Value:
    """A program makes new ids in every run."""
    return _without_clock(_UUID.sub("id", value) if isinstance(value, str) else value)


def _without_clock(value: Value) -> Value:
    """A time within a day of now, in whatever zone, is taken to come from the clock."""
    moment = _TIMESTAMP.fullmatch(value) if isinstance(value, str) else None
    days = (str(date.today() + timedelta(days)) for days in (-1, 0, 1))
    return "now" if moment and moment[1] in days else value
