"""Plays two transactions against each other. Nothing commits, so one load serves every order."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from threading import Event

from lockprobe.engines.inspection import rows_of
from lockprobe.engines.protocol import AnyEngine, Reply, Session
from lockprobe.engines.suites import SuiteHost, TextRow
from lockprobe.jobs.scan.evidence import ValueDifference, compare
from lockprobe.jobs.scan.overlay import Fit, Overlay
from lockprobe.jobs.scan.pairs import Reach, reaches_of
from lockprobe.jobs.scan.schema import Data, Schema
from lockprobe.jobs.scan.transactions import Sample, Sent
from lockprobe.model.names import Outcome
from lockprobe.model.scenario import Location
from lockprobe.model.script import BoundStep, Script, SessionSettings, SetupStatement
from lockprobe.runner.script_runner import ScriptRunner
from lockprobe.runner.setup import run_setup
from lockprobe.runner.stepping.scheduler import Choice, Hurry
from lockprobe.runner.stepping.standing import standing_cycles
from lockprobe.runner.stepping.trace import Execution, Trace

NOWHERE = Location("scan", 0)
_CLOCK_SLACK = 60.0


@dataclass(frozen=True)
class Side:
    """One of an overlay's two transactions, as a session."""

    name: str
    overlay: Overlay
    is_guest: bool
    commit_checks: str | None

    @property
    def sample(self) -> Sample:
        return (self.overlay.guest if self.is_guest else self.overlay.host).sample

    @property
    def settings(self) -> SessionSettings:
        return SessionSettings(self.sample.transaction.level)

    @cached_property
    def sent(self) -> dict[BoundStep, Sent | None]:
        """Each step, with what it replays. The last two stand for the transaction's end."""
        sample = self.sample
        checks = self.commit_checks if sample.transaction.commits else None
        guards = (each for each in sample.lead if each.locks)
        items: list[Sent | str] = [*guards, "BEGIN", *sample.statements, checks or "", "ROLLBACK"]
        return {
            BoundStep(self.name, at, (self.sql(each),), NOWHERE): (
                each if isinstance(each, Sent) else None
            )
            for at, each in enumerate(items, 1)
        }

    @cached_property
    def steps(self) -> list[BoundStep]:
        return list(self.sent)

    @cached_property
    def reaches(self) -> dict[BoundStep, Reach]:
        """For the steps that lock."""
        found = reaches_of(self.sample)
        steps = {sent: step for step, sent in self.sent.items() if sent} | {None: self.steps[-2]}
        return {steps[sent]: each for sent, each in found.items()}

    @cached_property
    def played(self) -> list[BoundStep]:
        """While nothing commits, a plain read gets the answer that it gets alone."""
        return [
            step
            for step, sent in self.sent.items()
            if step.text and not (sent and sent.statement.is_plain_read and not sent.locks)
        ]

    def sql(self, item: Sent | str) -> str:
        if isinstance(item, str):
            return item
        return self.overlay.sql(item) if self.is_guest else item.sql

    def compare(self, sent: Sent | None, reply: Reply) -> ValueDifference | None:
        if sent is None:
            if not reply.error or reply.error.kind is Outcome.ABORTED:
                return None
            return ValueDifference(f"its COMMIT fails: {reply.error.message}", is_grave=True)
        overlay = self.overlay
        apart = abs(overlay.host.sample.transaction.at - overlay.guest.sample.transaction.at)
        translate = overlay.translate if self.is_guest else lambda _, value: value
        return compare(self.sample, sent, reply, translate, apart + _CLOCK_SLACK)


class _Switch:
    """The first goes so far, the second until it waits, and then the first goes on."""

    def __init__(
        self, first: Side, second: Side, count: int, trace: Trace, *, hurries: bool = False
    ) -> None:
        self._first, self._second, self._count, self._trace = first, second, count, trace
        self._hurries = hurries

    def choose(
        self, ready: Mapping[str, BoundStep], waiting: Collection[str], busy: Sequence[str]
    ) -> Choice:
        first, second, latest = self._first.name, self._second.name, self._trace.latest
        if any(each.error_kind is Outcome.DEADLOCK for each in latest.values()):
            return None
        if self._hurries and second in waiting and first in ready:
            sent = self._first.sent[ready[first]]
            if sent and sent.statement.is_dml and not sent.named_lock:
                return Hurry(first)
        if len(self._trace.executions) < self._count or second in waiting:
            return first if first in ready else None
        has_waited = second in latest and latest[first].mark > latest[second].mark
        return second if second in ready and not has_waited else None


class _AsItIs(ScriptRunner):
    @contextmanager
    def fresh_database(self) -> Iterator[tuple[str, ...]]:
        yield ()


class Bench:
    """The scratch database, with one schema and the rows of the pair at hand."""

    def __init__(self, engine: AnyEngine, host: SuiteHost, stop: Event) -> None:
        self._engine, self._host, self._stop = engine, host, stop
        self._schema: Schema | None = None
        self._rows: dict[str, Sequence[TextRow] | None] = {}

    def load(self, schema: Schema, data: Data) -> None:
        if schema is not self._schema:
            self._schema = None
            texts = (*self._host.before_rows, *(each.sql for each in schema.definitions))
            run_setup(self._engine, [SetupStatement(sql, NOWHERE) for sql in texts], self._stop)
            self._schema, self._rows = schema, {name: [] for name in schema.tables}
        if changed := {name: rows for name, rows in data.items() if rows != self._rows[name]}:
            self._rows |= dict.fromkeys(changed)
            tables = {schema.tables[name]: rows for name, rows in changed.items()}
            with self._session(None) as session:
                for sql in self._host.refill(tables, schema.code):
                    rows_of(session.execute, sql)
            self._rows |= changed

    def alone(self, side: Side) -> ValueDifference | None:
        """The worst way in which it differs from its test, with nobody else there."""
        found = None
        reads = [(side.sql(each), each) for each in side.sample.lead if not each.locks]
        with self._session(side.settings) as session:
            for sql, sent in (*reads, *((step.text, sent) for step, sent in side.sent.items())):
                difference = side.compare(sent, session.execute(sql)) if sql else None
                # The transaction may not rest on a read that came before it.
                if difference and difference.is_grave and sent not in side.sample.lead:
                    return difference
                found = found or difference
        return found and replace(found, is_grave=False)

    def orders(self, first: Side, second: Side) -> Iterator[Trace]:
        """With the switch ever earlier, for as long as the second has to wait."""
        steps = [*first.played, *second.played]
        script = Script((), {each.name: each.settings for each in (first, second)}, tuple(steps))
        runner = _AsItIs(self._engine, script, self._stop)
        meeting = _meeting(first, second.reaches.values())
        # For a deadlock, the first must have a lock still to ask for. For a stall, it need not.
        switches = meeting if first.overlay.fit is Fit.NONE else meeting[:-1]
        switches = [each for each in switches if first.reaches[each].holds]
        while switches:
            count = first.played.index(switch := switches.pop()) + 1
            scheduler = partial(_Switch, first, second, count)
            trace = runner.play(steps, scheduler=partial(scheduler, hurries=True))
            # In a hurry, the first may go on for some steps before a victim's error is read.
            if has_deadlock(trace):
                trace = runner.play(steps, scheduler=scheduler)
            waiters = [each.step for each in trace if each.waits or each.cycle]
            if not waiters and not any(map(_is_turned_away, trace)):
                return
            yield trace
            # The second would wait in the same place until the switch comes before that lock.
            wanted = [second.reaches[each] for each in waiters if each in second.reaches]
            takers = [each for each in _meeting(first, wanted) if each.ordinal <= switch.ordinal]
            if takers:
                switches = [each for each in switches if each.ordinal < takers[-1].ordinal]

    @contextmanager
    def _session(self, settings: SessionSettings | None) -> Iterator[Session]:
        engine = self._engine
        session = engine.open_session(settings) if settings else engine.open_setup()
        try:
            yield session
        finally:
            engine.release(session)


def has_deadlock(trace: Trace) -> bool:
    has_victim = any(each.error_kind is Outcome.DEADLOCK for each in trace)
    return has_victim or bool(standing_cycles(trace))


def _meeting(side: Side, others: Collection[Reach]) -> list[BoundStep]:
    return [step for step, own in side.reaches.items() if any(map(own.meets, others))]


def _is_turned_away(execution: Execution) -> bool:
    return bool(execution.error_kind) or "SKIP LOCKED" in execution.sql.upper()
