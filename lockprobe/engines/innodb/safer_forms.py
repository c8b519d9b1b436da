"""InnoDB's safer forms."""

from lockprobe.diagnosis import safer_sql
from lockprobe.diagnosis.safer_forms import IN_BATCHES, RETRY, SWAP, SaferRule
from lockprobe.model.migration import SaferForm

TIMEOUT = SaferForm(
    "lock-wait-timeout",
    f"{RETRY} If your runner sets lock_wait_timeout, pass --lock-timeout.",
    ("SET SESSION lock_wait_timeout = 2",),
)
RULES = (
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
    SaferRule("new-instant-column", "^ALTER .* (MODIFY|CHANGE)", SWAP),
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
    IN_BATCHES,
)
