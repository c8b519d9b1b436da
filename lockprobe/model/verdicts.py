"""A run, judged against its scenarios' expectations."""

from dataclasses import dataclass
from enum import StrEnum

from lockprobe.model.errors import ExitCode
from lockprobe.model.programs import ProgramResult
from lockprobe.model.results import Cell, ScenarioResult, Status, StepResult
from lockprobe.model.scenario import Location


@dataclass(frozen=True)
class Difference:
    where: Location
    cell: Cell
    """The ending in which it was seen, where repeated runs had several."""
    steps: tuple[StepResult, ...]
    """The one step that differs, or all those of an expectation about several, or none."""
    expected: str
    observed: str
    hint: str | None = None
    """Where the two look alike: how they differ, and what to write. Full sentences."""
    query: StepResult | None = None
    """That of a broken invariant."""
    program: ProgramResult | None = None
    """One that did not exit with 0."""


@dataclass(frozen=True)
class CellVerdict:
    cell: Cell
    differences: tuple[Difference, ...]

    @property
    def exit_code(self) -> ExitCode:
        return max(self.cell.exit_code, ExitCode.GATE_FAILED if self.differences else ExitCode.OK)


@dataclass(frozen=True)
class Mutation:
    """A change that breaks a scenario on purpose."""

    name: str
    description: str
    where: Location


class Fate(StrEnum):
    """Where cells disagree, the first of these counts."""

    CAUGHT = "caught"
    UNKNOWN = "unknown"
    SURVIVED = "survived"
    BROKEN = "broken"
    """The SQL no longer runs, which says nothing of the expectations."""
    NOT_TRIED = "not_tried"
    """It changes none of the chosen cells."""


@dataclass(frozen=True)
class MutationVerdict:
    mutation: Mutation
    fate: Fate
    cell: Cell | None = None
    """The first in which it met that fate."""
    caught_by: Difference | None = None
    reason: str | None = None
    """Why it is `broken` or `unknown`."""
    accepted: bool = False

    @property
    def exit_code(self) -> ExitCode:
        if self.fate is Fate.UNKNOWN:
            lost_server = self.cell and self.cell.status is Status.FAILED
            return ExitCode.NO_ANSWER if lost_server or not self.accepted else ExitCode.OK
        is_gap = self.fate is Fate.SURVIVED and not self.accepted
        return ExitCode.GATE_FAILED if is_gap else ExitCode.OK


@dataclass(frozen=True)
class ScenarioVerdict:
    result: ScenarioResult
    cells: tuple[CellVerdict, ...]
    updated_steps: tuple[int, ...] = ()
    """The steps whose expectations `update` has rewritten."""
    update_problem: str | None = None
    mutations: tuple[MutationVerdict, ...] | None = None
    """None if they were not asked for, or if the scenario fails as it is."""

    @property
    def ran_nowhere(self) -> bool:
        """It is for none of the chosen databases, so a pass would mean nothing."""
        return all(cell.status is Status.NOT_APPLICABLE for cell in self.result.cells)

    @property
    def tested_no_mutation(self) -> bool:
        """It has mutations, but none has run or been accepted, so a pass would mean nothing."""
        return bool(self.mutations) and all(
            each.fate in (Fate.BROKEN, Fate.NOT_TRIED) and not each.accepted
            for each in self.mutations or ()
        )

    @property
    def exit_code(self) -> ExitCode:
        is_unusable = self.ran_nowhere or self.update_problem or self.tested_no_mutation
        own = ExitCode.BAD_INPUT if is_unusable else ExitCode.OK
        cells = (verdict.exit_code for verdict in self.cells)
        return max([own, *cells, *(verdict.exit_code for verdict in self.mutations or ())])


@dataclass(frozen=True)
class CheckResult:
    scenarios: tuple[ScenarioVerdict, ...]
    mutating: bool = False
    """Mutations were asked for."""

    @property
    def mutations(self) -> tuple[MutationVerdict, ...]:
        return tuple(each for scenario in self.scenarios for each in scenario.mutations or ())

    @property
    def differences(self) -> tuple[Difference, ...]:
        cells = (cell for scenario in self.scenarios for cell in scenario.cells)
        return tuple(difference for cell in cells for difference in cell.differences)

    @property
    def had_nothing_to_mutate(self) -> bool:
        return self.mutating and all(each.mutations == () for each in self.scenarios)

    @property
    def exit_code(self) -> ExitCode:
        own = ExitCode.BAD_INPUT if self.had_nothing_to_mutate else ExitCode.OK
        return max([own, *(scenario.exit_code for scenario in self.scenarios)])

    @property
    def passed(self) -> bool:
        return self.exit_code is ExitCode.OK

    def __bool__(self) -> bool:
        """So that `assert check(...)` can fail."""
        return self.passed
