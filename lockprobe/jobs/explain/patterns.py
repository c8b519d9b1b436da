"""The well-known deadlocks and waits. Each has a built-in scenario whose log it names."""

from lockprobe.model.incidents import Pattern

OPPOSITE_ORDER = Pattern(
    "opposite-order",
    "locks taken in opposite orders",
    "Each transaction has locked something, and then needs what the next one has locked.",
    "Take locks in one order everywhere: sort the keys, or lock all rows first with ORDER BY ..."
    " FOR UPDATE. Retry the victim's whole transaction.",
    "opposite-order",
)
ROW_CYCLE = Pattern(
    "row-cycle",
    "row locks in opposite orders, or a shared row lock upgraded",
    "Each transaction waits for a lock of the next one. The two causes look alike in this log,"
    " which does not show whether the rows differ.",
    "Take row locks in one order everywhere, and read with FOR UPDATE, not FOR SHARE, what will be"
    " changed. Retry the victim's whole transaction.",
    "opposite-order",
)
GAP_THEN_INSERT = Pattern(
    "gap-then-insert",
    "a gap lock, then an insert",
    "Gap locks do not exclude each other, so each transaction got one, as a locking read, UPDATE or"
    " DELETE that matches no row does. Each insert then waits for the other's.",
    "Do not lock a row that may not exist: insert it and handle the duplicate, or look with a plain"
    " SELECT. At READ COMMITTED only checks of unique and foreign keys lock gaps.",
    "gap-then-insert",
)
DUPLICATE_KEY_RACE = Pattern(
    "duplicate-key-race",
    "the same insert twice, under shared gap locks",
    "Both have a shared lock on the gap that both insert into. Waiting for a third transaction's"
    " duplicate key leaves them so when it rolls back or deletes. So does a read FOR SHARE.",
    "Insert a contended key in a transaction of its own, and retry the victim.",
    "duplicate-key-race",
)
SHARE_THEN_UPDATE = Pattern(
    "share-then-update",
    "a shared lock upgraded to an exclusive one",
    "A transaction has a shared lock on a row and now wants to change it, while another wants the"
    " same. FOR SHARE takes such a lock, and on InnoDB so does any read at SERIALIZABLE.",
    "Read the row with FOR UPDATE, so that the second transaction waits before it holds anything.",
    "share-then-update",
)
FOREIGN_KEY_PARENT = Pattern(
    "foreign-key-parent",
    "a shared lock upgraded to an exclusive one, after a write",
    "Both have written rows, and share a lock on a row that both now want to change. Writing a"
    " child row takes such a lock on its foreign key's parent. So does a read FOR SHARE.",
    "Lock the parent row with FOR UPDATE, or update it, before writing its children.",
    "foreign-key-parent",
)
INSERT_INTO_LOCKED_GAP = Pattern(
    "insert-into-locked-gap",
    "an insert into a locked gap",
    "At REPEATABLE READ a locking read, UPDATE or DELETE also locks the gaps that it scans, even"
    " with SKIP LOCKED. New index entries that belong there wait until it commits.",
    "Run the holder's transaction at READ COMMITTED, or make it commit before its slow work.",
    "outbox",
)
QUEUE_BEHIND_DDL = Pattern(
    "queue-behind-ddl",
    "a queue behind DDL",
    "A statement that needs the whole table waits for an open transaction, and later statements"
    " queue behind it, though that transaction is not in their way.",
    "End the transaction at the root. Give DDL a short lock timeout, and retry it.",
    "queue-behind-alter",
)
DDL_WAITS = Pattern(
    "ddl-waits",
    "DDL waits for an open transaction",
    "A transaction keeps its lock on every table that it has used, even only to read.",
    "End long transactions before migrating. Give DDL a short lock timeout, and retry it.",
    "queue-behind-alter",
)
WIDE_SCAN = Pattern(
    "wide-scan",
    "far more rows locked than changed",
    "At REPEATABLE READ a statement keeps a lock on every row that it scans, not only on those"
    " that match. With no fitting index that is the whole table.",
    "Index the columns in the holder's WHERE clause, or narrow its range.",
    "missing-index",
)
ADVISORY_LOCK = Pattern(
    "advisory-lock",
    "an advisory lock that another session has",
    "The application takes this lock itself. At session level it outlasts COMMIT and ROLLBACK.",
    "Release it on every way out, the failures included, or use pg_advisory_xact_lock.",
    "advisory-lock",
)
IDLE_TRANSACTION = Pattern(
    "idle-transaction",
    "an idle transaction keeps its locks",
    "The holder is running no statement, but has not ended its transaction.",
    "Commit before slow work outside the database, and limit idle time in a transaction.",
    "idle-transaction",
)
