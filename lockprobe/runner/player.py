"""Plays a script, or any other order of its steps, each time on a freshly set-up database."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from threading import Event

from lockprobe.engines.inspection import rows_of
from lockprobe.engines.protocol import AnyEngine
from lockprobe.model.script import Script, Statement
from lockprobe.model.values import Row, Value
from lockprobe.runner.agenda import Agenda, Director
from lockprobe.runner.play import Detail, Play
from lockprobe.runner.setup import load, run_setup, setup_stage
from lockprobe.runner.stage import Stage
from lockprobe.runner.trace import Action, Trace


@dataclass(frozen=True)
class Player:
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
        return self.follow(lambda trace: Agenda(order), saved, detail=detail)

    def follow(
        self,
        director: Callable[[Trace], Director],
        saved: Mapping[str, list[Value]] | None = None,
        *,
        detail: Detail = Detail.NONE,
    ) -> Trace:
        """Lets a director pick each step as the trace grows."""
        with self.engine.exclusive(self.script, self.stop):
            notes = run_setup(self.engine, self.script.setup, self.stop)
            trace = Trace(saved=dict(saved or {}), notes=notes)
            with self._stage() as stage:
                Play(stage, trace, detail).run(director(trace))
                trace.conditions = stage.conditions()
        return trace

    def read_catalog(self, query: str) -> Sequence[Row]:
        """As the setup leaves it."""
        with self.engine.exclusive(self.script, self.stop):
            run_setup(self.engine, self.script.setup, self.stop)
            with closing(Stage(self.engine, self.stop)) as stage:
                session = stage.sessions["catalog"] = self.engine.open_setup()
                return rows_of(session.execute, query)

    def repeat(self, times: int) -> Iterator[Trace]:
        """Plays the script's own order, rewinding in between where that is as good as a setup."""
        while times > 0:
            first = self.play(self.script.order)
            yield first
            times -= 1
            if times and _has_ended(first) and (rewind := self.engine.rewind_sql(self.script)):
                for trace in self._rewinding(Statement(rewind, self.script.turns[0].where), times):
                    yield replace(trace, notes=first.notes)
                    times -= 1

    def _rewinding(self, rewind: Statement, times: int) -> Iterator[Trace]:
        with self._stage() as stage, setup_stage(self.engine, self.stop) as backstage:
            for _ in range(times):
                load(backstage, [rewind])
                trace = Trace()
                Play(stage, trace, Detail.NONE).run(Agenda(self.script.order))
                trace.conditions = stage.conditions(timeouts=False)
                yield trace
                # A cancel may yet hit the session's next statement.
                if not _has_ended(trace):
                    return

    @contextmanager
    def _stage(self) -> Iterator[Stage]:
        with closing(Stage(self.engine, self.stop)) as stage:
            for name, settings in self.script.sessions.items():
                stage.sessions[name] = self.engine.open_session(settings)
            yield stage


def _has_ended(trace: Trace) -> bool:
    return all(attempt.reply for attempt in trace.attempts.values())
