"""What to do in place of a statement that has a hazard. Each family's folder has its rules."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from lockprobe.diagnosis import safer_sql
from lockprobe.diagnosis.safer_sql import Original, Steps
from lockprobe.model.migration import SaferForm


@dataclass(frozen=True)
class SaferRule:
    id: str
    sign: str
    """A pattern of the words of the statements that it is for."""
    advice: str
    write: Callable[[Original], Steps] | None = None
    """None where the application has to change too, so that no SQL can stand in for it."""


IN_BATCHES = SaferRule(
    "batches",
    r"^(UPDATE|DELETE|WITH|MERGE|INSERT|REPLACE)",
    "Work through ranges of the key, and commit after each.",
    safer_sql.in_batches,
)
SWAP = (
    "Add a column of the new type, have the application write both, copy the rest in batches, and "
    "drop the old column once nothing reads it."
)
RETRY = "Start the file with this line, and retry the migration when it fires."
COMMIT_FIRST = SaferForm(
    "commit-first",
    "Commit the earlier statement before this one starts, so that its locks are gone.",
)
COMMIT_EACH = SaferForm("commit-each", "Commit after each batch.")
_BY_INDEX = SaferForm(
    "index-for-batch",
    "Let an index lead to every row that it reads, those of subqueries, cascades and triggers too. "
    "In place of a LIMIT, take ranges of the key.",
)


def for_work(
    original: Original, rules: Sequence[SaferRule], *, inherits: bool, is_batch: bool
) -> tuple[SaferForm, ...]:
    """`inherits`: the workload waits for a lock that an earlier statement took.

    The last form has the SQL for them all, which has yet to be rehearsed.
    """
    rules = [] if is_batch else [rule for rule in rules if original.statement.has(rule.sign)]
    forms = [_BY_INDEX] if is_batch else [SaferForm(rule.id, rule.advice) for rule in rules]
    if writer := next((rule.write for rule in rules if rule.write), None):
        forms[-1] = SaferForm(forms[-1].id, forms[-1].advice, tuple(writer(original)))
    return (COMMIT_FIRST, *forms) if inherits else tuple(forms)
