"""Tries each candidate on every server, and ranks them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice

from lockprobe.jobs.remedies.candidates import Candidate, gather
from lockprobe.jobs.remedies.judge import Assessment, Experiment, RemedyJudge
from lockprobe.jobs.remedies.patch import patch
from lockprobe.jobs.remedies.proposals.proposal import Proposal
from lockprobe.matrix.server_set import ServerHandle, ServerSet
from lockprobe.model.errors import InputError, ServerError
from lockprobe.model.remedies import EffectKind, Efficacy, Remedy, ScenarioRemedies, SideEffect

_GRAVE = (EffectKind.LOST_PROTECTION, EffectKind.MISSING_ROW)
_MOST_SEQUELS = 2
"""How many more changes may be added to one, and how many are tried for each."""
_PIECED = "The words to change are pieced together from params, or shared with other engines."
_BORROWED = "A server given by URL keeps its settings. Name an engine with --db to try this."


def try_remedies(judge: RemedyJudge, servers: ServerSet) -> ScenarioRemedies:
    problems, candidates = gather(judge, judge.cases, servers)
    firsts = [each for each in candidates if not each.proposal.is_fallback]
    remedies = [_try(each, judge, servers) for each in firsts]
    for candidate, remedy in list(zip(firsts, remedies, strict=True)):
        if not _is_covered(candidate, remedies):
            remedies += _completed(candidate, remedy, judge, servers, _MOST_SEQUELS)
    for candidate in candidates:
        if candidate.proposal.is_fallback and not _is_covered(candidate, remedies):
            remedies.append(_try(candidate, judge, servers))
    return ScenarioRemedies(judge.result, tuple(problems), tuple(sorted(remedies, key=_rank)))


def _completed(
    candidate: Candidate, remedy: Remedy, judge: RemedyJudge, servers: ServerSet, depth: int
) -> list[Remedy]:
    """The change together with those for the problems behind its own, if some such set helps."""
    if not (depth and candidate.is_plain_edit and remedy.rerun):
        return []
    changed = patch(judge.result.scenario, list(filter(None, candidate.edits)))
    _, sequels = gather(judge, partial(judge.sequels, remedy, changed), servers)
    fitting = (each for each in sequels if each.is_plain_edit and not each.proposal.is_fallback)
    for sequel in islice(fitting, _MOST_SEQUELS):
        if not sequel.edits.keys() <= candidate.edits.keys():
            both = candidate.followed_by(sequel)
            tried = _try(both, judge, servers)
            if any(trial.is_cured for trial in tried.trials):
                return [tried]
            if completed := _completed(both, tried, judge, servers, depth - 1):
                return completed
    return []


def _try(candidate: Candidate, judge: RemedyJudge, servers: ServerSet) -> Remedy:
    proposal, problems = candidate.proposal, tuple(dict(candidate.aims))
    remedy = Remedy(
        proposal.kind,
        proposal.description,
        proposal.cost,
        problems,
        Efficacy.NOT_TRIED,
        settings=proposal.settings,
    )
    if None in candidate.edits:
        return replace(remedy, reason=_PIECED)
    own = [handle for _, handle in candidate.aims if not handle.target.url]
    if proposal.settings and not own:
        return replace(remedy, reason=_BORROWED)
    try:
        changed = patch(judge.result.scenario, list(filter(None, candidate.edits)))
        servers.each(lambda handle: handle.report(f"trying a remedy: {proposal.description}"))
        with _stand_ins(own if proposal.settings else [], proposal.settings) as stand_ins:
            evidence = judge.judge(Experiment(proposal, problems, changed, servers, stand_ins))
    except InputError as error:
        return replace(remedy, reason=str(error).partition("\n")[0])
    if proposal.settings:
        restarted = [handle.server for handle in own]
        evidence.trials = [each for each in evidence.trials if each.cell.server in restarted]
    efficacy, reason = _verdict(proposal, evidence)
    return replace(
        remedy,
        efficacy=efficacy,
        reason=reason,
        diff=changed.diff or None,
        rerun=evidence.rerun,
        search=evidence.search,
        trials=tuple(evidence.trials),
        side_effects=(*evidence.side_effects, *_foreseen(proposal, evidence)),
    )


@contextmanager
def _stand_ins(
    handles: Sequence[ServerHandle], settings: Mapping[str, str]
) -> Iterator[Mapping[ServerHandle, ServerHandle]]:
    stand_ins = {handle: handle.with_settings(settings) for handle in handles}
    try:
        yield stand_ins
    finally:
        leftovers = list(filter(None, map(ServerHandle.close, stand_ins.values())))
    if leftovers:
        raise ServerError("\n".join(leftovers))


def _verdict(proposal: Proposal, evidence: Assessment) -> tuple[Efficacy, str | None]:
    trials = evidence.trials
    if all(trial.failure for trial in trials):
        return Efficacy.NOT_PROVEN if proposal.handicap else Efficacy.NO_HELP, proposal.handicap
    if not any(trial.is_cured for trial in trials):
        return Efficacy.NOT_PROVEN, None
    if evidence.does_harm or any(trial.failure for trial in trials):
        return Efficacy.PARTLY, None
    if any(trial.doubt for trial in trials):
        return Efficacy.NOT_PROVEN, None
    return Efficacy.NOT_PROVEN if evidence.doubt else Efficacy.WORKS, evidence.doubt


def _foreseen(proposal: Proposal, evidence: Assessment) -> Iterator[SideEffect]:
    """What the change is known to do, where the run did not happen to show it."""
    if proposal.effect and all(each.kind != proposal.effect[0] for each in evidence.side_effects):
        kind, text = proposal.effect
        cells = {id(trial.cell): trial.cell for trial in evidence.trials if not trial.failure}
        yield from (SideEffect(kind, cell, text) for cell in cells.values())


def _is_safe(remedy: Remedy) -> bool:
    return not any(each.kind in _GRAVE for each in remedy.side_effects)


def _is_covered(candidate: Candidate, remedies: Sequence[Remedy]) -> bool:
    """Each of its problems yields to a safe change on each server, if only at one level."""
    trials = (trial for each in remedies if _is_safe(each) for trial in each.trials)
    cured = [(trial.problem, trial.cell.server) for trial in trials if not trial.failure]
    return all((problem, handle.server) in cured for problem, handle in candidate.aims)


def _rank(remedy: Remedy) -> tuple[object, ...]:
    """A safe change that works in some cells comes before one that works by losing something."""
    helps = remedy.efficacy in (Efficacy.WORKS, Efficacy.PARTLY)
    kinds = {each.kind for each in remedy.side_effects if helps}
    severities = sorted(map(list(EffectKind).index, kinds), reverse=True)
    return (
        not helps,
        helps and not _is_safe(remedy),
        list(Efficacy).index(remedy.efficacy),
        severities,
    )
