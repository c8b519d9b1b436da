"""Judges a remedy for `run`: by the scenario's own order."""

from collections.abc import Iterator
from dataclasses import dataclass

from lockprobe.jobs.remedies.effects import StepChange
from lockprobe.jobs.remedies.judge import Assessment, Experiment
from lockprobe.jobs.remedies.patch import Patch
from lockprobe.jobs.remedies.problems import Occurrence, broken_cases, cases_in
from lockprobe.jobs.remedies.proposals.proposal import Proposal
from lockprobe.matrix.cells import Matrix
from lockprobe.matrix.server_set import ServerHandle
from lockprobe.model.remedies import EffectKind, ProblemKind, Remedy, Trial
from lockprobe.model.results import Cell, ScenarioResult


@dataclass(frozen=True)
class Rerunner:
    result: ScenarioResult
    matrix: Matrix

    def cases(self, handle: ServerHandle) -> Iterator[Occurrence]:
        for cell in self.result.cells:
            yield from self._cases(cell) if cell.server == handle.server else ()

    def sequels(self, remedy: Remedy, patch: Patch, handle: ServerHandle) -> Iterator[Occurrence]:
        """A run shows all of its problems at once."""
        return iter(())

    def can_judge(self, proposal: Proposal) -> bool:
        return True

    def judge(self, experiment: Experiment) -> Assessment:
        cells = experiment.each_cell(self.matrix, self.matrix.cell)
        evidence = Assessment(ScenarioResult(experiment.patch.scenario, cells))
        # To queue is how all other problems are avoided.
        may_wait = any(each.kind is not ProblemKind.WAIT for each in experiment.problems)
        for before, after in zip(self.result.cells, cells, strict=True):
            if not before.steps:
                continue
            change = StepChange(
                self.result.scenario, experiment.patch, before, after, experiment.proposal.gives_up
            )
            present = {case.problem for case in self._cases(before)}
            here = (each for each in experiment.problems if each in present)
            evidence.trials += (Trial(each, before, change.failure(each)) for each in here)
            effects = list(change.side_effects(experiment.aims))
            evidence.side_effects += effects
            waits_more = any(each.kind is EffectKind.NEW_WAIT for each in effects)
            evidence.does_harm |= any(change.harms()) or (waits_more and not may_wait)
        return evidence

    def _cases(self, cell: Cell) -> Iterator[Occurrence]:
        for ending in cell.endings:
            yield from cases_in(ending)
            yield from broken_cases(self.result.scenario, ending)
