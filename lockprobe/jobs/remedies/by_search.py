"""Judges a remedy for `explore`: by searching and racing again."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from lockprobe.diagnosis.wording import listing, plural, step_list
from lockprobe.jobs.explore.explorer import Explorer
from lockprobe.jobs.remedies.effects import StepChange
from lockprobe.jobs.remedies.findings import before_patch, case_of, problem_of
from lockprobe.jobs.remedies.judge import Assessment, Experiment
from lockprobe.jobs.remedies.patch import Patch
from lockprobe.jobs.remedies.problems import Occurrence
from lockprobe.jobs.remedies.proposals.proposal import Proposal
from lockprobe.matrix.cells import Matrix
from lockprobe.matrix.server_set import ServerHandle, ServerSet
from lockprobe.model.exploration import CellExploration, Finding, FindingKind, ScenarioExploration
from lockprobe.model.remedies import EffectKind, ProblemKind, Remedy, SideEffect, Trial
from lockprobe.model.results import ScenarioResult, Status


@dataclass(frozen=True)
class Searcher:
    explored: ScenarioExploration
    explorer: Explorer
    matrix: Matrix
    servers: ServerSet

    @property
    def result(self) -> ScenarioResult:
        return self.explored.result

    def cases(self, handle: ServerHandle) -> Iterator[Occurrence]:
        for explored in self.explored.cells:
            if explored.cell.server == handle.server:
                yield from (case_of(handle, each) for each in self._targets(explored))

    def sequels(self, remedy: Remedy, patch: Patch, handle: ServerHandle) -> Iterator[Occurrence]:
        known = {problem.kind for problem in remedy.problems}
        for explored in remedy.search.cells if remedy.search else ():
            for finding in explored.findings if explored.cell.server == handle.server else ():
                old = before_patch(finding, patch)
                problem = problem_of(old)
                if problem.kind in known and problem not in remedy.problems and all(problem.steps):
                    yield case_of(handle, old)

    def can_judge(self, proposal: Proposal) -> bool:
        """A search does not tell a short wait from a long one."""
        return proposal.gives_up is None

    def judge(self, experiment: Experiment) -> Assessment:
        patch, olds = experiment.patch, self._as_written
        search = ScenarioExploration(
            patch.scenario, experiment.each_cell(self.matrix, self.explorer.explore)
        )
        news = experiment.each_cell(self.matrix, self.matrix.cell)
        evidence = Assessment(ScenarioResult(patch.scenario, news), search)
        aims = experiment.aims
        if any(each.kind is ProblemKind.WAIT for each in experiment.problems):
            # The one that was found stands for them all.
            aims = {step.number for step in olds.scenario.steps}
        for before, after, old, new in zip(
            self.explored.cells, search.cells, olds.cells, news, strict=True
        ):
            if before.cell.status is not Status.RAN:
                continue
            # Only the written order has a counterpart, to show what else the change does.
            change = StepChange(olds.scenario, patch, old, new)
            found = list(_harms(before, after, patch))
            harms = [*found, *change.harms()]
            effects = change.side_effects(aims) if old.steps else ()
            evidence.side_effects += (
                *(SideEffect(EffectKind.NEW_ERROR, before.cell, text) for text in found),
                *(SideEffect(each.kind, before.cell, each.text) for each in effects),
            )
            evidence.does_harm |= bool(harms)
            evidence.doubt = evidence.doubt or _gap(after)
            for finding in self._targets(before):
                if (problem := problem_of(finding)) in experiment.problems:
                    failure = _relapse(finding, after, patch) or next(iter(harms), None)
                    doubt = None if failure else _gap(after) or _too_few_rounds(finding, after)
                    evidence.trials.append(Trial(problem, before.cell, failure, doubt))
        return evidence

    @cached_property
    def _as_written(self) -> ScenarioResult:
        return self.matrix.run([self.explored.scenario], self.servers)[0]

    def _targets(self, explored: CellExploration) -> list[Finding]:
        """Waits count only where nothing worse was found, since they are how the rest is cured."""
        findings = (finding for cell in self.explored.cells for finding in cell.findings)
        only_waits = all(each.kind is FindingKind.WAIT for each in findings)
        return [
            each for each in explored.findings if only_waits or each.kind is not FindingKind.WAIT
        ]


def _relapse(finding: Finding, after: CellExploration, patch: Patch) -> str | None:
    """A search shows one finding of each kind, so any of that kind may hide the old one."""
    same = (each for each in after.findings if each.kind is finding.kind)
    return next((f"there is still {_described(each, patch)}" for each in same), None)


def _harms(before: CellExploration, after: CellExploration, patch: Patch) -> Iterator[str]:
    if after.cell.status is not Status.RAN:
        yield f"it could not be searched: {after.cell.reason}"
    known = {FindingKind.WAIT, *(each.kind for each in before.findings)}
    yield from (
        f"it brings {_described(each, patch)}" for each in after.findings if each.kind not in known
    )


def _described(finding: Finding, patch: Patch) -> str:
    steps = problem_of(before_patch(finding, patch)).steps
    olds = [step_list(filter(None, steps))] if any(steps) else []
    where = f", in {listing([*olds, *['a new step'] * (0 in steps)])}" if steps else ""
    return f"{finding.kind.noun.lower()}{where}{', by a race' * bool(finding.race)}"


def _gap(after: CellExploration) -> str | None:
    return after.incomplete and f"The search is not complete. {after.incomplete}"


def _too_few_rounds(finding: Finding, after: CellExploration) -> str | None:
    """At the old rate, three hits would be due: to see none by luck has odds of 1 in 20."""
    race = finding.race
    if race and after.rounds * race.hits < 3 * race.rounds:
        return (
            f"It was raced for {plural(after.rounds, 'round')}, and the deadlock took"
            f" {race.rounds // race.hits:,} on average. Raise --race-time."
        )
    return None
