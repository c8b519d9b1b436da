"""Deadlocks and waits from logs, status dumps and recordings."""

from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from lockprobe.api.reading import Log, LogReading
from lockprobe.diagnosis.wording import listing, plural
from lockprobe.jobs.explain.grouping import group
from lockprobe.logs import masking
from lockprobe.logs.cycles import with_deadlocks
from lockprobe.logs.innodb.records import Schema
from lockprobe.logs.recording import latest
from lockprobe.logs.unread import NOT_A_LOG
from lockprobe.model.errors import InputError
from lockprobe.model.incidents import ExplainResult

_SETTINGS = (
    "InnoDB logs deadlocks only with innodb_print_all_deadlocks=ON, and never one on metadata"
    " locks, though that gives error 1213 too. PostgreSQL logs waits only with log_lock_waits=on."
)


def explain(
    *logs: Log, schema: str | Path | None = None, mask: bool = False, each: bool = False
) -> ExplainResult:
    """Reads files or open text streams. `-` is standard input. It needs no server.

    `schema` is a dump, with which InnoDB's keys are decoded exactly. `mask` takes literals
    and key values out. `each` lists like incidents one by one.
    """
    if not logs:
        raise InputError("Give a log to read, or - for standard input.")
    if schema is not None and not Path(schema).exists():
        raise InputError(f"{schema} cannot be read: there is no such file.")
    with LogReading(cache(partial(_layouts, schema))) as reading:
        incidents = (incident for log in logs for incident in reading.incidents(log))
        groups, ungrouped = group(with_deadlocks(latest(incidents)), each=each)
        groups = reading.with_statements(groups)
    names, notes, unread = tuple(reading.names), reading.notes, reading.unread
    if groups:
        # An application's log tells of the same failures as the server's beside it.
        notes = [*(each for each in unread if NOT_A_LOG not in each), *notes]
        unread = [each for each in unread if NOT_A_LOG in each]
    elif not unread:
        notes = [f"No deadlock or wait was found in {listing(names)}.", _SETTINGS, *notes]
    if ungrouped:
        notes.append(
            f"There was no room for {plural(ungrouped, 'more incident')} after the first"
            f" {plural(len(groups), 'group')}. Explain a shorter stretch of the log to see those."
        )
    if mask:
        groups = tuple(replace(found, incident=masking.mask(found.incident)) for found in groups)
    return ExplainResult(groups, names, ungrouped, tuple(notes), tuple(unread))


def _layouts(schema: str | Path | None) -> Schema | None:
    if schema is None:
        return None
    from lockprobe.logs.innodb.schema import read_schema

    return read_schema(Path(schema))
