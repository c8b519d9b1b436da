"""Asks the server which tables each step locks, rather than trust a reading of its text."""

from collections.abc import Mapping
from itertools import count

from lockprobe.engines.protocol import TableUse
from lockprobe.jobs.explore.footprints import Footprint
from lockprobe.model.script import BoundStep
from lockprobe.runner.script_runner import ScriptRunner
from lockprobe.runner.stepping.play import Detail
from lockprobe.sql.statement import split


def confirmed(
    runner: ScriptRunner, footprints: Mapping[BoundStep, Footprint]
) -> dict[BoundStep, Footprint]:
    """Those that cover all that the server locks. EXPLAIN locks what its statement would."""
    dialect, engine = runner.engine.dialect, runner.engine.server.engine
    numbers = count(1)
    order: list[BoundStep] = []
    asked: dict[int, BoundStep] = {}
    for step in footprints:
        for statement in split(step.with_stand_in("NULL"), engine):
            if statement.is_dml:
                question = f"BEGIN; {dialect.explain(statement.sql)}"
                order += (
                    BoundStep(next(numbers), step.session, (sql,), step.where)
                    for sql in (question, "ROLLBACK")
                )
                asked[order[-2].number] = step
    trace = runner.play(order, detail=Detail.TABLES)
    doubted = {
        step
        for number, step in asked.items()
        if not (execution := trace.executions.get(number))
        or execution.error_kind
        or not _covers(footprints[step], execution.tables)
    }
    return {step: each for step, each in footprints.items() if step not in doubted}


def _covers(footprint: Footprint, uses: list[TableUse] | None) -> bool:
    return uses is not None and all(
        use.table.upper() in footprint.writes | (set() if use.writes else footprint.reads)
        for use in uses
    )
