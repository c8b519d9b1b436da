"""A wait that goes round in a circle is a deadlock, though the server has yet to break it."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace

from lockprobe.model.incidents import Incident, IncidentKind
from lockprobe.model.relations import grouped, reached

_NO_VICTIM = "The cycle was seen before the server broke it, so the victim is not known."


def with_deadlocks(incidents: Iterable[Incident]) -> Iterator[Incident]:
    """Each waiter of a cycle may have a record of its own, and they make one deadlock."""
    recent: deque[object] = deque(maxlen=100)
    for incident in incidents:
        cycle = _cycle(incident) if incident.kind is IncidentKind.WAIT and incident.key else set()
        if not cycle:
            yield incident
        elif (incident.time, cycle) not in recent:
            recent.append((incident.time, cycle))
            yield _deadlock(incident, cycle)


def _cycle(incident: Incident) -> set[str]:
    """Those that the first waits for, and that wait for it, through however many others."""
    blockers = {each.id: each.blocked_by for each in incident.waiters}
    first = incident.transactions[0].id
    waiters = grouped((blocker, id) for id in blockers for blocker in blockers[id])
    ahead = reached(blockers.get(first, ()), lambda id: blockers.get(id, ()))
    return set(ahead).intersection(reached([first], lambda id: waiters.get(id, ())))


def _deadlock(wait: Incident, cycle: set[str]) -> Incident:
    parties = tuple(
        replace(each, blocked_by=tuple(id for id in each.blocked_by if id in cycle), suspects=())
        for each in wait.transactions
        if each.id in cycle
    )
    return replace(
        wait,
        kind=IncidentKind.DEADLOCK,
        transactions=parties,
        not_shown=(*wait.not_shown, _NO_VICTIM),
        ending=None,
    )
