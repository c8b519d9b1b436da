"""Compares the rows that a step returned with the text that a scenario gives for them."""

from collections import Counter
from collections.abc import Hashable
from decimal import Decimal, InvalidOperation

from lockprobe.model.names import EngineName
from lockprobe.model.results import StepResult
from lockprobe.model.scenario import ExpectedRows
from lockprobe.model.values import Value, literal
from lockprobe.sql.statement import is_ordered

_TRUTH = {"true": 1, "t": 1, "false": 0, "f": 0}


def rows_match(expected: ExpectedRows, result: StepResult, engine: EngineName) -> bool:
    if result.rows is None or any(len(row) != len(result.columns) for row in expected):
        return False
    # YAML's text has no type, so each column is read as whatever the server returned in it.
    samples = [
        next((value for value in column if value is not None), None)
        for column in zip(*result.rows, strict=True)
    ]
    if len(expected) != len(result.rows):
        return False
    wanted = [tuple(map(_read, row, samples)) for row in expected]
    found = [tuple(map(_comparable, row)) for row in result.rows]
    return wanted == found if is_ordered(result.sql, engine) else Counter(wanted) == Counter(found)


def _read(text: str | None, sample: Value) -> Hashable:
    if text is None or sample is None or isinstance(sample, str):
        return text
    if isinstance(sample, bytes):
        return text.lower() if text.startswith("0x") else literal(text.encode())
    try:
        return _comparable(Decimal(_TRUTH.get(text.lower(), text)))
    except InvalidOperation:
        return text


def _comparable(value: Value) -> Hashable:
    if isinstance(value, float):
        value = Decimal(repr(value))
    if isinstance(value, Decimal) and value.is_nan():
        return "NaN"
    return literal(value) if isinstance(value, bytes) else value
