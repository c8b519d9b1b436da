"""Finds the steps behind a serialization failure or a duplicate key, by leaving each out."""

from collections.abc import Sequence

from lockprobe.model.names import Isolation
from lockprobe.model.script import BoundStep
from lockprobe.runner.causes.replays import Replays, extra_step
from lockprobe.runner.stepping.recorder import Detail
from lockprobe.runner.stepping.trace import Execution, Order
from lockprobe.sql.statement import Statement

_MOST_SUSPECTS = 8


def conflicting_write(replays: Replays, failed: Execution) -> BoundStep | None:
    """The latest write of another session without which the step succeeds."""
    writes = [each for each in _writes(replays, failed) if each.step.session != failed.step.session]
    suspects = (each.step for each in reversed(writes[-_MOST_SUSPECTS:]))
    return next((each for each in suspects if _needs(replays, failed, each)), None)


def wide_reads(replays: Replays, failed: Execution) -> list[tuple[BoundStep, str]]:
    """Reads of a whole table that conflict with writes which would not change their result."""
    if failed.isolation is not Isolation.SERIALIZABLE:
        return []
    engine, writes = replays.engine.server.engine, _writes(replays, failed)
    trace = replays.play(replays.trace.history[: failed.mark], Detail.TABLES)
    first: dict[tuple[str, str], BoundStep] = {}
    for execution in trace:
        for use in filter(lambda use: use.read_whole, execution.tables or ()):
            first.setdefault((execution.step.session, use.table), execution.step)
    suspects = [
        (step, table)
        for (session, table), step in first.items()
        if any(
            each.step.session != session and table.lower() in Statement(each.sql, engine).names
            for each in (*writes, failed)
        )
    ]
    return [
        (step, table)
        for step, table in suspects[-_MOST_SUSPECTS:]
        if step is not failed.step and _needs(replays, failed, step)
        if _ignores_the_others(replays, step)
    ]


def _writes(replays: Replays, failed: Execution) -> Sequence[Execution]:
    return [
        each
        for each in replays.trace
        if each.mark <= (failed.landed_mark or 0) and each.reply and each.reply.affected
    ]


def _ignores_the_others(replays: Replays, read: BoundStep) -> bool:
    """Whether it gives the same once each of the other sessions has run and committed."""
    steps = [execution.step for execution in replays.trace]
    order: Order = []
    for session in dict.fromkeys(step.session for step in steps if step.session != read.session):
        order += (step for step in steps if step.session == session)
        order.append(extra_step(read, "COMMIT", session))
    order += (
        step for step in steps if step.session == read.session and step.ordinal <= read.ordinal
    )
    again = replays.play(order).get(read)
    return again is not None and again.reply == replays.trace[read].reply


def _needs(replays: Replays, failed: Execution, step: BoundStep) -> bool:
    lead_up = replays.trace.history[: failed.landed_mark]
    trace = replays.play([item for item in lead_up if item is not step])
    again = trace.get(failed.step)
    return bool(again and again.reply and not again.reply.error)
