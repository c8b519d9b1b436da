"""Changes that make one statement take its locks in an order that every session shares."""

from collections.abc import Iterator, Sequence

from lockprobe.diagnosis.wording import listing
from lockprobe.jobs.remedies.problems import Occurrence
from lockprobe.jobs.remedies.proposals.editing import add_step, run_first
from lockprobe.jobs.remedies.proposals.proposal import Proposal
from lockprobe.jobs.remedies.proposals.rows import (
    condition_of,
    insert_place,
    is_one_row,
    lock_rows_of,
    locking_query,
    value_order,
)
from lockprobe.jobs.remedies.schema import key_among, main_key
from lockprobe.jobs.remedies.sources import Sources, places
from lockprobe.jobs.remedies.written import Written
from lockprobe.model.tables import Table
from lockprobe.scenario.rewrite import Edit
from lockprobe.sql import queries
from lockprobe.sql.words import WordRun

_COST = "the rows have to be sorted, and all other code that locks several must keep the order"


def _contended(sources: Sources, case: Occurrence) -> list[Table]:
    """The tables of a deadlock in which a statement waits with locks that it took itself."""
    takers = {link.wait.blocker_step for link in case.links}
    is_inside = case.problem.is_deadlock and not takers.isdisjoint(case.problem.steps)
    links = (link for link in case.links if is_inside and link not in case.on_tables)
    tables = (sources.schema.locked(link.wait.lock) for link in links)
    return list(dict.fromkeys(filter(None, tables)))


def order_by(sources: Sources, case: Occurrence) -> Iterator[Proposal]:
    for table in _contended(sources, case):
        inner = [each for each in sources.in_routines if each.table == table.bare_name.lower()]
        sent = (twin for each in sources.work_of(case.involved) for twin in sources.alike(each))
        changes = {
            written: edits
            for written in (*sent, *inner)
            if (edits := list(_ordered(sources, written, table, inner)))
        }
        if changes:
            yield Proposal(
                "order-by",
                f"Take the rows of {table.name} in one order, in {places(list(changes))}",
                _COST,
                tuple(edit for edits in changes.values() for edit in edits),
            )


def _ordered(
    sources: Sources, written: Written, contended: Table, inner: Sequence[Written]
) -> Iterator[Edit | None]:
    if not (table := sources.schema.table(written.table)):
        return
    if written.insert:
        yield from _sorted_insert(
            written, table, _leading_columns(written, table, contended, inner)
        )
    elif table is contended and written.statement.locks_rows and not is_one_row(sources, written):
        yield from _ordered_search(sources, written, table)


def _ordered_search(sources: Sources, written: Written, table: Table) -> Iterator[Edit | None]:
    statement, key = written.statement, main_key(table)
    order = [
        term.name(term.unqualified(0)).lower() for term in queries.order_by(statement).separated()
    ]
    descends = queries.order_by(statement).has("DESC")
    if not key or (order == [name.lower() for name in key] and not descends):
        return
    if statement.locking_clauses and not order:
        yield written.append(queries.before_order(statement), f"ORDER BY {sources.columns(key)}")
    # An UPDATE or a DELETE cannot be told in which order to lock, and a read keeps its own order.
    elif query := lock_rows_of(sources, table, [written]):
        if written.step:
            yield from run_first(sources, written, [query])
        elif sources.traits.syntax.dollar_quotes:
            yield written.prepend(f"PERFORM{query.removeprefix('SELECT')};")


def _leading_columns(
    written: Written, table: Table, contended: Table, inner: Sequence[Written]
) -> Sequence[str]:
    """The columns of a new row that decide which row of the contended table it locks."""
    assert written.insert
    if table is contended:
        listed = written.insert.columns or [column.name.lower() for column in table.columns]
        return written.insert.conflict_columns or key_among(table, listed)
    for key in table.foreign_keys:
        if key.parent == contended.name:
            return key.columns
    return [
        statement.name(at + 2)
        for statement in (each.statement for each in inner)
        for at in range(len(statement))
        if statement.has_at(at, "NEW .")
    ]


def _sorted_insert(written: Written, table: Table, columns: Sequence[str]) -> Iterator[Edit | None]:
    insert = written.insert
    assert insert
    found = (insert_place(insert, table, column) for column in columns)
    positions = list(dict.fromkeys(place for place in found if place is not None))

    def order(row: WordRun) -> list[tuple[float, str]]:
        values = row.parenthesized().separated()
        return [value_order(written.text(values[at])) for at in positions if at < len(values)]

    if (rows := sorted(insert.rows, key=order)) and any(
        one.start != other.start for one, other in zip(rows, insert.rows, strict=True)
    ):
        yield written.reword(insert.source[1:], ", ".join(map(written.text, rows)))
    elif positions and not insert.rows and not queries.order_by(insert.source):
        numbers = ", ".join(str(place + 1) for place in positions)
        yield written.append(queries.before_order(insert.source), f"ORDER BY {numbers}")


def ordered_cascade(sources: Sources, case: Occurrence) -> Iterator[Proposal]:
    """A cascade takes the children of each row, and of each foreign key, as it comes to them."""
    for table in _contended(sources, case):
        edits: list[Edit | None] = []
        parents = []
        for written in sources.work_of(case.involved):
            parent, condition = sources.schema.table(written.table), condition_of(sources, written)
            is_write = written.statement.verb in ("DELETE", "UPDATE")
            if not (is_write and parent and condition is not None):
                continue
            if reached := _reached(sources, table, parent, condition, [table]):
                edits += run_first(sources, written, [locking_query(sources, table, reached)])
                parents.append(written)
        if parents:
            yield Proposal(
                "ordered-cascade",
                f"Lock the rows of {table.name} in the order of their key, before the cascade of"
                f" {places(parents)}",
                _COST,
                tuple(edits),
            )


def _reached(
    sources: Sources, table: Table, origin: Table, condition: str, path: Sequence[Table]
) -> list[str]:
    """A condition on `table` for each chain of foreign keys from it to those rows of `origin`."""
    conditions: list[str] = []
    for key, parent in sources.schema.parents(table):
        if parent is origin:
            theirs = [condition]
        elif parent not in path:
            theirs = _reached(sources, parent, origin, condition, [*path, parent])
        else:
            continue
        own = sources.columns(key.columns)
        own = f"({own})" if len(key.columns) > 1 else own
        select = f"SELECT {sources.columns(key.parent_columns)} FROM {sources.table_name(parent)}"
        conditions += (f"{own} IN ({select}{each and f' WHERE {each}'})" for each in theirs)
    return conditions


def by_primary_key(sources: Sources, case: Occurrence) -> Iterator[Proposal]:
    """A write locks the index that it searches, then the row, then the row's other indexes."""
    is_across_indexes = len({link.wait.lock.index for link in case.on_rows}) > 1
    for table in _contended(sources, case) if is_across_indexes else ():
        key = main_key(table)
        writes = [
            each
            for each in sources.work_of(case.problem.steps)
            if each.table == table.bare_name.lower() and condition_of(sources, each)
            if each.query and len(key) == 1 and key[0].lower() not in each.query.matches
        ]
        if writes:
            yield Proposal(
                "by-primary-key",
                f"Have {places(writes)} look up {listing(key)} with a plain read, and lock by that",
                "it takes one more query, and misses a row that comes to match in between",
                tuple(edit for each in writes for edit in _looked_up(sources, each, table)),
            )


def _looked_up(sources: Sources, written: Written, table: Table) -> Iterator[Edit | None]:
    assert written.query
    key, where = sources.columns(main_key(table)), written.query.where
    name = sources.unused(f"{written.session}_rows_{written.number}")
    condition = written.text(where)
    lookup = f"SELECT {key} FROM {sources.table_name(table)} WHERE {condition}"
    yield add_step(sources, written, lookup, save=name)
    # The row may have changed since. With IS TRUE, the check for that uses no index.
    yield written.reword(where, f"{key} IN (${{{name}}}) AND ({condition}) IS TRUE")
