"""Names the blockers that the server did not: those of waits too brief or too alike to tell."""

from lockprobe.model.locks import Lock
from lockprobe.model.names import LockKind, Outcome
from lockprobe.model.results import WaitEnd
from lockprobe.runner.causes.replays import Replays, shows
from lockprobe.runner.stepping.trace import Execution, ObservedWait
from lockprobe.sql.statement import Statement

_SHORTEST_TIMEOUT, SURE_TO_BE_SEEN = 0.001, 0.5
_SERVER_LAYER = (LockKind.METADATA, LockKind.ADVISORY)


def name_blockers(replays: Replays) -> None:
    """This can bear on an outcome or an expectation, so it is done for every cell."""
    may_hide_waits = replays.engine.dialect.may_give_up_quietly(replays.script)
    for execution in replays.trace:
        if execution.error_kind is Outcome.DEADLOCK:
            if not execution.waits and not execution.unexplained:
                execution.waits = _failed(
                    replays.probe(execution, alone=True).waits or _closing_wait(replays, execution)
                )
                execution.cycle = _cycle_through(execution)
        elif not (execution.unexplained or any(each.settled for each in execution.waits)) and (
            _gave_up_unseen(execution) or (may_hide_waits and _had_time_to_wait(execution))
        ):
            _find_brief_wait(replays, execution)
        _drop_the_innocent(replays, execution)


def _gave_up_unseen(execution: Execution) -> bool:
    if execution.error_kind is Outcome.STATEMENT_TIMEOUT and not execution.waits:
        # With no limit, a statement that is merely slow would run to its end.
        return execution.seconds < SURE_TO_BE_SEEN
    return execution.gave_up and not execution.cycle


def _had_time_to_wait(execution: Execution) -> bool:
    return execution.seconds >= _SHORTEST_TIMEOUT and not execution.waits


def _find_brief_wait(replays: Replays, execution: Execution) -> None:
    """Even one that was glimpsed, since the replays that explain it need it to last."""
    again = replays.probe(execution, alone=False)
    execution.waits = _failed(again.waits) or execution.waits
    execution.unexplained = again.unexplained
    if execution.gave_up and not (execution.waits or execution.error_kind or execution.unexplained):
        execution.unexplained = "It gave up on a lock whose holder is not known."


def _failed(waits: list[ObservedWait]) -> list[ObservedWait]:
    for wait in waits:
        wait.end = WaitEnd.FAILED
    return waits


def _closing_wait(replays: Replays, victim: Execution) -> list[ObservedWait]:
    """A deadlock needs a cycle. If one session alone was waiting for the victim, it is the blocker.

    The victim did not wait without that session's statement, so it was queued behind its request.
    """
    # A second deadlock at the same moment may have replaced the report of a row deadlock.
    rivals = (each for each in replays.trace if each is not victim and each.cycle)
    if any(each.landed_mark == victim.landed_mark for each in rivals):
        return []
    # The server finds no cycle that mixes row and metadata locks, and a read or write that is only
    # in a queue stops no other read or write.
    is_plain = Statement(victim.sql, replays.engine.server.engine).is_dml
    candidates = [
        each
        for each in victim.waited_on_by
        if each.lock.kind in _SERVER_LAYER and not (is_plain and each.lock.queued)
    ]
    if len(candidates) != 1:
        return []
    blocker = candidates[0].waiter.session
    lock = Lock(LockKind.METADATA, queued=True)
    return [ObservedWait(victim.step, blocker, lock, replays.trace.history, victim.mark)]


def _cycle_through(victim: Execution) -> list[ObservedWait]:
    towards_victim = {each.waiter.session: each for each in victim.waited_on_by}
    cycle = [each for each in victim.waits if each.blocker in towards_victim][:1]
    while cycle and cycle[-1].blocker in towards_victim:
        cycle.append(towards_victim[cycle[-1].blocker])
    return cycle


def _drop_the_innocent(replays: Replays, execution: Execution) -> None:
    suspects = [each for each in execution.waits if not each.certain]
    for suspect in suspects:
        suspect.certain = bool(shows(replays.isolating(suspect), suspect))
    execution.waits = [each for each in execution.waits if each.certain]
    if unsolved := [each for each in suspects if not _has_culprit(each, execution.waits)]:
        names = ", ".join(dict.fromkeys(each.blocker for each in unsolved))
        execution.unexplained = (
            f"It waited for one of {names}; neither the server nor a replay shows which."
        )


def _has_culprit(suspect: ObservedWait, proven: list[ObservedWait]) -> bool:
    return any(
        each.blocker in (suspect.blocker, *suspect.rivals) and each.lock.same_as(suspect.lock)
        for each in proven
    )
