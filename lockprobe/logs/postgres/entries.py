"""One message of a PostgreSQL log, from stderr, csvlog, jsonlog or a client's exception."""

import csv
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass

from lockprobe.logs.lines import LONGEST, Line, Lines, Margin, find_time

_DEADLOCK = "deadlock detected"
_SEVERITIES = "LOG|ERROR|FATAL|PANIC|WARNING|NOTICE|INFO|DEBUG"
_FIELDS = "DETAIL|HINT|CONTEXT|STATEMENT|QUERY|LOCATION"
# The prefix can be anything, so a message begins at the first label. JDBC has labels of its own.
_LABEL = re.compile(
    rf"(?:(?P<label>{_SEVERITIES}|{_FIELDS})|^ *(?P<jdbc>Detail|Hint|Where)): +(?:[0-9A-Z]{{5}}: )?"
)
_PROCESS_LINE = re.compile(r"Process \d+(?: waits for |: )")
_FIRST_EDGE = re.compile(r"Process \d+ waits for ")
_CSV_START = re.compile(r"\d{4}-\d\d-\d\d [\d:.]+ [\w+-]+,")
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
_IN_PREFIX = {"user": "user", "db": "dbname", "app": "application_name"}


@dataclass(frozen=True)
class LogEntry:
    line: int
    raw: str
    message: str
    detail: str = ""
    context: str = ""
    statement: str = ""
    time: str | None = None
    pid: str | None = None
    """Of the process that wrote it."""
    user: str | None = None
    database: str | None = None
    application: str | None = None


def read_entry(first: Line, lines: Lines) -> LogEntry | None:
    """Takes the rest of the message from `lines`."""
    margin = Margin.of(first.text)
    text = margin.strip(first.text)
    if text.startswith("\t") and _DEADLOCK not in text:
        return None  # The middle of some other message, such as a statement that quotes a log.
    if text.startswith("{") and (entry := _json_entry(first.number, text)):
        return entry
    if _CSV_START.match(text) and not _LABEL.search(text.partition('"')[0]) and ',"' in text:
        return _csv_entry(Line(first.number, text), lines, margin)
    return _text_entry(Line(first.number, text), lines, margin)


def _json_entry(number: int, text: str) -> LogEntry | None:
    try:
        values = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return _from_values(number, text, values) if "error_severity" in values else None


def _csv_entry(first: Line, lines: Lines, margin: Margin) -> LogEntry | None:
    texts, quotes, size = [first.text], first.text.count('"'), 0
    while quotes % 2 and size < LONGEST and (line := next(lines, None)):
        text = margin.strip(line.text)
        if _CSV_START.match(text) and text.count(",") > _CSV_COLUMNS["message"]:
            lines.put_back(line)  # The record was cut short, and this is the next.
            break
        texts.append(text)
        quotes += text.count('"')
        size += len(text) + 50
    raw = "\n".join(texts)
    csv.field_size_limit(max(csv.field_size_limit(), 2 * LONGEST))
    try:
        row = next(csv.reader([raw]))
    except csv.Error:
        return None
    values = {name: row[place] for name, place in _CSV_COLUMNS.items() if place < len(row)}
    return _from_values(first.number, raw, values)


def _from_values(number: int, raw: str, values: Mapping[str, object]) -> LogEntry:
    def text(name: str) -> str:
        return str(values.get(name) or "")

    return LogEntry(
        number,
        raw,
        text("message"),
        text("detail"),
        text("context"),
        text("statement"),
        find_time(text("timestamp")),
        text("pid") or None,
        text("user") or None,
        text("dbname") or None,
        text("application_name") or None,
    )


def _text_entry(first: Line, lines: Lines, margin: Margin) -> LogEntry:
    label = _LABEL.search(first.text)
    start = label.end() if label else 0
    prefix = first.text[: label.start()] if label else ""
    fields = {"MESSAGE": [first.text[start:]]}
    edge = _FIRST_EDGE.search(first.text)
    if edge and (not label or _name(label) == "DETAIL" or first.text.startswith(_DEADLOCK, start)):
        # A paste that begins at the detail, or a driver that puts it all on one line.
        fields = {"MESSAGE": [_DEADLOCK], "DETAIL": [first.text[edge.start() :]]}
    elif not label or first.text.rstrip().endswith(_DEADLOCK):
        fields = {"MESSAGE": [first.text[max(start, first.text.rfind(_DEADLOCK)) :]]}
    raw = [first.text, *_read_fields(fields, lines, margin)]
    values = {name.lower(): "\n".join(texts).strip() for name, texts in fields.items()}
    if pid := re.search(r"\[(\d{1,10})(?:-\d+)?\]|\bpid=(\d{1,10})", prefix):
        values["pid"] = pid[1] or pid[2]
    for short, name in _IN_PREFIX.items():
        if (found := re.search(rf"\b{short}=([^,\s]+)", prefix)) and found[1] != "[unknown]":
            values[name] = found[1]
    return _from_values(first.number, "\n".join(raw).rstrip(), values | {"timestamp": prefix})


def _read_fields(fields: dict[str, list[str]], lines: Lines, margin: Margin) -> list[str]:
    """Adds to `fields` up to the next message, and returns the lines that it took."""
    taken: list[str] = []
    name, size, lost_tabs = list(fields)[-1], 0, False
    while size < LONGEST and (line := next(lines, None)):
        text = margin.strip(line.text).replace("#011", "\t", 1)  # As syslog writes a tab.
        label = None if text.startswith("\t") else _LABEL.search(text)
        if label and _name(label) in _FIELDS.split("|") and _name(label) not in fields:
            name = _name(label)
            fields[name] = [text[label.end() :]]
        elif not label and (not text or text[0].isspace()):
            fields[name].append(text.removeprefix("\t"))
        elif not label and name == "DETAIL" and (lost_tabs or _PROCESS_LINE.match(text)):
            # Only the server's copy has SQL here, and its HINT will end this.
            lost_tabs = lost_tabs or bool(re.match(r"Process \d+: ", text))
            if text.startswith("```"):
                break
            fields[name].append(text)
        else:
            lines.put_back(line)
            break
        taken.append(text)
        size += len(text) + 50
    return taken


def _name(label: re.Match[str]) -> str:
    return label["label"] or label["jdbc"].upper().replace("WHERE", "CONTEXT")
