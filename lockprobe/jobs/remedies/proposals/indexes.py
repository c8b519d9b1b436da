"""Indexes that let a statement lock only the rows that it is after."""

import re
from collections.abc import Iterator

from lockprobe.jobs.remedies.problems import Occurrence
from lockprobe.jobs.remedies.proposals.editing import add_setup
from lockprobe.jobs.remedies.proposals.proposal import Proposal
from lockprobe.jobs.remedies.proposals.rows import asks_by_key
from lockprobe.jobs.remedies.sources import Sources
from lockprobe.jobs.remedies.written import Written
from lockprobe.model.results import Scan
from lockprobe.scenario.rewrite import AddSetup, escaped
from lockprobe.sql.queries import conjuncts, order_by, where
from lockprobe.sql.words import WordRun

_EQUALITIES = ("=", "<=>", "IS", "IN")
_RANGES = ("<", "<=", ">", ">=", "BETWEEN", "LIKE")
_LONGEST_NAME = 60
_COST = "every write has one more index to keep, and the plan may change with the data"


def index(sources: Sources, case: Occurrence) -> Iterator[Proposal]:
    for written, scan, table in _scans(sources, case):
        columns = index_columns(written.statement, table) if scan.full else []
        # With a key at hand, the scan is the planner's own choice.
        if columns and not asks_by_key(sources, written):
            target, edit = new_index(sources, table, columns)
            yield Proposal("index", f"Index {target}", _COST, (edit,))


def composite_index(sources: Sources, case: Occurrence) -> Iterator[Proposal]:
    """An index merge locks what each index finds, whether or not the rest of the WHERE holds."""
    for written, scan, table in _scans(sources, case):
        columns = index_columns(written.statement, table)
        # Only a merge names several indexes.
        if len(columns) > 1 and "," in (scan.index or ""):
            target, edit = new_index(sources, table, columns)
            description = f"Index {target}, so that the search need not merge indexes"
            yield Proposal("composite-index", description, _COST, (edit,))


def _scans(sources: Sources, case: Occurrence) -> Iterator[tuple[Written, Scan, str]]:
    # Where only the rows that match are locked, the plan does not change which.
    for link in case.on_rows if sources.traits.locks_scans else ():
        table = link.wait.lock.table or ""
        for written in sources.work_of((link.wait.blocker_step, link.step)):
            plan = case.steps[written.number].plan
            yield from ((written, scan, table) for scan in plan if scan.table == table)


def new_index(
    sources: Sources, table: str, columns: list[str], *, unique: bool = False
) -> tuple[str, AddSetup]:
    """What it is on, and the edit that makes it."""
    target = f"{sources.spelling(table)} ({escaped(', '.join(columns))})"
    name = sources.unused("_".join(re.findall(r"\w+", target))[:_LONGEST_NAME])
    return target, add_setup(sources, f"CREATE {'UNIQUE ' * unique}INDEX {name} ON {target}")


def index_columns(statement: WordRun, table: str) -> list[str]:
    """Those compared for equality, then one range or else the order. As the statement has them."""
    mentions = [at for at in statement.outermost() if statement.name(at) == table]
    conditions = conjuncts(where(statement))
    if not mentions or (where(statement) and not conditions):
        return []
    owners = {table, statement.name(statement.skip(mentions[0] + 1, "AS"))}

    def columns(terms: list[WordRun], *followers: str) -> list[str]:
        return [
            term.spelling(at)
            for term in terms
            if term.keyword((at := term.unqualified(0)) + 1) in followers
            and (at == 0 or term.name(at - 2) in owners)
            and (term.keyword(at).isidentifier() or term.spelling(at).startswith("`"))
        ]

    order = columns(order_by(statement).separated(), "", "ASC", "DESC")
    last = columns(conditions, *_RANGES)[:1] or order
    return list(dict.fromkeys([*columns(conditions, *_EQUALITIES), *last]))
