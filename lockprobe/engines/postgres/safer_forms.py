"""PostgreSQL's safer forms."""

from lockprobe.diagnosis import safer_sql
from lockprobe.diagnosis.safer_forms import IN_BATCHES, RETRY, SWAP, SaferRule
from lockprobe.model.migration import SaferForm

_VALIDATE = "Add it as NOT VALID, commit, and then validate it, which lets reads and writes go on."
TIMEOUT = SaferForm(
    "lock-timeout",
    f"{RETRY} If your runner sets one, pass --lock-timeout.",
    ("SET lock_timeout = '2s'",),
)
RULES = (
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
    SaferRule("new-column", r"ALTER (COLUMN )?\S+ (SET DATA )?TYPE", SWAP),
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
    IN_BATCHES,
)
