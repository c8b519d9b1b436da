"""Reads the statements that drivers and ORMs send."""

import re
from itertools import pairwise

from lockprobe.sql.statement import Statement

_CATALOG = re.compile(r"pg_(?!locks|stat)\w+|information_schema|mysql|dual")
_MEETS_OTHERS = re.compile(
    r"\w*advisory\w*|\w+_lock|(next|set)val|pg_notify|pg_\w+_backend|innodb_\w+|processlist"
)
_ASKS_ABOUT_THE_SESSION = re.compile(
    r"select|as|cast|version|database|schema|user|now|convert_tz|connection_id|current_\w+"
    r"|set_config|pg_backend_pid|to_reg\w+|\W+"
)


def is_housekeeping(statement: Statement) -> bool:
    """It sets up or pings its connection, or reads the catalogue."""
    if statement.prefix or any(map(_MEETS_OTHERS.fullmatch, _calls_and_tables(statement))):
        return False
    if statement.verb == "SET":
        return not statement.has("GLOBAL|PERSIST\\w*|LOCAL|CONSTRAINTS|FROM|SET TRANSACTION")
    if statement.verb != "SELECT":
        return statement.starts("(SHOW|USE|RESET|DEALLOCATE|CLOSE|UNLISTEN|DESC|DESCRIBE) ")
    if tables := _tables(statement):
        return statement.is_plain_read and all(map(_CATALOG.fullmatch, tables))
    return all(map(_ASKS_ABOUT_THE_SESSION.fullmatch, _calls(statement)))


def has_text(sql: str, text: str) -> bool:
    """Whatever its case, spacing and quotes around names. UPDATE is not in `updated_at`."""
    wanted = _plain(text)
    before, after = (r"(?<![a-z])" * wanted[:1].isalpha(), r"(?![a-z])" * wanted[-1:].isalpha())
    return bool(re.search(before + re.escape(wanted) + after, _plain(sql)))


def _plain(sql: str) -> str:
    return " ".join(re.sub('["`]', "", sql).lower().split())


def _tables(statement: Statement) -> list[str]:
    """With a schema, only that."""
    pairs = pairwise(statement.words)
    names = (name for word, name in pairs if word.text in ("FROM", "JOIN") and name.text != "(")
    return [name.unquoted.lower() for name in names]


def _calls(statement: Statement) -> list[str]:
    return [word.unquoted.lower() for word, after in pairwise(statement.words) if after.text == "("]


def _calls_and_tables(statement: Statement) -> list[str]:
    return [*_calls(statement), *(statement.names if _tables(statement) else ())]
