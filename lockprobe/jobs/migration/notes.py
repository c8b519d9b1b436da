"""What bears on a rehearsal's verdicts without being one of them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from lockprobe.diagnosis.wording import listing
from lockprobe.jobs.migration import tools
from lockprobe.jobs.migration.changes import MigrationStatement
from lockprobe.jobs.migration.inputs import Inputs
from lockprobe.jobs.migration.plan import EVENTS
from lockprobe.jobs.migration.probes import Prober
from lockprobe.jobs.migration.sizes import Sizes
from lockprobe.model.migration import FEW_ROWS, StatementResult
from lockprobe.model.script import Omission

_MOST_NAMES = 6


def on_inputs(inputs: Inputs) -> Iterator[str]:
    found = dict.fromkeys(file.tool for file in inputs.pending if file.tool is not tools.NO_TOOL)
    if inputs.wrapping is None:
        for tool in found:
            yield f"Assumed {tool.name}, which {tool.habit}. --transaction says otherwise."
        if not found and (inputs.applied or inputs.pending[1:]):
            yield (
                "No migration tool was recognised, so only the files' own BEGIN starts a "
                "transaction. If yours wraps each file, pass --transaction file."
            )
    if idle := [each.name for each in inputs.callbacks if tools.callback_event(each) not in EVENTS]:
        yield f"Callbacks that were not run: {_some(idle)}."
    if code := [file.name for file in inputs.applied if tools.is_code(file.path, file.tool)]:
        yield f"The schema lacks whatever these do, as they are not SQL: {_some(code)}."


def on_omissions(omissions: Sequence[Omission]) -> Iterator[str]:
    for what, count in Counter(each.what for each in dict.fromkeys(omissions)).items():
        first = next(each.where for each in omissions if each.what == what)
        more = f" and {count - 1} more" if count > 1 else ""
        yield f"Left out, as they lock no table: {what} at {first}{more}."


def on_tables(results: Sequence[StatementResult], prober: Prober, sizes: Sizes) -> Iterator[str]:
    catalog = prober.catalog
    locked = {lock.table for each in results for lock in each.locks}
    if generated := locked & prober.contents.generated:
        yield f"The rows of {_some(generated)} were generated."
    if catalog.created:
        yield f"New in this migration, so taken to be unused: {_some(catalog.created)}."
    omitted = [table.name for table in catalog.only_live(locked) if not prober.covers(table)]
    if prober.workload and omitted:
        yield f"No workload statement names {_some(omitted, 'or')}, so the defaults were tried."
    read = [each for each in results if each.scanned and each.blocks]
    small = [each for each in read if each.rows is not None and each.rows <= FEW_ROWS]
    if names := {name for each in small for name in each.scanned}:
        yield f"Work on {_some(names)} passes, with at most {FEW_ROWS:,} rows in production."
    unsized = (each for each in read if each.rows is None)
    involved = {stop.lock.table or "" for each in unsized for stop in each.blocks} - {""}
    involved |= {name for each in read for name in each.scanned}
    if sizes.rows and (names := involved - {*sizes.rows}):
        yield f"With no size given, taken to be large: {_some(names)}."


def idle_acceptances(
    results: Sequence[StatementResult], changes: Sequence[MigrationStatement]
) -> Iterator[str]:
    for result, change in zip(results, changes, strict=True):
        unused = change.acceptance.concerns - {each.concern for each in result.problems}
        if unused and result.ran and not result.error:
            yield f"{result.where} accepts {listing(sorted(unused))}, which it does not have here."


def _some(names: Iterable[str], conjunction: str = "and") -> str:
    ordered = sorted(names)
    more = [f"{len(ordered) - _MOST_NAMES} more"] if ordered[_MOST_NAMES:] else []
    return listing([*ordered[:_MOST_NAMES], *more], conjunction)
