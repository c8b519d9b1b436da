"""Asks MySQL or MariaDB which ALGORITHM and LOCK it would use for a statement.

Both check those clauses before they ask for the table's exclusive lock. So while another session
is using the table, a clause that is not supported gives an error, and one that is gives a wait,
which can be cancelled with nothing changed. Left to itself, the server picks the first that works.
"""

import re
from collections.abc import Collection, Iterator, Sequence

from lockprobe.engines.inspection import Ask, Declaration, Examiner, Held, rows_of
from lockprobe.model.names import EngineName
from lockprobe.model.tables import Table
from lockprobe.sql.lexer import Word
from lockprobe.sql.statement import Statement

_ALGORITHMS = {
    EngineName.MYSQL: ("INSTANT", "INPLACE", "COPY"),
    EngineName.MARIADB: ("INSTANT", "NOCOPY", "INPLACE", "COPY"),
}
_NO_REBUILD = ("INSTANT", "NOCOPY")
_LOCK_FOR_A_COPY = "SHARED_NO_WRITE"
_LEVELS = ("NONE", "SHARED", "EXCLUSIVE")
_CLAUSES = {
    "ALGORITHM": r"ALGORITHM (= )?(DEFAULT|INSTANT|NOCOPY|INPLACE|COPY)",
    "LOCK": r"LOCK (= )?(DEFAULT|NONE|SHARED|EXCLUSIVE)",
}
_NAME = r"(\S+ \. )?\S+"
_ALTER = rf"^ALTER (ONLINE )?(IGNORE )?TABLE (IF EXISTS )?{_NAME}"
_CREATE_INDEX = rf"^CREATE (OR REPLACE )?(\S+ )?INDEX .*?ON {_NAME}"
_DROP_INDEX = rf"^DROP INDEX (IF EXISTS )?\S+ ON {_NAME}"
_OPTIMIZE = rf"^OPTIMIZE (\S+ )?TABLE {_NAME}(?= $)"
_MOVES_ROWS = rf"{_ALTER} (EXCHANGE PARTITION \S+ WITH|CONVERT) TABLE {_NAME}"
_OWN_WAIT = rf"((TABLES?|EXISTS|TRUNCATE|ON) {_NAME}( READ| WRITE)?|\)) (NOWAIT|WAIT \d+)"
_OWN_SETTING = re.compile(r"((?:lock_wait_timeout|max_statement_time)\s*=\s*)[\d.]+", re.I)
# What the server picks depends on these.
_SETTINGS = "'foreign_key_checks', 'sql_mode', 'old_alter_table', 'alter_algorithm'"


def declare(
    ask: Ask, statement: Statement, tables: Collection[Table], examiner: Examiner
) -> Declaration | None:
    if statement.starts("CREATE (OR REPLACE )?TABLE ") and statement.has("SELECT"):
        return _copy_of_a_query(statement, tables)
    if moved := statement.find(_MOVES_ROWS):
        return _validation(statement, moved[-1].unquoted, tables)
    if not (target := _target(statement, tables)):
        return None
    table, ddl = target
    shown = rows_of(ask, f"SHOW SESSION VARIABLES WHERE Variable_name IN ({_SETTINGS})")
    settings = {str(name): str(value) for name, value in shown}
    assignments = "SET SESSION " + ", ".join(f"{name} = '{settings[name]}'" for name in settings)

    def first_accepted(clause: str, values: tuple[str, ...]) -> str | None:
        for value in values:
            mode = examiner.wanted_mode(_with_clause(ddl, clause, value), table, assignments)
            # For a change of engine or of partitioning, MariaDB takes these two and then copies.
            if mode is not None and not (value in _NO_REBUILD and mode == _LOCK_FOR_A_COPY):
                return value
        return None

    algorithm = first_accepted("ALGORITHM", _candidates(statement, settings))
    level = _own(statement, "LOCK")
    if algorithm != "INSTANT":
        level = algorithm and first_accepted("LOCK", (level,) if level else _LEVELS)
    if not algorithm or not (level or algorithm == "INSTANT"):
        return None
    levels = {table: level} if level in ("SHARED", "EXCLUSIVE") else {}
    if algorithm == "COPY" and settings["foreign_key_checks"] == "ON":
        # A parent may not change while the copied rows are checked against it.
        levels = dict.fromkeys(_new_parents(statement, tables), "SHARED") | levels
    locks = [Held(each.name, f"LOCK={level}") for each, level in levels.items()]
    alike = [
        f"{each.sql} {'READ' if level == 'SHARED' else 'WRITE'}" for each, level in levels.items()
    ]
    stand_in = f"LOCK TABLES {', '.join(alike)}" if alike else None
    # The server insists on a lock only for work on the rows.
    reads = [table.name] if table in levels and not _own(statement, "LOCK") else []
    return Declaration(table.name, algorithm, level or "NONE", locks, stand_in, reads)


def own_wait(statement: Statement) -> Sequence[Word]:
    """MariaDB's `NOWAIT` or `WAIT n`."""
    found = statement.find(_OWN_WAIT) if statement.engine is EngineName.MARIADB else []
    return found[-1:] if found and found[-1].text == "NOWAIT" else found[-2:]


def _with_clause(ddl: Statement, clause: str, value: str) -> str:
    sql = ddl.sql
    if own := ddl.find(_CLAUSES[clause]):
        return sql[: own[-1].start] + value + sql[own[-1].end :]
    if not (head := ddl.find(_ALTER)):
        return f"{sql}\n{clause}={value}"
    # First, because nothing may follow a command on partitions.
    comma = "" if ddl.has(f"{_ALTER} (PARTITION BY|REMOVE PARTITIONING)") else ","
    return f"{sql[: head[-1].end]} {clause}={value}{comma}{sql[head[-1].end :]}"


def _target(statement: Statement, tables: Collection[Table]) -> tuple[Table, Statement] | None:
    """Its table, and itself as an ALTER TABLE or CREATE INDEX with no limit on its wait."""
    head = statement.find("|".join((_ALTER, _CREATE_INDEX, _DROP_INDEX, _OPTIMIZE)))
    table = _named(head[-1].unquoted, tables) if head else None
    if table is None:
        return None
    sql = statement.sql
    if statement.verb == "OPTIMIZE":
        sql = f"ALTER TABLE {table.sql} FORCE"
    elif statement.verb == "DROP":  # MariaDB's DROP INDEX takes neither clause.
        index = statement.find(r"\S+ ON")[0]
        sql = f"ALTER TABLE {table.sql} DROP INDEX {index.spelling}"
    elif wait := own_wait(statement):
        sql = sql[: wait[0].start] + sql[wait[-1].end :]
    if statement.prefix:
        sql = _OWN_SETTING.sub(r"\g<1>86400", sql)
    return table, Statement(sql, statement.engine)


def _own(statement: Statement, clause: str) -> str | None:
    found = statement.find(_CLAUSES[clause])
    return found[-1].text if found and found[-1].text != "DEFAULT" else None


def _candidates(statement: Statement, settings: dict[str, str]) -> tuple[str, ...]:
    copies = settings.get("old_alter_table") == "ON" or settings.get("alter_algorithm") == "COPY"
    own = _own(statement, "ALGORITHM") or ("COPY" if copies else None)
    # To MariaDB, any algorithm but COPY means that one or a better one.
    if own == "COPY" or (own and statement.engine is EngineName.MYSQL):
        return (own,)
    return _ALGORITHMS[statement.engine]


def _named(name: str, tables: Collection[Table]) -> Table | None:
    alike = [table for table in tables if table.name.lower() == name.lower()]
    return next((table for table in alike if table.name == name), alike[0] if alike else None)


def _new_parents(statement: Statement, tables: Collection[Table]) -> Iterator[Table]:
    for word, following in zip(statement.words, statement.words[1:], strict=False):
        if word.text == "REFERENCES" and (parent := _named(following.unquoted, tables)):
            yield parent


def _validation(statement: Statement, name: str, tables: Collection[Table]) -> Declaration | None:
    """A table that becomes a partition has each row checked, while neither table can be written.

    The server accepts any ALGORITHM and LOCK for this, and ignores them.
    """
    whole, moved = _named(statement.find(_ALTER)[-1].unquoted, tables), _named(name, tables)
    if not (locked := [table for table in (whole, moved) if table]):
        return None
    return Declaration(
        locks=[Held(table.name, "LOCK=SHARED") for table in locked],
        stand_in=f"LOCK TABLES {', '.join(f'{table.sql} READ' for table in locked)}",
        reads=[moved.name] if moved and not statement.has("WITHOUT VALIDATION") else [],
    )


def _copy_of_a_query(statement: Statement, tables: Collection[Table]) -> Declaration:
    """Into a temporary table the same copy takes the same row locks, and does not commit."""
    keyword = statement.find("TABLE")[0]
    temporary = f"{statement.sql[: keyword.start]}TEMPORARY {statement.sql[keyword.start :]}"
    sources = [table.name for table in tables if table.name.lower() in statement.names]
    return Declaration(stand_in=f"BEGIN; {temporary}", reads=sources)
