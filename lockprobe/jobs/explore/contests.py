"""Lists the pairs of steps that are worth racing, each with the steps that must come first."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from lockprobe.jobs.explore.footprints import OPAQUE, Dependencies, Footprint, union
from lockprobe.model.names import EngineName, Isolation
from lockprobe.model.script import BoundStep, Saved, Script
from lockprobe.sql.statement import Statement, split


@dataclass(frozen=True)
class Entrant:
    """A step, and all that its session has sent before it."""

    ended: tuple[BoundStep, ...]
    """The steps of its earlier transactions."""
    ongoing: tuple[BoundStep, ...]
    """The earlier steps of its own transaction."""
    step: BoundStep

    @property
    def session(self) -> str:
        return self.step.session

    @property
    def transaction(self) -> tuple[str, int]:
        return (self.session, len(self.ended))

    @property
    def steps(self) -> tuple[BoundStep, ...]:
        return (*self.ended, *self.ongoing, self.step)


@dataclass(frozen=True)
class Contest:
    entrants: tuple[Entrant, Entrant]
    lead_up: tuple[BoundStep, ...]
    """What is played once, before any round."""

    @property
    def order(self) -> tuple[BoundStep, ...]:
        first, second = self.entrants
        return (*self.lead_up, *first.ongoing, *second.ongoing, first.step, second.step)


def list_contests(
    script: Script,
    schema: Dependencies,
    engine: EngineName,
    is_expected: Callable[[list[int]], bool],
) -> list[Contest]:
    """Those with the least to play beforehand come first, and like ones count once.

    `is_expected` says whether a deadlock between the steps with these numbers would be no news.
    """
    entrants = [each for name in script.sessions for each in _entrants(script, name, engine)]
    entrants.sort(key=lambda each: each.step.number)
    defers = defers_checks(script)
    reach = {step.id: _reach(step, script, schema, engine, defers) for step in script.steps}
    contests: dict[object, Contest] = {}
    for pair in combinations(entrants, 2):
        one, other = (reach[each.step.id] for each in pair)
        likeness = frozenset(
            (script.sessions[each.session], *(step.parts for step in each.steps)) for each in pair
        )
        if (
            pair[0].session != pair[1].session
            and likeness not in contests
            and (_can_meet(one, other) or _can_meet(other, one))
            and not is_expected([each.step.number for each in pair])
            and (contest := _contest(pair, entrants))
        ):
            contests[likeness] = contest
    return sorted(contests.values(), key=lambda contest: len(contest.order))


def statements_of(steps: Sequence[BoundStep], engine: EngineName) -> list[Statement]:
    return [each for step in steps for each in split(step.with_stand_in("NULL"), engine)]


def defers_checks(script: Script) -> bool:
    """Then a COMMIT does work of its own, and may wait."""
    return any("DEFERRABLE" in text.upper() for text in script.texts)


def _entrants(script: Script, session: str, engine: EngineName) -> Iterator[Entrant]:
    own = tuple(step for step in script.steps if step.session == session)
    start, is_open, is_set_up = 0, False, False
    for at, step in enumerate(own):
        yield Entrant(own[:start], own[start:at], step)
        for each in statements_of([step], engine):
            stays_open = is_open and not (each.ends or each.commits_first)
            is_open = stays_open or each.begins or each.chains
            # A level that is set for the next transaction alone is a part of that transaction.
            is_set_up = each.verb == "SET" and (is_set_up or "TRANSACTION" in each.text)
        if not (is_open or is_set_up):
            start = at + 1


def _contest(pair: tuple[Entrant, Entrant], everyone: Sequence[Entrant]) -> Contest | None:
    """None if one of the two needs a value that cannot have been saved by then."""
    by_step = {each.step.id: each for each in everyone}
    ends = {each.transaction: each.step.number for each in everyone}
    lead_up = [step for each in pair for step in each.ended]
    while True:
        # One transaction after another, so that none waits.
        lead_up.sort(key=lambda step: (ends[by_step[step.id].transaction], step.number))
        contest = Contest(pair, tuple(lead_up))
        saver = next(_missing_savers(contest.order, everyone), None)
        if saver is None:
            return contest
        if saver.session in (each.session for each in pair) or saver.step in lead_up:
            return None
        lead_up += [
            each.step
            for each in everyone
            if each.session == saver.session and each.transaction <= saver.transaction
            if each.step not in lead_up
        ]


def _missing_savers(order: Sequence[BoundStep], everyone: Sequence[Entrant]) -> Iterator[Entrant]:
    for at, step in enumerate(order):
        for name in (part.name for part in step.parts if isinstance(part, Saved)):
            savers = [e for e in everyone if e.step.save == name and e.step.number < step.number]
            yield from (each for each in savers[-1:] if each.step not in order[:-2][:at])


def _reach(
    step: BoundStep, script: Script, schema: Dependencies, engine: EngineName, defers: bool
) -> Footprint:
    """What it may lock. Its `locks` is false if only DDL could make it wait."""
    statements = statements_of([step], engine)
    if defers and any(each.commits for each in statements):
        return OPAQUE
    footprint = union(schema.footprint(each.sql) for each in statements if not each.is_framing)
    is_serializable = script.sessions[step.session].isolation is Isolation.SERIALIZABLE or any(
        "SERIALIZABLE" in each.text.upper() for each in script.steps if each.session == step.session
    )
    reads_lock = engine.traits.locks_latest_rows and is_serializable and bool(footprint.reads)
    return replace(footprint, locks=footprint.locks or reads_lock)


def _can_meet(one: Footprint, other: Footprint) -> bool:
    """Whether `other` may wait for a lock that `one` takes."""
    if one.alters:
        return other.locks or bool(other.reads)
    # A write only shares the locks on the parents that it checks.
    taken = one.changes or one.reads
    return one.locks and other.locks and (one.is_opaque or not taken.isdisjoint(other.reads))
