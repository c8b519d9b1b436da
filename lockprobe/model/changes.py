"""What changes when the same scenario moves from one server to another."""

from dataclasses import dataclass
from enum import StrEnum

from lockprobe.model.errors import ExitCode
from lockprobe.model.results import Cell, RunResult, ScenarioResult, Status, StepResult


class ChangeKind(StrEnum):
    """Worst first."""

    FAILS = "fails"
    ROWS = "rows"
    WAITS = "waits"
    UNPROTECTED = "unprotected"
    """It no longer waits, or no longer fails, so whatever that prevented can now happen."""


@dataclass(frozen=True)
class Change:
    kind: ChangeKind
    step: int | None
    """None for an invariant's query."""
    old: StepResult
    new: StepResult
    """Of a program's step, the statements that differ."""


@dataclass(frozen=True)
class Move:
    """One cell on the old server, and its counterpart on the new."""

    before: Cell
    after: Cell
    changes: tuple[Change, ...]

    @property
    def was_compared(self) -> bool:
        cells = (self.before, self.after)
        return all(
            cell.status is Status.RAN and cell.exit_code < ExitCode.NO_ANSWER for cell in cells
        )


@dataclass(frozen=True)
class ScenarioMoves:
    result: ScenarioResult
    moves: tuple[Move, ...]


@dataclass(frozen=True)
class Comparison:
    scenarios: tuple[ScenarioMoves, ...]

    @property
    def exit_code(self) -> ExitCode:
        return RunResult(tuple(each.result for each in self.scenarios)).exit_code
