"""Races the steps that can meet, for the deadlocks that no order of whole steps brings about."""

from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from time import monotonic

from lockprobe.jobs.explore.contests import Contest
from lockprobe.jobs.explore.rounds import Rehearsal, Rounds, Score
from lockprobe.jobs.explore.track import CannotMeetError, Track
from lockprobe.model.races import Race
from lockprobe.runner.script_runner import ScriptRunner
from lockprobe.runner.stepping.stepper import OutOfTimeError

_HELD_STARTS_SECONDS = 10.0
"""With the race time, how long the held starts may take."""
_LONGEST_HEAT = 1.0
"""Dead rows pile up, so the data is set up afresh this often."""
_RATE_SECONDS, _ENOUGH_HITS = 0.3, 10


@dataclass
class Standing:
    contest: Contest
    score: Score = field(default_factory=Score)
    is_tried: bool = False
    can_meet: bool = True
    may_rewind: bool = True

    @property
    def race(self) -> Race | None:
        hits = self.score.hits
        if not hits:
            return None
        best = max(hits, key=lambda hit: hit.detail)
        steps = {each.session: each.step.number for each in self.contest.entrants}
        held = sum(hit.is_held for hit in hits)
        return Race(best.incident, len(hits), self.score.rounds, held, steps, best.inner)


def race(
    runner: ScriptRunner, contests: Sequence[Contest], seconds: float, deadline: float
) -> list[Standing]:
    """Gives each pair its held starts, then shares `seconds` of free running. A hit ends it."""
    standings = [Standing(contest) for contest in contests]
    with suppress(OutOfTimeError):
        racer = _Racer(runner, deadline)
        if found := racer.held_starts(standings, seconds) or racer.free_running(standings, seconds):
            racer.heat(found, min(seconds, _RATE_SECONDS))
    return standings


@dataclass(frozen=True)
class _Racer:
    runner: ScriptRunner
    deadline: float

    def held_starts(self, standings: Sequence[Standing], seconds: float) -> Standing | None:
        until = monotonic() + seconds + _HELD_STARTS_SECONDS
        for standing in standings:
            self.heat(standing, None)
            if standing.score.hits:
                return standing
            if monotonic() > until:
                break
        return None

    def free_running(self, standings: Sequence[Standing], seconds: float) -> Standing | None:
        until = monotonic() + seconds
        while meeting := [each for each in standings if each.is_tried and each.can_meet]:
            for standing in meeting:
                self.heat(standing, min(seconds / len(meeting), _LONGEST_HEAT))
                if standing.score.hits:
                    return standing
                if monotonic() > until:
                    return None
        return None

    def heat(self, standing: Standing, seconds: float | None) -> None:
        """Free running for that long or, with None, the held starts."""
        if monotonic() >= self.deadline:
            raise OutOfTimeError
        try:
            while (score := self._score(standing, seconds)) is None:
                standing.may_rewind = False
            total = standing.score
            standing.score = replace(
                total, rounds=total.rounds + score.rounds, hits=total.hits + score.hits
            )
        except CannotMeetError:
            standing.can_meet = False
        standing.is_tried = True

    def _score(self, standing: Standing, seconds: float | None) -> Score | None:
        """None if rolling back did not bring back the start, so that the rounds prove nothing."""
        contest = standing.contest
        texts = [*replace(self.runner.script, order=contest.order[-2:], after=()).texts]
        track = Track(self.runner, contest, self.deadline, may_rewind=standing.may_rewind)
        with closing(track):
            rounds = Rounds(track, texts)
            before = rounds.rehearse() if track.rewinds or seconds is None else []
            if track.rewinds and any(each.has_failed for each in before):
                return None
            if seconds is None:
                rounds.hold(before)
            else:
                until = min(monotonic() + seconds, self.deadline)
                rounds.run_freely(before, until, _ENOUGH_HITS)
            if track.rewinds and rounds.score.rounds and _drifted(before, rounds.rehearse()):
                return None
        return rounds.score


def _drifted(before: Sequence[Rehearsal], after: Sequence[Rehearsal]) -> bool:
    """A sequence does not roll back, and a table that dead rows have swollen gets another plan."""
    return [each.course for each in before] != [each.course for each in after]
