"""Which session goes next."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from lockprobe.model.names import EngineName
from lockprobe.model.programs import owner
from lockprobe.model.scenario import Pause
from lockprobe.model.script import BoundStep, Cancel, ProgramStep
from lockprobe.runner.stepping.trace import Action, Trace
from lockprobe.sql.drivers import runs_text


@dataclass(frozen=True)
class Await:
    """Gives a program a moment to come to its next statement."""

    program: str


@dataclass(frozen=True)
class Hurry:
    """For a statement that lets go of no lock. If it ends well, the other waits go unchecked."""

    session: str


Choice = str | Hurry | Await | Pause | Cancel | None


class Scheduler(Protocol):
    def choose(
        self, ready: Mapping[str, BoundStep], waiting: Collection[str], busy: Sequence[str]
    ) -> Choice:
        """One of the ready sessions, or what to do about another. None ends the run.

        `busy` are the programs that are between two statements.
        """


class FixedOrder:
    """A session that is not ready keeps its place, while the others go on."""

    def __init__(self, order: Sequence[Action], trace: Trace, engine: EngineName) -> None:
        self._ahead = list(order)
        self._engine = engine
        self._trace = trace

    def choose(
        self, ready: Mapping[str, BoundStep], waiting: Collection[str], busy: Sequence[str]
    ) -> Choice:
        held = set(map(owner, waiting))
        place = 0
        while place < len(self._ahead):
            match action := self._ahead[place]:
                case BoundStep():
                    if action.session in ready:
                        self._trace.scenario_step = action.number
                        return self._ahead.pop(place).session
                    held.add(action.session)
                    place += 1
                case ProgramStep() if not self._is_over(action):
                    if action.session in busy:
                        return Await(action.session)
                    for session in (each for each in ready if owner(each) == action.session):
                        self._trace.scenario_step = action.number
                        return session
                    place += 1
                case Pause() if action.session in held or action.session in waiting:
                    return action
                case Cancel() if action.session in waiting:
                    return action
                case _:
                    del self._ahead[place]
        return None

    def _is_over(self, step: ProgramStep) -> bool:
        own = [each for each in self._trace.latest.values() if each.scenario_step == step.number]
        if step.until is None:
            return not step.is_implied and any(wait.settled for each in own for wait in each.waits)
        return any(
            runs_text(each.sql, step.until, self._engine)
            for each in own
            if not each.step.is_housekeeping
        )
