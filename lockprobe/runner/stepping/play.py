"""Sends a script's steps in order, each once everything before it has ended or is stuck."""

from dataclasses import replace
from enum import Enum, auto
from time import monotonic

from lockprobe.engines.protocol import OUTSIDER, Reply, WaitEdge
from lockprobe.model.errors import InputError
from lockprobe.model.locks import Lock
from lockprobe.model.names import Outcome
from lockprobe.model.scenario import Pause
from lockprobe.model.script import BoundStep, Cancel
from lockprobe.runner.stepping.connections import Connections, InFlight
from lockprobe.runner.stepping.scheduler import Scheduler
from lockprobe.runner.stepping.trace import Execution, Trace
from lockprobe.runner.stepping.wait_detector import WaitDetector
from lockprobe.runner.stepping.wait_tracker import WaitTracker

# Only how often to ask the server. What it answers decides.
_FIRST_POLL, _SLOWEST_POLL = 0.0008, 0.025
_TIMEOUTS = (Outcome.LOCK_TIMEOUT, Outcome.STATEMENT_TIMEOUT)


class Detail(Enum):
    """What a replay asks the server, beyond who waits for whom."""

    NONE = auto()
    KEYS = auto()
    TABLES = auto()


class _CellTimeoutError(Exception):
    pass


class Play:
    def __init__(self, connections: Connections, trace: Trace, detail: Detail) -> None:
        self._connections = connections
        self._trace = trace
        self._detail = detail
        self._engine = connections.engine
        self._sessions = list(connections.sessions.values())
        self._detector = WaitDetector(connections)
        names = {session.id: name for name, session in connections.sessions.items()}
        self._tracker = WaitTracker(trace, names, self._describe)
        self._deadline = monotonic() + self._engine.guards.cell

    def run(self, scheduler: Scheduler) -> None:
        try:
            while item := scheduler.next(
                busy=[self._execution(name).step for name in self._connections.flights]
            ):
                if isinstance(item, Pause):
                    self._let_time_pass()
                elif isinstance(item, Cancel):
                    self._cancel(item)
                else:
                    self._send(item)
                self._settle()
        except _CellTimeoutError:
            self._trace.timed_out = True
            for name in self._connections.flights:
                self._tracker.keep(self._glimpsed(name))

    def _send(self, step: BoundStep) -> None:
        session = self._connections.sessions[step.session]
        sql = "".join(
            part
            if isinstance(part, str)
            else ", ".join(map(session.literal, self._trace.saved.get(part.name) or [None]))
            for part in step.parts
        )
        self._trace.history.append(step)
        execution = Execution(step, sql, len(self._trace.history))
        self._trace.executions[step.number] = self._tracker.latest[step.session] = execution
        self._tracker.note_activity(step.session)
        self._detector.glimpses.clear()
        self._connections.send(
            step.session, lambda: session.execute(sql) if sql.strip() else Reply()
        )

    def _settle(self) -> None:
        edges = None
        poll = _FIRST_POLL
        while self._connections.flights and edges is None:
            if flight := self._next_landed(poll):
                self._land(flight)
                poll = _FIRST_POLL
                continue
            started = monotonic()
            unseen = [name for name in self._connections.flights if not self._execution(name).waits]
            edges = self._detector.look(
                tuple(self._trace.executions),
                [self._connections.sessions[name].id for name in unseen],
            )
            # Where looking is slow, as with a huge `data_locks`, look less often.
            poll = max(min(poll * 1.5, _SLOWEST_POLL), min(monotonic() - started, 1))
        for name in self._connections.flights:
            self._execution(name).isolation = self._connections.sessions[name].isolation
        self._tracker.settle(edges or [])

    def _let_time_pass(self) -> None:
        while not (flight := self._next_landed(_SLOWEST_POLL)):
            pass
        self._land(flight, after_pause=True)

    def _cancel(self, cancel: Cancel) -> None:
        self._trace.history.append(cancel)
        while cancel.session in self._connections.flights:
            self._engine.cancel(self._connections.sessions[cancel.session], force=False)
            if flight := self._next_landed(_SLOWEST_POLL):
                self._land(flight)

    def _next_landed(self, timeout: float) -> InFlight | None:
        flight = self._connections.next_landed(timeout)
        if flight is None and monotonic() > self._deadline:
            raise _CellTimeoutError
        return flight

    def _land(self, flight: InFlight, *, after_pause: bool = False) -> None:
        execution, session = (
            self._execution(flight.session),
            self._connections.sessions[flight.session],
        )
        error = flight.reply.error
        kind = error.kind if error else None
        if kind is Outcome.ERROR:
            self._engine.ping()  # A lost server is not the step's fault.
        # A handler may have caught a deadlock, and the server may have called it something else.
        may_be_victim = kind in (None, Outcome.ERROR) and self._tracker.has_waits
        links = self._deadlock(flight.session) if may_be_victim or kind is Outcome.DEADLOCK else []
        if links or kind is Outcome.DEADLOCK:
            self._tracker.record_deadlock(execution, links)
            flight.reply = replace(
                flight.reply, error=error and replace(error, kind=Outcome.DEADLOCK)
            )
        else:
            self._record_brief_waits(execution, gave_up=after_pause or kind in _TIMEOUTS)
        execution.isolation = session.isolation
        if self._detail is Detail.TABLES:
            execution.tables = self._engine.observer.tables(session)
        execution.reply, execution.seconds = flight.reply, flight.seconds
        execution.in_transaction = session.in_transaction
        execution.landed_mark = len(self._trace.history)
        self._tracker.note_activity(flight.session)
        if after_pause or kind in _TIMEOUTS:
            self._trace.history.append(Pause(flight.session))
        _require_whole_result(execution.step, flight.reply)
        if execution.step.save:
            self._trace.saved[execution.step.save] = [
                row[0] for row in flight.reply.rows or () if row
            ]

    def _record_brief_waits(self, execution: Execution, *, gave_up: bool) -> None:
        """Those that came and went while something still moved. The statement has just ended."""
        session, is_unseen = self._connections.sessions[execution.step.session], not execution.waits
        told = self._engine.observer.past_waits(session, self._sessions, granted=is_unseen)
        execution.gave_up = gave_up or any(each.gave_up for each in told)
        glimpsed = self._glimpsed(execution.step.session)
        if gave_up:
            self._tracker.keep(glimpsed)
        self._tracker.keep([each.edge for each in told if each.gave_up and each.edge.blocker])
        if is_unseen:
            named = [each for each in glimpsed if each.blocker]
            passing = named or [each.edge for each in told]
            self._tracker.note_fleeting([each for each in passing if each.blocker != OUTSIDER])

    def _deadlock(self, victim: str) -> list[WaitEdge]:
        links = self._engine.observer.deadlock(self._connections.sessions[victim], self._sessions)
        ours = {session.id for session in self._sessions}
        return links if all({link.waiter, link.blocker} <= ours for link in links) else []

    def _glimpsed(self, name: str) -> list[WaitEdge]:
        return self._detector.glimpses.get(self._connections.sessions[name].id, [])

    def _execution(self, session: str) -> Execution:
        return self._tracker.latest[session]

    def _describe(self, edge: WaitEdge) -> Lock:
        if self._detail is Detail.KEYS:
            return self._engine.observer.locate(edge, self._sessions)
        return edge.lock


def _require_whole_result(step: BoundStep, reply: Reply) -> None:
    if reply.rows_left_out and (step.save or step.rows_matter):
        kept = len(reply.rows or ())
        raise InputError(
            f"{step.where}: step {step.number} returns {kept + reply.rows_left_out:,} rows, too"
            f" many to save or compare: lockprobe keeps the first {kept:,}. Select less."
        )
