"""Turns a trace into each step's result."""

from collections.abc import Mapping
from dataclasses import replace

from lockprobe.engines.protocol import Reply
from lockprobe.model.names import LockKind, Outcome
from lockprobe.model.results import Link, Scan, StepError, StepResult, Wait
from lockprobe.model.script import Guards, Script, SessionSettings, Turn
from lockprobe.runner.standing import standing_cycles
from lockprobe.runner.trace import Attempt, Sighting, Trace

_RAISE_IT = "If it needs longer, raise --guard."


def step_results(
    script: Script, trace: Trace, guards: Guards, plans: Mapping[int, tuple[Scan, ...]]
) -> tuple[StepResult, ...]:
    places = {number: place for place, number in enumerate(trace.attempts, 1)}
    standing = standing_cycles(trace)
    results = []
    for turn in script.turns:
        attempt = trace.attempts.get(turn.number)
        if attempt is None:
            results.append(_not_run(turn, trace))
            continue
        reply = attempt.reply or Reply()
        sightings = [each for each in attempt.sightings if each.certain]
        error = _error(attempt, reply)
        guard = _fired_guard(attempt, error, trace, script.sessions[turn.session], guards)
        # Whom NOWAIT would have waited for is known from a replay.
        waited = [
            each for each in sightings if each.history is trace.history or not _is_nowait(error)
        ]
        cycle = attempt.cycle or standing.get(turn.number, [])
        results.append(
            StepResult(
                number=turn.number,
                session=turn.session,
                sql=attempt.sql,
                where=turn.where,
                name=turn.name,
                outcome=Outcome.UNKNOWN if guard else _outcome(attempt, reply),
                blocked=bool(waited),
                waits=tuple(map(_wait, sightings)),
                error=error,
                cycle=tuple(Link(each.waiter.number, _wait(each)) for each in cycle),
                undetected=bool(cycle and not attempt.cycle),
                reason=" ".join(filter(None, (guard, attempt.unexplained))) or None,
                conflicting_step=attempt.conflicting_step,
                columns=reply.columns,
                rows=reply.rows,
                affected=reply.affected,
                plan=plans.get(turn.number, ()),
                sent=places[turn.number],
                isolation=attempt.isolation,
                wide_reads=tuple(attempt.wide_reads),
                rows_left_out=reply.rows_left_out,
            )
        )
    return tuple(results)


def _is_nowait(error: StepError | None) -> bool:
    return bool(error and error.budget and error.budget.seconds == 0)


def _error(attempt: Attempt, reply: Reply) -> StepError | None:
    on_metadata = attempt.unexplained or any(
        each.lock.kind is LockKind.METADATA for each in attempt.sightings[-1:]
    )
    if not (reply.error and reply.error.budget):
        return reply.error
    budget = (on_metadata and reply.metadata_budget) or reply.error.budget
    # It ended before the session's limit, so the limit was one of the statement's own.
    if budget.seconds and attempt.seconds < budget.seconds * 0.9:
        budget = replace(budget, seconds=None)
    return replace(reply.error, budget=budget)


def _fired_guard(
    attempt: Attempt, error: StepError | None, trace: Trace, pins: SessionSettings, guards: Guards
) -> str | None:
    """Says which of lockprobe's own limits ended the step, if one did."""
    if attempt.reply is None and trace.timed_out:
        return f"lockprobe's own {guards.cell} s guard on the cell cancelled it. {_RAISE_IT}"
    if not (error and error.budget):
        return None
    if error.kind is Outcome.LOCK_TIMEOUT:
        pinned, guard, what = pins.lock_timeout, guards.lock, "a lock wait"
    else:
        pinned, guard, what = pins.statement_timeout, guards.statement, "a statement"
    # A timeout that a function sets for itself gives the same error as the guard, but sooner.
    lasted = attempt.seconds >= guard * 0.99
    if lasted and not pinned and error.budget.seconds in (None, guard):
        return f"lockprobe's own {guard} s guard on {what} ended it. {_RAISE_IT}"
    return None


def _outcome(attempt: Attempt, reply: Reply) -> Outcome:
    if reply.error:
        return reply.error.kind
    if attempt.unexplained:
        return Outcome.UNKNOWN
    return Outcome.BLOCKED if attempt.sightings else Outcome.OK


def _not_run(turn: Turn, trace: Trace) -> StepResult:
    why = (
        "The cell ran out of time first."
        if trace.timed_out
        else "An earlier step was never released."
    )
    return StepResult(
        turn.number, turn.session, turn.text, turn.where, Outcome.NOT_RUN, turn.name, reason=why
    )


def _wait(sighting: Sighting) -> Wait:
    places = reversed(range(sighting.mark))
    since = next(
        item.number for place in places if isinstance(item := sighting.history[place], Turn)
    )
    return Wait(
        blocker=sighting.blocker,
        lock=sighting.lock,
        blocker_step=sighting.blocker_step,
        since_step=since,
        last_step=sighting.last_step or since,
        end=sighting.end,
        released_by=sighting.released_by,
        end_step=sighting.end_step,
        prepared=sighting.prepared,
        taken_in=sighting.taken_in,
        wanted_in=sighting.wanted_in,
    )
