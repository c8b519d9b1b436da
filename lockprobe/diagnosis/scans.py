"""Flags the locking statements that read a whole table."""

from collections.abc import Iterator, Sequence

from lockprobe.diagnosis.wording import listing, step_name
from lockprobe.model.names import SNAPSHOT_LEVELS, EngineName, Isolation
from lockprobe.model.results import StepResult
from lockprobe.sql.statement import split


def full_scan_notes(steps: Sequence[StepResult], engine: EngineName) -> Iterator[str]:
    for step in steps:
        tables = [scan.table for scan in step.plan if scan.full]
        if tables and (effect := _effect(step.sql, step.isolation, engine)):
            yield f"{step_name(step, engine)} is a full scan of {listing(tables)}, so {effect}."


def _effect(sql: str, level: Isolation | None, engine: EngineName) -> str | None:
    if not engine.traits.locks_scans:
        # Below SERIALIZABLE, only the rows that match count, however they are found.
        serializable = level is Isolation.SERIALIZABLE
        return "any concurrent write there conflicts with it" if serializable else None
    if not any(
        each.verb in ("UPDATE", "DELETE") or each.locking_clauses for each in split(sql, engine)
    ):
        return None
    if level in SNAPSHOT_LEVELS:
        return "it locks every row and gap that it passes"
    return "it can wait for a row that does not even match"
