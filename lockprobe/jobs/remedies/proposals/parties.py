"""What each session of a deadlock holds and wants, and in which statements."""

from dataclasses import dataclass

from lockprobe.jobs.remedies.problems import Occurrence
from lockprobe.jobs.remedies.sources import Sources
from lockprobe.jobs.remedies.written import Written
from lockprobe.model.locks import Lock


@dataclass(frozen=True)
class Contender:
    """A session of a cycle."""

    taker: Written
    held: Lock
    waiter: Written
    wanted: Lock

    @property
    def session(self) -> str:
        return self.taker.session

    @property
    def upgrades(self) -> bool:
        """It holds a share of what it now wants for itself."""
        read = self.taker.statement
        shares = read.is_plain_read or any(
            each.strength.has("SHARE") for each in read.locking_clauses
        )
        return self.held.same_as(self.wanted) or (shares and self.held.table == self.wanted.table)


def parties_of(sources: Sources, case: Occurrence) -> list[Contender]:
    """Empty unless the whole cycle is known."""
    parties = []
    for link in case.links if case.problem.is_deadlock else ():
        session = case.steps[link.step].session
        awaited = next((each.wait for each in case.links if each.wait.blocker == session), None)
        waiters = sources.work_of([link.step]) or sources.of_step(link.step)
        if not (awaited and waiters):
            return []
        takers = sources.work_of([awaited.blocker_step]) or waiters
        if awaited.lock.queued:
            # It has only asked for that lock, so any earlier statement may have taken a share.
            earlier = (each.number for each in sources.transaction(waiters[-1]))
            takers = sources.work_of(earlier) or takers
        parties.append(Contender(takers[0], awaited.lock, waiters[-1], link.wait.lock))
    return sorted({each.session: each for each in parties}.values(), key=lambda each: each.session)
