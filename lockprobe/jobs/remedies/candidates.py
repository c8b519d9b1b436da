"""Gathers the proposals of every cell, and joins those that are one change."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from lockprobe.jobs.remedies.judge import RemedyJudge
from lockprobe.jobs.remedies.problems import Occurrence
from lockprobe.jobs.remedies.proposals import proposals
from lockprobe.jobs.remedies.proposals.proposal import Proposal
from lockprobe.jobs.remedies.sources import Sources
from lockprobe.matrix.server_set import ServerHandle, ServerSet
from lockprobe.model.remedies import Problem
from lockprobe.model.scenario import Scenario
from lockprobe.scenario.rewrite import AddStep, Edit, Reword

Cases = Callable[[ServerHandle], Iterator[Occurrence]]


@dataclass
class Candidate:
    """One proposal, over all the cells that led to it: each engine may have SQL of its own."""

    proposal: Proposal
    aims: list[tuple[Problem, ServerHandle]] = field(default_factory=list)
    edits: dict[Edit | None, None] = field(default_factory=dict)

    def can_take(self, other: Proposal) -> bool:
        taken = {_place(edit) for edit in self.edits} - {None}
        clashes = any(edit not in self.edits and _place(edit) in taken for edit in other.edits)
        return other.description == self.proposal.description and not clashes

    def followed_by(self, other: "Candidate") -> "Candidate":
        """Both changes at once, for this one's problems."""
        first, second = self.proposal, other.proposal
        proposal = replace(
            first,
            kind=first.kind if first.kind == second.kind else "combined",
            description=f"{first.description}. {second.description}",
            cost="; ".join(dict.fromkeys((*first.cost.split("; "), second.cost))),
        )
        return Candidate(proposal, self.aims, self.edits | other.edits)

    @property
    def is_plain_edit(self) -> bool:
        """It can be written, and is known to lose nothing: it may be one of several changes."""
        return not (self.proposal.settings or self.proposal.effect or None in self.edits)


def _place(edit: Edit | None) -> object:
    """Where only one of two edits can be made."""
    if isinstance(edit, AddStep):
        return edit.beside, edit.after, edit.engine_key
    return (edit.text, edit.splice.start) if isinstance(edit, Reword) else None


def gather(
    judge: RemedyJudge, cases: Cases, servers: ServerSet
) -> tuple[list[Problem], list[Candidate]]:
    problems: dict[Problem, None] = {}
    candidates: list[Candidate] = []
    by_server = servers.each(lambda handle: list(_proposed(judge.result.scenario, cases, handle)))
    for handle, found in zip(servers.handles, by_server, strict=True):
        for problem, fitting in found:
            problems[problem] = None
            for proposal in filter(judge.can_judge, fitting):
                candidate = next((each for each in candidates if each.can_take(proposal)), None)
                if not candidate:
                    candidates.append(candidate := Candidate(proposal))
                candidate.aims.append((problem, handle))
                candidate.edits.update(dict.fromkeys(proposal.edits))
    return list(problems), candidates


def _proposed(
    scenario: Scenario, cases: Cases, handle: ServerHandle
) -> Iterator[tuple[Problem, Sequence[Proposal]]]:
    by_params: dict[object, Sources] = {}
    for case in cases(handle):
        key = tuple(case.cell.params.items())
        if key not in by_params:
            by_params[key] = Sources(handle, scenario, case.cell)
        # A server that has been lost can show no schema, and try no change.
        is_usable = handle.is_up and case.steps
        yield case.problem, list(proposals(by_params[key], case)) if is_usable else []
