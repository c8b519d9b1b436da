"""Changes that were tried against a scenario's problems, and what came of them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from lockprobe.model.exploration import Exploration, ScenarioExploration
from lockprobe.model.results import Cell, RunResult, ScenarioResult


class ProblemKind(StrEnum):
    WAIT = "wait"
    DEADLOCK = "deadlock"
    SERIALIZATION = "serialization"
    DUPLICATE_KEY = "duplicate_key"
    INVARIANT = "invariant"


@dataclass(frozen=True)
class Problem:
    kind: ProblemKind
    steps: tuple[int, ...] = ()
    """The step that waits or fails, or those of a deadlock's cycle."""

    @property
    def is_deadlock(self) -> bool:
        return self.kind is ProblemKind.DEADLOCK


@dataclass(frozen=True)
class Trial:
    """One problem in one cell, after the change."""

    problem: Problem
    cell: Cell
    """As it ran without the change."""
    failure: str | None
    """None if the problem is gone, and nothing as bad has taken its place."""
    doubt: str | None = None
    """Why a problem that was not seen again may still be there."""

    @property
    def is_cured(self) -> bool:
        return not (self.failure or self.doubt)


class EffectKind(StrEnum):
    """The mildest first."""

    NEW_WAIT = "new_wait"
    ISOLATION = "isolation"
    ROWS = "rows"
    NEW_ERROR = "new_error"
    LOST_PROTECTION = "lost_protection"
    MISSING_ROW = "missing_row"


@dataclass(frozen=True)
class SideEffect:
    kind: EffectKind
    cell: Cell
    text: str


class Efficacy(StrEnum):
    WORKS = "works"
    PARTLY = "partly"
    """It cures some cells, but leaves or harms others."""
    NOT_PROVEN = "not_proven"
    NO_HELP = "no_help"
    NOT_TRIED = "not_tried"


@dataclass(frozen=True)
class Remedy:
    kind: str
    description: str
    cost: str
    """What this kind of change gives up, whether or not the scenario shows it."""
    problems: tuple[Problem, ...]
    efficacy: Efficacy
    reason: str | None = None
    """Why it was not tried, or is not proven."""
    diff: str | None = None
    rerun: ScenarioResult | None = None
    """Of the scenario with the diff applied."""
    trials: tuple[Trial, ...] = ()
    side_effects: tuple[SideEffect, ...] = ()
    search: ScenarioExploration | None = None
    """Likewise, if it was tried against the findings of a search."""
    settings: Mapping[str, str] = field(default_factory=dict)
    """Those of the server that it changes."""


@dataclass(frozen=True)
class ScenarioRemedies:
    result: ScenarioResult
    problems: tuple[Problem, ...]
    remedies: tuple[Remedy, ...]
    """The best first."""


@dataclass(frozen=True)
class RemedyResult(RunResult):
    remedies: tuple[ScenarioRemedies, ...]
    """One for each scenario."""


@dataclass(frozen=True)
class ExploredRemedies(Exploration):
    remedies: tuple[ScenarioRemedies, ...]
    """One for each scenario."""
