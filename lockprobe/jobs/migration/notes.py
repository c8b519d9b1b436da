"""What bears on a rehearsal's verdicts without being one of them."""

from collections.abc import Iterator, Sequence

from lockprobe.diagnosis.wording import listing
from lockprobe.jobs.migration.changes import MigrationStatement
from lockprobe.jobs.migration.probes import Prober
from lockprobe.model.migration import StatementResult


def on_tables(results: Sequence[StatementResult], prober: Prober) -> Iterator[str]:
    catalog, workload = prober.catalog, prober.workload
    locked = {lock.table for each in results for lock in each.locks}
    if generated := sorted(locked & prober.contents.generated):
        yield f"The rows of {listing(generated)} were generated."
    if catalog.created:
        yield f"New in this migration, so taken to be unused: {listing(sorted(catalog.created))}."
    used = frozenset().union(*(probe.names for probe in workload))
    unused = [each.name for each in catalog.only_live(locked) if each.bare_name.lower() not in used]
    if workload and unused:
        yield f"No workload statement names {listing(unused, 'or')}, which the migration locks."


def idle_acceptances(
    results: Sequence[StatementResult], changes: Sequence[MigrationStatement]
) -> Iterator[str]:
    for result, change in zip(results, changes, strict=True):
        unused = change.acceptance.concerns - {each.concern for each in result.problems}
        if unused and result.ran and not result.error:
            yield f"{result.where} accepts {listing(sorted(unused))}, which it does not have here."
