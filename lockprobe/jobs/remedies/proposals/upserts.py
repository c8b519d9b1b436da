"""Changes for sessions that insert the same key, or keys next to each other."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from lockprobe.jobs.remedies.problems import Occurrence
from lockprobe.jobs.remedies.proposals.editing import add_setup, by_family
from lockprobe.jobs.remedies.proposals.indexes import new_index
from lockprobe.jobs.remedies.proposals.proposal import Proposal
from lockprobe.jobs.remedies.proposals.rows import insert_place
from lockprobe.jobs.remedies.schema import column_keys, key_among, main_key
from lockprobe.jobs.remedies.sources import Sources, places
from lockprobe.jobs.remedies.written import Written
from lockprobe.model.names import LockKind
from lockprobe.model.remedies import ProblemKind
from lockprobe.model.tables import Table
from lockprobe.model.traits import Traits
from lockprobe.scenario.rewrite import Edit
from lockprobe.sql.queries import Match


@dataclass(frozen=True)
class _Check:
    """A session's read of the row that it goes on to make with a plain INSERT."""

    read: Written
    table: Table
    matches: Mapping[str, Match]

    @property
    def is_by_key(self) -> bool:
        return bool(key_among(self.table, self.matches))


def upsert(sources: Sources, case: Occurrence) -> Iterator[Proposal]:
    """A check cannot lock a row that is not there, but a unique key settles who inserts it."""
    kind = case.problem.kind
    on_gap = any(link.wait.lock.kind is LockKind.GAP for link in case.links)
    if kind is ProblemKind.WAIT and not on_gap:
        return
    numbers = case.steps if kind is ProblemKind.INVARIANT else case.problem.steps
    twins = (twin for each in sources.work_of(numbers) for twin in sources.alike(each))
    checks = {insert: check for insert in twins if (check := _check_for(sources, insert))}
    # Only an invariant can tell that the checked columns were meant to be unique.
    if kind is not ProblemKind.INVARIANT:
        checks = {insert: each for insert, each in checks.items() if each.is_by_key}
    edits: list[Edit | None] = []
    additions: dict[str, None] = {}
    for insert, check in checks.items():
        checked = [check.read.text(each.column[-1:]) for each in check.matches.values()]
        if not check.is_by_key:
            target, index = new_index(sources, check.table.bare_name, checked, unique=True)
            additions[f", with a unique index on {target}"] = None
            edits.append(index)
        for clause in check.read.statement.locking_clauses:
            additions[", with no lock in the check"] = None
            edits.append(check.read.remove(clause.whole))
        edits += _keeping_the_row(sources, insert, checked[0])
    if checks:
        yield Proposal(
            "upsert",
            f"Make an upsert of the INSERT in {places(list(checks))}{''.join(additions)}",
            "the later INSERT does nothing, so the code must not assume that the row is its own",
            tuple(edits),
        )


def _check_for(sources: Sources, written: Written) -> _Check | None:
    insert, table = written.insert, sources.schema.table(written.table)
    if not (insert and table) or insert.on_conflict or written.statement.has("IGNORE|REPLACE INTO"):
        return None
    for read in reversed(sources.sent):
        is_read = read.statement.verb == "SELECT" and read.table == written.table
        columns = read.query.matches if is_read and read.query else {}
        is_inserted = all(insert_place(insert, table, name) is not None for name in columns)
        if columns and is_inserted and written in sources.later(read):
            return _Check(read, table, columns)
    return None


def _keeping_the_row(sources: Sources, written: Written, column: str) -> Iterator[Edit | None]:
    def clause(traits: Traits) -> str:
        return traits.keep_the_row.format(column=column)

    assert written.insert
    new, params = by_family(sources, written, written.statement, "on_conflict", clause)
    yield from (*params, written.append(written.insert.source, new))


def natural_key(sources: Sources, case: Occurrence) -> Iterator[Proposal]:
    """An upsert that meets its row in a secondary index locks a gap too. In the primary, not."""
    for link in case.on_rows if sources.traits.locks_scans else ():
        for written in sources.work_of([link.wait.blocker_step]):
            insert, table = written.insert, sources.schema.table(written.table)
            if not (
                insert and table and (insert.on_conflict or written.statement.verb == "REPLACE")
            ):
                continue
            old, new = main_key(table), key_among(table, insert.columns)
            if new and new != old and len(column_keys(table)) == 2:
                name, columns = sources.table_name(table), sources.columns(new)
                sql = (
                    f"ALTER TABLE {name} DROP PRIMARY KEY, ADD PRIMARY KEY ({columns}),"
                    f" ADD UNIQUE KEY ({sources.columns(old)})"
                )
                yield Proposal(
                    "natural-key",
                    f"Make ({columns}) the primary key of {name}",
                    "the table is rebuilt, that key can hold no NULL, and every index carries it",
                    (add_setup(sources, sql, is_portable=False),),
                )
