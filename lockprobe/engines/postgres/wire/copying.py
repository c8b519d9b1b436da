"""A COPY FROM STDIN as the INSERT of the same rows, since a replay has no data to send."""

import re
from contextlib import suppress
from dataclasses import dataclass, field

from lockprobe.engines.postgres.wire.binding import folded, quoted
from lockprobe.engines.postgres.wire.copy_formats import unescaped, written_rows
from lockprobe.engines.postgres.wire.messages import BadMessageError, Fields
from lockprobe.engines.postgres.wire.requests import ColumnDefinition
from lockprobe.engines.postgres.wire.values import Values
from lockprobe.model.values import Value
from lockprobe.sql.lexer import QUOTED, Word
from lockprobe.sql.statement import Statement

MOST_KEPT = 4 * 1024 * 1024
# The client's search_path is not known here, so a name counts only if no other table has it.
_COLUMNS = """
    SELECT attname, quote_ident(attname) AS quoted, atttypid FROM pg_attribute AS a
    WHERE attrelid = (
            SELECT min(c.oid) FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = relnamespace
            WHERE %s IN ('', nspname::text) AND relname::text = %s HAVING count(*) = 1
        )
        AND attnum > 0 AND NOT attisdropped AND coalesce(to_jsonb(a) ->> 'attgenerated', '') = ''
    ORDER BY attnum
"""
_FAILS = "DO $$BEGIN RAISE 'COPY from stdin failed'; END$$"
_COMMENT_MARK = re.compile(r"(?<=/)(?=\*)|(?<=\*)(?=/)")
_WITH_TEXT = {"DELIMITER", "NULL", "QUOTE", "ESCAPE"}
_FORMATS = {"TEXT", "CSV", "BINARY"}
_FALSE = {"FALSE", "OFF", "0"}
_NOISE = {"WITH", "AS", "(", ")", ",", "FORMAT", "FREEZE", "TRUE", "ON", "1", "MATCH"}
_BINARY_SIGNATURE_AND_FLAGS = 15


@dataclass
class CopiedIn:
    """What the client sent."""

    data: bytearray = field(default_factory=bytearray)
    is_done: bool = False
    is_given_up: bool = False

    def add(self, data: bytes) -> None:
        if len(self.data) <= MOST_KEPT:
            self.data += data

    def text(self, encoding: str) -> str:
        """A last line with no end counts only if the client has said that it was the last."""
        text = self.data.decode(encoding, "replace")
        return f"{text}\n" if self.is_done and text[-1:] not in "\r\n" else text


def is_copy_in(statement: Statement) -> bool:
    return statement.verb == "COPY" and statement.has_at(statement.place_of("FROM"), "FROM STDIN")


def as_insert(copy: Statement, sent: CopiedIn, values: Values, encoding: str) -> str | None:
    """None if there is too much data, or an option that changes the rows."""
    source = copy.place_of("FROM")
    target = copy[copy.skip(1, "BINARY") : source]
    options = _options([*copy.words[1 : copy.skip(1, "BINARY")], *copy.words[source + 2 :]])
    if options is None or len(sent.data) > MOST_KEPT or not target:
        return None
    name = target[: target.place_of("(")].words
    table, parts = "".join(word.spelling for word in name), ["", "", *map(folded, name[::2])]
    known = {each.attname: each for each in values.look_up(_COLUMNS, *parts[-2:])}
    listed = [word for word in target.parenthesized().words if word.text != ","]
    if options["FORMAT"] == "BINARY":
        names = list(map(folded, listed))
        if not known or not known.keys() >= set(names):
            return None
        columns = [
            ColumnDefinition(each, known[each].atttypid, is_binary=True) for each in names or known
        ]
        rows = _binary_rows(bytes(sent.data), columns, values, encoding)
    else:
        rows = written_rows(sent.text(encoding), options, encoding)
    if rows:
        spelt = [each.spelling for each in listed] or [each.quoted for each in known.values()]
        into = f"{table} ({', '.join(spelt)})" if spelt else table
        lists = ", ".join(f"({', '.join(map(quoted, row))})" for row in rows)
        insert = f"INSERT INTO {into} OVERRIDING SYSTEM VALUE VALUES {lists}"
    else:
        insert = f"INSERT INTO {table} SELECT WHERE false"
    # For the reader of a report, and for a step that runs until the COPY.
    origin = _COMMENT_MARK.sub(" ", copy.sql[copy.start : copy.words[source + 1].end])
    return f"/* {origin} */ {insert}" + (f"; {_FAILS}" if sent.is_given_up else "")


def _options(words: list[Word]) -> dict[str, str] | None:
    """Both the old syntax and the new. None if one of them is not known here."""
    found, latest = {"FORMAT": "TEXT"}, ""
    for word in words:
        keyword = word.unquoted.upper()
        if word.text == QUOTED and latest in _WITH_TEXT and latest not in found:
            found[latest] = _string(word)
        elif keyword in _FORMATS:
            found["FORMAT"] = keyword
        elif keyword == "HEADER":
            found[latest := keyword] = ""
        elif keyword in _FALSE:
            found.pop(latest, None)
        elif keyword in _WITH_TEXT or keyword == "FREEZE":
            latest = keyword
        elif keyword not in _NOISE:
            return None
    return found


def _string(word: Word) -> str:
    if word.spelling[0] in "eE":
        return unescaped(word.spelling[2:-1].replace("''", "'"), "utf-8")
    return word.unquoted


def _binary_rows(
    data: bytes, columns: list[ColumnDefinition], values: Values, encoding: str
) -> list[list[Value]]:
    fields, rows = Fields(data, _BINARY_SIGNATURE_AND_FLAGS), []
    with suppress(BadMessageError):  # It was cut short.
        fields.value()  # The header's extension.
        while fields.number(2) == len(columns):
            rows.append([fields.value() for _ in columns])
    by_column = (
        values.load(column, [row[at] for row in rows], encoding)
        for at, column in enumerate(columns)
    )
    return [list(row) for row in zip(*by_column, strict=True)]
