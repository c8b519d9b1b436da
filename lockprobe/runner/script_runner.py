"""Plays a script, or any other order of its steps, each time on a freshly set-up database."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from threading import Event

from lockprobe.engines.inspection import rows_of
from lockprobe.engines.protocol import AnyEngine
from lockprobe.model.script import Script, Statement
from lockprobe.model.values import Row, Value
from lockprobe.runner.setup import load, run_setup, setup_connections
from lockprobe.runner.stepping.connections import Connections
from lockprobe.runner.stepping.play import Detail, Play
from lockprobe.runner.stepping.scheduler import FixedOrder, Scheduler
from lockprobe.runner.stepping.trace import Action, Trace


@dataclass(frozen=True)
class ScriptRunner:
    engine: AnyEngine
    script: Script
    stop: Event

    def play(
        self,
        order: Sequence[Action],
        saved: Mapping[str, list[Value]] | None = None,
        *,
        detail: Detail = Detail.NONE,
    ) -> Trace:
        """`saved` stands in for the values of steps that `order` leaves out."""
        return self.follow(lambda trace: FixedOrder(order), saved, detail=detail)

    def follow(
        self,
        scheduler: Callable[[Trace], Scheduler],
        saved: Mapping[str, list[Value]] | None = None,
        *,
        detail: Detail = Detail.NONE,
    ) -> Trace:
        """Lets a director pick each step as the trace grows."""
        with self.engine.exclusive(self.script, self.stop):
            notes = run_setup(self.engine, self.script.setup, self.stop)
            trace = Trace(saved=dict(saved or {}), notes=notes)
            with self._connections() as connections:
                Play(connections, trace, detail).run(scheduler(trace))
                trace.conditions = connections.conditions()
        return trace

    def read_catalog(self, query: str) -> Sequence[Row]:
        """As the setup leaves it."""
        with self.engine.exclusive(self.script, self.stop):
            run_setup(self.engine, self.script.setup, self.stop)
            with closing(Connections(self.engine, self.stop)) as connections:
                session = connections.sessions["catalog"] = self.engine.open_setup()
                return rows_of(session.execute, query)

    def repeat(self, times: int) -> Iterator[Trace]:
        """Plays the script's own order, rewinding in between where that is as good as a setup."""
        while times > 0:
            first = self.play(self.script.order)
            yield first
            times -= 1
            if times and _has_ended(first) and (rewind := self.engine.rewind_sql(self.script)):
                for trace in self._rewinding(Statement(rewind, self.script.steps[0].where), times):
                    yield replace(trace, notes=first.notes)
                    times -= 1

    def _rewinding(self, rewind: Statement, times: int) -> Iterator[Trace]:
        with (
            self._connections() as connections,
            setup_connections(self.engine, self.stop) as backstage,
        ):
            for _ in range(times):
                load(backstage, [rewind])
                trace = Trace()
                Play(connections, trace, Detail.NONE).run(FixedOrder(self.script.order))
                trace.conditions = connections.conditions(timeouts=False)
                yield trace
                # A cancel may yet hit the session's next statement.
                if not _has_ended(trace):
                    return

    @contextmanager
    def _connections(self) -> Iterator[Connections]:
        with closing(Connections(self.engine, self.stop)) as connections:
            for name, settings in self.script.sessions.items():
                connections.sessions[name] = self.engine.open_session(settings)
            yield connections


def _has_ended(trace: Trace) -> bool:
    return all(execution.reply for execution in trace.executions.values())
