"""Gathers the proposals for a run's problems, and runs each on every server."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from lockprobe.jobs.remedies.effects import failure, side_effects
from lockprobe.jobs.remedies.patch import patch
from lockprobe.jobs.remedies.problems import problems_in
from lockprobe.jobs.remedies.proposals import Proposal, proposals
from lockprobe.jobs.remedies.sources import Sources
from lockprobe.matrix.cells import Matrix
from lockprobe.matrix.server_set import ServerSet
from lockprobe.model.errors import InputError
from lockprobe.model.remedies import (
    EffectKind,
    Efficacy,
    Problem,
    Remedy,
    ScenarioRemedies,
    SideEffect,
    Trial,
)
from lockprobe.model.results import Cell, ScenarioResult
from lockprobe.scenario.rewrite import Edit, Put


@dataclass
class _Candidate:
    """One proposal, over all the cells that led to it: each engine may have SQL of its own."""

    proposal: Proposal
    problems: dict[Problem, None] = field(default_factory=dict)
    edits: dict[Edit | None, None] = field(default_factory=dict)


def try_remedies(result: ScenarioResult, matrix: Matrix, servers: ServerSet) -> ScenarioRemedies:
    problems: dict[Problem, None] = {}
    candidates: dict[str, _Candidate] = {}
    for ending in (ending for cell in result.cells for ending in cell.endings):
        for problem, links in problems_in(ending).items():
            problems[problem] = None
            for proposal in proposals(Sources(result.scenario, ending), links):
                candidate = candidates.setdefault(proposal.description, _Candidate(proposal))
                candidate.problems[problem] = None
                candidate.edits.update(dict.fromkeys(proposal.edits))
    remedies = [_try(each, result, matrix, servers) for each in candidates.values()]
    remedies.sort(key=lambda remedy: list(Efficacy).index(remedy.efficacy))
    return ScenarioRemedies(result, tuple(problems), tuple(remedies))


def _try(
    candidate: _Candidate, result: ScenarioResult, matrix: Matrix, servers: ServerSet
) -> Remedy:
    proposal, problems = candidate.proposal, tuple(candidate.problems)
    remedy = Remedy(
        proposal.kind, proposal.description, proposal.cost, problems, Efficacy.NOT_TRIED
    )
    if None in candidate.edits:
        return replace(remedy, reason="The words to change are pieced together from params.")
    edits = list(filter(None, candidate.edits))
    try:
        changed = patch(result.scenario, edits)
        servers.each(lambda handle: handle.report(f"trying a remedy: {proposal.description}"))
        (rerun,) = matrix.run([changed.scenario], servers)
    except InputError as error:
        return replace(remedy, reason=str(error).partition("\n")[0])
    aims = {number for problem in problems for number in problem.steps}
    trials: list[Trial] = []
    effects: list[SideEffect] = []
    for before, after in zip(result.cells, rerun.cells, strict=True):
        if before.steps:
            present = {problem for ending in before.endings for problem in problems_in(ending)}
            here = (problem for problem in problems if problem in present)
            trials += (Trial(each, before, failure(each, before, after)) for each in here)
            effects += side_effects(changed.scenario, before, after, aims)
            effects += _pinned_along(edits, before, after)
    return replace(
        remedy,
        efficacy=_efficacy(trials, effects),
        diff=changed.diff,
        rerun=rerun,
        trials=tuple(trials),
        side_effects=tuple(effects),
    )


def _pinned_along(edits: Sequence[Edit], before: Cell, after: Cell) -> Iterator[SideEffect]:
    meant = {edit.path[1] for edit in edits if isinstance(edit, Put)}
    for name, settings in after.sessions.items():
        if name not in meant and settings.isolation is not before.sessions[name].isolation:
            text = f"{name} runs at {settings.isolation.sql} too, since it shares that setting"
            yield SideEffect(EffectKind.ISOLATION, before, text)


def _efficacy(trials: Sequence[Trial], effects: Sequence[SideEffect]) -> Efficacy:
    if all(trial.failure for trial in trials):
        return Efficacy.NO_HELP
    # To queue is how a deadlock is avoided.
    may_wait = any(trial.problem.is_deadlock for trial in trials)
    harms = [EffectKind.NEW_ERROR, *([] if may_wait else [EffectKind.NEW_WAIT])]
    if any(trial.failure for trial in trials) or any(each.kind in harms for each in effects):
        return Efficacy.PARTLY
    return Efficacy.WORKS
