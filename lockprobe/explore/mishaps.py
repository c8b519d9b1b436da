"""Finds the deadlocks, serialization failures and waits in a play, and says which were foreseen."""

from collections.abc import Iterator
from dataclasses import dataclass

from lockprobe.check.judge import may_end_with
from lockprobe.explore.footprints import Schema
from lockprobe.model.exploration import FindingKind
from lockprobe.model.names import Outcome
from lockprobe.model.results import Cell
from lockprobe.model.scenario import Scenario
from lockprobe.model.script import Script, Turn
from lockprobe.runner.standing import standing_cycles
from lockprobe.runner.trace import Trace


@dataclass(frozen=True)
class Mishap:
    kind: FindingKind
    is_expected: bool


@dataclass(frozen=True)
class Spotter:
    """One expected mishap excuses its mirror image, but not another of its kind elsewhere."""

    scenario: Scenario
    cell: Cell
    script: Script
    schema: Schema

    def mishaps(self, trace: Trace) -> Iterator[tuple[Mishap, int]]:
        """Each with the step in which it shows."""
        for number in standing_cycles(trace):
            # Its steps can expect nothing but to be blocked, which excuses no deadlock.
            yield Mishap(FindingKind.DEADLOCK, is_expected=False), number
        for number, attempt in trace.attempts.items():
            error = attempt.error_kind
            if error is Outcome.DEADLOCK or attempt.cycle:
                cycle = [
                    number,
                    *(each.waiter.number for each in attempt.cycle or attempt.waited_on_by),
                ]
                yield Mishap(FindingKind.DEADLOCK, self._expects(Outcome.DEADLOCK, cycle)), number
            elif error is Outcome.SERIALIZATION:
                yield (
                    Mishap(
                        FindingKind.SERIALIZATION, self._expects(error, self._kin(attempt.turn))
                    ),
                    number,
                )
            if attempt.sightings:
                yield (
                    Mishap(
                        FindingKind.WAIT, self._expects(Outcome.BLOCKED, self._kin(attempt.turn))
                    ),
                    number,
                )

    def _expects(self, outcome: Outcome, numbers: list[int]) -> bool:
        return may_end_with(self.scenario, self.cell, outcome, numbers)

    def _kin(self, turn: Turn) -> list[int]:
        """The steps that may be on the same tables. A COMMIT is on all of its session's."""
        own = self._tables(turn)
        return [
            each.number for each in self.script.turns if each is turn or own & self._tables(each)
        ]

    def _tables(self, turn: Turn) -> set[str]:
        engine = self.cell.server.engine
        session = (each for each in self.script.turns if each.session == turn.session)
        return self.schema.named_in(turn, engine) or {
            table for each in session for table in self.schema.named_in(each, engine)
        }
