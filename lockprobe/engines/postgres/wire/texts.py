"""Plain SQL that does what a request does, so that a session can replay it."""

from collections.abc import Iterable, Sequence
from itertools import count

from psycopg.sql import Identifier

from lockprobe.engines.postgres.wire.binding import Parameter, bind, literal, type_name
from lockprobe.engines.postgres.wire.link import Link
from lockprobe.engines.postgres.wire.requests import Argument, Call, Column, Portal, Prepared
from lockprobe.engines.postgres.wire.values import Values
from lockprobe.model.names import EngineName
from lockprobe.sql.statement import Statement

_FUNCTION = "SELECT oid::regproc::text, proargtypes::oid[] FROM pg_proc WHERE oid = %s::oid"


class Texts:
    def __init__(self, link: Link, values: Values) -> None:
        self._link, self._values = link, values
        self._numbers = count(1)

    def of_portal(self, portal: Portal) -> str:
        prepared = portal.prepared
        assert prepared
        parameters = self._parameters(portal.arguments, prepared.declared, prepared.inferred)
        if prepared.sql is not None:
            return bind(prepared.sql, parameters) if parameters else prepared.sql
        listed = f"({', '.join(map(literal, parameters))})" if parameters else ""
        return f"EXECUTE {self._name(prepared.name)}{listed}"

    def of_fetch(self, portal: Portal, most_rows: int) -> str:
        """A portal that is read in parts locks each row as it comes to it, as a cursor does."""
        start = []
        if portal.prepared is None:
            portal.cursor = self._name(portal.name)
        elif portal.cursor is None:
            portal.cursor = f"portal_{next(self._numbers)}"
            start = [f"DECLARE {portal.cursor} NO SCROLL CURSOR FOR {self.of_portal(portal)}"]
            if portal.rows_sent:
                start.append(f"MOVE {portal.rows_sent} IN {portal.cursor}")
        return joined([*start, f"FETCH {most_rows or 'ALL'} FROM {portal.cursor}"])

    def of_call(self, call: Call) -> str:
        """The protocol's own way to call a function, which large objects use."""
        [(name, types)] = self._values.look_up(_FUNCTION, call.function) or [("unknown", [])]
        arguments = map(literal, self._parameters(call.arguments, types, ()))
        return f"SELECT {name}({', '.join(arguments)})"

    def _parameters(
        self, arguments: Sequence[Argument], declared: Sequence[int], inferred: Sequence[int]
    ) -> list[Parameter]:
        parameters = []
        for at, (data, is_binary) in enumerate(arguments):
            given = sum(declared[at : at + 1])
            type = sum(inferred[at : at + 1]) or given
            [value] = self._values.load(Column("", type, is_binary), [data], self._link.encoding)
            if isinstance(value, bytes) and not is_binary and data:
                value = self._link.text(data)
            parameters.append(Parameter(value, type, bool(given)))
        return parameters

    def _name(self, name: bytes) -> str:
        return Identifier(self._link.text(name)).as_string()


def of_preparation(prepared: Prepared) -> str:
    """It locks the same tables as a Parse, takes the snapshot too, and leaves nothing behind."""
    types = ", ".join(type_name(each) or "unknown" for each in prepared.declared)
    head = f"PREPARE unused ({types})" if any(prepared.declared) else "PREPARE unused"
    return joined([f"{head} AS {prepared.sql}", "DEALLOCATE unused"])


def with_limit(sql: str, most_rows: int) -> str:
    """For a query of which the client took only the first rows."""
    statement = Statement(sql, EngineName.POSTGRES)
    limit = statement.place_of("LIMIT", "FETCH")
    if limit == len(statement):
        return f"{_open_ended(sql, ' ')}LIMIT {most_rows}"
    if statement.keyword(limit + 1) == str(most_rows):
        return sql
    return f"SELECT * FROM ({_open_ended(sql, '')}) AS portal LIMIT {most_rows}"


def joined(texts: Iterable[str]) -> str:
    *earlier, last = list(filter(None, texts)) or [""]
    return "".join([*(_open_ended(each, "; ") for each in earlier), last])


def opening(sql: str | None) -> Statement:
    """Enough of it to tell its sort."""
    return Statement(sql or "", EngineName.POSTGRES, most=8)


def is_query(sql: str | None) -> bool:
    """It makes each row only when that is asked for. A write runs to its end at once."""
    statement = Statement(sql or "", EngineName.POSTGRES)
    is_write = statement.has(r"INSERT INTO|DELETE FROM|MERGE INTO|(?<!FOR )(?<!KEY )UPDATE")
    return statement.verb in ("SELECT", "WITH", "TABLE", "VALUES") and not is_write


def _open_ended(sql: str, separator: str) -> str:
    """So that more can follow, where it ends in a semicolon or a comment."""
    words = Statement(sql, EngineName.POSTGRES).words
    end = next((word.end for word in reversed(words) if word.text != ";"), 0)
    tail = sql[end:].replace(";", "").rstrip()
    return sql[:end] + tail + ("\n" if "--" in tail else "") + separator
