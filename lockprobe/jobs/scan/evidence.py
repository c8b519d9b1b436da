"""Compares a statement's answer in a replay with the one that the application got."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from lockprobe.engines.protocol import Reply
from lockprobe.jobs.scan.schema import Domain
from lockprobe.jobs.scan.transactions import Sample, Sent, count_of
from lockprobe.jobs.scan.values import are_alike, is_fleeting, plain
from lockprobe.model.names import Outcome
from lockprobe.model.values import Row
from lockprobe.sql.statement import is_ordered

_LONGEST_VALUE = 40
_BY_ANOTHERS_DOING = (Outcome.DEADLOCK, Outcome.LOCK_TIMEOUT, Outcome.SERIALIZATION)
Translate = Callable[[Domain | None, str | None], str | None]


@dataclass(frozen=True)
class ValueDifference:
    text: str
    is_grave: bool
    """The application would hardly have gone on as it did."""


def compare(
    sample: Sample, sent: Sent, reply: Reply, translate: Translate, seconds: float
) -> ValueDifference | None:
    """Times that are within `seconds` of each other count as the same, as do two random tokens."""
    where = str(sent.source or sent.statement.verb)
    old, new = (each.error and each.error.kind for each in (sent.reply, reply))
    if old in _BY_ANOTHERS_DOING and not new:  # Its test ran several at once.
        return None
    if old != new:
        what = f"fails: {reply.error.message}" if reply.error else "no longer fails"
        return ValueDifference(f"{where} {what}", is_grave=True)
    if not sent.statement.is_dml:
        return None
    if sent.count != count_of(reply):
        return ValueDifference(
            f"{where} finds {count_of(reply)} rows, not {sent.count}", is_grave=True
        )
    if not sent.reply.rows or sent.statement.verb == "INSERT":
        return None
    if sent.reply.rows_left_out:
        return ValueDifference(f"{where} returns too many rows to compare", is_grave=False)
    domains = sample.mentions[sent].of_answer(sent.reply.columns)
    expected = [
        tuple(plain(translate(d, plain(value))) for d, value in zip(domains, row, strict=True))
        for row in sent.reply.rows
    ]
    observed = [tuple(map(plain, row)) for row in reply.rows or ()]
    if not is_ordered(sent.sql, sent.engine):
        for rows in (expected, observed):
            rows.sort(key=lambda row: _sort_key(row, domains))
    for then, now in zip(expected, observed, strict=True):
        for name, domain, one, other in zip(sent.reply.columns, domains, then, now, strict=False):
            if one != other and (domain or not are_alike(one, other, seconds)):
                text = f"{where} reads {name} = {_shown(other)}, where its test had {_shown(one)}"
                return ValueDifference(text, is_grave=bool(sent.named_lock))
    return None


def _sort_key(row: Row, domains: Sequence[Domain | None]) -> list[str]:
    keys = [str(value) for value, domain in zip(row, domains, strict=False) if domain]
    return keys + [text for text in map(str, row) if not is_fleeting(text)]


def _shown(value: str | None) -> str:
    if value is None:
        return "NULL"
    return value if len(value) <= _LONGEST_VALUE else f"{value[:_LONGEST_VALUE]}..."
