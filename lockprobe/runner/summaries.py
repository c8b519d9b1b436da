"""Gives each step of a scenario one result, where a program's step is many statements."""

from collections.abc import Sequence
from dataclasses import replace

from lockprobe.model.names import EngineName, Outcome
from lockprobe.model.programs import ProgramResult
from lockprobe.model.results import StepResult, WaitEnd
from lockprobe.model.scenario import Pause
from lockprobe.model.script import BoundStep, ProgramStep, Script
from lockprobe.sql.drivers import runs_text
from lockprobe.sql.shorten import shorten

_WORST_FIRST = (
    Outcome.UNKNOWN,
    Outcome.DEADLOCK,
    Outcome.SERIALIZATION,
    Outcome.LOCK_TIMEOUT,
    Outcome.STATEMENT_TIMEOUT,
    Outcome.ERROR,
    Outcome.DUPLICATE_KEY,
    Outcome.FOREIGN_KEY,
    Outcome.NOT_RUN,
    Outcome.BLOCKED,
    Outcome.ABORTED,
    Outcome.OK,
)
_MOST_SHOWN = 5
_NEVER_RELEASED = "An earlier statement was never released."
_DOES_NOT_COUNT = " Connection set-up, pings and catalogue reads do not count."


def summarize(
    script: Script,
    statements: Sequence[StepResult],
    programs: Sequence[ProgramResult],
    engine: EngineName,
) -> tuple[StepResult, ...]:
    ends = {each.session: each for each in programs}
    summaries = []
    for step in (each for each in script.order if not isinstance(each, Pause)):
        own = [each for each in statements if each.scenario_step == step.number]
        if isinstance(step, BoundStep):
            summaries += own or [_unsent(step, Outcome.NOT_RUN, _NEVER_RELEASED)]
        else:
            summaries.append(_summary(step, own, ends[step.session], engine))
    return tuple(summaries)


def _summary(
    step: ProgramStep, own: list[StepResult], end: ProgramResult, engine: EngineName
) -> StepResult:
    alike = [each for each in own if step.until and runs_text(each.sql, step.until, engine)]
    sought = [each for each in alike if not each.is_housekeeping]
    # A driver may probe for what the server lacks, and expects that to fail.
    counted = [each for each in own if each.waits or not each.is_housekeeping]
    stuck = [each for each in own if any(wait.end is WaitEnd.NEVER for wait in each.waits)]
    is_skipped = not (own or step.is_implied or end.limit) and end.exit_code is None
    if is_skipped or (step.until and not (sought or stuck)):
        why = _why_not_reached(step, end) + _DOES_NOT_COUNT * bool(alike)
        if sent := list(dict.fromkeys(shorten(each.sql, 70) for each in counted))[:_MOST_SHOWN]:
            why += f" It sent: {'; '.join(sent)}"
        counted.append(_unsent(step, Outcome.NOT_RUN, why))
    candidates = [*stuck, *sought, *counted, _unsent(step, Outcome.OK)]
    worst = min(candidates, key=lambda each: _WORST_FIRST.index(each.outcome))
    last = sought[0] if sought else _unsent(step, Outcome.OK)
    return replace(
        worst,
        name=step.name,
        blocked=any(each.blocked for each in own),
        waits=tuple(wait for each in own for wait in each.waits),
        columns=last.columns,
        rows=last.rows,
        affected=last.affected,
    )


def _why_not_reached(step: ProgramStep, end: ProgramResult) -> str:
    if end.exit_code is None and not end.limit:
        return _NEVER_RELEASED
    how = f"was ended by its {end.limit}" if end.limit else f"exited with {end.exit_code}"
    return f"{step.session} {how} before it sent a statement that has '{step.until}'."


def _unsent(
    step: BoundStep | ProgramStep, outcome: Outcome, reason: str | None = None
) -> StepResult:
    sql = step.text if isinstance(step, BoundStep) else ""
    return StepResult(
        0,
        step.session,
        sql,
        step.where,
        outcome,
        step.name,
        reason=reason,
        scenario_step=step.number,
    )
