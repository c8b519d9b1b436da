"""Asks the server which tables each step locks, rather than trust a reading of its text."""

from collections.abc import Mapping

from lockprobe.engines.protocol import TableUse
from lockprobe.jobs.explore.footprints import Footprint
from lockprobe.model.script import BoundStep
from lockprobe.runner.causes.replays import extra_step
from lockprobe.runner.script_runner import ScriptRunner
from lockprobe.runner.stepping.recorder import Detail
from lockprobe.sql.statement import split


def confirmed(
    runner: ScriptRunner, footprints: Mapping[BoundStep, Footprint]
) -> dict[BoundStep, Footprint]:
    """Those that cover all that the server locks. EXPLAIN locks what its statement would."""
    dialect, engine = runner.engine.dialect, runner.engine.server.engine
    order: list[BoundStep] = []
    asked: dict[BoundStep, BoundStep] = {}
    for step in footprints:
        for statement in split(step.with_stand_in("NULL"), engine):
            if statement.is_dml:
                question = extra_step(step, f"BEGIN; {dialect.explain(statement.sql)}")
                order += (question, extra_step(step, "ROLLBACK"))
                asked[question] = step
    trace = runner.play(order, Detail.TABLES)
    doubted = {
        step
        for question, step in asked.items()
        if not (execution := trace.get(question))
        or execution.error_kind
        or not _covers(footprints[step], execution.tables)
    }
    return {step: each for step, each in footprints.items() if step not in doubted}


def _covers(footprint: Footprint, uses: list[TableUse] | None) -> bool:
    return uses is not None and all(
        use.table.upper() in footprint.writes | (set() if use.writes else footprint.reads)
        for use in uses
    )
