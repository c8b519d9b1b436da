"""The changes that fit a cause. Each is only a guess until it has been run."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count

from lockprobe.diagnosis.locks import key
from lockprobe.diagnosis.wording import listing, step_list
from lockprobe.jobs.remedies.columns import index_columns
from lockprobe.jobs.remedies.sources import Sources
from lockprobe.model.locks import Lock
from lockprobe.model.names import EngineName, Isolation, LockKind
from lockprobe.model.results import Link
from lockprobe.scenario.rewrite import AddSetup, Edit, Put
from lockprobe.sql.statement import Statement

_LOCK_GAPS = (Isolation.REPEATABLE_READ, Isolation.SERIALIZABLE)
_LONGEST_NAME = 60


@dataclass(frozen=True)
class Proposal:
    kind: str
    description: str
    cost: str
    edits: tuple[Edit | None, ...]
    """None stands for one that cannot be written into the file."""


def proposals(sources: Sources, links: Sequence[Link]) -> Iterator[Proposal]:
    """`links` are the waits of one step, or of one deadlock."""
    on_rows = [link for link in links if link.wait.lock.kind in (LockKind.ROW, LockKind.GAP)]
    traits = sources.engine.traits
    # Where only the rows that match are locked, neither the level nor the plan changes which.
    if traits.locks_scans:
        yield from _read_committed(sources, on_rows)
    yield from _skip_locked(sources, on_rows)
    if traits.locks_scans:
        yield from _index(sources, on_rows)
    if traits.key_share_locks:
        yield from _no_key_update(sources, on_rows)
    yield from _lock_order(sources, on_rows)


def _read_committed(sources: Sources, links: Sequence[Link]) -> Iterator[Proposal]:
    blockers = sorted({link.wait.blocker for link in links})
    holders = tuple(
        name for name in blockers if sources.cell.sessions[name].isolation in _LOCK_GAPS
    )
    # Sessions can hold one gap together, so it is worth asking whether one of them is enough.
    on_gap = any(link.wait.lock.kind is LockKind.GAP for link in links)
    singly = [(name,) for name in holders if on_gap]
    for names in filter(None, dict.fromkeys([*singly, holders])):
        yield Proposal(
            "read-committed",
            f"Run only {listing(names)} at READ COMMITTED",
            "each statement gets a new snapshot, and a locking read no longer keeps new rows out"
            " of its range",
            tuple(Put(("sessions", name, "isolation"), Isolation.READ_COMMITTED) for name in names),
        )


def _skip_locked(sources: Sources, links: Sequence[Link]) -> Iterator[Proposal]:
    waiters = (link.step for link in links if link.wait.lock.kind is LockKind.ROW)
    for statement in (each for number in waiters for each in sources.of_step(number)):
        edits = []
        for number, sent in sources.alike(statement):
            for clause in sent.locking_clauses:
                if clause.whole.has_at(0, "FOR") and not clause.policy.has_at(0, "SKIP"):
                    last = clause.whole[-1:]
                    new = "SKIP LOCKED" if clause.policy else f"{last.spelling(0)} SKIP LOCKED"
                    edits.append(sources.reword(number, clause.policy or last, new))
        if edits:
            yield Proposal(
                "skip-locked",
                f"Use SKIP LOCKED in {_steps(sources, statement)}",
                "locked rows are left out as if they did not exist, which suits a queue and little"
                " else",
                tuple(edits),
            )


def _index(sources: Sources, links: Sequence[Link]) -> Iterator[Proposal]:
    for link in links:
        table = link.wait.lock.table or ""
        for number in filter(None, (link.wait.blocker_step, link.step)):
            plan = sources.cell.steps[number - 1].plan
            scans_all = any(scan.full and scan.table == table for scan in plan)
            for statement in sources.of_step(number) if scans_all else ():
                if columns := index_columns(statement, table):
                    target = f"{sources.spelling(table)} ({', '.join(columns)})"
                    name = "_".join(re.findall(r"\w+", target))[:_LONGEST_NAME]
                    sql = f"CREATE INDEX {_unused(name, sources)} ON {target}"
                    yield Proposal(
                        "index",
                        f"Index {target}",
                        "every write has one more index to keep, and the plan may change with the"
                        " data",
                        (AddSetup(sql, sources.engine.traits.family if "`" in sql else None),),
                    )


def _no_key_update(sources: Sources, links: Sequence[Link]) -> Iterator[Proposal]:
    for link in links:
        waiter, taker = sources.of_step(link.step), sources.of_step(link.wait.blocker_step)
        for own, other in ((taker, waiter), (waiter, taker)):
            for statement in own if _only_guards_the_key(other, link.wait.lock) else ():
                if edits := tuple(_weakened(sources, statement)):
                    yield Proposal(
                        "no-key-update",
                        f"On {sources.engine.product}, use FOR NO KEY UPDATE"
                        f" in {_steps(sources, statement)}",
                        "others can add rows that refer to the locked one",
                        edits,
                    )


def _only_guards_the_key(sent: Sequence[Statement], lock: Lock) -> bool:
    """A statement that locks a row of a table that it does not name is checking a foreign key."""
    names = {name for each in sent for name in each.names}
    clauses = (clause for each in sent for clause in each.locking_clauses)
    return (bool(sent) and (lock.table or "").lower() not in names) or any(
        clause.strength.has_at(0, "FOR KEY SHARE") for clause in clauses
    )


def _weakened(sources: Sources, statement: Statement) -> Iterator[Edit | None]:
    """SQL that other engines run too gets a param, since they may have no such clause."""
    clauses = {
        each.traits.family: "FOR NO KEY UPDATE" if each.traits.key_share_locks else "FOR UPDATE"
        for each in EngineName
    }
    by_family = ", ".join(f"{family}: {clause}" for family, clause in clauses.items())
    param = _unused("row_lock", sources)
    for number, sent in sources.alike(statement):
        for words in (each.strength for each in sent.locking_clauses):
            if not words.has_at(0, "FOR UPDATE"):
                continue
            edit = sources.reword(number, words, "FOR NO KEY UPDATE")
            if edit and not sources.is_for_this_engine_alone(edit.text):
                yield Put(("params", param), f"{{{by_family}}}")
                edit = sources.reword(number, words, f"${{{param}}}")
            yield edit


def _lock_order(sources: Sources, links: Sequence[Link]) -> Iterator[Proposal]:
    """Each session of the cycle locks all of its rows before the step that took its first."""
    waiters = {sources.cell.steps[link.step - 1].session for link in links}
    takers = {link.wait.blocker: link.wait.blocker_step or 0 for link in links}
    if waiters != set(takers) or not (query := _locking_query(sources, links)):
        return
    edits = []
    for number in takers.values():
        first = next((each for each in sources.of_step(number) if not each.is_framing), None)
        if first is None:
            return
        escaped = query.replace("${", "\\${")
        edits.append(sources.reword(number, first[:1], f"{escaped}; {first.spelling(0)}"))
    yield Proposal(
        "lock-order",
        f"Have {listing(sorted(takers))} lock in one order, starting with {query}",
        "the transactions take turns, and all other code that locks these rows must keep the order",
        tuple(edits),
    )


def _locking_query(sources: Sources, links: Sequence[Link]) -> str | None:
    records: dict[tuple[str, tuple[str, ...]], set[tuple[str, ...]]] = {}
    for lock in (link.wait.lock for link in links):
        if not (lock.kind is LockKind.ROW and lock.table and lock.keys and lock.keys.record):
            return None
        records.setdefault((lock.table, lock.keys.columns), set()).add(lock.keys.record)

    def row(values: tuple[str, ...]) -> str:
        return key(values) if len(values) > 1 else values[0]

    queries = []
    for (table, names), found in sorted(records.items()):
        columns = tuple(map(sources.spelling, names))
        queries.append(
            f"SELECT 1 FROM {sources.spelling(table)}"
            f" WHERE {row(columns)} IN ({', '.join(map(row, sorted(found)))})"
            f" ORDER BY {', '.join(columns)} FOR UPDATE"
        )
    return "; ".join(queries)


def _unused(name: str, sources: Sources) -> str:
    names = (f"{name}_{number}" if number > 1 else name for number in count(1))
    return next(each for each in names if each not in sources.scenario.source)


def _steps(sources: Sources, statement: Statement) -> str:
    return step_list(number for number, _ in sources.alike(statement))
