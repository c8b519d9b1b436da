"""Plain SQL that does what a request does, so that a session can replay it."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import count

from psycopg.sql import Identifier

from lockprobe.engines.postgres.wire.answer import Answer
from lockprobe.engines.postgres.wire.binding import Parameter, bind, folded, literal, type_name
from lockprobe.engines.postgres.wire.copying import CopiedIn, as_insert, is_copy_in
from lockprobe.engines.postgres.wire.link import ClientLink
from lockprobe.engines.postgres.wire.requests import (
    Argument,
    ClientRequest,
    ColumnDefinition,
    FunctionCall,
    Portal,
    PortalRun,
    Prepared,
    Requests,
)
from lockprobe.engines.postgres.wire.values import Values
from lockprobe.model.names import EngineName
from lockprobe.scenario.splices import Splice, spliced
from lockprobe.sql.statement import Statement, split, split_once

_PREPARABLE = {"SELECT", "INSERT", "UPDATE", "DELETE", "MERGE", "WITH", "VALUES", "TABLE"}
_HAS_A_QUERY_INSIDE = r"EXPLAIN |DECLARE |CREATE (\w+ )*(TABLE|MATERIALIZED VIEW) "
_FUNCTION = "SELECT oid::regproc::text, proargtypes::oid[] FROM pg_proc WHERE oid = %s::oid"
_NOTHING = Statement("", EngineName.POSTGRES)


class Texts:
    def __init__(self, link: ClientLink, requests: Requests, values: Values) -> None:
        self._link, self._requests, self._values = link, requests, values
        self._numbers = count(1)

    def before(self, request: ClientRequest) -> str:
        """As far as it is known before the request is sent. Empty if it is no statement."""
        match request.work:
            case str(sql):
                return self._if_statement(sql)
            case FunctionCall() as call:
                return self._of_call(call)
            case PortalRun(Portal(prepared=Prepared(), rows_sent=None) as portal):
                return self._if_statement(self._of_portal(portal))
            case PortalRun(portal, most_rows):
                has_work_left = not portal.prepared or _is_query(portal.prepared.sql)
                return self._of_fetch(portal, most_rows) if has_work_left else ""
        return joined(each.sql or "" for each in request.mentioned if _analysed_part(each))

    def after(self, request: ClientRequest, text: str, answer: Answer) -> str:
        """The answer shows how many rows were read, and which were copied."""
        if isinstance(work := request.work, PortalRun):
            portal = work.portal
            if answer.is_suspended and portal.rows_sent is None and _is_query(text):
                is_read_on = portal.name or not request.synchronizes
                most = work.most_rows
                text = self._of_fetch(portal, most) if is_read_on else _with_limit(text, most)
            portal.rows_sent = (portal.rows_sent or 0) + answer.rows_sent
        return self._with_inserts(text, answer.copied) if "stdin" in text.lower() else text

    def _if_statement(self, sql: str) -> str:
        """A ping is none. Nor could a session deallocate what a Parse has made."""
        statements = split_once(sql, EngineName.POSTGRES)
        if [each.verb for each in statements] == ["DEALLOCATE"]:
            name = folded(statements[0].words[-1])
            return "" if name.encode() in self._requests.statements else sql
        return (
            sql
            if any(each.verb or each.words or not each.is_readable for each in statements)
            else ""
        )

    def _with_inserts(self, sql: str, copied: list[CopiedIn]) -> str:
        inserts, sent = [], iter(copied)
        for copy in filter(is_copy_in, split(sql, EngineName.POSTGRES)):
            insert = as_insert(copy, next(sent, CopiedIn()), self._values, self._link.encoding)
            inserts += [Splice(copy.start, copy.end, insert)] if insert else []
        return spliced(sql, inserts)

    def _of_portal(self, portal: Portal) -> str:
        prepared = portal.prepared
        assert prepared
        parameters = self._parameters(portal.arguments, prepared.declared, prepared.inferred)
        if prepared.sql is not None:
            return bind(prepared.sql, parameters) if parameters else prepared.sql
        listed = f"({', '.join(map(literal, parameters))})" if parameters else ""
        return f"EXECUTE {self._name(prepared.name)}{listed}"

    def _of_fetch(self, portal: Portal, most_rows: int) -> str:
        """A portal that is read in parts locks each row as it comes to it, as a cursor does."""
        start = []
        if portal.prepared is None:
            portal.cursor = self._name(portal.name)
        elif portal.cursor is None:
            portal.cursor = f"portal_{next(self._numbers)}"
            start = [f"DECLARE {portal.cursor} NO SCROLL CURSOR FOR {self._of_portal(portal)}"]
            if portal.rows_sent:
                start.append(f"MOVE {portal.rows_sent} IN {portal.cursor}")
        return joined([*start, f"FETCH {most_rows or 'ALL'} FROM {portal.cursor}"])

    def _of_call(self, call: FunctionCall) -> str:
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
            if is_binary:
                [value] = self._values.load(
                    ColumnDefinition("", type, True), [data], self._link.encoding
                )
            else:
                value = None if data is None else self._link.text(data)
            parameters.append(Parameter(value, type, bool(given)))
        return parameters

    def _name(self, name: bytes) -> str:
        return Identifier(self._link.text(name)).as_string()


def of_preparations(unused: Iterable[Prepared]) -> Iterator[str]:
    """They lock the same tables as a Parse, take the snapshot too, and leave nothing behind."""
    for each in unused:
        if query := _analysed_part(each):
            types = ", ".join(type_name(type) or "unknown" for type in each.declared)
            yield f"PREPARE unused {f'({types}) ' if any(each.declared) else ''}AS {query}"
            yield "DEALLOCATE unused"


def joined(texts: Iterable[str]) -> str:
    *earlier, last = list(filter(None, texts)) or [""]
    return "".join([*(_open_ended(each, "; ") for each in earlier), last])


def opening(sql: str | None) -> Statement:
    return next(iter(split_once(sql or "", EngineName.POSTGRES)), _NOTHING)


def _analysed_part(prepared: Prepared) -> str | None:
    """What a Parse locks the tables of. Any other statement is not looked at until it runs."""
    start = opening(prepared.sql)
    if start.verb in _PREPARABLE:
        return prepared.sql
    if not start.starts(_HAS_A_QUERY_INSIDE):
        return None
    whole = Statement(prepared.sql or "", EngineName.POSTGRES)
    after = 0 if whole.verb == "EXPLAIN" else whole.place_of("FOR", "AS")
    rest = whole[after + 1 :]
    query = rest[rest.place_of(*_PREPARABLE) :]
    ending = query.find("WITH (NO )?DATA")
    return whole.sql[query.start : ending[0].start if ending else None] if query else None


def _is_query(sql: str | None) -> bool:
    """It makes each row only when that is asked for. A write runs to its end at once."""
    statement = Statement(sql or "", EngineName.POSTGRES)
    is_write = statement.has(r"INSERT INTO|DELETE FROM|MERGE INTO|(?<!FOR )(?<!KEY )UPDATE")
    return statement.verb in ("SELECT", "WITH", "TABLE", "VALUES") and not is_write


def _with_limit(sql: str, most_rows: int) -> str:
    """For a query of which the client took only the first rows."""
    statement = Statement(sql, EngineName.POSTGRES)
    limit = statement.place_of("LIMIT", "FETCH")
    if limit == len(statement):
        return f"{_open_ended(sql, ' ')}LIMIT {most_rows}"
    if statement.keyword(limit + 1) == str(most_rows):
        return sql
    return f"SELECT * FROM ({_open_ended(sql, '')}) AS portal LIMIT {most_rows}"


def _open_ended(sql: str, separator: str) -> str:
    """So that more can follow, where it ends in a semicolon or a comment."""
    words = Statement(sql, EngineName.POSTGRES).words
    end = next((word.end for word in reversed(words) if word.text != ";"), 0)
    tail = sql[end:].replace(";", "").rstrip()
    return sql[:end] + tail + ("\n" if "--" in tail else "") + separator
