"""Names the blockers that the server did not: those of waits too brief or too alike to tell."""

from lockprobe.model.locks import Lock
from lockprobe.model.names import LockKind, Outcome
from lockprobe.model.results import WaitEnd
from lockprobe.runner.replays import Replays, shows
from lockprobe.runner.trace import Attempt, Sighting
from lockprobe.scenario.sql import READS_AND_WRITES, verb

_SHORTEST_TIMEOUT, _SURE_TO_BE_SEEN = 0.001, 0.5
_SERVER_LAYER = (LockKind.METADATA, LockKind.ADVISORY)


def name_blockers(replays: Replays) -> None:
    """This can bear on an outcome or an expectation, so it is done for every cell."""
    may_hide_waits = replays.engine.dialect.may_give_up_quietly(replays.script)
    for attempt in replays.trace.attempts.values():
        if attempt.error_kind is Outcome.DEADLOCK:
            if not attempt.sightings and not attempt.unexplained:
                attempt.sightings = _failed(
                    replays.probe(attempt, alone=True).sightings or _closing_wait(replays, attempt)
                )
                attempt.cycle = _cycle_through(attempt)
        elif not (attempt.unexplained or any(each.settled for each in attempt.sightings)) and (
            _gave_up_unseen(attempt) or (may_hide_waits and _had_time_to_wait(attempt))
        ):
            _find_brief_wait(replays, attempt)
        _drop_the_innocent(replays, attempt)


def _gave_up_unseen(attempt: Attempt) -> bool:
    if attempt.error_kind is Outcome.STATEMENT_TIMEOUT and not attempt.sightings:
        # With no limit, a statement that is merely slow would run to its end.
        return attempt.seconds < _SURE_TO_BE_SEEN
    return attempt.gave_up and not attempt.cycle


def _had_time_to_wait(attempt: Attempt) -> bool:
    return attempt.seconds >= _SHORTEST_TIMEOUT and not attempt.sightings


def _find_brief_wait(replays: Replays, attempt: Attempt) -> None:
    """Even one that was glimpsed, since the replays that explain it need it to last."""
    again = replays.probe(attempt, alone=False)
    attempt.sightings = _failed(again.sightings) or attempt.sightings
    attempt.unexplained = again.unexplained
    if attempt.gave_up and not (attempt.sightings or attempt.error_kind or attempt.unexplained):
        attempt.unexplained = "It gave up on a lock whose holder is not known."


def _failed(sightings: list[Sighting]) -> list[Sighting]:
    for sighting in sightings:
        sighting.end = WaitEnd.FAILED
    return sightings


def _closing_wait(replays: Replays, victim: Attempt) -> list[Sighting]:
    """A deadlock needs a cycle. If one session alone was waiting for the victim, it is the blocker.

    The victim did not wait without that session's statement, so it was queued behind its request.
    """
    # A second deadlock at the same moment may have replaced the report of a row deadlock.
    rivals = (each for each in replays.trace.attempts.values() if each is not victim and each.cycle)
    if any(each.landed_mark == victim.landed_mark for each in rivals):
        return []
    # The server finds no cycle that mixes row and metadata locks, and a read or write that is only
    # in a queue stops no other read or write.
    is_plain = verb(victim.sql, replays.engine.server.engine) in READS_AND_WRITES
    candidates = [
        each
        for each in victim.waited_on_by
        if each.lock.kind in _SERVER_LAYER and not (is_plain and each.lock.queued)
    ]
    if len(candidates) != 1:
        return []
    blocker = candidates[0].waiter.session
    lock = Lock(LockKind.METADATA, queued=True)
    return [Sighting(victim.turn, blocker, lock, replays.trace.history, victim.mark)]


def _cycle_through(victim: Attempt) -> list[Sighting]:
    towards_victim = {each.waiter.session: each for each in victim.waited_on_by}
    cycle = [each for each in victim.sightings if each.blocker in towards_victim][:1]
    while cycle and cycle[-1].blocker in towards_victim:
        cycle.append(towards_victim[cycle[-1].blocker])
    return cycle


def _drop_the_innocent(replays: Replays, attempt: Attempt) -> None:
    suspects = [each for each in attempt.sightings if not each.certain]
    for suspect in suspects:
        suspect.certain = bool(shows(replays.isolating(suspect), suspect))
    attempt.sightings = [each for each in attempt.sightings if each.certain]
    if unsolved := [each for each in suspects if not _has_culprit(each, attempt.sightings)]:
        names = ", ".join(dict.fromkeys(each.blocker for each in unsolved))
        attempt.unexplained = (
            f"It waited for one of {names}; neither the server nor a replay shows which."
        )


def _has_culprit(suspect: Sighting, proven: list[Sighting]) -> bool:
    return any(
        each.blocker in (suspect.blocker, *suspect.rivals) and each.lock.same_as(suspect.lock)
        for each in proven
    )
