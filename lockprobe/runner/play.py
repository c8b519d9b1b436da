"""Sends a script's steps in order, each once everything before it has ended or is stuck."""

from dataclasses import replace
from enum import Enum, auto
from time import monotonic

from lockprobe.engines.protocol import OUTSIDER, Block, Reply
from lockprobe.model.errors import InputError
from lockprobe.model.locks import Lock
from lockprobe.model.names import Outcome
from lockprobe.model.scenario import Pause
from lockprobe.model.script import Cancel, Turn
from lockprobe.runner.agenda import Director
from lockprobe.runner.ledger import Ledger
from lockprobe.runner.lookout import Lookout
from lockprobe.runner.stage import Flight, Stage
from lockprobe.runner.trace import Attempt, Trace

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
    def __init__(self, stage: Stage, trace: Trace, detail: Detail) -> None:
        self._stage = stage
        self._trace = trace
        self._detail = detail
        self._engine = stage.engine
        self._sessions = list(stage.sessions.values())
        self._lookout = Lookout(stage)
        names = {session.id: name for name, session in stage.sessions.items()}
        self._ledger = Ledger(trace, names, self._describe)
        self._deadline = monotonic() + self._engine.guards.cell

    def run(self, director: Director) -> None:
        try:
            while item := director.next(
                busy=[self._attempt(name).turn for name in self._stage.flights]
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
            for name in self._stage.flights:
                self._ledger.keep(self._glimpsed(name))

    def _send(self, turn: Turn) -> None:
        session = self._stage.sessions[turn.session]
        sql = "".join(
            part
            if isinstance(part, str)
            else ", ".join(map(session.literal, self._trace.saved.get(part.name) or [None]))
            for part in turn.parts
        )
        self._trace.history.append(turn)
        attempt = Attempt(turn, sql, len(self._trace.history))
        self._trace.attempts[turn.number] = self._ledger.latest[turn.session] = attempt
        self._ledger.note_activity(turn.session)
        self._lookout.glimpses.clear()
        self._stage.send(turn.session, lambda: session.execute(sql) if sql.strip() else Reply())

    def _settle(self) -> None:
        blocks = None
        poll = _FIRST_POLL
        while self._stage.flights and blocks is None:
            if flight := self._next_landed(poll):
                self._land(flight)
                poll = _FIRST_POLL
                continue
            started = monotonic()
            unseen = [name for name in self._stage.flights if not self._attempt(name).sightings]
            blocks = self._lookout.look(
                tuple(self._trace.attempts), [self._stage.sessions[name].id for name in unseen]
            )
            # Where looking is slow, as with a huge `data_locks`, look less often.
            poll = max(min(poll * 1.5, _SLOWEST_POLL), min(monotonic() - started, 1))
        for name in self._stage.flights:
            self._attempt(name).isolation = self._stage.sessions[name].isolation
        self._ledger.settle(blocks or [])

    def _let_time_pass(self) -> None:
        while not (flight := self._next_landed(_SLOWEST_POLL)):
            pass
        self._land(flight, after_pause=True)

    def _cancel(self, cancel: Cancel) -> None:
        self._trace.history.append(cancel)
        while cancel.session in self._stage.flights:
            self._engine.cancel(self._stage.sessions[cancel.session], force=False)
            if flight := self._next_landed(_SLOWEST_POLL):
                self._land(flight)

    def _next_landed(self, timeout: float) -> Flight | None:
        flight = self._stage.next_landed(timeout)
        if flight is None and monotonic() > self._deadline:
            raise _CellTimeoutError
        return flight

    def _land(self, flight: Flight, *, after_pause: bool = False) -> None:
        attempt, session = self._attempt(flight.session), self._stage.sessions[flight.session]
        error = flight.reply.error
        kind = error.kind if error else None
        if kind is Outcome.ERROR:
            self._engine.ping()  # A lost server is not the step's fault.
        # A handler may have caught a deadlock, and the server may have called it something else.
        may_be_victim = kind in (None, Outcome.ERROR) and self._ledger.has_waits
        links = self._deadlock(flight.session) if may_be_victim or kind is Outcome.DEADLOCK else []
        if links or kind is Outcome.DEADLOCK:
            self._ledger.record_deadlock(attempt, links)
            flight.reply = replace(
                flight.reply, error=error and replace(error, kind=Outcome.DEADLOCK)
            )
        else:
            self._record_brief_waits(attempt, gave_up=after_pause or kind in _TIMEOUTS)
        attempt.isolation = session.isolation
        if self._detail is Detail.TABLES:
            attempt.tables = self._engine.observer.tables(session)
        attempt.reply, attempt.seconds = flight.reply, flight.seconds
        attempt.in_transaction = session.in_transaction
        attempt.landed_mark = len(self._trace.history)
        self._ledger.note_activity(flight.session)
        if after_pause or kind in _TIMEOUTS:
            self._trace.history.append(Pause(flight.session))
        _require_whole_result(attempt.turn, flight.reply)
        if attempt.turn.save:
            self._trace.saved[attempt.turn.save] = [
                row[0] for row in flight.reply.rows or () if row
            ]

    def _record_brief_waits(self, attempt: Attempt, *, gave_up: bool) -> None:
        """Those that came and went while something still moved. The statement has just ended."""
        session, is_unseen = self._stage.sessions[attempt.turn.session], not attempt.sightings
        told = self._engine.observer.past_waits(session, self._sessions, granted=is_unseen)
        attempt.gave_up = gave_up or any(each.gave_up for each in told)
        glimpsed = self._glimpsed(attempt.turn.session)
        if gave_up:
            self._ledger.keep(glimpsed)
        self._ledger.keep([each.block for each in told if each.gave_up and each.block.blocker])
        if is_unseen:
            named = [each for each in glimpsed if each.blocker]
            passing = named or [each.block for each in told]
            self._ledger.note_fleeting([each for each in passing if each.blocker != OUTSIDER])

    def _deadlock(self, victim: str) -> list[Block]:
        links = self._engine.observer.deadlock(self._stage.sessions[victim], self._sessions)
        ours = {session.id for session in self._sessions}
        return links if all({link.waiter, link.blocker} <= ours for link in links) else []

    def _glimpsed(self, name: str) -> list[Block]:
        return self._lookout.glimpses.get(self._stage.sessions[name].id, [])

    def _attempt(self, session: str) -> Attempt:
        return self._ledger.latest[session]

    def _describe(self, block: Block) -> Lock:
        if self._detail is Detail.KEYS:
            return self._engine.observer.locate(block, self._sessions)
        return block.lock


def _require_whole_result(turn: Turn, reply: Reply) -> None:
    if reply.rows_left_out and (turn.save or turn.rows_matter):
        kept = len(reply.rows or ())
        raise InputError(
            f"{turn.where}: step {turn.number} returns {kept + reply.rows_left_out:,} rows, too"
            f" many to save or compare: lockprobe keeps the first {kept:,}. Select less."
        )
