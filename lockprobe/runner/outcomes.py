"""Turns a trace into each step's result."""

from collections.abc import Mapping
from dataclasses import replace

from lockprobe.engines.protocol import Reply
from lockprobe.model.names import LockKind, Outcome
from lockprobe.model.results import Link, Scan, StepError, StepResult, Wait, WideRead
from lockprobe.model.script import BoundStep, Guards, Script, SessionSettings, StepId
from lockprobe.runner.stepping.standing import standing_cycles
from lockprobe.runner.stepping.trace import Execution, ObservedWait, Trace

_RAISE_IT = "If it needs longer, raise --guard."


def step_results(
    script: Script, trace: Trace, guards: Guards, plans: Mapping[StepId, tuple[Scan, ...]]
) -> tuple[StepResult, ...]:
    places = {id: place for place, id in enumerate(trace.executions, 1)}
    standing = standing_cycles(trace)
    results = []
    for step in script.steps:
        execution = trace.get(step)
        if execution is None:
            results.append(_not_run(step, trace))
            continue
        reply = execution.reply or Reply()
        waits = [each for each in execution.waits if each.certain]
        error = _error(execution, reply)
        guard = _fired_guard(execution, error, trace, script.sessions[step.session], guards)
        # Whom NOWAIT would have waited for is known from a replay.
        waited = [each for each in waits if each.history is trace.history or not _is_nowait(error)]
        cycle = execution.cycle or standing.get(step.id, [])
        results.append(
            StepResult(
                number=step.number,
                session=step.session,
                sql=execution.sql,
                where=step.where,
                name=step.name,
                outcome=Outcome.UNKNOWN if guard else _outcome(execution, reply),
                blocked=bool(waited),
                waits=tuple(map(_wait, waits)),
                error=error,
                cycle=tuple(Link(each.waiter.number, _wait(each)) for each in cycle),
                undetected=bool(cycle and not execution.cycle),
                reason=" ".join(filter(None, (guard, execution.unexplained))) or None,
                conflicting_step=_number(execution.conflicting_step),
                columns=reply.columns,
                rows=reply.rows,
                affected=reply.affected,
                plan=plans.get(step.id, ()),
                sent=places[step.id],
                isolation=execution.isolation,
                wide_reads=tuple(
                    WideRead(read.number, table) for read, table in execution.wide_reads
                ),
                rows_left_out=reply.rows_left_out,
                source=step.source,
                scenario_step=execution.scenario_step if trace.has_programs else None,
                is_housekeeping=step.is_housekeeping,
            )
        )
    return tuple(results)


def after_results(script: Script, trace: Trace, guards: Guards) -> tuple[StepResult, ...]:
    return step_results(
        script.afterwards, trace.after or Trace(timed_out=trace.timed_out), guards, {}
    )


def _is_nowait(error: StepError | None) -> bool:
    return bool(error and error.budget and error.budget.seconds == 0)


def _error(execution: Execution, reply: Reply) -> StepError | None:
    on_metadata = execution.unexplained or any(
        each.lock.kind is LockKind.METADATA for each in execution.waits[-1:]
    )
    if not (reply.error and reply.error.budget):
        return reply.error
    budget = (on_metadata and reply.metadata_budget) or reply.error.budget
    # It ended before the session's limit, so the limit was one of the statement's own.
    if budget.seconds and execution.seconds < budget.seconds * 0.9:
        budget = replace(budget, seconds=None)
    return replace(reply.error, budget=budget)


def _fired_guard(
    execution: Execution,
    error: StepError | None,
    trace: Trace,
    pins: SessionSettings,
    guards: Guards,
) -> str | None:
    """Says which of lockprobe's own limits ended the step, if one did."""
    if execution.reply is None and trace.timed_out:
        return f"lockprobe's own {guards.cell} s guard on the cell cancelled it. {_RAISE_IT}"
    if not (error and error.budget):
        return None
    if error.kind is Outcome.LOCK_TIMEOUT:
        pinned, guard, what = pins.lock_timeout, guards.lock, "a lock wait"
    else:
        pinned, guard, what = pins.statement_timeout, guards.statement, "a statement"
    # A timeout that a function sets for itself gives the same error as the guard, but sooner.
    lasted = execution.seconds >= guard * 0.99
    if lasted and not pinned and error.budget.seconds in (None, guard):
        return f"lockprobe's own {guard} s guard on {what} ended it. {_RAISE_IT}"
    return None


def _outcome(execution: Execution, reply: Reply) -> Outcome:
    if reply.error:
        return reply.error.kind
    if execution.unexplained:
        return Outcome.UNKNOWN
    return Outcome.BLOCKED if execution.waits else Outcome.OK


def _not_run(step: BoundStep, trace: Trace) -> StepResult:
    why = (
        "The cell ran out of time first."
        if trace.timed_out
        else "An earlier step was never released."
    )
    return StepResult(
        step.number, step.session, step.text, step.where, Outcome.NOT_RUN, step.name, reason=why
    )


def _number(step: BoundStep | None) -> int | None:
    return step.number if step else None


def _wait(wait: ObservedWait) -> Wait:
    places = reversed(range(wait.mark))
    since = next(
        item.number for place in places if isinstance(item := wait.history[place], BoundStep)
    )
    return Wait(
        blocker=wait.blocker,
        lock=wait.lock,
        blocker_step=_number(wait.taker),
        since_step=since,
        last_step=_number(wait.last_step) or since,
        end=wait.end,
        released_by=_number(wait.released_by),
        end_step=_number(wait.end_step),
        prepared=wait.prepared,
        taken_in=wait.taken_in,
        wanted_in=wait.wanted_in,
    )
