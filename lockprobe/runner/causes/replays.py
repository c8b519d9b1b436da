"""Experiments on a finished play, for what the server would not say the first time.

They run on a fresh database, so nothing that they do can change the result being explained.
"""

from collections.abc import Collection
from dataclasses import replace
from itertools import count

from lockprobe.model.names import Outcome
from lockprobe.model.script import BoundStep, Cancel
from lockprobe.runner.script_runner import ScriptRunner
from lockprobe.runner.stepping.recorder import Detail
from lockprobe.runner.stepping.trace import Action, Execution, ObservedWait, Order, Trace
from lockprobe.scenario.splices import Splice, spliced
from lockprobe.sql.lexer import scan

_ORDINALS = count(-1, -1)


class Replays:
    def __init__(self, runner: ScriptRunner, trace: Trace) -> None:
        runner = runner.as_sent(trace)
        self.engine = runner.engine
        self.script = runner.script
        self.trace = trace
        obeying = self.engine.dialect.obeying_guards
        script = runner.script.with_setup(lambda each: replace(each, sql=obeying(each.sql)))
        self.runner = replace(runner, script=script)
        # A program's step may have been sent before its values were known.
        sent = zip((each.step for each in trace), script.steps, strict=True)
        self._as_sent: dict[Action, Action] = dict(sent) if trace.has_programs else {}
        # What takes much longer than the run itself is stuck, and only a guard would end it.
        self._seconds = self.engine.guards.lock / 2 + 3 * trace.seconds

    @property
    def are_possible(self) -> bool:
        """Not if a guard had to end a statement that ran: a replay would take as long again."""
        guard = self.engine.guards.statement
        cut = (each for each in self.trace if each.error_kind is Outcome.STATEMENT_TIMEOUT)
        return not self.trace.timed_out and all(
            each.waits or each.seconds < guard * 0.99 for each in cut
        )

    def play(self, order: Order, detail: Detail = Detail.NONE) -> Trace:
        order = [self._as_sent.get(each, each) for each in order]
        return self.runner.play(order, detail, saved=self.trace.saved, seconds=self._seconds)

    def isolating(self, wait: ObservedWait, without: Collection[BoundStep] = ()) -> Trace:
        """Brings the wait about, then rolls back every other session that might be its cause."""
        trace = self._rolling_back(wait.rivals, wait, without)
        # Without its later steps, the blocker may be one that the server cannot tell from others.
        new = {name for each in trace.waits() if each.repeats(wait) for name in each.rivals}
        if new <= wait.rivals or shows(trace, wait):
            return trace
        return self._rolling_back(wait.rivals | new, wait, without)

    def _rolling_back(
        self, rivals: Collection[str], wait: ObservedWait, without: Collection[BoundStep]
    ) -> Trace:
        # A rival that is blocked could not roll back.
        stuck = [
            each.step
            for each in self.trace
            if each.step.session in rivals and each.was_flying_at(wait.mark)
        ]
        gone = {step.id for step in (*without, *stuck)}
        kept = (one for one in wait.lead_up if not isinstance(one, BoundStep) or one.id not in gone)
        rollbacks = (extra_step(wait.waiter, "ROLLBACK", name) for name in sorted(rivals))
        return self.play([*kept, *rollbacks])

    def probe(self, execution: Execution, *, alone: bool) -> Execution:
        """Sends a step again in such a way that its wait lasts long enough to be seen.

        The scenario's timeouts are taken away, and so is a NOWAIT that failed. `alone` also cancels
        the other statements that were waiting, so that no deadlock forms.
        """
        step, dialect = execution.step, self.engine.dialect
        order = self.trace.history[: execution.mark - 1]
        # The last first, so that none is let through by the cancelling of one ahead of it.
        order += (
            Cancel(other.step.session)
            for other in reversed(list(self.trace))
            if alone and other is not execution and other.was_flying_at(execution.mark)
        )
        sql = self._without_nowait(execution.sql) if execution.error_kind else execution.sql
        order.append(extra_step(step, dialect.set_guards(self.engine.guards)))
        order.append(replace(step, parts=(dialect.without_limits(sql),)))
        never_sent = Execution(step, sql, mark=0)
        return self.play(order, Detail.KEYS).get(step) or never_sent

    def _without_nowait(self, sql: str) -> str:
        words = scan(sql, self.engine.server.engine.traits.syntax)[0]
        return spliced(sql, (Splice(one.start, one.end) for one in words if one.text == "NOWAIT"))


def extra_step(like: BoundStep, sql: str, session: str | None = None) -> BoundStep:
    """One of lockprobe's own."""
    return BoundStep(session or like.session, next(_ORDINALS), (sql,), like.where)


def shows(trace: Trace, wait: ObservedWait) -> ObservedWait | None:
    """The same wait in a replay, with nobody else who could be to blame."""
    return next((each for each in trace.waits() if each.repeats(wait) and each.alone), None)
