"""What the search for remedies needs from the command whose problems they are."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

from lockprobe.jobs.remedies.patch import Patch
from lockprobe.jobs.remedies.problems import Occurrence
from lockprobe.jobs.remedies.proposals.proposal import Proposal
from lockprobe.matrix.cells import CellJob, Matrix
from lockprobe.matrix.server_set import ServerHandle, ServerSet
from lockprobe.model.exploration import ScenarioExploration
from lockprobe.model.names import Isolation
from lockprobe.model.remedies import Problem, Remedy, SideEffect, Trial
from lockprobe.model.results import ScenarioResult

T = TypeVar("T")


@dataclass(frozen=True)
class Experiment:
    """One proposal, ready to be run."""

    proposal: Proposal
    problems: Sequence[Problem]
    patch: Patch
    servers: ServerSet
    stand_ins: Mapping[ServerHandle, ServerHandle]
    """For a change of settings: the servers that have them."""

    def each_cell(self, matrix: Matrix, job: CellJob[T]) -> tuple[T, ...]:
        def changed(
            handle: ServerHandle, _: object, level: Isolation, labels: Mapping[str, str]
        ) -> T:
            return job(self.stand_ins.get(handle, handle), self.patch.scenario, level, labels)

        return matrix.each_cell([self.patch.scenario], self.servers, changed)[0]

    @property
    def aims(self) -> set[int]:
        return {number for problem in self.problems for number in problem.steps}


@dataclass
class Assessment:
    rerun: ScenarioResult
    search: ScenarioExploration | None = None
    trials: list[Trial] = field(default_factory=list)
    side_effects: list[SideEffect] = field(default_factory=list)
    does_harm: bool = False
    """It breaks something in some cell."""
    doubt: str | None = None
    """Why some cell could not be judged."""


class RemedyJudge(Protocol):
    @property
    def result(self) -> ScenarioResult:
        """The cells as they were without any change."""

    def cases(self, handle: ServerHandle) -> Iterator[Occurrence]:
        """Those of one server."""

    def sequels(self, remedy: Remedy, patch: Patch, handle: ServerHandle) -> Iterator[Occurrence]:
        """Problems that the remedy's own had hidden, and that must be cured with it."""

    def can_judge(self, proposal: Proposal) -> bool: ...

    def judge(self, experiment: Experiment) -> Assessment: ...
