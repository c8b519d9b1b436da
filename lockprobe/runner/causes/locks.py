"""Explains a trace: on which keys each step waited, and where the lock was taken."""

from dataclasses import replace
from functools import cache

from lockprobe.model.locks import IN_THE_STATEMENT, Lock
from lockprobe.model.names import LockKind, Outcome
from lockprobe.model.script import BoundStep
from lockprobe.runner.causes.blame import taking_step
from lockprobe.runner.causes.blockers import SURE_TO_BE_SEEN
from lockprobe.runner.causes.conflicts import conflicting_write, wide_reads
from lockprobe.runner.causes.replays import Replays
from lockprobe.runner.causes.side_effects import SideEffects
from lockprobe.runner.stepping.recorder import Detail
from lockprobe.runner.stepping.trace import ObservedWait
from lockprobe.sql.statement import Statement

_CONFLICTS = (Outcome.SERIALIZATION, Outcome.DUPLICATE_KEY)


def trace_locks(replays: Replays) -> None:
    _find_keys(replays)
    for wait in replays.trace.waits():
        wait.taker = taking_step(replays, _made_to_last(replays, wait))
    _find_routes(replays)
    for execution in replays.trace:
        if execution.error_kind is Outcome.SERIALIZATION:
            execution.wide_reads = wide_reads(replays, execution)
        if execution.error_kind in _CONFLICTS and not execution.wide_reads:
            execution.conflicting_step = conflicting_write(replays, execution)


def _made_to_last(replays: Replays, wait: ObservedWait) -> ObservedWait:
    """A wait that a short timeout ends may be seen by luck, and a replay may not be as lucky."""
    execution = replays.trace[wait.waiter]
    is_brief = execution.gave_up and not execution.cycle and execution.seconds < SURE_TO_BE_SEEN
    if not (is_brief and wait.history is replays.trace.history):
        return wait
    again = replays.probe(execution, alone=False).waits
    return next((each for each in again if each.repeats(wait)), wait)


def _find_routes(replays: Replays) -> None:
    engine = replays.engine.server.engine

    @cache
    def catalog() -> SideEffects:
        query = replays.engine.dialect.side_effects()
        return SideEffects(replays.runner.read_catalog(query), engine)

    def routes(step: BoundStep | None, lock: Lock) -> tuple[str, ...]:
        table = lock.partition.parent if lock.partition else lock.table
        if not (step and table):
            return ()
        statement = Statement(replays.trace[step].sql, engine)
        table = table.rpartition(".")[2].lower()
        names = {table, (lock.table or "").lower()}
        written = {name for _, name in statement.writes()}
        if names.isdisjoint(statement.names):
            return catalog().routes(statement, table)
        # It reads this table and writes another, whose foreign key or trigger may lead here too.
        others = catalog().routes(statement, table) if written and names.isdisjoint(written) else ()
        return (IN_THE_STATEMENT, *others) if others else ()

    for wait in replays.trace.waits():
        wait.taken_in = routes(wait.taker, wait.lock)
        wait.wanted_in = routes(wait.waiter, wait.lock)


def _find_keys(replays: Replays) -> None:
    trace = replays.trace
    for victim in trace:
        # A wait that closed a cycle was over before anyone could look.
        for wait in filter(_lacks_keys, victim.cycle):
            closer = trace[wait.waiter]
            if closer.mark == wait.mark == victim.landed_mark:
                _adopt(wait, replays.probe(closer, alone=True).waits)
    wanting = [
        each for each in trace.waits() if _lacks_keys(each) and each.history is trace.history
    ]
    if wanting:
        again = replays.play(trace.history[: max(each.mark for each in wanting)], Detail.KEYS)
        for wait in wanting:
            _adopt(wait, again.waits())


def _lacks_keys(wait: ObservedWait) -> bool:
    keys = wait.lock.keys
    if keys is None:
        return False
    is_cut = any(value.endswith("...") for value in keys.record or ())
    return is_cut or (wait.lock.kind is LockKind.GAP and keys.previous is None)


def _adopt(wait: ObservedWait, others: list[ObservedWait]) -> None:
    if twin := next((each for each in others if each.repeats(wait)), None):
        wait.lock = replace(wait.lock, keys=twin.lock.keys)
