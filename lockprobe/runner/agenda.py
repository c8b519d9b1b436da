"""Which step is next, when some sessions are blocked."""

from collections import deque
from collections.abc import Sequence
from typing import Protocol

from lockprobe.model.scenario import Pause
from lockprobe.model.script import Cancel, Saved, Turn
from lockprobe.runner.trace import Action


class Director(Protocol):
    def next(self, busy: Sequence[Turn]) -> Action | None:
        """What to do now that all is settled, with these steps waiting. None ends the play."""


class Agenda:
    """A blocked session's later steps are held, in order, while the other sessions go on."""

    def __init__(self, order: Sequence[Action]) -> None:
        self._ahead = deque(order)
        self._held: list[Turn] = []

    def next(self, busy: Sequence[Turn]) -> Action | None:
        """A step to send, a pause to sit through, or None when all that remains is held."""
        unfinished = _Unfinished(busy)
        for turn in self._held:
            if not unfinished.hold_up(turn):
                self._held.remove(turn)
                return turn
            unfinished.add(turn)
        while self._ahead:
            item = self._ahead[0]
            if isinstance(item, Pause) and item.session in unfinished.sessions:
                return item
            self._ahead.popleft()
            if isinstance(item, Cancel) and item.session in unfinished.sessions:
                return item
            if isinstance(item, Turn):
                if not unfinished.hold_up(item):
                    return item
                self._held.append(item)
                unfinished.add(item)
        return None


class _Unfinished:
    def __init__(self, turns: Sequence[Turn]) -> None:
        self.sessions = {turn.session for turn in turns}
        self._saves = {turn.save for turn in turns}

    def add(self, turn: Turn) -> None:
        self.sessions.add(turn.session)
        self._saves.add(turn.save)

    def hold_up(self, turn: Turn) -> bool:
        """A step also waits for a value that another session has yet to save."""
        needs = (part.name for part in turn.parts if isinstance(part, Saved))
        return turn.session in self.sessions or not self._saves.isdisjoint(needs)
