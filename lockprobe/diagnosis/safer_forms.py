"""What to write in place of a statement that has a hazard. The tests rehearse every example."""

from lockprobe.model.migration import SaferForm
from lockprobe.sql.statement import Statement


def _rule(name: str, sign: str, advice: str, *example: str) -> tuple[str, SaferForm]:
    """`sign` is a pattern of the words of the statements that it is for."""
    return sign, SaferForm(name, advice, example)


_BACKFILL = r"^(UPDATE|DELETE|WITH|MERGE|INSERT|REPLACE)"
_BATCH = "UPDATE t SET c = 0 WHERE id BETWEEN 1 AND 1000"
_IN_BATCHES = _rule(
    "batches", _BACKFILL, "Work through ranges of the key, and commit after each.", _BATCH
)
_SWAP = (
    "Add a column of the new type, have the application write both, copy the rest in batches, and "
    "drop the old column once nothing reads it."
)
_COPY_BATCH = "UPDATE t SET c_new = c WHERE id BETWEEN 1 AND 1000"
_VALIDATE = "Add it as NOT VALID, commit, and then validate it, which lets reads and writes go on."

_TIMEOUTS = {
    "postgres": SaferForm(
        "lock-timeout",
        "Set a short lock timeout first, and retry the migration when it fires.",
        ("SET lock_timeout = '2s'", "ALTER TABLE t ADD COLUMN d int"),
    ),
    "innodb": SaferForm(
        "lock-wait-timeout",
        "Set a short lock_wait_timeout first, and retry the migration when it fires. "
        "innodb_lock_wait_timeout does not cover this wait.",
        ("SET SESSION lock_wait_timeout = 2", "ALTER TABLE t ADD COLUMN d int, ALGORITHM=INSTANT"),
    ),
}
COMMIT_FIRST = SaferForm(
    "commit-first",
    "Commit the earlier statement before this one starts, so that its locks are gone.",
)
POSTGRES = (
    _rule(
        "index-concurrently",
        r"^CREATE (UNIQUE )?INDEX(?! CONCURRENTLY)",
        "Build it concurrently, outside any transaction.",
        "CREATE INDEX CONCURRENTLY t_c ON t (c)",
    ),
    _rule(
        "reindex-concurrently",
        "^REINDEX",
        "Rebuild it concurrently, outside any transaction (PostgreSQL 12 or later).",
        "REINDEX TABLE CONCURRENTLY t",
    ),
    _rule(
        "unique-using-index",
        r"^ALTER .*ADD .*(UNIQUE|PRIMARY KEY)(?! USING INDEX)",
        "Build the index concurrently, outside any transaction, and then make it the constraint.",
        "CREATE UNIQUE INDEX CONCURRENTLY t_c ON t (c)",
        "ALTER TABLE t ADD CONSTRAINT t_c UNIQUE USING INDEX t_c",
    ),
    _rule(
        "foreign-key-not-valid",
        "^ALTER .*REFERENCES",
        _VALIDATE,
        "ALTER TABLE t ADD CONSTRAINT t_c FOREIGN KEY (c) REFERENCES parent (id) NOT VALID",
        "ALTER TABLE t VALIDATE CONSTRAINT t_c",
    ),
    _rule(
        "check-not-valid",
        "^ALTER TABLE .*ADD .*CHECK",
        _VALIDATE,
        "ALTER TABLE t ADD CONSTRAINT t_c CHECK (c > 0) NOT VALID",
        "ALTER TABLE t VALIDATE CONSTRAINT t_c",
    ),
    _rule(
        "not-null-by-check",
        "^ALTER TABLE .*(SET NOT NULL|PRIMARY KEY USING INDEX)",
        "Prove it with a CHECK first, committing each step. SET NOT NULL then needs no scan "
        "(PostgreSQL 12 or later).",
        "ALTER TABLE t ADD CONSTRAINT t_c CHECK (c IS NOT NULL) NOT VALID",
        "ALTER TABLE t VALIDATE CONSTRAINT t_c",
        "ALTER TABLE t ALTER COLUMN c SET NOT NULL",
        "ALTER TABLE t DROP CONSTRAINT t_c",
    ),
    _rule(
        "default-afterwards",
        r"^ALTER TABLE .*ADD .*(DEFAULT \S+ \(|(SMALL|BIG)?SERIAL|GENERATED)",
        "Add the column with no default, set the default for new rows, and fill the old ones in "
        "batches.",
        "ALTER TABLE t ADD COLUMN d float8",
        "ALTER TABLE t ALTER COLUMN d SET DEFAULT random()",
        "UPDATE t SET d = DEFAULT WHERE id BETWEEN 1 AND 1000",
    ),
    _rule(
        "new-column",
        r"ALTER (COLUMN )?\S+ (SET DATA )?TYPE",
        _SWAP,
        "ALTER TABLE t ADD COLUMN c_new bigint",
        _COPY_BATCH,
    ),
    _rule(
        "attach-after-check",
        "ATTACH PARTITION",
        "First validate a CHECK that matches the bounds, committing each step.",
        "ALTER TABLE t ADD CONSTRAINT t_id CHECK (id >= 0 AND id < 1000) NOT VALID",
        "ALTER TABLE t VALIDATE CONSTRAINT t_id",
        "ALTER TABLE whole ATTACH PARTITION t FOR VALUES FROM (0) TO (1000)",
    ),
    _rule(
        "plain-vacuum",
        "^VACUUM .*FULL",
        "A plain VACUUM frees the space for reuse, though not for the operating system.",
        "VACUUM t",
    ),
    _rule(
        "refresh-concurrently",
        "^REFRESH",
        "Give the view a unique index, and refresh it concurrently.",
        "CREATE UNIQUE INDEX CONCURRENTLY v_id ON v (id)",
        "REFRESH MATERIALIZED VIEW CONCURRENTLY v",
    ),
    _IN_BATCHES,
)
INNODB = (
    _rule(
        "ask-for-online",
        r"ALGORITHM (= )?COPY|LOCK (= )?(SHARED|EXCLUSIVE)",
        "Ask for ALGORITHM=INSTANT or, failing that, LOCK=NONE. The server then refuses what it "
        "cannot do without blocking.",
        "ALTER TABLE t ADD COLUMN d int, ALGORITHM=INSTANT",
        "ALTER TABLE t ADD INDEX t_c (c), LOCK=NONE",
    ),
    _rule(
        "foreign-key-unchecked",
        "^ALTER .*REFERENCES",
        "With foreign_key_checks off it is added in place. The existing rows are then not checked, "
        "so look for orphans with a query of your own.",
        "SET SESSION foreign_key_checks = 0",
        "ALTER TABLE t ADD CONSTRAINT t_c FOREIGN KEY (c) REFERENCES parent (id), LOCK=NONE",
        "SET SESSION foreign_key_checks = 1",
    ),
    _rule(
        "new-instant-column",
        "^ALTER .*(MODIFY|CHANGE)",
        _SWAP,
        "ALTER TABLE t ADD COLUMN c_new bigint, ALGORITHM=INSTANT",
        _COPY_BATCH,
    ),
    _rule(
        "virtual-column",
        "^ALTER .*ADD .*(STORED|PERSISTENT)",
        "A virtual column is added at once, and can be indexed.",
        "ALTER TABLE t ADD COLUMN d int AS (c + 1) VIRTUAL, ALGORITHM=INSTANT",
    ),
    _rule(
        "copy-in-batches",
        "^CREATE .*TABLE .*SELECT",
        "Create the table empty, and copy ranges of the key, committing after each.",
        "CREATE TABLE t_copy LIKE t",
        "INSERT INTO t_copy SELECT * FROM t WHERE id BETWEEN 1 AND 1000",
    ),
    _IN_BATCHES,
)
_RULES = {"postgres": POSTGRES, "innodb": INNODB}
"""By family. One with no entry gets no advice."""


def for_work(statement: Statement, *, inherits: bool) -> tuple[SaferForm, ...]:
    """`inherits`: the workload waits for a lock that an earlier statement took."""
    rules = _RULES.get(statement.engine.traits.family, ())
    forms = tuple(form for sign, form in rules if statement.has(sign))
    return (COMMIT_FIRST, *forms) if inherits else forms


def for_queue(statement: Statement) -> tuple[SaferForm, ...]:
    form = _TIMEOUTS.get(statement.engine.traits.family)
    return (form,) if form else ()
