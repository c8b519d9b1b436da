"""Tries worlds, earlier statements and orders until the server gives the logged deadlock.

What invents least is best: the logged statements alone, or with a third session that only holds
them up, and only then with earlier statements for the locks that the log does not account for.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, product, takewhile
from typing import NamedTuple

from lockprobe.diagnosis.openings import session_names, taker_note
from lockprobe.jobs.remedies.schema import Tables
from lockprobe.jobs.reproduce import shape
from lockprobe.jobs.reproduce.parties import PlayedParty
from lockprobe.jobs.reproduce.player import Player, TimeIsUpError
from lockprobe.jobs.reproduce.worlds import World, worlds
from lockprobe.model.errors import InputError
from lockprobe.model.incidents import Incident
from lockprobe.model.locks import Lock
from lockprobe.model.names import Isolation, Outcome
from lockprobe.model.reproduction import Draft, DraftStep
from lockprobe.model.results import Cell
from lockprobe.runner.stepping.trace import Trace

THIRD = "third"
_HOLDS_UP = (
    "A third session keeps the others waiting, so that they go on at the same moment."
    " In production that may be luck, or any transaction that has this lock."
)
_MOST_TAKERS = 3
_STOPS = (Outcome.DEADLOCK, Outcome.ABORTED)


class Recurrence(NamedTuple):
    draft: Draft
    differences: tuple[str, ...]
    cell: Cell
    has_takers: bool


class Reproducer:
    def __init__(self, player: Player, incident: Incident, tables: Tables) -> None:
        self._player, self._incident, self._tables = player, incident, tables
        self._traits = player.handle.server.engine.traits
        sessions = session_names(incident)
        self._have_written = {
            sessions[each.id] for each in incident.transactions if each.rows_changed != 0
        }
        self.is_out_of_time = False
        self.bad_rows: str | None = None
        self.errors: dict[str, tuple[DraftStep, str]] = {}
        """By session, while its waiting statement has never yet run or waited: how that failed."""
        self.untaken = {
            sessions[each.id]: each.waits_for
            for each in incident.transactions
            if each.waits_for and not each.waits_for.queued
            if not any(blocker.is_whole for blocker in incident.blockers(each))
        }
        """By session: its lock, while no statement has been found that makes it wait for that."""
        self._best: Recurrence | None = None
        self._have_run: set[str] = set()

    def search(self, confirm: Callable[[Draft], Cell | None]) -> Recurrence | None:
        """After the first find, a part of the time is left for a better."""
        try:
            for world, draft, has_takers in self._drafts():
                trace = self._play(draft)
                if not (seen := shape.cycle_in(trace, world.parties)):
                    continue
                found = (*shape.differences(world.parties, seen, self._traits), *_failures(trace))
                best, draft = self._best, _with_errors(draft, trace)
                if best and (len(best.differences), best.has_takers) <= (len(found), has_takers):
                    continue
                if cell := confirm(draft):
                    self._best = Recurrence(draft, found, cell, has_takers)
                    self._player.hurry()
                    if not (found or has_takers):
                        break
        except TimeIsUpError:
            self.is_out_of_time = True
        return self._best

    def _drafts(self) -> Iterator[tuple[World, Draft, bool]]:
        """Each world's come together, since a large schema takes seconds to load."""
        small: list[World] = []
        for world in chain(self._worlds(small), self._padded(small)):
            yield from ((world, draft, False) for draft in self._as_logged(world))
            for draft in takewhile(lambda _: not self._is_exact, self._with_takers(world)):
                yield world, draft, True
        for world in () if self._is_exact else small:
            yield from ((world, draft, False) for draft in self._interleaved(world))

    @property
    def _is_exact(self) -> bool:
        return bool(self._best and not self._best.differences)

    def _worlds(self, kept: list[World]) -> Iterator[World]:
        for choices in worlds(self._incident, self._tables, self._player.handle.engine()):
            for world in choices:
                if not (refusal := self._refusal(world)):
                    kept.append(world)
                    yield world
                    break
            else:
                self.bad_rows = self.bad_rows or refusal

    def _padded(self, some: Sequence[World]) -> Iterator[World]:
        for world in some:
            padded = replace(world, rows=[*world.rows, *world.padding])
            if (
                world.padding
                and (world.has_plans or not self._is_exact)
                and not self._refusal(padded)
            ):
                yield padded

    def _refusal(self, world: World) -> str | None:
        """Why the schema does not take its rows."""
        try:
            self._play(Draft((), tuple(world.rows), Isolation.READ_COMMITTED))
        except InputError as error:
            return str(error).rpartition("setup failed: ")[2]
        return None

    def _bases(self, world: World) -> Iterator[Draft]:
        """One with no steps yet for each level that could make a difference."""
        logged = {party.session: party.level for party in world.parties if party.level}
        levels = [Isolation(self._traits.default_level)]
        if len(logged) == len(world.parties):
            levels = [logged[world.parties[0].session]]
        elif self._traits.locks_scans:
            is_whole = any(party.is_whole for party in world.parties)
            levels += [Isolation.READ_COMMITTED, *[Isolation.SERIALIZABLE] * is_whole]
        return (Draft((), tuple(world.rows), level, logged) for level in levels)

    def _as_logged(self, world: World) -> Iterator[Draft]:
        for base in self._bases(world) if any(each.has_worked for each in world.parties) else ():
            yield from (replace(base, steps=_steps(order)) for order in _orders(world.parties))
        for base in self._bases(world) if self._can_meet(world) else ():
            for waiter in world.parties:
                # The holder heads the queue, and the waiter takes all that it can on the way there.
                order = sorted(world.parties, key=lambda each: each is waiter)
                for sql in world.takers.hold_ups(waiter):
                    yield replace(base, steps=_steps(order, hold_up=sql))

    def _can_meet(self, world: World) -> bool:
        """Each party's logged statements can stop the one that waited for it, at some level."""
        return all(
            waiter.lock.queued
            or any(self._wait(base, waiter, holder, holder.step.sql) for base in self._bases(world))
            for waiter, holder in world.waits
        )

    def _interleaved(self, world: World) -> Iterator[Draft]:
        """Where one party's earlier statements would stop another's, they must have overlapped."""
        is_whole = all(party.is_whole and party.has_worked for party in world.parties)
        for base in self._bases(world) if is_whole and self._can_meet(world) else ():
            steps = _steps(world.parties)
            for trace in self._player.every_order(replace(base, steps=steps)):
                if shape.cycle_in(trace, world.parties):
                    sent = [each.step.number - 1 for each in trace]
                    order = [*sent, *(at for at in range(len(steps)) if at not in sent)]
                    yield replace(base, steps=tuple(steps[at] for at in order))

    def _with_takers(self, world: World) -> Iterator[Draft]:
        for base in takewhile(lambda _: not self._is_exact, self._bases(world)):
            options = [list(enumerate(self._takers(base, world, *pair))) for pair in world.waits]
            for chosen in sorted(product(*options), key=lambda each: sum(at for at, _ in each)):
                added = {step.session: step for _, step in chosen if step}
                parties = [_with_taker(each, added.get(each.session)) for each in world.parties]
                for order in _orders(parties) if added else ():
                    yield replace(base, steps=_steps(order))

    def _takers(
        self, base: Draft, world: World, waiter: PlayedParty, holder: PlayedParty
    ) -> list[DraftStep | None]:
        """The likeliest first. With None, the holder's logged statements have taken the lock."""
        if holder.is_whole or waiter.lock.queued:
            return [None]
        exact: list[str] = []
        loose: list[str] = []
        for sql in world.takers.of(waiter, holder_wrote=holder.session in self._have_written):
            lock = self._wait(base, waiter, holder, sql)
            if lock and shape.is_like(waiter.lock, lock):
                differs = any(shape.mode_differences(waiter, lock, self._traits))
                (loose if differs else exact).append(sql)
            if len(exact) == _MOST_TAKERS:
                break
        own = self._wait(base, waiter, holder, holder.step.sql)
        if exact or loose or own:
            self.untaken.pop(waiter.session, None)
        why = taker_note(waiter.lock, waiter.session)
        steps = [
            DraftStep(holder.session, sql, why, tuple(each for each in exact if each != sql))
            for sql in (*exact, *loose[:1])
        ]
        # An old log does not say whether the holder has its lock, or only asked for it first.
        may_be_queued = self._traits.logs_records and not waiter.lock.held_mode
        return [None, *steps] if own or may_be_queued else [*steps, None]

    def _wait(self, base: Draft, waiter: PlayedParty, holder: PlayedParty, sql: str) -> Lock | None:
        """What the waiter meets, once the holder has run this with no error but a duplicate."""
        begin = [DraftStep(holder.session, "BEGIN")] * holder.lacks_begin
        taken = (*holder.opening, *begin, DraftStep(holder.session, sql))
        steps = (*taken, *waiter.framing, waiter.step)
        trace = self._play(replace(base, steps=steps))
        errors = (each.error_kind for each in trace if each.step.number == len(taken))
        waits = trace.waits() if next(errors, None) in (None, Outcome.DUPLICATE_KEY) else []
        return next((each.lock for each in waits if each.waiter.session == waiter.session), None)

    def _play(self, draft: Draft) -> Trace:
        trace = self._player.play(draft)
        for each in (each for each in trace if each.step.name):
            error, session = each.reply and each.reply.error, each.step.session
            if each.waits or not error or error.kind in _STOPS:
                self._have_run.add(session)
                self.errors.pop(session, None)
            elif session not in self._have_run:
                self.errors[session] = draft.steps[each.step.number - 1], error.message
        return trace


def _orders(parties: Sequence[PlayedParty]) -> list[Sequence[PlayedParty]]:
    return [parties, parties[::-1]]


def _with_taker(party: PlayedParty, taker: DraftStep | None) -> PlayedParty:
    return replace(party, opening=(*party.opening, taker)) if taker else party


def _steps(order: Sequence[PlayedParty], hold_up: str | None = None) -> tuple[DraftStep, ...]:
    steps = [step for party in order for step in party.opening]
    waits = [party.step for party in order]
    if hold_up:
        waits = [
            DraftStep(THIRD, f"BEGIN; {hold_up}", _HOLDS_UP),
            *waits,
            DraftStep(THIRD, "ROLLBACK"),
        ]
    ends = (DraftStep(party.session, "COMMIT") for party in order if party.needs_commit)
    return (*steps, *waits, *ends)


def _with_errors(draft: Draft, trace: Trace) -> Draft:
    """An earlier statement may have to fail, as a duplicate INSERT does."""
    errors = {each.step.number: each.error_kind for each in trace if each.error_kind not in _STOPS}
    steps = (replace(step, error=errors.get(n)) for n, step in enumerate(draft.steps, 1))
    return replace(draft, steps=tuple(steps))


def _failures(trace: Trace) -> Iterator[str]:
    for each in trace:
        if each.reply and each.reply.error and each.error_kind is Outcome.ERROR:
            yield f"Step {each.step.number} fails: {each.reply.error.message}"
