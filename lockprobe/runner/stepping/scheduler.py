"""Which session goes next."""

from collections.abc import Collection, Mapping, Sequence
from typing import Protocol

from lockprobe.model.scenario import Pause
from lockprobe.model.script import BoundStep, Cancel
from lockprobe.runner.stepping.trace import Action


class Scheduler(Protocol):
    def choose(
        self, ready: Mapping[str, BoundStep], waiting: Collection[str]
    ) -> str | Pause | Cancel | None:
        """One of the ready sessions, or what to do about a waiting one. None ends the run."""


class FixedOrder:
    """A session that is not ready keeps its place, while the others go on."""

    def __init__(self, order: Sequence[Action]) -> None:
        self._ahead = list(order)

    def choose(
        self, ready: Mapping[str, BoundStep], waiting: Collection[str]
    ) -> str | Pause | Cancel | None:
        held = set(waiting)
        place = 0
        while place < len(self._ahead):
            action = self._ahead[place]
            if isinstance(action, BoundStep):
                if action.session in ready:
                    return self._ahead.pop(place).session
                held.add(action.session)
                place += 1
            elif action.session in (held if isinstance(action, Pause) else waiting):
                return action
            else:
                del self._ahead[place]
        return None
