"""What a search of a scenario's other orders found."""

from dataclasses import dataclass
from enum import StrEnum

from lockprobe.model.errors import ExitCode
from lockprobe.model.programs import ProgramResult
from lockprobe.model.races import Race
from lockprobe.model.results import Cell, ScenarioResult
from lockprobe.model.scenario import Scenario
from lockprobe.model.verdicts import Difference


class FindingKind(StrEnum):
    """Worst first."""

    DEADLOCK = "deadlock"
    SERIALIZATION = "serialization"
    INVARIANT = "invariant"
    PROGRAM_FAILED = "program_failed"
    WAIT = "wait"

    @property
    def noun(self) -> str:
        nouns = {
            FindingKind.SERIALIZATION: "A serialization failure",
            FindingKind.INVARIANT: "A broken invariant",
            FindingKind.PROGRAM_FAILED: "A program that fails",
        }
        return nouns.get(self, f"A {self}")


@dataclass(frozen=True)
class Finding:
    kind: FindingKind
    order: tuple[int, ...]
    """The numbers of the steps that it needs, in the order that brings it about."""
    scenario: Scenario
    """Those steps as a scenario of their own, numbered afresh."""
    cell: Cell
    """A run of that scenario, with the causes."""
    is_expected: bool = False
    race: Race | None = None
    """Set if no order of whole steps brings it about, so that `cell` does not show it."""
    broken: tuple[Difference, ...] = ()
    """The invariants."""
    failed: tuple[ProgramResult, ...] = ()
    turns: Scenario | None = None
    """Where `scenario` has the SQL that programs sent: the order for the programs themselves."""

    @property
    def is_hazard(self) -> bool:
        return self.kind is not FindingKind.WAIT and not self.is_expected


@dataclass(frozen=True)
class CellExploration:
    cell: Cell
    """Says which cell, and whether it could be searched. It has no steps."""
    orders: int = 0
    """How many there would be, if no session were ever blocked."""
    runs: int = 0
    """Those of the search, without those that shrank its findings."""
    incomplete: str | None = None
    """Why some orders were not covered."""
    findings: tuple[Finding, ...] = ()
    rounds: int = 0
    """How many times sessions were raced against each other."""

    @property
    def is_complete(self) -> bool:
        return self.runs > 0 and self.incomplete is None

    @property
    def exit_code(self) -> ExitCode:
        is_hazard = any(finding.is_hazard for finding in self.findings)
        return max(self.cell.exit_code, ExitCode.GATE_FAILED if is_hazard else ExitCode.OK)


@dataclass(frozen=True)
class ScenarioExploration:
    scenario: Scenario
    cells: tuple[CellExploration, ...]

    @property
    def result(self) -> ScenarioResult:
        return ScenarioResult(self.scenario, tuple(each.cell for each in self.cells))


@dataclass(frozen=True)
class Exploration:
    scenarios: tuple[ScenarioExploration, ...]

    @property
    def exit_code(self) -> ExitCode:
        return max(cell.exit_code for scenario in self.scenarios for cell in scenario.cells)
