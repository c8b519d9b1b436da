"""Finds the steps behind a serialization failure or a duplicate key, by leaving each out."""

from collections.abc import Sequence

from lockprobe.diagnosis.phrase import Phrase
from lockprobe.model.names import Isolation
from lockprobe.model.results import WideRead
from lockprobe.model.script import Turn
from lockprobe.runner.play import Detail
from lockprobe.runner.replays import Replays
from lockprobe.runner.trace import Attempt, Order

_MOST_SUSPECTS = 8


def conflicting_write(replays: Replays, failed: Attempt) -> int | None:
    """The latest write of another session without which the step succeeds."""
    writes = [each for each in _writes(replays, failed) if each.turn.session != failed.turn.session]
    suspects = (each.turn for each in reversed(writes[-_MOST_SUSPECTS:]))
    return next((each.number for each in suspects if _needs(replays, failed, each)), None)


def wide_reads(replays: Replays, failed: Attempt) -> list[WideRead]:
    """Reads of a whole table that conflict with writes which would not change their result."""
    if failed.isolation is not Isolation.SERIALIZABLE:
        return []
    engine, writes = replays.engine.server.engine, _writes(replays, failed)
    trace = replays.play(replays.trace.history[: failed.mark], Detail.TABLES)
    first: dict[tuple[str, str], Turn] = {}
    for attempt in trace.attempts.values():
        for use in filter(lambda use: use.read_whole, attempt.tables or ()):
            first.setdefault((attempt.turn.session, use.table), attempt.turn)
    suspects = [
        (turn, table)
        for (session, table), turn in first.items()
        if any(
            each.turn.session != session and table.lower() in Phrase(each.sql, engine).names
            for each in (*writes, failed)
        )
    ]
    return [
        WideRead(turn.number, table)
        for turn, table in suspects[-_MOST_SUSPECTS:]
        if turn is not failed.turn and _needs(replays, failed, turn)
        if _ignores_the_others(replays, turn)
    ]


def _writes(replays: Replays, failed: Attempt) -> Sequence[Attempt]:
    return [
        each
        for each in replays.trace.attempts.values()
        if each.mark <= (failed.landed_mark or 0) and each.reply and each.reply.affected
    ]


def _ignores_the_others(replays: Replays, read: Turn) -> bool:
    """Whether it gives the same once each of the other sessions has run and committed."""
    turns = [attempt.turn for attempt in replays.trace.attempts.values()]
    order: Order = []
    for session in dict.fromkeys(turn.session for turn in turns if turn.session != read.session):
        order += (turn for turn in turns if turn.session == session)
        order.append(replays.extra(read, "COMMIT", session))
    order += (turn for turn in turns if turn.session == read.session and turn.number <= read.number)
    again = replays.play(order).attempts.get(read.number)
    return again is not None and again.reply == replays.trace.attempts[read.number].reply


def _needs(replays: Replays, failed: Attempt, turn: Turn) -> bool:
    lead_up = replays.trace.history[: failed.landed_mark]
    trace = replays.play([item for item in lead_up if item is not turn])
    again = trace.attempts.get(failed.turn.number)
    return bool(again and again.reply and not again.reply.error)
