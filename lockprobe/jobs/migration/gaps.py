"""What stands between a statement and a pass, other than a hazard: whatever was not tested."""

from collections.abc import Iterator

from lockprobe.jobs.migration.probes import Prober, Probing
from lockprobe.jobs.migration.statement_run import Observation
from lockprobe.jobs.migration.work import Work
from lockprobe.sql.statement import Statement

ADD_ROWS = "Put rows like the real ones in a file of INSERTs, and pass it as a second --schema."
_ENOUGH_ROWS = 20


def no_rows(statement: Statement, work: Work, prober: Prober) -> str | None:
    scanned = work.scanned if statement.has("NOT NULL|SELECT") else ()
    for name in (*work.backfilled, *scanned):
        if why := prober.contents.empty.get(name):
            return f"What it does depends on the rows of {name}, which has none ({why}). {ADD_ROWS}"
    return None


def too_few_rows(statement: Statement, seen: Observation, prober: Prober) -> Iterator[str]:
    """In a handful of rows, a batch's search cannot be told from a lookup."""
    if seen.batch and seen.batch.query and statement.has("JOIN|USING|\\( SELECT|ORDER BY"):
        counts = prober.contents.counts
        for name in prober.catalog.named_in(statement):
            if counts.get(name, _ENOUGH_ROWS) < _ENOUGH_ROWS:
                yield f"{name} has too few rows to show whether it is read through. {ADD_ROWS}"
                return


def wrong_rows(seen: Observation, work: Work, prober: Prober) -> str | None:
    """A backfill that stopped nothing may only have missed."""
    for table in prober.catalog.only_live(work.backfilled):
        workload = prober.workload if prober.covers(table) else ()
        generated = table.name in prober.contents.generated
        rows = f"the {'generated' if generated else 'given'} rows of {table.name}"
        rivals = [each.name for each in workload if table.bare_name.lower() in each.contends_for]
        if workload and not rivals:
            continue
        if seen.reply.affected == 0 or not (workload or seen.blocking.stopped):
            return f"It locked none of {rows}, so it had nothing to block. {ADD_ROWS}"
        if idle := [name for name in rivals if name in seen.blocking.matched_nothing]:
            return f"'{idle[0]}' matches none of {rows}, so it met no lock. {ADD_ROWS}"
        if generated:
            return f"How many rows it locks, and which, cannot be told from {rows}. {ADD_ROWS}"
    return None


def blind_spots(
    statement: Statement, seen: Observation, work: Work, prober: Prober
) -> Iterator[str]:
    declared, lasts = seen.declaration, prober.inspector.lasts
    may_let_go = not declared and not all(lasts(each.wanted_mode) for each in seen.queue.waits)
    if seen.branch_not_run:
        yield (
            f"A branch of it did not run here, and may in production: {seen.branch_not_run}. Add "
            "the rows that lead into it, or rehearse that statement by itself."
        )
    elif seen.stand_in_error:
        yield f"The locks that it takes could not be tried: {seen.stand_in_error.message}"
    elif declared and declared.algorithm == "INSTANT" and work.rewritten:
        yield "The server accepted ALGORITHM=INSTANT for it, yet rebuilt the table."
    elif may_let_go and work.scanned:
        yield (
            "It works through a table, and the server could not be asked which lock it keeps "
            "meanwhile. If it is built at run time, pass it as a plain statement."
        )
    elif statement.is_opaque and (work.is_unplaced or not seen.held_open):
        yield (
            "It may commit as it goes, so its row locks could not be held open and tried. "
            "Pass the statements of one round as plain SQL."
        )


def failing(probing: Probing, when: str) -> Iterator[str]:
    """A statement that gave an error might have waited, had it got further."""
    if probing.failed and not probing.stopped:
        name, error = next(iter(probing.failed.items()))
        yield f"'{name}' fails ({error.message}), so whether it would wait {when} is not known."
