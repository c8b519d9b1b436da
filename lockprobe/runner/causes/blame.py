"""Finds the step that took a lock: the shortest run of the blocker's steps that still blocks.

No server records this. MySQL does not even list the lock on a row that a session has inserted.
"""

from bisect import bisect_left
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import cache

from lockprobe.model.names import LockKind
from lockprobe.model.results import WaitEnd
from lockprobe.model.script import BoundStep
from lockprobe.runner.causes.replays import Replays, shows
from lockprobe.runner.stepping.trace import Execution, ObservedWait, Trace
from lockprobe.sql.statement import split

_ENDS_WITH_TRANSACTION = (LockKind.ROW, LockKind.GAP, LockKind.TRANSACTION)


class _InconclusiveError(Exception):
    pass


def taking_step(replays: Replays, wait: ObservedWait) -> BoundStep | None:
    executions = [
        replays.trace[item]
        for item in wait.lead_up
        if isinstance(item, BoundStep) and item.session == wait.blocker and item.ordinal > 0
    ]
    if wait.lock.queued:
        return executions[-1].step if executions else None
    everyone = frozenset(replays.trace.latest)
    pair = frozenset((wait.blocker, wait.waiter.session))
    # The fewer sessions, the cheaper a replay. But leaving out the blocker's steps may leave others
    # stuck, and the waiter behind them, so the last resort is the waiting step alone.
    first = [pair] if _bystanders_are_harmless(replays, wait, pair) else []
    for company in (*first, everyone, {wait.blocker}):
        with suppress(_InconclusiveError):
            return _Bisection(replays, wait, executions, company).run()
    return None


def _bystanders_are_harmless(replays: Replays, wait: ObservedWait, pair: frozenset[str]) -> bool:
    """Whether there are any, and none can have changed which rows the blocker's steps came upon."""
    theirs = [
        each for each in replays.trace if each.step.session not in pair and each.mark <= wait.mark
    ]
    engine = replays.engine.server.engine
    keeps_rows = all(
        statement.verb in ("SELECT", "UPDATE") or statement.is_bare
        for each in theirs
        for statement in split(each.sql, engine)
    )
    return bool(theirs) and wait.lock.kind is LockKind.ROW and not wait.rivals and keeps_rows


class _Bisection:
    def __init__(
        self,
        replays: Replays,
        wait: ObservedWait,
        executions: list[Execution],
        company: Collection[str],
    ) -> None:
        self._company = company
        self._lacks_bystanders = len(company) == 2 < len(replays.trace.latest)
        self._replays = replays
        self._wait = wait
        self._engine = replays.engine.server.engine
        if wait.lock.kind in _ENDS_WITH_TRANSACTION:
            ends = [
                place
                for place, execution in enumerate(executions[:-1], 1)
                if not execution.in_transaction
            ]
            executions = executions[max(ends, default=0) :]
        self._suspects = [
            execution for execution in executions if not self._takes_no_lock(execution)
        ]
        self._modes: dict[int, str | None] = {}
        self._blocks = cache(self._replay)

    def run(self) -> BoundStep | None:
        total = len(self._suspects)
        if total < 2:
            return self._suspects[0].step if total else None
        # A lock may be taken, let go and taken again, and it is the last taking that counts. So
        # walk back from the end, and bisect only where no step can have let go.
        blocking = total
        for floor in self._floors():
            if not self._blocks(floor):
                blocking = bisect_left(range(blocking), True, lo=floor + 1, key=self._blocks)
                break
            blocking = floor
        # Every replay came out clean, which is also what a wait that does not replay looks like.
        if blocking == total and not self._blocks(total):
            raise _InconclusiveError
        # Later steps may have added a stronger mode, which is not the one that this step took.
        if blocking < total and (mode := self._modes[blocking]):
            self._wait.lock = replace(self._wait.lock, held_mode=mode)
        return self._suspects[blocking - 1].step

    def _floors(self) -> list[int]:
        """How many suspects stand before, and up to, each one that may have let go of a lock."""
        places = (
            place
            for place, execution in enumerate(self._suspects, 1)
            if self._may_release(execution)
        )
        floors = {0, *(floor for place in places for floor in (place - 1, place))}
        return sorted(floors - {len(self._suspects)}, reverse=True)

    def _replay(self, kept: int) -> bool:
        if kept == 0:
            return False
        wait, last = self._wait, self._suspects[kept - 1].mark
        left_out = [
            each.step
            for each in self._replays.trace
            if each.step.id != wait.waiter.id
            if each.step.session not in self._company
            or (each.step.session == wait.blocker and each.mark > last)
        ]
        trace = self._replays.isolating(wait, without=left_out)
        if trace.timed_out or (self._lacks_bystanders and not self._has_same_replies(trace)):
            raise _InconclusiveError
        if twin := shows(trace, wait):
            self._modes[kept] = twin.lock.held_mode
            return True
        # A waiter that may not have got as far as this lock says nothing about it.
        waiter = trace.get(wait.waiter)
        if waiter is None or any(map(self._may_come_first, waiter.waits)):
            raise _InconclusiveError
        return False

    def _has_same_replies(self, replay: Trace) -> bool:
        """As far as the run itself had got when the wait began."""
        pairs = ((self._replays.trace.get(again.step), again) for again in replay)
        return all(
            first.reply == again.reply
            for first, again in pairs
            if first and not first.was_flying_at(self._wait.mark)
        )

    def _may_come_first(self, other: ObservedWait) -> bool:
        wait = self._wait
        if other.end is WaitEnd.RELEASED or other.lock.same_as(wait.lock):
            return False
        own = self._replays.trace[wait.waiter].waits
        earlier = (each for each in own if each.mark < wait.mark)
        return other.blocker != wait.blocker or any(map(other.repeats, earlier))

    def _may_release(self, execution: Execution) -> bool:
        failed = execution.reply is not None and execution.reply.error is not None
        if self._wait.lock.kind is LockKind.ADVISORY or failed or not execution.in_transaction:
            return True
        statements = split(execution.sql, self._engine)
        return not all(each.is_dml or each.verb == "SAVEPOINT" for each in statements)

    def _takes_no_lock(self, execution: Execution) -> bool:
        # `SET @x = (SELECT ...)` does run a query.
        return all(
            each.begins or (each.verb in ("SAVEPOINT", "SHOW", "SET") and not each.has(r"\("))
            for each in split(execution.sql, self._engine)
        )
