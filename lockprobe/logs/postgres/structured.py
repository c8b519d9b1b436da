"""Messages whose fields come apart already: csvlog, jsonlog, and a driver's error object."""

import csv
import json
import re
from contextlib import suppress

from lockprobe.logs.blocks import LONGEST
from lockprobe.logs.envelopes import JSONLOG_SIGN
from lockprobe.logs.lines import Line, Lines, unescape
from lockprobe.logs.margins import Continuation
from lockprobe.logs.postgres.entry import (
    DEADLOCK,
    SERVERS_LABEL,
    LogEntry,
    from_values,
    is_quoted,
)

# A driver's error object, as any language prints it: `detail: 'Process ...'`, `Detail:"..."`.
_KEY = r"""["']?\b(?i:{})_?["']? ?[:=]>? ?(?:Some\()?"""
_STRING = r"""(?P<quote>["'])(?P<value>(?:\\.|(?!(?P=quote)).)*+)"""
_OBJECT_DETAIL = re.compile(_KEY.format("detail") + r"""(?=["']Process \d+ waits)""" + _STRING)
_OBJECT_CONTEXT = re.compile(_KEY.format("where|context") + _STRING)
_OBJECT_LINE = re.compile(rf"'Process \d|{_KEY.format('hint|where')}")
_CSV_START = re.compile(r"\d{4}-\d\d-\d\d [\d:.]+ [\w+-]+,(?=[\",])")
_CSV_LINE = re.compile(rf"{_CSV_START.pattern}|Process \d+(?::| waits for )")
# Where csvlog has each value, under its name in jsonlog.
_CSV_COLUMNS = {
    "timestamp": 0,
    "user": 1,
    "dbname": 2,
    "pid": 3,
    "message": 13,
    "detail": 14,
    "context": 18,
    "statement": 19,
    "application_name": 22,
}
# What csvlog's columns are called, where a tool has turned its rows into JSON.
_CSV_NAMES = {
    "log_time": "timestamp",
    "user_name": "user",
    "database_name": "dbname",
    "process_id": "pid",
    "query": "statement",
}


def read_structured(first: Line, lines: Lines) -> LogEntry | None:
    """None if the line is of no such form."""
    if JSONLOG_SIGN in first.text:
        return _json_entry(first)
    before, quote, _ = first.text.partition(',"')
    if quote and (row := _CSV_START.search(f'{before},"')) and not SERVERS_LABEL.search(before):
        return _csv_entry(first, row.start(), lines)
    detail = "Process " in first.text and _OBJECT_DETAIL.search(first.text)
    if detail and not is_quoted(first.text, detail.start()):
        return _object_entry(first, detail.start(), lines)
    return None


def has_own_escapes(text: str) -> bool:
    """Whether they are part of its form, and are undone when it is read."""
    return JSONLOG_SIGN in text or bool(_OBJECT_DETAIL.search(text))


def _json_entry(line: Line) -> LogEntry | None:
    """The record may be a field of another object."""
    records: list[dict[str, object]] = []
    with suppress(ValueError, RecursionError):
        json.loads(line.text[line.text.index('{"') :], object_hook=records.append)
    values = next((each for each in records if "error_severity" in each), None)
    if values is None:
        return None
    renamed = {name: values[other] for other, name in _CSV_NAMES.items() if other in values}
    return from_values(line.number, line.text, values | renamed)


def _csv_entry(first: Line, start: int, lines: Lines) -> LogEntry | None:
    texts, quotes = [first.text[start:]], first.text.count('"', start)
    with Continuation(first.text[:start], lines, _CSV_LINE) as rest:
        for line, text in rest:
            # If the record was cut short, this may be the next.
            is_next = _CSV_START.match(text) and text.count(",") > _CSV_COLUMNS["message"]
            if is_next or quotes % 2 == 0:
                rest.put_back(line)
                break
            texts.append(text)
            quotes += text.count('"')
    raw = "\n".join(texts)
    csv.field_size_limit(max(csv.field_size_limit(), 2 * LONGEST))
    try:
        row = next(csv.reader([raw]))
    except csv.Error:
        return None
    values = {name: row[place] for name, place in _CSV_COLUMNS.items() if place < len(row)}
    return from_values(first.number, raw, values)


def _object_entry(first: Line, start: int, lines: Lines) -> LogEntry:
    texts = [first.text]
    with Continuation(first.text[:start], lines, _OBJECT_LINE) as rest:
        for line, text in rest:
            if not texts[-1].rstrip().endswith((",", "+")) or _OBJECT_DETAIL.search(text):
                rest.put_back(line)
                break
            texts.append(text)
    raw = "\n".join(texts)
    # Node prints a string of several lines as a sum.
    whole = re.sub(r"' \+\s*'", "", raw)
    found = {"detail": _OBJECT_DETAIL.search(whole), "context": _OBJECT_CONTEXT.search(whole)}
    values = {name: unescape(each["value"]) for name, each in found.items() if each}
    return from_values(first.number, raw, values | {"message": DEADLOCK, "timestamp": first.text})
