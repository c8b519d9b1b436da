"""Which step is next, when some sessions are blocked."""

from collections import deque
from collections.abc import Sequence
from typing import Protocol

from lockprobe.model.scenario import Pause
from lockprobe.model.script import BoundStep, Cancel, Saved
from lockprobe.runner.stepping.trace import Action


class Scheduler(Protocol):
    def next(self, busy: Sequence[BoundStep]) -> Action | None:
        """What to do now that all is settled, with these steps waiting. None ends the play."""


class FixedOrder:
    """A blocked session's later steps are held, in order, while the other sessions go on."""

    def __init__(self, order: Sequence[Action]) -> None:
        self._ahead = deque(order)
        self._held: list[BoundStep] = []

    def next(self, busy: Sequence[BoundStep]) -> Action | None:
        """A step to send, a pause to sit through, or None when all that remains is held."""
        unfinished = _Unfinished(busy)
        for step in self._held:
            if not unfinished.hold_up(step):
                self._held.remove(step)
                return step
            unfinished.add(step)
        while self._ahead:
            item = self._ahead[0]
            if isinstance(item, Pause) and item.session in unfinished.sessions:
                return item
            self._ahead.popleft()
            if isinstance(item, Cancel) and item.session in unfinished.sessions:
                return item
            if isinstance(item, BoundStep):
                if not unfinished.hold_up(item):
                    return item
                self._held.append(item)
                unfinished.add(item)
        return None


class _Unfinished:
    def __init__(self, steps: Sequence[BoundStep]) -> None:
        self.sessions = {step.session for step in steps}
        self._saves = {step.save for step in steps}

    def add(self, step: BoundStep) -> None:
        self.sessions.add(step.session)
        self._saves.add(step.save)

    def hold_up(self, step: BoundStep) -> bool:
        """A step also waits for a value that another session has yet to save."""
        needs = (part.name for part in step.parts if isinstance(part, Saved))
        return step.session in self.sessions or not self._saves.isdisjoint(needs)
