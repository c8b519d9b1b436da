"""Runs the actors in the order that a scheduler chooses, and writes down what happens."""

from collections.abc import Mapping
from dataclasses import replace
from enum import Enum, auto
from time import monotonic

from lockprobe.engines.protocol import OUTSIDER, Backend, Reply, WaitEdge
from lockprobe.engines.relay import Relay
from lockprobe.model.locks import Lock
from lockprobe.model.names import Outcome
from lockprobe.model.programs import owner
from lockprobe.model.results import Condition, Rollback
from lockprobe.model.scenario import Pause
from lockprobe.model.script import Cancel
from lockprobe.runner.stepping.actor import Actor, Pending
from lockprobe.runner.stepping.connections import Connections, InFlight
from lockprobe.runner.stepping.program_actor import ProgramActor
from lockprobe.runner.stepping.scheduler import Await, Hurry, Scheduler
from lockprobe.runner.stepping.stepper import OutOfTimeError, Stepper
from lockprobe.runner.stepping.trace import Action, Execution, Trace
from lockprobe.runner.stepping.wait_tracker import WaitTracker

_TIMEOUTS = (Outcome.LOCK_TIMEOUT, Outcome.STATEMENT_TIMEOUT)
_LOOK_UP_EVERY = 0.05


class Detail(Enum):
    """What else to ask the server, beyond who waits for whom."""

    NONE = auto()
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
        self._programs = {
            name: each for name, each in actors.items() if isinstance(each, ProgramActor)
        }
        self._relays: dict[str, Relay | None] = {}
        self._stepper = Stepper(connections, self._record_end)
        self._names = {session.backend.id: name for name, session in connections.sessions.items()}
        self._tracker = WaitTracker(trace, self._names, self._describe)
        self._is_pausing = False
        self._endless: set[str] = set()
        """The programs that have reached a limit. They cannot keep each other going."""

    @property
    def _backends(self) -> list[Backend]:
        return self._connections.backends

    def run(self, scheduler: Scheduler, seconds: float) -> None:
        started = monotonic()
        self._stepper.deadline = started + seconds
        try:
            while self._take_turn(scheduler):
                pass
        except OutOfTimeError:
            self._trace.timed_out = True
            self._tracker.record_unsettled()
            for name in self._connections.flights:
                self._tracker.keep(self._stepper.glimpsed(name))
        self._trace.seconds = monotonic() - started
        self._trace.programs = tuple(each.result() for each in self._programs.values())
        self._trace.notes += tuple(note for each in self._programs.values() for note in each.notes)

    def conditions(self) -> dict[str, Condition]:
        return self._connections.conditions()

    def _take_turn(self, scheduler: Scheduler) -> bool:
        waiting = self._connections.flights.keys()
        # Asked first, so that a statement that arrives in between is counted as one or the other.
        busy = [name for name, program in self._programs.items() if program.is_busy]
        pending = (each for actor in self._actors.values() for each in actor.pending())
        ready = {each.step.session: each for each in pending if each.step.session not in waiting}
        if not ready and not busy:
            busy = [name for name, program in self._programs.items() if program.may_free_itself]
        if not ready and not busy and self._settle_limits():
            return True
        match scheduler.choose({name: each.step for name, each in ready.items()}, waiting, busy):
            case str(session):
                self._send(ready[session])
            case Hurry(session):
                self._send(ready[session])
                self._stepper.settle(unless_ended=session)
                if session not in waiting and not self._trace.latest[session].error_kind:
                    return True
            case Await(program):
                self._programs[program].wait(_LOOK_UP_EVERY)
                if not self._stepper.has_news():
                    return True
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
        self._settle()
        return True

    def _settle_limits(self) -> bool:
        """A worker may have reached its limit only because its work had yet to come."""
        stopped = {name: each for name, each in self._programs.items() if each.is_at_a_limit}
        self._endless |= stopped.keys()
        endless = {name for name in self._endless if not self._programs[name].has_exited}
        work = (each for each in self._trace if not each.step.is_housekeeping)
        latest = max(
            (each.mark for each in work if owner(each.step.session) not in endless), default=0
        )
        if owed := [each for each in stopped.values() if each.allowance.mark < latest]:
            for program in owed:
                program.renew(len(self._trace.history))
        elif stopped:
            next(iter(stopped.values())).kill()
        return bool(stopped)

    def _send(self, pending: Pending) -> None:
        name = pending.step.session
        self._names[self._connections[name].backend.id], self._relays[name] = name, pending.relay
        self._trace.add(pending.step, pending.sql)
        self._tracker.note_activity(name)
        self._stepper.send(name, pending.send)

    def _settle(self) -> None:
        latest, flights = self._trace.latest, self._connections.flights
        edges = self._stepper.settle(unseen=[name for name in flights if not latest[name].waits])
        for name in flights:
            latest[name].isolation = self._connections[name].isolation
            self._note_values(latest[name])
        self._tracker.settle(edges)

    def _note_values(self, execution: Execution) -> None:
        if relay := self._relays[execution.step.session]:
            execution.sql = relay.statement

    def _record_end(self, flight: InFlight) -> None:
        execution, session = self._trace.latest[flight.session], self._connections[flight.session]
        execution.reply, execution.seconds = flight.reply, flight.seconds
        self._note_values(execution)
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
        actor = self._actors.get(flight.session) or self._actors[owner(flight.session)]
        actor.receive(flight.session, flight.reply)

    def _record_deadlock(self, execution: Execution, reply: Reply) -> bool:
        is_victim = execution.error_kind is Outcome.DEADLOCK
        # A handler may have caught a deadlock, and the server may have called it something else.
        may_be_victim = execution.error_kind in (None, Outcome.ERROR) and self._tracker.has_waits
        if not (is_victim or may_be_victim):
            return False
        victim = self._connections[execution.step.session].backend
        ours = {each.id for each in self._backends}
        links = self._observer.deadlock(victim, self._backends)
        links = links if all({link.waiter, link.blocker} <= ours for link in links) else []
        if is_victim or links:
            self._tracker.record_deadlock(execution, links)
            error = reply.error and replace(reply.error, kind=Outcome.DEADLOCK)
            execution.reply = replace(reply, error=error)
        return is_victim or bool(links)

    def _record_brief_waits(self, execution: Execution, *, by_time: bool) -> None:
        """Those that came and went while something still moved. The statement has just ended."""
        name, is_unseen = execution.step.session, not execution.waits
        backend = self._connections[name].backend
        told = self._observer.past_waits(backend, self._backends, granted=is_unseen)
        execution.gave_up = execution.error_kind in _TIMEOUTS or any(each.gave_up for each in told)
        if not ((glimpsed := self._stepper.glimpsed(name)) or told):
            return
        execution.was_granted = bool(told) and not execution.gave_up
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
