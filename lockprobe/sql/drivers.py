"""Reads the statements that drivers and ORMs send."""

import re
from collections.abc import Iterator
from itertools import pairwise

from lockprobe.model.names import EngineName
from lockprobe.sql.statement import Statement, main_statement, split

_CATALOG = re.compile(r"pg_\w+|information_schema|mysql")
_MEETS_OTHERS = re.compile(
    r"\w*advisory\w*|\w+_lock|pg_locks|(next|set)val|pg_notify|pg_(cancel|terminate)_backend"
    r"|pg_stat\w+|innodb_(trx|locks|lock_waits)|processlist"
)
_ASKS_ABOUT_THE_SESSION = re.compile(
    r"select|as|cast|concat|replace|version|database|schema|user|now|convert_tz|connection_id"
    r"|current_\w+|set_config|pg_backend_pid|to_reg\w+|char|varchar|\W+"
)
_NO_MERE_SETTING = r"GLOBAL|PERSIST\w*|SET LOCAL|SET TRANSACTION|CONSTRAINTS|FROM"


def is_housekeeping(statement: Statement) -> bool:
    """It sets up or pings its connection, or reads the catalogue."""
    if statement.prefix or any(map(_MEETS_OTHERS.fullmatch, statement.names)):
        return False
    if statement.verb not in ("SET", "SELECT"):
        return statement.starts("(SHOW|USE|RESET|DEALLOCATE|CLOSE|UNLISTEN|DESC|DESCRIBE) ")
    if statement.has(_NO_MERE_SETTING if statement.verb == "SET" else "FOR|INTO|LOCK"):
        return False
    if tables := set(_tables(statement)) - {"dual"}:
        return all(map(_CATALOG.fullmatch, tables))
    return all(map(_ASKS_ABOUT_THE_SESSION.fullmatch, _calls(statement)))


def runs_text(sql: str, text: str, engine: EngineName) -> bool:
    """To prepare a statement is not yet to run it."""
    is_only_prepared = all(
        each.begins or each.starts("PREPARE (?!TRANS)") for each in split(sql, engine)
    )
    return has_text(sql, text) and not (is_only_prepared and has_text(sql, "PREPARE"))


def has_text(sql: str, text: str) -> bool:
    """Whatever its case, spacing and quotes around names. UPDATE is not in `updated_at`."""
    wanted = _plain(text)
    before, after = (r"(?<![a-z])" * wanted[:1].isalpha(), r"(?![a-z])" * wanted[-1:].isalpha())
    return bool(re.search(before + re.escape(wanted) + after, _plain(sql)))


def landmarks(sql: str, engine: EngineName) -> Iterator[str]:
    """Short texts that it has whatever its values, the most telling first."""
    statement = main_statement(sql, engine)
    target = r"(INSERT INTO|UPDATE|DELETE FROM|FROM) [^ (]+( \. \S+)?"
    for pattern in (target, r"FOR (NO KEY )?UPDATE|SKIP LOCKED|FOR SHARE", r"\S+"):
        if words := statement.find(pattern):
            yield " ".join(re.sub('["`]', "", sql[words[0].start : words[-1].end]).split())


def _plain(sql: str) -> str:
    return " ".join(re.sub('["`]', "", sql).lower().split())


def _tables(statement: Statement) -> list[str]:
    """With a schema, only that."""
    pairs = pairwise(statement.words)
    names = (name for word, name in pairs if word.text in ("FROM", "JOIN") and name.text != "(")
    return [name.unquoted.lower() for name in names]


def _calls(statement: Statement) -> list[str]:
    return [word.unquoted.lower() for word, after in pairwise(statement.words) if after.text == "("]
