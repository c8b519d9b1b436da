"""Plays a script, or any other order of its steps, each time on a freshly set-up database."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from threading import Event

from lockprobe.engines.inspection import rows_of
from lockprobe.engines.protocol import AnyEngine
from lockprobe.model.script import BoundStep, Script, SessionSettings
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
        with_after: bool = False,
    ) -> Trace:
        """With a `scheduler`, only each session's own order is kept.

        `saved` stands in for the values of steps that `order` leaves out.
        """
        steps = [action for action in order if isinstance(action, BoundStep)]
        values, seconds = SavedValues(steps, saved or {}), seconds or self.engine.guards.cell
        with self.fresh_database() as notes:
            trace = Trace(saved=values.values, notes=notes)
            with self._recorder(self.script.sessions, steps, values, trace, detail) as recorder:
                recorder.run(scheduler(trace) if scheduler else FixedOrder(order), seconds)
            # By now the sessions have gone, and with them whatever they had not committed.
            if with_after and self.script.after and trace.is_finished:
                script, trace.after = self.script.afterwards, Trace()
                values = SavedValues(script.steps, trace.saved)
                with self._recorder(script.sessions, script.steps, values, trace.after) as recorder:
                    recorder.run(FixedOrder(script.order), seconds)
        return trace

    def read_catalog(self, query: str) -> Sequence[Row]:
        """As the setup leaves it."""
        with self.fresh_database(), closing(Connections(self.engine, self.stop)) as connections:
            session = connections.sessions["catalog"] = self.engine.open_setup()
            return rows_of(session.execute, query)

    @contextmanager
    def fresh_database(self) -> Iterator[tuple[str, ...]]:
        with self.engine.exclusive(self.script, self.stop):
            yield run_setup(self.engine, self.script.setup, self.stop)

    @contextmanager
    def _recorder(
        self,
        sessions: Mapping[str, SessionSettings],
        steps: Sequence[BoundStep],
        values: SavedValues,
        trace: Trace,
        detail: Detail = Detail.NONE,
    ) -> Iterator[Recorder]:
        with closing(Connections(self.engine, self.stop)) as connections:
            actors = {}
            for name, settings in sessions.items():
                if own := [step for step in steps if step.session == name]:
                    session = connections.sessions[name] = self.engine.open_session(settings)
                    actors[name] = SqlActor(own, values, session.literal)
            yield Recorder(connections, actors, trace, detail)
