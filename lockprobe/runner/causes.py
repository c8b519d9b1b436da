"""Explains a trace: on which keys each step waited, and where the lock was taken."""

from dataclasses import replace
from functools import cache

from lockprobe.diagnosis.phrase import Phrase
from lockprobe.model.locks import Lock
from lockprobe.model.names import LockKind, Outcome
from lockprobe.runner.blame import taking_step
from lockprobe.runner.conflicts import conflicting_write, wide_reads
from lockprobe.runner.play import Detail
from lockprobe.runner.replays import Replays
from lockprobe.runner.side_effects import SideEffects
from lockprobe.runner.trace import Sighting

_CONFLICTS = (Outcome.SERIALIZATION, Outcome.DUPLICATE_KEY)


def trace_locks(replays: Replays) -> None:
    _find_keys(replays)
    for sighting in replays.trace.sightings():
        sighting.blocker_step = taking_step(replays, sighting)
    _find_routes(replays)
    for attempt in replays.trace.attempts.values():
        if attempt.error_kind is Outcome.SERIALIZATION:
            attempt.wide_reads = wide_reads(replays, attempt)
        if attempt.error_kind in _CONFLICTS and not attempt.wide_reads:
            attempt.conflicting_step = conflicting_write(replays, attempt)


def _find_routes(replays: Replays) -> None:
    engine, attempts = replays.engine.server.engine, replays.trace.attempts

    @cache
    def catalog() -> SideEffects:
        query = replays.engine.dialect.side_effects()
        return SideEffects(replays.read_catalog(query), engine)

    def routes(number: int | None, lock: Lock) -> tuple[str, ...]:
        table = lock.partition.parent if lock.partition else lock.table
        if not (number and table):
            return ()
        phrase, table = Phrase(attempts[number].sql, engine), table.rpartition(".")[2].lower()
        names = {table, (lock.table or "").lower()}
        return catalog().routes(phrase, table) if names.isdisjoint(phrase.names) else ()

    for sighting in replays.trace.sightings():
        sighting.taken_in = routes(sighting.blocker_step, sighting.lock)
        sighting.wanted_in = routes(sighting.waiter.number, sighting.lock)


def _find_keys(replays: Replays) -> None:
    trace = replays.trace
    for victim in trace.attempts.values():
        # A wait that closed a cycle was over before anyone could look.
        for sighting in filter(_lacks_keys, victim.cycle):
            closer = trace.attempts[sighting.waiter.number]
            if closer.mark == sighting.mark == victim.landed_mark:
                _adopt(sighting, replays.probe(closer, alone=True).sightings)
    wanting = [
        each for each in trace.sightings() if _lacks_keys(each) and each.history is trace.history
    ]
    if wanting:
        again = replays.play(trace.history[: max(each.mark for each in wanting)], Detail.KEYS)
        for sighting in wanting:
            _adopt(sighting, again.sightings())


def _lacks_keys(sighting: Sighting) -> bool:
    keys = sighting.lock.keys
    if keys is None:
        return False
    is_cut = any(value.endswith("...") for value in keys.record or ())
    return is_cut or (sighting.lock.kind is LockKind.GAP and keys.previous is None)


def _adopt(sighting: Sighting, others: list[Sighting]) -> None:
    if twin := next((each for each in others if each.repeats(sighting)), None):
        sighting.lock = replace(sighting.lock, keys=twin.lock.keys)
