"""Runs the actors in the order that a scheduler chooses, and writes down what happens."""

from collections.abc import Mapping
from dataclasses import replace
from enum import Enum, auto
from time import monotonic

from lockprobe.engines.protocol import OUTSIDER, Reply, WaitEdge
from lockprobe.model.locks import Lock
from lockprobe.model.names import Outcome
from lockprobe.model.results import Rollback
from lockprobe.model.scenario import Pause
from lockprobe.model.script import Cancel
from lockprobe.runner.stepping.actor import Actor, Pending
from lockprobe.runner.stepping.connections import Connections, InFlight
from lockprobe.runner.stepping.scheduler import Scheduler
from lockprobe.runner.stepping.stepper import OutOfTimeError, Stepper
from lockprobe.runner.stepping.trace import Action, Execution, Trace
from lockprobe.runner.stepping.wait_tracker import WaitTracker

_TIMEOUTS = (Outcome.LOCK_TIMEOUT, Outcome.STATEMENT_TIMEOUT)


class Detail(Enum):
    """What else to ask the server, beyond who waits for whom."""

    NONE = auto()
    CONDITIONS = auto()
    KEYS = auto()
    TABLES = auto()


class Recorder:
    def __init__(
        self, connections: Connections, actors: Mapping[str, Actor], trace: Trace, detail: Detail
    ) -> None:
        self._connections = connections
        self._actors = actors
        self._trace = trace
        self._detail = detail
        self._observer = connections.engine.observer
        self._sessions = connections.sessions
        self._backends = connections.backends
        self._stepper = Stepper(connections, self._record_end)
        names = {
            backend.id: name for name, backend in zip(self._sessions, self._backends, strict=True)
        }
        self._tracker = WaitTracker(trace, names, self._describe)
        self._is_pausing = False

    def run(self, scheduler: Scheduler, seconds: float) -> None:
        started = monotonic()
        self._stepper.deadline = started + seconds
        try:
            while self._take_turn(scheduler):
                self._settle()
        except OutOfTimeError:
            self._trace.timed_out = True
            self._tracker.record_unsettled()
            for name in self._connections.flights:
                self._tracker.keep(self._stepper.glimpsed(name))
        self._trace.seconds = monotonic() - started
        if self._detail is Detail.CONDITIONS:
            self._trace.conditions = self._connections.conditions()

    def _take_turn(self, scheduler: Scheduler) -> bool:
        waiting = self._connections.flights.keys()
        free = ((name, actor.next()) for name, actor in self._actors.items() if name not in waiting)
        ready = {name: pending for name, pending in free if pending}
        match scheduler.choose({name: each.step for name, each in ready.items()}, waiting):
            case str(session):
                self._send(ready[session])
            case Pause():
                self._is_pausing = True
                self._stepper.finish()
                self._is_pausing = False
            case Cancel() as cancel:
                self._trace.history.append(cancel)
                self._stepper.cancel(cancel.session)
            case None:
                self._trace.is_finished = not (ready or waiting)
                return False
        return True

    def _send(self, pending: Pending) -> None:
        step, sql, session = pending.step, pending.sql, self._sessions[pending.step.session]
        self._trace.add(step, sql)
        self._tracker.note_activity(step.session)
        self._stepper.send(step.session, lambda: session.execute(sql) if sql.strip() else Reply())

    def _settle(self) -> None:
        latest, flights = self._trace.latest, self._connections.flights
        edges = self._stepper.settle(unseen=[name for name in flights if not latest[name].waits])
        for name in flights:
            latest[name].isolation = self._sessions[name].isolation
        self._tracker.settle(edges)

    def _record_end(self, flight: InFlight) -> None:
        execution, session = self._trace.latest[flight.session], self._sessions[flight.session]
        execution.reply, execution.seconds = flight.reply, flight.seconds
        kind = execution.error_kind
        if kind is Outcome.ERROR:
            self._connections.engine.ping()  # A lost server is not the step's fault.
        by_time = self._is_pausing or kind in _TIMEOUTS
        if not self._record_deadlock(execution, flight.reply):
            self._record_brief_waits(execution, by_time=by_time)
        execution.isolation, execution.in_transaction = session.isolation, session.in_transaction
        if self._detail is Detail.TABLES:
            execution.tables = self._observer.tables(session.backend)
        execution.landed_mark = len(self._trace.history)
        self._tracker.note_activity(flight.session)
        if self._is_pausing:
            self._tracker.note_end_of_pause(flight.session)
        if by_time:
            self._trace.history.append(_to_end_again(execution))
        self._actors[flight.session].receive(flight.reply)

    def _record_deadlock(self, execution: Execution, reply: Reply) -> bool:
        is_victim = execution.error_kind is Outcome.DEADLOCK
        # A handler may have caught a deadlock, and the server may have called it something else.
        may_be_victim = execution.error_kind in (None, Outcome.ERROR) and self._tracker.has_waits
        if not (is_victim or may_be_victim):
            return False
        victim, ours = (
            self._sessions[execution.step.session].backend,
            {each.id for each in self._backends},
        )
        links = self._observer.deadlock(victim, self._backends)
        links = links if all({link.waiter, link.blocker} <= ours for link in links) else []
        if is_victim or links:
            self._tracker.record_deadlock(execution, links)
            execution.reply = replace(
                reply, error=reply.error and replace(reply.error, kind=Outcome.DEADLOCK)
            )
        return is_victim or bool(links)

    def _record_brief_waits(self, execution: Execution, *, by_time: bool) -> None:
        """Those that came and went while something still moved. The statement has just ended."""
        name, is_unseen = execution.step.session, not execution.waits
        told = self._observer.past_waits(
            self._sessions[name].backend, self._backends, granted=is_unseen
        )
        execution.gave_up = execution.error_kind in _TIMEOUTS or any(each.gave_up for each in told)
        glimpsed = self._stepper.glimpsed(name)
        if by_time:
            self._tracker.keep(glimpsed)
        self._tracker.infer([each.edge for each in told if each.gave_up and each.edge.blocker])
        if is_unseen:
            passing = [each for each in glimpsed if each.blocker] or [each.edge for each in told]
            self._tracker.note_fleeting([each for each in passing if each.blocker != OUTSIDER])

    def _describe(self, edge: WaitEdge) -> Lock:
        if self._detail is Detail.KEYS:
            return self._observer.locate(edge, self._backends)
        return edge.lock


def _to_end_again(execution: Execution) -> Action:
    """A cancel undoes what most timeouts do, and a replay need not sit through it."""
    error = execution.reply.error if execution.reply else None
    is_like_a_cancel = error and (error.transaction_open or error.rolled_back is Rollback.STATEMENT)
    return (Cancel if is_like_a_cancel else Pause)(execution.step.session)
