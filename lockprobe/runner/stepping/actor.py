"""Where a session's statements come from."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from lockprobe.engines.protocol import Reply, Session
from lockprobe.engines.relay import Relay
from lockprobe.model.errors import InputError
from lockprobe.model.script import BoundStep, Saved
from lockprobe.model.values import Value


@dataclass(frozen=True)
class Pending:
    step: BoundStep
    sql: str
    """With every value in place."""
    send: Callable[[], Reply]
    relay: Relay | None = None
    """A program's, which may learn the statement's values only while it is being sent."""


class Actor(Protocol):
    """Its next statement may depend on its last reply, so none is known in advance."""

    def pending(self) -> Sequence[Pending]:
        """What it would send next, on each of its connections that is free."""

    def receive(self, session: str, reply: Reply) -> None:
        """The statement that it had pending there has been sent, and has ended."""


class SavedValues:
    """What the steps of one run save for each other."""

    def __init__(self, steps: Sequence[BoundStep], known: Mapping[str, list[Value]]) -> None:
        self.values = dict(known)
        self._places = {step.id: place for place, step in enumerate(steps)}
        self._awaited = [step for step in steps if step.save]

    def bind(self, step: BoundStep, literal: Callable[[Value], str]) -> str | None:
        """None until every earlier step that saves one of its values has ended."""
        for saver in (each for each in self._awaited if Saved(each.save or "") in step.parts):
            if self._places[saver.id] < self._places[step.id]:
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

    def __init__(self, steps: Sequence[BoundStep], saved: SavedValues, session: Session) -> None:
        self._steps = deque(steps)
        self._saved = saved
        self._session = session
        self._plain: list[Pending] = []
        """Its next step, if no saved value can change it."""

    def pending(self) -> list[Pending]:
        """Nothing at its end, or while it needs a value that another session has yet to save."""
        if self._plain or not self._steps:
            return self._plain
        step = self._steps[0]
        if (sql := self._saved.bind(step, self._session.literal)) is None:
            return []
        pending = [
            Pending(step, sql, partial(self._session.execute, sql) if sql.strip() else Reply)
        ]
        self._plain = pending if step.parts == (sql,) else []
        return pending

    def receive(self, session: str, reply: Reply) -> None:
        step, kept, self._plain = self._steps.popleft(), len(reply.rows or ()), []
        if reply.rows_left_out and (step.save or step.rows_matter):
            raise InputError(
                f"{step.where}: step {step.number} returns {kept + reply.rows_left_out:,} rows, too"
                f" many to save or compare: lockprobe keeps the first {kept:,}. Select less."
            )
        self._saved.keep(step, reply)
