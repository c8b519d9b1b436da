"""The SQL that the runner adds on PostgreSQL."""

import json
import re
from collections.abc import Iterator
from typing import Any

from psycopg.sql import quote

from lockprobe.engines.protocol import Reply
from lockprobe.engines.queries import query_file
from lockprobe.model.results import Scan
from lockprobe.model.script import Fill, Guards, Script

_TIMEOUT = re.compile(r"\b(?:lock|statement)_timeout\b", re.IGNORECASE)
# Every dump starts by setting both to 0.
_SETS_A_LIMIT = re.compile(rf"{_TIMEOUT.pattern}(?! = 0$)", re.IGNORECASE)
# Anyone may set it, it takes a time, and it means nothing to an ordinary session.
_STAND_IN = "wal_sender_timeout"
_HANDLER = re.compile(r"\bEXCEPTION\b.*\bWHEN\b", re.IGNORECASE | re.DOTALL)


class PostgresDialect:
    def fill(self, fill: Fill) -> list[str]:
        return [
            f"INSERT INTO {fill.table} ({', '.join(fill.columns)}) OVERRIDING SYSTEM VALUE"
            f" SELECT {', '.join(fill.columns.values())}"
            f" FROM generate_series(1, {fill.rows}) AS series (n)",
            query_file("postgres/advance_sequences").replace(":table", quote(fill.table)),
        ]

    def set_guards(self, guards: Guards) -> str:
        return (
            f"SET lock_timeout = '{guards.lock}s'; SET statement_timeout = '{guards.statement}s';\n"
        ) + query_file("postgres/lift_timeouts").replace(":stand_in", _STAND_IN)

    def without_limits(self, sql: str) -> str:
        return _TIMEOUT.sub(_STAND_IN, sql)

    def obeying_guards(self, definition: str) -> str:
        return definition  # `set_guards` redefines it.

    def may_give_up_quietly(self, script: Script) -> bool:
        """The notice of a wait is lost if the timeout fires before the process has sent it."""
        is_pinned = any(
            each.lock_timeout or each.statement_timeout for each in script.sessions.values()
        )
        return script.mentions(_HANDLER) and (is_pinned or script.mentions(_SETS_A_LIMIT))

    def dependencies(self) -> str:
        return query_file("postgres/dependencies")

    def side_effects(self) -> str:
        return query_file("postgres/side_effects")

    def explain(self, statement: str) -> str:
        return f"EXPLAIN (FORMAT JSON) {statement}"

    def read_plan(self, statement: str, reply: Reply) -> tuple[Scan, ...]:
        plans = json.loads(str(reply.rows[0][0])) if reply.rows else []
        return tuple(scan for plan in plans if "Plan" in plan for scan in _scans(plan["Plan"]))


def _scans(node: dict[str, Any]) -> Iterator[Scan]:
    method, children = node["Node Type"], node.get("Plans", [])
    if method.endswith("Scan") and "Relation Name" in node:
        # A bitmap scan names its index one level down.
        indexes = (part["Index Name"] for part in (node, *children) if "Index Name" in part)
        full = method == "Seq Scan"
        yield Scan(node["Relation Name"], method, None if full else next(indexes, None), full)
    for child in children:
        yield from _scans(child)
