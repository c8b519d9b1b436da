"""What happened in one play of a script, before any cause has been worked out."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from lockprobe.engines.protocol import Reply, TableUse
from lockprobe.model.locks import Lock
from lockprobe.model.names import Isolation, Outcome
from lockprobe.model.programs import ProgramResult
from lockprobe.model.results import Condition, WaitEnd
from lockprobe.model.scenario import Pause
from lockprobe.model.script import BoundStep, Cancel, ProgramStep, StepId
from lockprobe.model.values import Value

Action = BoundStep | ProgramStep | Pause | Cancel
Order = list[Action]


@dataclass(eq=False)
class ObservedWait:
    """One step's wait for one session."""

    waiter: BoundStep
    blocker: str
    lock: Lock
    history: Order
    mark: int
    """Playing `history[:mark]` brings this wait about."""
    last_step: BoundStep | None = None
    """The last step that had been sent when it was last seen."""
    settled: range = range(0)
    """The lengths of the history at which all had come to rest, with this wait in place."""
    prepared: bool = False
    """The holder is a transaction that the blocker has prepared."""
    rivals: frozenset[str] = frozenset()
    """Other sessions that the server could not tell from the blocker."""
    certain: bool = True
    alone: bool = True
    """At some moment it was the only session of the scenario that could be the blocker."""
    taker: BoundStep | None = None
    taken_in: tuple[str, ...] = ()
    wanted_in: tuple[str, ...] = ()
    end: WaitEnd = WaitEnd.NEVER
    released_by: BoundStep | None = None
    end_step: BoundStep | None = None

    @property
    def lead_up(self) -> Order:
        return self.history[: self.mark]

    def repeats(self, other: "ObservedWait") -> bool:
        """Whether the two are one wait, seen in different plays."""
        same_pair = (self.waiter.id, self.blocker) == (other.waiter.id, other.blocker)
        return same_pair and self.lock.same_as(other.lock)


@dataclass(eq=False)
class Execution:
    """A step that was sent."""

    step: BoundStep
    sql: str
    mark: int
    """The length of the history once it had been sent."""
    scenario_step: int | None = None
    reply: Reply | None = None
    """None until it ends."""
    seconds: float = 0
    landed_mark: int | None = None
    in_transaction: bool = True
    """Whether it left its session in a transaction."""
    isolation: Isolation | None = None
    gave_up: bool = False
    """It stopped waiting without the lock, even if it went on to end with no error."""
    was_granted: bool = False
    """The server said that it got the lock, which it may have done by jumping the queue."""
    waits: list[ObservedWait] = field(default_factory=list)
    cycle: list[ObservedWait] = field(default_factory=list)
    waited_on_by: list[ObservedWait] = field(default_factory=list)
    """For a deadlock victim whose cycle the server did not describe: the waits that led to it."""
    conflicting_step: BoundStep | None = None
    wide_reads: list[tuple[BoundStep, str]] = field(default_factory=list)
    tables: list[TableUse] | None = None
    """What its transaction had locked by the time it ended, in a play that asks."""
    unexplained: str | None = None
    """It waited, and this is why nobody can be named."""

    @property
    def error_kind(self) -> Outcome | None:
        return self.reply.error.kind if self.reply and self.reply.error else None

    def was_flying_at(self, mark: int) -> bool:
        return self.mark <= mark and (self.landed_mark is None or self.landed_mark >= mark)


@dataclass
class Trace:
    history: Order = field(default_factory=list)
    """The steps in the order of sending, and where time ended one. It can be played again."""
    executions: dict[StepId, Execution] = field(default_factory=dict)
    latest: dict[str, Execution] = field(default_factory=dict)
    """Each session's last step to be sent."""
    saved: dict[str, list[Value]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    conditions: dict[str, Condition] = field(default_factory=dict)
    seconds: float = 0
    timed_out: bool = False
    """The guard over the whole cell ended it."""
    is_finished: bool = False
    """Every session came to its end."""
    after: "Trace | None" = None
    """That of the invariants' queries, if they were asked for and every session finished."""
    has_programs: bool = False
    """Then its steps are not known in advance, and are numbered as they are sent."""
    scenario_step: int | None = None
    """The one whose turn it is, in a fixed order."""
    programs: tuple[ProgramResult, ...] = ()

    def __getitem__(self, step: BoundStep) -> Execution:
        return self.executions[step.id]

    def __iter__(self) -> Iterator[Execution]:
        """In the order of sending."""
        return iter(self.executions.values())

    def get(self, step: BoundStep) -> Execution | None:
        return self.executions.get(step.id)

    def add(self, step: BoundStep, sql: str) -> None:
        step = replace(step, number=len(self.executions) + 1) if self.has_programs else step
        self.history.append(step)
        self.executions[step.id] = self.latest[step.session] = Execution(
            step, sql, len(self.history), self.scenario_step
        )

    def waits(self) -> list[ObservedWait]:
        found = (each for execution in self for each in (*execution.waits, *execution.cycle))
        return list(dict.fromkeys(found))
