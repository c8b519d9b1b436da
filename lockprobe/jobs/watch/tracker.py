"""Tells from successive looks which waits have begun and which have ended."""

import secrets
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace

from lockprobe.engines.monitor import Look
from lockprobe.jobs.watch.graph import WaitGraph
from lockprobe.jobs.watch.incidents import incident_of
from lockprobe.model.incidents import Incident
from lockprobe.model.names import EngineName

# In a queue that never stands still, no two looks may ever agree on the whole chain.
_MOST_LOOKS_UNREPORTED = 4


@dataclass
class _TrackedWait:
    began: float
    """On the monotonic clock. No earlier than the truth."""
    last_seen: float
    unconfirmed: Incident | None = None
    """Until it has been reported: what can be said of it from the latest look that showed it."""
    looks: int = 0
    incident: Incident | None = None
    """None until it has been reported."""
    roots: frozenset[Hashable] = frozenset()

    def record(self, ending: str | None = None) -> Incident:
        assert self.incident
        waiter, *others = self.incident.transactions
        waiter = replace(waiter, waited=round(self.last_seen - self.began, 3))
        return replace(self.incident, transactions=(waiter, *others), ending=ending)


class Tracker:
    """A blocker is named when two looks in a row show it, and a wait ends when two do not show it.

    Every wait that a look has shown is reported: with candidates, if it was never confirmed.
    """

    def __init__(self) -> None:
        self._graph = WaitGraph({}, {})
        self._waits: dict[Hashable, _TrackedWait] = {}
        self.is_in_doubt = False
        """The last look showed a change that the next has yet to bear out."""

    def advance(
        self, look: Look, engine: EngineName, *, started: float, ended: float, time: str
    ) -> list[Incident]:
        before, self._graph = self._graph, WaitGraph.of(look)
        present = self._graph.identities()
        for identity, waiter in present.items():
            waited = self._graph.activities[waiter].participant.waited or 0
            if identity not in self._waits:
                looks = self._take_over(before, waiter)
                self._waits[identity] = _TrackedWait(ended - waited, started, looks=looks)
            wait = self._waits[identity]
            wait.last_seen = max(started, wait.began + waited)
            wait.looks += 1
        news = [] if look.incomplete else list(self._end({*present, *before.identities()}))
        sure, waiters = before.borne_out_by(self._graph)
        for waiter in waiters:
            incident = replace(incident_of(sure, waiter, engine), time=time)
            news += _report(self._waits[sure.identity(waiter)], incident, sure.roots(waiter))
        for identity, waiter in present.items():
            if not (wait := self._waits[identity]).incident:
                graph = self._graph.unconfirmed(waiter)
                wait.unconfirmed = replace(incident_of(graph, waiter, engine), time=time)
                news += _report_unconfirmed(wait) if wait.looks >= _MOST_LOOKS_UNREPORTED else ()
        self.is_in_doubt = any(
            identity not in present
            or not wait.incident
            or self._graph.roots(present[identity]) - wait.roots
            for identity, wait in self._waits.items()
        )
        return news

    def unreported(self) -> list[Incident]:
        """Reports the waits that are held back for a second look, when that may never come."""
        return [each for wait in self._waits.values() for each in _report_unconfirmed(wait)]

    def finish(self, ending: str) -> list[Incident]:
        """Closes every wait, with this ending for those that the last look showed."""
        news = [*self._end(set(self._graph.identities())), *self.unreported()]
        news += (wait.record(ending) for wait in self._waits.values())
        self._graph, self._waits, self.is_in_doubt = WaitGraph({}, {}), {}, False
        return news

    def _take_over(self, before: WaitGraph, waiter: int) -> int:
        """Forgets this same wait as a look saw it while it was beginning. Returns its looks.

        That look read what the connection was doing before the server had it down as waiting.
        """
        if waiter not in before.edges or self._waits[before.identity(waiter)].incident:
            return 0
        then, now = (graph.activities[waiter].participant for graph in (before, self._graph))
        if waiter in before.moved_on or (then.waited is None and then.sql == now.sql):
            return self._waits.pop(before.identity(waiter)).looks
        return 0

    def _end(self, lasting: set[Hashable]) -> Iterator[Incident]:
        for identity in [each for each in self._waits if each not in lasting]:
            wait = self._waits.pop(identity)
            yield from _report_unconfirmed(wait)
            # No view says whether it got its lock, timed out or was cancelled.
            yield wait.record("ended")


def _report_unconfirmed(wait: _TrackedWait) -> Iterator[Incident]:
    if wait.unconfirmed:
        yield from _report(wait, wait.unconfirmed, frozenset())


def _report(
    wait: _TrackedWait, incident: Incident, roots: frozenset[Hashable]
) -> Iterator[Incident]:
    """Brings the wait up to date, and yields whatever is news."""
    known, wait.unconfirmed = wait.incident, None
    if known and roots <= wait.roots:
        # Once some of its holders have gone, the fuller account is the one to keep.
        if roots == wait.roots:
            wait.incident = replace(incident, time=known.time, key=known.key)
        return
    key = known.key if known else None
    if known and wait.roots:
        # Under one key, a draining queue would leave its last victim on record as the cause.
        yield wait.record("passed to another blocker")
        key = None
    wait.incident, wait.roots = replace(incident, key=key or secrets.token_hex(8)), roots
    yield wait.record()
