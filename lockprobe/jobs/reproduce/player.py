"""Plays drafts on the user's schema, until the time is up."""

from collections.abc import Iterator, Sequence
from itertools import count
from time import monotonic

from lockprobe.jobs.explore.cell import read_schema
from lockprobe.jobs.explore.confirmation import Footprints
from lockprobe.jobs.explore.search import Search
from lockprobe.jobs.explore.states import States
from lockprobe.jobs.reproduce.padding import NOWHERE
from lockprobe.matrix.server_set import ServerHandle
from lockprobe.model.reproduction import Draft, DraftStep
from lockprobe.model.script import BoundStep, Fill, Script, SessionSettings, SetupStatement
from lockprobe.runner.script_runner import ScriptRunner
from lockprobe.runner.stepping.trace import Trace


class TimeIsUpError(Exception):
    pass


class Player:
    def __init__(self, handle: ServerHandle, schema: Script, seconds: float) -> None:
        """The setup of `schema` loads the user's dump."""
        self.handle, self._schema, self._seconds = handle, schema, seconds
        self._deadline = monotonic() + seconds
        self.runs = 0

    def hurry(self) -> None:
        self._deadline = min(self._deadline, monotonic() + self._seconds / 4)

    def play(self, draft: Draft) -> Trace:
        self._count_a_run()
        runner = self._runner(draft)
        return runner.play(runner.script.order)

    def every_order(self, draft: Draft) -> Iterator[Trace]:
        runner = self._runner(draft)
        states = States(Footprints(runner, read_schema(runner)), self.handle.server.engine)
        for trace in Search(runner, states).traces():
            self._count_a_run()
            yield trace

    def _count_a_run(self) -> None:
        if monotonic() > self._deadline:
            raise TimeIsUpError
        self.runs += 1

    def _runner(self, draft: Draft) -> ScriptRunner:
        rows = (r if isinstance(r, Fill) else SetupStatement(r, NOWHERE) for r in draft.rows)
        sessions = {name: SessionSettings(level) for name, level in draft.levels.items()}
        script = Script((*self._schema.setup, *rows), sessions, _bound(draft.steps))
        return ScriptRunner(self.handle.engine(), script, self.handle.stop)


def _bound(steps: Sequence[DraftStep]) -> tuple[BoundStep, ...]:
    """Only those in which a party waited have names."""
    ordinals = {step.session: count() for step in steps}
    return tuple(
        BoundStep(step.session, next(ordinals[step.session]), (step.sql,), NOWHERE, at, step.name)
        for at, step in enumerate(steps, 1)
    )
