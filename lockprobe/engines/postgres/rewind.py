"""Tells when emptying the tables and filling them again is as good as a new database.

That is so if setup only makes tables and then fills them, and nothing else can change the catalog
or a session. With none of the user's functions about, only a few of the server's own could.
"""

import re

from lockprobe.engines.protocol import Dialect
from lockprobe.model.names import EngineName
from lockprobe.model.script import Fill, Script, SetupStatement
from lockprobe.sql.statement import Statement, split

_LEAVES_A_MARK = re.compile(
    r"pg_|\blo_|set_config|setseed|lastval|currval|_to_xml|u&", re.IGNORECASE
)
_DEFINITIONS = (["CREATE", "TABLE"], ["CREATE", "INDEX"], ["CREATE", "UNIQUE"])


def data_statements(script: Script, dialect: Dialect) -> list[str] | None:
    """The part of the setup that fills the tables, if it is so."""
    if not all(_is_plain(step.text) for step in script.steps):
        return None
    statements: list[str] = []
    for item in script.setup:
        if isinstance(item, Fill) and _is_plain(f"SELECT {', '.join(item.columns.values())}"):
            statements += dialect.fill(item)
        elif not isinstance(item, SetupStatement) or _LEAVES_A_MARK.search(item.sql):
            return None
        elif (words := Statement(item.sql, EngineName.POSTGRES).keywords)[:1] == ["INSERT"]:
            statements.append(item.sql)
        # An index that is built on rows, or a table made from a query, is not what TRUNCATE leaves.
        elif statements or words[:2] not in _DEFINITIONS or _has_query(words):
            return None
    return statements


def _is_plain(sql: str) -> bool:
    return not _LEAVES_A_MARK.search(sql) and all(
        (each.is_dml or each.controls_transaction or each.verb == "LOCK")
        and not (each.verb in ("SELECT", "WITH") and each.has("INTO"))
        for each in split(sql, EngineName.POSTGRES)
    )


def _has_query(words: list[str]) -> bool:
    return not {"SELECT", "VALUES"}.isdisjoint(words) or words.count("TABLE") > 1
