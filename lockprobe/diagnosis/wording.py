"""Short names for steps, statements and lists."""

from collections.abc import Callable, Iterable, Sequence

from lockprobe.model.names import EngineName
from lockprobe.model.results import StepResult
from lockprobe.model.values import Value, literal
from lockprobe.sql.shorten import clip
from lockprobe.sql.statement import main_statement, split


def main_verb(sql: str, engine: EngineName) -> str:
    statement = main_statement(sql, engine)
    return (
        " ".join(statement.keywords[:2])
        if statement.verb == "XA"
        else statement.verb or "statement"
    )


def step_name(step: StepResult, engine: EngineName) -> str:
    # Which of several statements waited or failed is not recorded.
    if len({each.verb for each in split(step.sql, engine) if not each.is_framing}) > 1:
        return f"{step.session}'s {step.label}"
    return f"{step.session}'s {main_verb(step.sql, engine)} ({step.label})"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listing(items: Iterable[str], conjunction: str = "and") -> str:
    *most, last = dict.fromkeys(items)
    return f"{', '.join(most)} {conjunction} {last}" if most else last


def step_list(numbers: Iterable[int]) -> str:
    distinct = list(map(str, dict.fromkeys(numbers)))
    return f"step{'s' * (len(distinct) > 1)} {listing(distinct)}"


def sample_rows(
    rows: Sequence[Sequence[Value]],
    most: int = 5,
    show: Callable[[Value], str] = literal,
    left_out: int = 0,
) -> str:
    shown = [f"({', '.join(map(show, row))})" for row in rows[:most]]
    rest = len(rows) + left_out - len(shown)
    more = f" and {rest:,} more" if rest else ""
    return clip(" ".join(", ".join(shown).split()), 40 * most) + more if rows else "no rows"


def returned_rows(step: StepResult) -> str:
    return sample_rows(step.rows or (), left_out=step.rows_left_out)
