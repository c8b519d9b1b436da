"""What to do in place of a statement that has a hazard."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from lockprobe.diagnosis import safer_sql
from lockprobe.diagnosis.safer_sql import Original, Steps
from lockprobe.model.migration import SaferForm
from lockprobe.model.tables import Table
from lockprobe.sql.statement import Statement


@dataclass(frozen=True)
class SaferRule:
    id: str
    sign: str
    """A pattern of the words of the statements that it is for."""
    advice: str
    write: Callable[[Original], Steps] | None = None
    """None where the application has to change too, so that no SQL can stand in for it."""


_IN_BATCHES = SaferRule(
    "batches",
    r"^(UPDATE|DELETE|WITH|MERGE|INSERT|REPLACE)",
    "Work through ranges of the key, and commit after each.",
    safer_sql.in_batches,
)
_SWAP = (
    "Add a column of the new type, have the application write both, copy the rest in batches, and "
    "drop the old column once nothing reads it."
)
_VALIDATE = "Add it as NOT VALID, commit, and then validate it, which lets reads and writes go on."
_RETRY = "Start the file with this line, and retry the migration when it fires."
_TIMEOUTS = {
    "postgres": SaferForm(
        "lock-timeout",
        f"{_RETRY} If your runner sets one, pass --lock-timeout.",
        ("SET lock_timeout = '2s'",),
    ),
    "innodb": SaferForm(
        "lock-wait-timeout",
        f"{_RETRY} If your runner sets lock_wait_timeout, pass --lock-timeout.",
        ("SET SESSION lock_wait_timeout = 2",),
    ),
}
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
POSTGRES = (
    SaferRule(
        "index-concurrently",
        r"^CREATE (UNIQUE )?INDEX(?! CONCURRENTLY)",
        "Build it concurrently, outside any transaction.",
        safer_sql.concurrently,
    ),
    SaferRule(
        "reindex-concurrently",
        "^REINDEX",
        "Rebuild it concurrently, outside any transaction (PostgreSQL 12 or later).",
        safer_sql.concurrently,
    ),
    SaferRule(
        "unique-using-index",
        r"^ALTER .*ADD .*(UNIQUE|PRIMARY KEY)(?! USING INDEX)",
        "Build the index concurrently, outside any transaction, and then make it the constraint.",
        safer_sql.in_steps,
    ),
    SaferRule("foreign-key-not-valid", "^ALTER .*REFERENCES", _VALIDATE, safer_sql.in_steps),
    SaferRule("check-not-valid", "^ALTER TABLE .*ADD .*CHECK", _VALIDATE, safer_sql.in_steps),
    SaferRule(
        "not-null-by-check",
        "^ALTER TABLE .*(SET NOT NULL|PRIMARY KEY USING INDEX)",
        "Prove it with a CHECK first, committing each step. SET NOT NULL then needs no scan "
        "(PostgreSQL 12 or later).",
        safer_sql.in_steps,
    ),
    SaferRule(
        "default-afterwards",
        r"^ALTER TABLE .*ADD .*(DEFAULT \S+ (\. \S+ )?\(|(SMALL|BIG)?SERIAL|GENERATED)",
        "Add the column with no default, set the default for new rows, and fill the old ones in "
        "batches, committing each step.",
        safer_sql.in_steps,
    ),
    SaferRule("new-column", r"ALTER (COLUMN )?\S+ (SET DATA )?TYPE", _SWAP),
    SaferRule(
        "attach-after-check",
        "ATTACH PARTITION",
        "First validate a CHECK that matches the bounds, committing each step.",
    ),
    SaferRule(
        "plain-vacuum",
        "^VACUUM .*FULL",
        "A plain VACUUM frees the space for reuse, though not for the operating system.",
        safer_sql.plain_vacuum,
    ),
    SaferRule(
        "refresh-concurrently",
        "^REFRESH",
        "Refresh it concurrently, which takes a unique index on the view.",
        safer_sql.concurrently,
    ),
    _IN_BATCHES,
)
INNODB = (
    SaferRule(
        "ask-for-online",
        r"ALGORITHM (= )?COPY|LOCK (= )?(SHARED|EXCLUSIVE)",
        "Ask for ALGORITHM=INSTANT or, failing that, LOCK=NONE. The server then refuses what it "
        "cannot do without blocking.",
        safer_sql.online,
    ),
    SaferRule(
        "foreign-key-unchecked",
        "^ALTER .*REFERENCES",
        "With foreign_key_checks off it is added in place. The existing rows are then not checked, "
        "so look for orphans with a query of your own.",
        safer_sql.unchecked,
    ),
    SaferRule("new-instant-column", "^ALTER .* (MODIFY|CHANGE)", _SWAP),
    SaferRule(
        "primary-key-at-once",
        "^ALTER .* DROP PRIMARY KEY(?! .*ADD .*PRIMARY KEY)",
        "Drop the old key and add the new one in the same statement, which is done in place.",
    ),
    SaferRule(
        "without-validation",
        "(EXCHANGE|TO) PARTITION",
        "Check with a query of your own that every row belongs in the partition, and add WITHOUT "
        "VALIDATION (MySQL, and MariaDB 11.4 or later).",
    ),
    SaferRule(
        "virtual-column",
        "^ALTER .*ADD .*(STORED|PERSISTENT)",
        "A virtual column is added at once, and can be indexed.",
        safer_sql.virtual,
    ),
    SaferRule(
        "copy-in-batches",
        "^CREATE .*TABLE .*SELECT",
        "Create the table empty, and copy ranges of the key, committing after each.",
    ),
    _IN_BATCHES,
)
_RULES = {"postgres": POSTGRES, "innodb": INNODB}
"""By family. One with no entry gets no advice."""


def for_work(
    statement: Statement, tables: Collection[Table], *, inherits: bool, is_batch: bool
) -> tuple[SaferForm, ...]:
    """`inherits`: the workload waits for a lock that an earlier statement took.

    The last form has the SQL for them all, which has yet to be rehearsed.
    """
    rules = _RULES.get(statement.engine.traits.family, ())
    rules = () if is_batch else tuple(rule for rule in rules if statement.has(rule.sign))
    forms = [_BY_INDEX] if is_batch else [SaferForm(rule.id, rule.advice) for rule in rules]
    if writer := next((rule.write for rule in rules if rule.write), None):
        steps = tuple(writer(Original(statement, tables)))
        forms[-1] = SaferForm(forms[-1].id, forms[-1].advice, steps)
    return (COMMIT_FIRST, *forms) if inherits else tuple(forms)


def for_queue(statement: Statement) -> tuple[SaferForm, ...]:
    form = _TIMEOUTS.get(statement.engine.traits.family)
    return (form,) if form else ()
