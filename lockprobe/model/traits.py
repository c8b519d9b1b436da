"""The registry of engines: how they differ, for the code that must not ask which engine it has."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Syntax:
    dialect: str
    """As sqlglot's parser calls it."""
    name_quote: str
    """Where it is not the double quote, that one opens a string."""
    backslash_escapes: bool = False
    """In every string, and not only in `E'...'`."""
    dollar_quotes: bool = False
    hash_comments: bool = False
    """`#` starts a comment, and `--` does only before a space."""
    nested_comments: bool = False
    versioned_comments: bool = False
    """What stands in `/*! ... */` is run."""
    bare_blocks: bool = False
    """A routine's body is an unquoted BEGIN ... END, with IF and LOOP blocks inside."""
    schemas: bool = False
    """What qualifies a table's name is a schema, and not another database."""
    inline_indexes: bool = False
    """Among a table's columns, KEY and INDEX define an index. Elsewhere they are names."""


@dataclass(frozen=True, kw_only=True)
class Traits:
    product: str
    family: str
    """Engines of one family share a selector, and a folder in engines/, servers/ and logs/."""
    schemes: tuple[str, ...]
    """Of its URLs. The first is the one that is shown."""
    client_scheme: str
    """The one that programs are given."""
    client_variables: str
    """A pattern for the names of those that its clients read."""
    oldest: str
    series_parts: int
    """How many of a version's numbers name its series."""
    syntax: Syntax
    dump_header: str
    own_words: str
    """These two are patterns that give a file away as written for this family."""
    default_level: str
    ddl_commits: bool = False
    locks_scans: bool = False
    """A locking statement locks the rows and gaps that it passes, and not only those that match."""
    locks_latest_rows: bool = False
    """Writes and locking reads go past the snapshot, and at SERIALIZABLE every read locks."""
    key_share_locks: bool = False
    """It has FOR KEY SHARE and FOR NO KEY UPDATE."""
    reads_uncommitted: bool = False
    lists_table_locks: bool = False
    """It shows all that a session holds, and not only those that somebody waits for."""
    modes_show_gaps: bool = True
    """A row lock's mode says whether the gap before the row is locked too."""
    logs_records: bool = False
    """A logged deadlock has each party's lock alike, with its mode and its raw record."""
    party: str
    """What its logs call one side of a wait."""
    deadlock_log: str
    """Where to find the deadlocks that it counts but does not show."""
    statement_log: str
    """How to have every statement logged."""
    named_lock: tuple[str, str]
    """How to take a lock that lasts for the session, and to let it go."""
    keep_the_row: str
    """The clause with which an INSERT leaves alone a row that has its key."""


_POSTGRES = Traits(
    product="PostgreSQL",
    family="postgres",
    schemes=("postgresql", "postgres"),
    client_scheme="postgresql",
    client_variables="PG[A-Z]+",
    oldest="10",
    series_parts=1,
    syntax=Syntax(
        "postgres", name_quote='"', dollar_quotes=True, nested_comments=True, schemas=True
    ),
    dump_header=r"(?m)^-- PostgreSQL database (?:cluster )?dump\b",
    own_words=r"\b(BIGSERIAL|SERIAL|CONCURRENTLY|TIMESTAMPTZ|JSONB|BYTEA|PLPGSQL|NOT\s+VALID"
    r"|AS\s+IDENTITY|LOCK_TIMEOUT|WITH(OUT)?\s+TIME\s+ZONE|SET\s+NOT\s+NULL|GENERATE_SERIES)\b|::\w",
    default_level="read-committed",
    key_share_locks=True,
    lists_table_locks=True,
    party="process",
    deadlock_log="PostgreSQL describes them only in its log",
    statement_log="log_statement=all logs every statement",
    named_lock=("SELECT pg_advisory_lock(1)", "SELECT pg_advisory_unlock(1)"),
    keep_the_row="ON CONFLICT DO NOTHING",
)
_MYSQL = Traits(
    product="MySQL",
    family="innodb",
    schemes=("mysql",),
    client_scheme="mysql",
    client_variables=r"(MYSQL|MARIADB)_\w+",
    oldest="8.0",
    series_parts=2,
    syntax=Syntax(
        "mysql",
        name_quote="`",
        backslash_escapes=True,
        hash_comments=True,
        versioned_comments=True,
        bare_blocks=True,
        inline_indexes=True,
    ),
    dump_header=r"(?m)^(?:-- (?:MySQL|MariaDB) dump \d|/\*M?!999999\\-"
    r"|/\*!40101 SET @(?:OLD_|saved_cs))",
    own_words=r"`|\b(AUTO_INCREMENT|LOCK_WAIT_TIMEOUT|UNSIGNED|TINYINT|MODIFY)\b"
    r"|\b(ENGINE|ALGORITHM)\s*=\s*(INNODB|INSTANT|INPLACE|COPY)",
    default_level="repeatable-read",
    ddl_commits=True,
    locks_scans=True,
    locks_latest_rows=True,
    reads_uncommitted=True,
    logs_records=True,
    party="transaction",
    deadlock_log="InnoDB shows only the latest; innodb_print_all_deadlocks=ON logs them all",
    statement_log="general_log=ON logs every statement, in a file to give beside this one",
    named_lock=("DO GET_LOCK('turn', 3600)", "DO RELEASE_LOCK('turn')"),
    keep_the_row="ON DUPLICATE KEY UPDATE {column} = {column}",
)
TRAITS = {
    "postgres": _POSTGRES,
    "mysql": _MYSQL,
    "mariadb": replace(
        _MYSQL, product="MariaDB", schemes=("mariadb",), oldest="10.6", modes_show_gaps=False
    ),
}
