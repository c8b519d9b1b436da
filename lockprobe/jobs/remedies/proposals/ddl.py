"""Forms of DDL that take a weaker lock on the table, or that stop waiting for one."""

from collections.abc import Iterator
from itertools import permutations

from lockprobe.jobs.remedies.problems import Occurrence
from lockprobe.jobs.remedies.proposals.editing import add_setup, run_first
from lockprobe.jobs.remedies.proposals.proposal import Proposal
from lockprobe.jobs.remedies.schema import column_keys
from lockprobe.jobs.remedies.sources import Sources, places
from lockprobe.jobs.remedies.written import Written
from lockprobe.model.remedies import EffectKind
from lockprobe.model.tables import Table
from lockprobe.scenario.rewrite import AddPause, Put
from lockprobe.sql.queries import group_by, outputs
from lockprobe.sql.words import WordRun

_DDL = ("ALTER", "CREATE", "DROP", "RENAME", "TRUNCATE", "REFRESH", "REINDEX", "OPTIMIZE", "LOCK")
_PATIENCE = "1s"


def _on_the_table(sources: Sources, case: Occurrence, pattern: str) -> Iterator[Written]:
    """The statements of this form that may have asked for one of the contended table locks."""
    locks = [link.wait.lock for link in case.on_tables]
    names = {(lock.table or "").rpartition(".")[2].lower() for lock in locks}
    inside = (each for each in sources.in_routines if names & each.statement.names)
    candidates = (*sources.work_of(case.involved), *inside) if locks else ()
    return (each for each in candidates if each.statement.starts(pattern))


def concurrently(sources: Sources, case: Occurrence) -> Iterator[Proposal]:
    if not sources.traits.lists_table_locks:
        return
    for written in _on_the_table(sources, case, "REFRESH MATERIALIZED VIEW (?!CONCURRENTLY)"):
        yield from _refresh_concurrently(sources, written)
    for written in _on_the_table(sources, case, "(CREATE|DROP) (UNIQUE )?INDEX (?!CONCURRENTLY)"):
        # It cannot run inside a transaction.
        if written.step and not sources.transaction(written):
            statement = written.statement
            yield Proposal(
                "index-concurrently",
                f"Use {statement.verb} INDEX CONCURRENTLY in {places([written])}",
                "it takes longer, and a failure leaves an invalid index to drop",
                (written.append(statement[: statement.place_of("INDEX") + 1], "CONCURRENTLY"),),
            )


def _refresh_concurrently(sources: Sources, written: Written) -> Iterator[Proposal]:
    statement = written.statement
    if not (view := sources.schema.table(statement.name(statement.unqualified(3)))):
        return
    refreshes = sources.alike(written)
    description = f"Refresh {view.name} CONCURRENTLY in {places(refreshes)}"
    edits = [each.append(each.statement[:3], "CONCURRENTLY") for each in refreshes]
    if not column_keys(view):
        columns = sources.columns(_identifying_columns(sources, view))
        description += f", with a unique index on ({columns})"
        sql = f"CREATE UNIQUE INDEX ON {sources.table_name(view)} ({columns})"
        edits.append(add_setup(sources, sql, is_portable=False))
    yield Proposal(
        "refresh-concurrently",
        description,
        "a refresh takes longer, readers see the old rows until it commits, and the view's rows"
        " must stay unique",
        tuple(edits),
    )


def _identifying_columns(sources: Sources, view: Table) -> list[str]:
    """Those that the view is grouped by or, failing that, all of them."""
    names = [column.name for column in view.columns]
    for statement in (each.statement for each in sources.definitions):
        name = statement.unqualified(statement.skip(3, "IF NOT EXISTS"))
        if statement.has_at(1, "MATERIALIZED VIEW") and statement.name(name) == view.bare_name:
            terms = group_by(statement).separated()
            shown = [_output(term, outputs(statement), names) for term in terms]
            if shown and all(shown):
                return list(filter(None, shown))
    return names


def _output(term: WordRun, selected: list[WordRun], names: list[str]) -> str | None:
    """The column that a term of GROUP BY stands for: by its number, its name or its words."""
    spelled = [word.spelling.lower() for word in term.words]
    for number, (output, name) in enumerate(zip(selected, names, strict=False), 1):
        own = [word.spelling.lower() for word in output[: output.place_of("AS")].words]
        if spelled in (own, [str(number)], [name.lower()]):
            return name
    return None


def attach_partition(sources: Sources, case: Occurrence) -> Iterator[Proposal]:
    for written in _on_the_table(sources, case, r"CREATE TABLE .* PARTITION OF "):
        statement = written.statement
        of = statement.place_of("OF")
        bounds = statement[statement.unqualified(of + 1) + 1 :]
        # Columns, storage or partitions of its own would have to be spelled out.
        if not bounds.starts("FOR |DEFAULT ") or bounds.has("PARTITION BY|TABLESPACE|USING"):
            continue
        child = written.text(statement[statement.skip(2, "IF NOT EXISTS") : of - 1])
        parent = written.text(statement[of + 1 : statement.unqualified(of + 1) + 1])
        new = (
            f"(LIKE {parent} INCLUDING DEFAULTS INCLUDING CONSTRAINTS INCLUDING GENERATED);"
            f" ALTER TABLE {parent} ATTACH PARTITION {child}"
        )
        yield Proposal(
            "attach-partition",
            f"In {places([written])}, create {child} by itself and then ATTACH it",
            "it fails if the partition is there already, and a default partition is still locked"
            " and scanned",
            (written.reword(statement[of - 1 : len(statement) - len(bounds)], new),),
        )


def delete_for_truncate(sources: Sources, case: Occurrence) -> Iterator[Proposal]:
    # What CASCADE empties is not written in the statement.
    for written in _on_the_table(sources, case, "TRUNCATE (?!.* CASCADE )"):
        truncates = sources.alike(written)
        yield Proposal(
            "delete-for-truncate",
            f"Use DELETE in place of TRUNCATE in {places(truncates)}",
            "it takes time for each row, fires DELETE triggers, frees no space and restarts no"
            " counter",
            tuple(each.reword(each.statement, _deletes(each)) for each in truncates),
        )


def _deletes(truncate: Written) -> str:
    statement = truncate.statement
    end = statement.place_of("RESTART", "CONTINUE", "RESTRICT", "WAIT", "NOWAIT")
    tables = statement[statement.skip(1, "TABLE") : end].separated()
    return "; ".join(f"DELETE FROM {truncate.text(table)}" for table in tables)


def table_first(sources: Sources, case: Occurrence) -> Iterator[Proposal]:
    """A statement locks the table that it names before any partition, and so should the DDL."""
    is_fit = case.problem.is_deadlock and case.on_tables and sources.traits.lists_table_locks
    statements = sources.work_of(case.problem.steps) if is_fit else []
    for ddl, other in permutations(statements, 2):
        table = sources.schema.table(other.table)
        if table and ddl.statement.verb in _DDL and other.table not in ddl.statement.names:
            lock = f"LOCK TABLE {sources.table_name(table)}"
            yield Proposal(
                "parent-first",
                f"Have {ddl.session} lock the table {table.name} first, before step {ddl.number}",
                "nobody can read or write that table until the transaction ends",
                tuple(run_first(sources, ddl, [lock], is_portable=False)),
            )


def lock_timeout(sources: Sources, case: Occurrence) -> Iterator[Proposal]:
    """For DDL that waits for a table, and for the steps that queue behind it."""
    for link in () if case.problem.is_deadlock else case.on_tables:
        for ddl in sources.work_of(
            [link.wait.blocker_step if link.wait.lock.queued else link.step]
        ):
            has_none = sources.script.sessions[ddl.session].lock_timeout is None
            if ddl.statement.verb in _DDL and has_none and not case.steps[ddl.number].error:
                yield Proposal(
                    "lock-timeout",
                    f"Have {ddl.session} give up after {_PATIENCE} of waiting for a lock",
                    "the change has to be retried until it finds the table free",
                    (
                        Put(("sessions", ddl.session, "lock_timeout"), _PATIENCE),
                        AddPause(_end_of_queue(case, ddl), ddl.session),
                    ),
                    effect=(EffectKind.NEW_WAIT, f"others still queue for up to {_PATIENCE}"),
                    gives_up=ddl.session,
                )


def _end_of_queue(case: Occurrence, ddl: Written) -> int:
    """The last step that queues behind it. Time has to pass there, for the timeout to show."""
    queue = (
        number
        for number, step in case.steps.items()
        if any(wait.lock.queued and wait.blocker_step == ddl.number for wait in step.waits)
    )
    return max([ddl.number, *queue])
