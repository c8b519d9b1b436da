"""Brings two sessions to the steps that are to be raced, round after round.

Where it can, it gets back to the start by rolling back. Otherwise each round has a fresh database,
and every step is sent as written.
"""

from collections.abc import Hashable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile

from lockprobe.engines import racing_for
from lockprobe.engines.protocol import Reply, WaitEdge
from lockprobe.jobs.explore.contests import Contest, Entrant, defers_checks, statements_of
from lockprobe.model.script import BoundStep
from lockprobe.model.values import Value
from lockprobe.runner.script_runner import ScriptRunner
from lockprobe.runner.stepping.actor import SavedValues
from lockprobe.runner.stepping.connections import Connections
from lockprobe.runner.stepping.stepper import Stepper
from lockprobe.sql.statement import Statement, split

_LOOK_AFTER = 0.05
_CHECK_NOW = "SET CONSTRAINTS ALL IMMEDIATE"


class CannotMeetError(Exception):
    """An earlier step of one session waits for the other, so they never get this far together."""


@dataclass(frozen=True)
class Starter:
    """A session that stands just before its step."""

    session: str
    preamble: tuple[str, ...]
    """What it has sent since its last transaction."""
    body: tuple[str, ...]
    """What it is to send."""
    outcomes: tuple[Hashable, ...]

    @property
    def sql(self) -> str:
        return joined(self.body)


def joined(statements: Sequence[str]) -> str:
    # The last line of each may be a comment.
    return "\n;".join(statements)


def outcome_of(reply: Reply) -> Hashable:
    """Leaves out the values, since an id or a time differs from round to round."""
    return (reply.affected, len(reply.rows or ()))


class Track:
    def __init__(
        self, runner: ScriptRunner, contest: Contest, deadline: float, *, may_rewind: bool
    ) -> None:
        self.contest = contest
        self.engine = runner.engine
        self.racing = racing_for(runner.engine)
        self.has_failed = False
        """A step has ended in an error on its way to the start."""
        self.deadline = deadline
        self.texts = [*replace(runner.script, order=contest.order[-2:], after=()).texts]
        """All the SQL that the two steps may run."""
        self._runner = runner
        self._defers_checks = defers_checks(runner.script)
        self._stack = ExitStack()
        self._is_open = self._is_batched = False
        self._saved_before: dict[str, list[Value]] = {}
        self.rewinds = may_rewind and self._can_rewind()

    def close(self) -> None:
        self._is_open = False
        self._stack.close()

    def line_up(self, known: Sequence[Starter] = (), *, wrapped: bool = False) -> list[Starter]:
        """`known` are the lanes of an earlier round, which saves sending their steps one by one.

        With `wrapped`, a step keeps its locks when it ends, even on a track that does not rewind.
        """
        if not (self._is_open and self.rewinds and self._roll_back()):
            self._open()
        entrants = self.contest.entrants
        if known and self.rewinds and not any(s.save for each in entrants for s in each.ongoing):
            for lane in known:
                self.send_batch(lane.session, joined(lane.preamble))
                self._await(lane.session)
            lanes = list(known)
        else:
            ongoing = [step for each in entrants for step in each.ongoing]
            self._saved = SavedValues(ongoing, self._saved_before)
            lanes = [self._advance(each, wrapped or self.rewinds) for each in entrants]
        self.connections.replies.clear()
        return lanes

    def send(self, name: str, sql: str) -> None:
        self._stepper.send(name, partial(self.connections.sessions[name].execute, sql))

    def send_batch(self, name: str, sql: str) -> None:
        self._is_batched = True
        self._stepper.send(name, partial(self.connections.sessions[name].execute_batch, sql))

    def ask(self, name: str, sql: str) -> Reply | None:
        """None if it waits for a lock."""
        self.send(name, sql)
        self.settle()
        return self.connections.replies.get(name)

    def settle(self) -> list[WaitEdge]:
        # To look for waits at once would slow the rounds down, and most have none that last.
        while self._is_batched and self.connections.flights:
            self._is_batched = bool(self.connections.next_landed(_LOOK_AFTER))
        self._is_batched = False
        return self._stepper.settle()

    def _await(self, name: str) -> Reply:
        self.settle()
        if (reply := self.connections.replies.get(name)) is None:
            raise CannotMeetError
        self.has_failed |= reply.error is not None
        return reply

    def _open(self) -> None:
        self.close()
        self._stack.enter_context(self._runner.fresh_database())
        self.connections = Connections(self.engine, self._runner.stop)
        self._stack.enter_context(closing(self.connections))
        self._stepper = Stepper(self.connections)
        self._stepper.deadline = self.deadline
        sessions = self.connections.sessions
        for name in dict.fromkeys(step.session for step in self.contest.order):
            sessions[name] = self.engine.open_session(self._runner.script.sessions[name])
        self._saved = SavedValues(self.contest.lead_up, {})
        for step in self.contest.lead_up:
            self._play(step)
        self._saved_before, self._is_open, self.has_failed = self._saved.values, True, False
        # A routine or a setting can open a transaction with no BEGIN in the steps.
        self.rewinds &= not any(each.in_transaction for each in sessions.values())

    def _roll_back(self) -> bool:
        """Each session that lets go frees the next. Says whether all of them have."""
        pending = set(self.connections.sessions)
        while idle := pending - self.connections.flights.keys():
            for name in idle:
                if self.connections.sessions[name].in_transaction:
                    self.send_batch(name, "ROLLBACK")
            self.settle()
            pending -= idle
        return not pending

    def _play(self, step: BoundStep) -> tuple[str, Reply]:
        sql = self._bind(step)
        self.send(step.session, sql)
        reply = self._await(step.session)
        self._saved.keep(step, reply)
        return sql, reply

    def _bind(self, step: BoundStep) -> str:
        literal = self.connections.sessions[step.session].literal
        return SavedValues([step], self._saved.values).bind(step, literal) or ""

    def _advance(self, entrant: Entrant, wrapped: bool) -> Starter:
        name, engine = entrant.session, self.engine.server.engine
        played = [self._play(step) for step in entrant.ongoing]
        preamble = [each.sql for sql, _ in played for each in split(sql, engine)]
        body = [self._bind(entrant.step)]
        if wrapped:
            opening, work, ending = _parts(split(body[0], engine))
            is_bare = not (
                self.connections.sessions[name].in_transaction or any(s.begins for s in opening)
            )
            extra = ["BEGIN"] * is_bare + [each.sql for each in opening]
            if extra:
                self.send(name, joined(extra))
                self._await(name)
            preamble += extra
            commits = ending.commits if ending else is_bare
            body = [each.sql for each in work] + [_CHECK_NOW] * (commits and self._defers_checks)
        return Starter(name, tuple(preamble), tuple(body), tuple(outcome_of(r) for _, r in played))

    def _can_rewind(self) -> bool:
        script = self._runner.script
        if script.mentions(self.racing.outlasts_rollback):
            return False
        return all(map(self._can_undo, self.contest.entrants))

    def _can_undo(self, entrant: Entrant) -> bool:
        engine = self.engine.server.engine
        opening, work, _ = _parts(statements_of([entrant.step], engine))
        before = [*statements_of(entrant.ongoing, engine), *opening]
        if any(each.ends for each in before) or any(each.controls_transaction for each in work):
            return False
        begins = sum(each.begins for each in before)
        is_one_transaction = begins == 1 or (begins == 0 and self.racing.can_wrap(work))
        return is_one_transaction and self.racing.can_undo([*before, *work])


def _parts(
    step: Sequence[Statement],
) -> tuple[Sequence[Statement], Sequence[Statement], Statement | None]:
    """What opens its transaction, its work, and what ends the transaction."""
    opening = list(takewhile(lambda each: each.is_framing and not each.ends, step))
    rest = step[len(opening) :]
    ending = rest[-1] if rest and rest[-1].ends else None
    return opening, rest[:-1] if ending else rest, ending
