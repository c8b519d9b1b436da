"""Plays a script, or any other order of its steps, each time on a freshly set-up database."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from threading import Event

from lockprobe.engines.inspection import rows_of
from lockprobe.engines.protocol import AnyEngine
from lockprobe.model.script import Script
from lockprobe.model.values import Row, Value
from lockprobe.runner.setup import run_setup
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
        return (self.play(self.script.order) for _ in range(times))

    @contextmanager
    def _connections(self) -> Iterator[Connections]:
        with closing(Connections(self.engine, self.stop)) as connections:
            for name, settings in self.script.sessions.items():
                connections.sessions[name] = self.engine.open_session(settings)
            yield connections
