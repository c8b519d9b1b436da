"""Changes that leave the SQL alone: a session's isolation level, and the server's settings."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from lockprobe.diagnosis.wording import listing
from lockprobe.jobs.remedies.problems import Occurrence
from lockprobe.jobs.remedies.proposals.proposal import Proposal
from lockprobe.jobs.remedies.sources import Sources
from lockprobe.model.locks import AUTO_INC
from lockprobe.model.names import SNAPSHOT_LEVELS, Isolation, LockKind
from lockprobe.model.remedies import EffectKind, ProblemKind
from lockprobe.scenario.rewrite import Put

_NOT_SERIAL = (
    EffectKind.LOST_PROTECTION,
    "the transactions need no longer end as if they had run one after the other",
)
_NOT_REFUSED = (
    EffectKind.LOST_PROTECTION,
    "a write to a row that has changed since it was read is no longer refused",
)


def read_committed(sources: Sources, case: Occurrence) -> Iterator[Proposal]:
    if case.problem.kind is ProblemKind.SERIALIZATION:
        names = _with_a_snapshot(case, list(case.steps))
        yield from [_at_read_committed(names, _NOT_REFUSED)] if names else []
    # Where only the rows that match are locked, the level does not change which.
    elif sources.traits.locks_scans:
        blockers = {link.wait.blocker for link in case.on_rows}
        steps = [number for number, step in case.steps.items() if step.session in blockers]
        holders = _with_a_snapshot(case, steps)
        # Sessions can hold one gap together, so it is worth asking whether one of them is enough.
        on_gap = any(link.wait.lock.kind is LockKind.GAP for link in case.links)
        singly = [(name,) for name in holders if on_gap]
        is_serializable = any(
            case.steps[each].isolation is Isolation.SERIALIZABLE for each in steps
        )
        for names in filter(None, dict.fromkeys([*singly, holders])):
            are_all = all(step.session in names for step in sources.scenario.steps)
            yield _at_read_committed(names, _NOT_SERIAL if is_serializable else None, are_all)


def _with_a_snapshot(case: Occurrence, numbers: Sequence[int]) -> tuple[str, ...]:
    """The sessions of those steps that ran at REPEATABLE READ or above."""
    steps = (case.steps[number] for number in numbers)
    working = (step for step in steps if step.row_count is not None or step.waits or step.error)
    return tuple(sorted({step.session for step in working if step.isolation in SNAPSHOT_LEVELS}))


def _at_read_committed(
    names: Sequence[str], effect: tuple[EffectKind, str] | None, are_all: bool = False
) -> Proposal:
    return Proposal(
        "read-committed",
        f"Run {'' if are_all else 'only '}{listing(names)} at READ COMMITTED",
        "each statement gets a new snapshot, and a locking read no longer keeps new rows out"
        " of its range",
        tuple(Put(("sessions", name, "isolation"), Isolation.READ_COMMITTED) for name in names),
        effect=effect,
    )


@dataclass(frozen=True)
class _Setting:
    name: str
    value: str
    fits: Callable[[Occurrence], bool]
    cost: str
    effect: tuple[EffectKind, str] | None = None


def _is_over_auto_inc(case: Occurrence) -> bool:
    locks = (link.wait.lock for link in case.links)
    return any(AUTO_INC in (lock.held_mode, lock.wanted_mode) for lock in locks)


_SETTINGS = (
    _Setting(
        "innodb_autoinc_lock_mode",
        "2",
        _is_over_auto_inc,
        "it takes a restart, one statement's ids need not be consecutive, and the binary log must"
        " be row-based",
    ),
    _Setting(
        "innodb_snapshot_isolation",
        "OFF",
        lambda case: case.problem.kind is ProblemKind.SERIALIZATION,
        "REPEATABLE READ lets lost updates through, in every session",
        _NOT_REFUSED,
    ),
)


def server_setting(sources: Sources, case: Occurrence) -> Iterator[Proposal]:
    """Only those that this server says it has."""
    for each in _SETTINGS:
        if sources.server.settings.get(each.name, each.value) != each.value and each.fits(case):
            yield Proposal(
                "server-setting",
                f"Start {sources.engine.product} with {each.name}={each.value}",
                each.cost,
                settings={each.name: each.value},
                effect=each.effect,
            )
