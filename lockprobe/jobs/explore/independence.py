"""Which steps of different sessions can be swapped without changing anything.

The search is only as sound as this is, so it claims little. Any two steps that write or lock a
contended table depend on each other, whichever rows and tables they name: gap locks, queues and the
choice of a deadlock's victim all reach past the rows.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from lockprobe.jobs.explore.footprints import Footprint
from lockprobe.model.names import Isolation, Outcome
from lockprobe.model.script import BoundStep, Script, StepId
from lockprobe.runner.stepping.trace import ObservedWait, Trace


class Reach(Enum):
    NOTHING = auto()
    """No other session can tell when it ran."""
    SNAPSHOT = auto()
    """It touches nothing contended, but may fix the snapshot of a later step that does."""
    READ = auto()
    """A plain read of a table that another session writes."""
    ANYTHING = auto()


@dataclass(frozen=True)
class Moment:
    in_transaction: Collection[str]
    someone_waits: bool


class Independence:
    """What it reads from the SQL is a guess, which every play is checked against."""

    def __init__(self, script: Script, footprints: Mapping[BoundStep, Footprint]) -> None:
        """A step with no footprint may touch anything."""
        self._script = script
        self._footprints = footprints
        self._levels = {name: {each.isolation} for name, each in script.sessions.items()}
        self._failing: set[StepId] = set()
        saves = Counter(step.save for step in script.steps if step.save)
        # A name that is saved twice holds whichever came last.
        self._is_bounded = len(footprints) == len(script.steps) and max([0, *saves.values()]) < 2
        self._controls = {step.id for step, each in footprints.items() if each.controls}
        self._reach = self._reaches()

    def is_invisible(self, step: BoundStep) -> bool:
        return self._reach[step.id] is Reach.NOTHING

    def commute(self, first: BoundStep, second: BoundStep, moment: Moment) -> bool:
        lesser, greater = sorted((first, second), key=lambda step: self._reach[step.id].value)
        match self._reach[lesser.id], self._reach[greater.id]:
            case Reach.SNAPSHOT, Reach.ANYTHING:
                # A snapshot sees only commits. A statement that is woken may commit, too.
                commits = (
                    greater.id in self._controls or greater.session not in moment.in_transaction
                )
                return not (commits or moment.someone_waits)
            case Reach.READ | Reach.ANYTHING, Reach.ANYTHING:
                return False
        return True

    def learn_from(self, trace: Trace) -> bool:
        """Takes the server's word where it differs. Says if that changes which steps commute."""
        for id, execution in trace.executions.items():
            # A step that fails may end its transaction and free its locks.
            if execution.error_kind not in (None, Outcome.ABORTED):
                self._failing.add(id)
            if execution.isolation:
                self._levels[execution.step.session].add(execution.isolation)
        self._is_bounded &= all(self._foresees(wait, trace) for wait in trace.waits())
        before, self._reach = self._reach, self._reaches()
        return self._reach != before

    def _foresees(self, wait: ObservedWait, trace: Trace) -> bool:
        """Only a step that may reach anything is taken to wait, or to take a lock."""
        theirs = (
            id
            for id, execution in trace.executions.items()
            if execution.step.session == wait.blocker and execution.mark <= wait.mark
        )
        return self._reach[wait.waiter.id] is Reach.ANYTHING and any(
            self._reach[id] is Reach.ANYTHING for id in theirs
        )

    def _reaches(self) -> dict[StepId, Reach]:
        steps = self._script.steps
        reaches = dict.fromkeys((step.id for step in steps), Reach.ANYTHING)
        # At SERIALIZABLE any read can lock or fail.
        is_serializable = any(Isolation.SERIALIZABLE in each for each in self._levels.values())
        for session in self._levels:
            own = [step for step in steps if step.session == session]
            if self._is_bounded and not is_serializable:
                reaches |= self._classify(own)
            elif (first := self._footprints.get(own[0])) and first.only_begins:
                reaches[own[0].id] = Reach.NOTHING
        return reaches | dict.fromkeys(self._failing, Reach.ANYTHING)

    def _classify(self, own: Sequence[BoundStep]) -> Iterator[tuple[StepId, Reach]]:
        session, footprints = own[0].session, self._footprints
        others = [each for step, each in footprints.items() if step.session != session]
        contended = [step for step in own if any(map(footprints[step].meets, others))]
        has_snapshots = Isolation.REPEATABLE_READ in self._levels[session]
        has_locks, is_outside = False, True
        for step in own:
            footprint = footprints[step]
            has_locks |= step in contended and bool(footprint.writes)
            if is_outside and footprint.only_begins:
                reach = Reach.NOTHING
            elif (has_locks and footprint.controls) or (step in contended and footprint.writes):
                reach = Reach.ANYTHING
            elif step in contended:
                reach = Reach.READ
            elif has_snapshots and contended and contended[-1].ordinal > step.ordinal:
                reach = Reach.SNAPSHOT
            else:
                reach = Reach.NOTHING
            yield step.id, reach
            is_outside = footprint.only_ends
