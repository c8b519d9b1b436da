"""Plays a script, or any other order of its steps, each time on a freshly set-up database."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from threading import Event

from lockprobe.engines.inspection import rows_of
from lockprobe.engines.protocol import AnyEngine
from lockprobe.model.script import BoundStep, Script
from lockprobe.model.values import Row, Value
from lockprobe.runner.setup import run_setup
from lockprobe.runner.stepping.actor import SavedValues, SqlActor
from lockprobe.runner.stepping.connections import Connections
from lockprobe.runner.stepping.recorder import Detail, Recorder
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
        detail: Detail = Detail.NONE,
        *,
        scheduler: Callable[[Trace], Scheduler] | None = None,
        saved: Mapping[str, list[Value]] | None = None,
        seconds: float | None = None,
    ) -> Trace:
        """With a `scheduler`, only each session's own order is kept.

        `saved` stands in for the values of steps that `order` leaves out.
        """
        steps = [action for action in order if isinstance(action, BoundStep)]
        values = SavedValues(steps, saved or {})
        with self._fresh_database() as (connections, notes):
            actors = {}
            for name, settings in self.script.sessions.items():
                if own := [step for step in steps if step.session == name]:
                    session = connections.sessions[name] = self.engine.open_session(settings)
                    actors[name] = SqlActor(own, values, session.literal)
            trace = Trace(saved=values.values, notes=notes)
            Recorder(connections, actors, trace, detail).run(
                scheduler(trace) if scheduler else FixedOrder(order),
                seconds or self.engine.guards.cell,
            )
        return trace

    def read_catalog(self, query: str) -> Sequence[Row]:
        """As the setup leaves it."""
        with self._fresh_database() as (connections, _):
            session = connections.sessions["catalog"] = self.engine.open_setup()
            return rows_of(session.execute, query)

    @contextmanager
    def _fresh_database(self) -> Iterator[tuple[Connections, tuple[str, ...]]]:
        with self.engine.exclusive(self.script, self.stop):
            notes = run_setup(self.engine, self.script.setup, self.stop)
            with closing(Connections(self.engine, self.stop)) as connections:
                yield connections, notes
