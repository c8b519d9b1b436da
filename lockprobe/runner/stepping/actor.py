"""Where a session's statements come from."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from lockprobe.engines.protocol import Reply
from lockprobe.model.errors import InputError
from lockprobe.model.script import BoundStep, Saved
from lockprobe.model.values import Value


@dataclass(frozen=True)
class Pending:
    step: BoundStep
    sql: str
    """With every value in place."""


class Actor(Protocol):
    """Its next statement may depend on its last reply, so none is known in advance."""

    def next(self) -> Pending | None:
        """None at its end, or while it needs something that another session has yet to do."""

    def receive(self, reply: Reply) -> None:
        """The statement that it had pending has been sent, and has ended."""


class SavedValues:
    """What the steps of one run save for each other."""

    def __init__(self, steps: Sequence[BoundStep], known: Mapping[str, list[Value]]) -> None:
        self.values = dict(known)
        self._places = {step.id: place for place, step in enumerate(steps)}
        self._awaited = [step for step in steps if step.save]

    def bind(self, step: BoundStep, literal: Callable[[Value], str]) -> str | None:
        """None until every earlier step that saves one of its values has ended."""
        for saver in self._awaited:
            if (
                self._places[saver.id] < self._places[step.id]
                and Saved(saver.save or "") in step.parts
            ):
                return None
        return "".join(
            part
            if isinstance(part, str)
            else ", ".join(map(literal, self.values.get(part.name) or [None]))
            for part in step.parts
        )

    def keep(self, step: BoundStep, reply: Reply) -> None:
        if step.save:
            self.values[step.save] = [row[0] for row in reply.rows or () if row]
            self._awaited.remove(step)


class SqlActor:
    """A session that is a list of SQL steps."""

    def __init__(
        self, steps: Sequence[BoundStep], saved: SavedValues, literal: Callable[[Value], str]
    ) -> None:
        self._steps = deque(steps)
        self._saved = saved
        self._literal = literal

    def next(self) -> Pending | None:
        sql = self._saved.bind(self._steps[0], self._literal) if self._steps else None
        return None if sql is None else Pending(self._steps[0], sql)

    def receive(self, reply: Reply) -> None:
        step, kept = self._steps.popleft(), len(reply.rows or ())
        if reply.rows_left_out and (step.save or step.rows_matter):
            raise InputError(
                f"{step.where}: step {step.number} returns {kept + reply.rows_left_out:,} rows, too"
                f" many to save or compare: lockprobe keeps the first {kept:,}. Select less."
            )
        self._saved.keep(step, reply)
