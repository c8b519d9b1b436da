"""Follows a read that may now return another row into the steps that have that row written out.

A scenario that was copied from a log has `WHERE id = 7`, where the application used what it read.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from lockprobe.diagnosis.wording import step_list
from lockprobe.jobs.remedies.problems import Occurrence
from lockprobe.jobs.remedies.proposals.proposal import Proposal
from lockprobe.jobs.remedies.proposals.rows import asks_by_key
from lockprobe.jobs.remedies.sources import Sources
from lockprobe.jobs.remedies.written import Written
from lockprobe.scenario.rewrite import Edit, Reword, Save
from lockprobe.sql.queries import Match


def following(
    proposal: Proposal, sources: Sources, case: Occurrence, reads: Sequence[Written]
) -> Proposal:
    """With the edits that make later steps use what these reads return, or else with advice."""
    results = [case.steps[each.number] for each in reads if each.number in case.steps]
    columns = next(
        ([name.lower() for name in each.columns] for each in results if each.columns), []
    )
    returned = {
        (name, str(value))
        for result in results
        for row in result.rows or ()
        for name, value in zip(columns, row, strict=False)
    }
    searches = (read for read in reads if not asks_by_key(sources, read))
    uses = [(read, *use) for read in searches for use in _uses(sources, read, returned)]
    if not uses:
        return proposal
    users = step_list(sorted(user.number for _, user, _ in uses))
    edits = [edit for use in uses for edit in _edits(sources, *use, columns[0])]
    rewordings = {
        (each.text, each.splice.start): each for each in edits if isinstance(each, Reword)
    }
    is_shared = any(isinstance(each, Reword) and each not in rewordings.values() for each in edits)
    if None in edits or is_shared:
        read, user, found = uses[-1]
        advice = (
            f"Step {user.number} has {user.text(found.whole)} written out, though step"
            f" {read.number} may now return another row. Have step {read.number} select"
            f" {found.name} first and keep it with 'save: NAME', and write"
            f" {found.name} IN (${{NAME}}) in {users}."
        )
        return replace(proposal, handicap=advice)
    return replace(
        proposal,
        description=f"{proposal.description}, and have {users} use the rows that were read",
        edits=(*proposal.edits, *edits),
    )


def _uses(
    sources: Sources, read: Written, returned: set[tuple[str, str]]
) -> Iterator[tuple[Written, Match]]:
    """Up to the session's next such read, and not for a column that the read itself fixes."""
    fixed = read.query.matches if read.query else {}
    for user in sources.later(read):
        if user.statement.fingerprint == read.statement.fingerprint:
            return
        for name, found in user.query.matches.items() if user.query else ():
            values = {(name, value.name(0)) for value in found.values}
            is_written_out = "${" not in user.text(found.whole)
            if user.table == read.table and name not in fixed and is_written_out:
                yield from [(user, found)] if values <= returned else []


def _edits(
    sources: Sources, read: Written, user: Written, found: Match, first_column: str
) -> Iterator[Edit | None]:
    # `save` keeps the first column of a step's last result.
    is_last = sources.of_step(read.number)[-1] is read
    if not (read.step and is_last and found.name == first_column):
        yield None
        return
    name = read.step.save or sources.unused(f"{read.session}_rows_{read.number}")
    if not read.step.save:
        yield Save(read.number, name)
    yield user.reword(found.whole, f"{user.text(found.column)} IN (${{{name}}})")
