"""Changes to a locking clause: pass over what is locked, or lock less."""

from collections.abc import Iterator, Sequence

from lockprobe.jobs.remedies.problems import Occurrence
from lockprobe.jobs.remedies.proposals.editing import by_family
from lockprobe.jobs.remedies.proposals.proposal import Proposal
from lockprobe.jobs.remedies.proposals.rows import asks_by_key
from lockprobe.jobs.remedies.proposals.saved import following
from lockprobe.jobs.remedies.sources import Sources, places
from lockprobe.jobs.remedies.written import Written
from lockprobe.model.locks import Lock
from lockprobe.model.names import LockKind
from lockprobe.model.remedies import EffectKind
from lockprobe.model.traits import Traits
from lockprobe.scenario.rewrite import Edit


def skip_locked(sources: Sources, case: Occurrence) -> Iterator[Proposal]:
    waiters = (link.step for link in case.links if link.wait.lock.kind is LockKind.ROW)
    for waiter in sources.work_of(waiters):
        reads = sources.alike(waiter)
        if edits := tuple(edit for read in reads for edit in _skipping(read)):
            effect = EffectKind.ROWS, "the read leaves out the rows that others have locked"
            if asks_by_key(sources, waiter):
                effect = (
                    EffectKind.MISSING_ROW,
                    "a row that is asked for by its key seems not to exist while it is locked",
                )
            proposal = Proposal(
                "skip-locked",
                f"Use SKIP LOCKED in {places(reads)}",
                "locked rows are left out as if they did not exist, which suits a queue and little"
                " else",
                edits,
                effect=effect,
            )
            yield following(proposal, sources, case, reads)


def _skipping(read: Written) -> Iterator[Edit | None]:
    for clause in read.statement.locking_clauses:
        if clause.whole.has_at(0, "FOR") and not clause.policy.has_at(0, "SKIP"):
            last = clause.whole[-1:]
            new = "SKIP LOCKED" if clause.policy else f"{last.spelling(0)} SKIP LOCKED"
            yield read.reword(clause.policy or last, new)


def no_key_update(sources: Sources, case: Occurrence) -> Iterator[Proposal]:
    for link in case.on_rows if sources.traits.key_share_locks else ():
        waiter, taker = sources.of_step(link.step), sources.of_step(link.wait.blocker_step)
        for own, other in ((taker, waiter), (waiter, taker)):
            for written in own if _only_guards_the_key(other, link.wait.lock) else ():
                reads = sources.alike(written)
                if edits := tuple(edit for read in reads for edit in _weakened(sources, read)):
                    yield Proposal(
                        "no-key-update",
                        f"On {sources.engine.product}, use FOR NO KEY UPDATE in {places(reads)}",
                        "others can add rows that refer to the locked one",
                        edits,
                    )


def _only_guards_the_key(sent: Sequence[Written], lock: Lock) -> bool:
    """A statement that locks a row of a table that it does not name is checking a foreign key."""
    names = {name for each in sent for name in each.statement.names}
    clauses = (clause for each in sent for clause in each.statement.locking_clauses)
    return (bool(sent) and (lock.table or "").lower() not in names) or any(
        clause.strength.has_at(0, "FOR KEY SHARE") for clause in clauses
    )


def _weakened(sources: Sources, read: Written) -> Iterator[Edit | None]:
    def weakest(traits: Traits) -> str:
        return "FOR NO KEY UPDATE" if traits.key_share_locks else "FOR UPDATE"

    for words in (each.strength for each in read.statement.locking_clauses):
        if words.has_at(0, "FOR UPDATE"):
            new, params = by_family(sources, read, words, "row_lock", weakest)
            yield from (*params, read.reword(words, new))
