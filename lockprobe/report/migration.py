"""The report on a schema change: a table of its statements, then what each one stops."""

from collections import Counter
from collections.abc import Iterator, Sequence

from lockprobe.diagnosis.wording import listing, plural
from lockprobe.model.durations import show_seconds
from lockprobe.model.errors import ExitCode
from lockprobe.model.migration import (
    Concern,
    MigrationCell,
    MigrationResult,
    StatementResult,
    Stop,
    TableLock,
    Verdict,
)
from lockprobe.report.blocks import (
    Block,
    Callout,
    ColumnHead,
    Entry,
    Heading,
    Paragraph,
    Row,
    TableBlock,
    Tone,
)
from lockprobe.sql.shorten import shorten

_VERDICTS = {
    Verdict.OK: Entry("ok", Tone.GOOD),
    Verdict.ACCEPTED: Entry("accepted", Tone.WARNING),
    Verdict.HAZARD: Entry("HAZARD", Tone.BAD),
    Verdict.BREAKS_WORKLOAD: Entry("BREAKS", Tone.BAD),
    Verdict.NOT_TESTED: Entry("NOT TESTED", Tone.BAD),
    Verdict.FAILED: Entry("FAILED", Tone.BAD),
    Verdict.NOT_RUN: Entry("not run", Tone.FAINT),
    Verdict.SKIPPED: Entry("skipped", Tone.FAINT),
}
_LABELS = {Concern.UNTESTED: "not tested", Concern.BREAKAGE: "breaks"}
_COLUMNS = [ColumnHead("", (name,)) for name in ("work", "blocks", "queues", "verdict")]
_MOST_NAMES = 8


def migration_report(result: MigrationResult) -> Iterator[Block]:
    for cell in result.cells:
        yield from _cell(cell)
    yield from (Paragraph(note, Tone.FAINT) for note in result.notes)
    yield from map(_summary, result.cells)


def statement_finding(statement: StatementResult, advised: set[str] | None = None) -> Callout:
    """`advised` collects the safer forms that have been given, which are then only named."""
    facts = [*_observations(statement)]
    advised = set() if advised is None else advised
    for problem in statement.problems:
        label = "accepted" if problem.accepted else _LABELS.get(problem.concern, "hazard")
        kind = f"{problem.concern}: " if problem.concern.is_hazard or problem.accepted else ""
        facts.append((label, kind + problem.message))
        for form in () if problem.accepted else problem.safer:
            facts.append(("safer", form.advice))
            if form.example and form.id not in advised:
                facts += [("" if at else "as in", f"{sql};") for at, sql in enumerate(form.example)]
            advised.add(form.id)
    if statement.acceptance and statement.problems:
        facts.append(("because", statement.acceptance))
    tone = Tone.PLAIN if statement.verdict is Verdict.OK else _VERDICTS[statement.verdict].tone
    return Callout(str(statement.where), shorten(statement.sql), facts, tone)


def _cell(cell: MigrationCell) -> Iterator[Block]:
    yield Heading(str(cell.server))
    if rows := [_row(each, cell) for each in cell.statements]:
        yield TableBlock(["statement"], _COLUMNS, rows)
    advised: set[str] = set()
    for each in cell.statements:
        if each.locks or each.problems or each.error or each.skipped:
            yield statement_finding(each, advised)
    if cell.reason:
        yield Callout(str(cell.server), cell.reason, tone=Tone.BAD)
    yield from (Paragraph(note, Tone.FAINT) for note in cell.notes)


def _row(statement: StatementResult, cell: MigrationCell) -> Row:
    one_file = cell.statements[0].where.file == cell.statements[-1].where.file
    where = statement.where
    place = where.line if one_file else f"{where.file.rpartition('/')[2]}:{where.line}"
    work = "rewrite" if statement.rewrites else "scan" if statement.scans else "-"
    texts = [work, *(str(len(stops) or "-") for stops in (statement.blocks, statement.queues))]
    if statement.error or not statement.ran:
        texts = ["", "", ""]
    label = f"{place} {' '.join(statement.sql.split())[:100]}"
    return Row([label], [*map(Entry, texts), _VERDICTS[statement.verdict]])


def _observations(statement: StatementResult) -> Iterator[tuple[str, str]]:
    if error := statement.error:
        yield "failed", f"{error.message} (error {error.code})"
    if statement.reason:
        yield "note", statement.reason
    if not statement.locks:
        return
    yield "locks", "; ".join(_lock(lock, statement) for lock in statement.locks)
    if statement.held_until:
        yield "until", statement.held_until
    if statement.algorithm:
        yield "runs as", f"ALGORITHM={statement.algorithm}, LOCK={statement.lock_level} (declared)"
    work = "no rewrite and no scan"
    if statement.scanned:
        scanned = [name for name in statement.scanned if name not in statement.rewritten]
        doings = (("rewrites", statement.rewritten), ("scans", scanned))
        work = ", ".join(f"{verb} {listing(names)}" for verb, names in doings if names)
    yield "work", f"{work} ({statement.work_evidence})"
    yield "blocks", f"{_names(statement.blocks)} ({statement.blocks_evidence})"
    yield "queues", f"{_names(statement.queues)} (observed){_bound(statement)}"
    for failure in statement.failing:
        yield "not tried", f"{failure.name}, which fails: {failure.error.message}"


def _lock(lock: TableLock, statement: StatementResult) -> str:
    subject = f"index {lock.index} of {lock.table}" if lock.index else lock.table
    since = "" if lock.taken_by == statement.where else f", since {lock.taken_by}"
    return f"{lock.mode} on {subject}{since}"


def _names(stops: Sequence[Stop]) -> str:
    more = f" and {len(stops) - _MOST_NAMES} more" if stops[_MOST_NAMES:] else ""
    return ", ".join(stop.name for stop in stops[:_MOST_NAMES]) + more or "nothing"


def _bound(statement: StatementResult) -> str:
    limit = statement.timeout
    if not limit or not (statement.queues or limit.seconds == 0):
        return ""
    if limit.seconds == 0:
        return f", as it does not wait ({limit.setting})"
    if limit.seconds is None:
        return ", until its own limit ends the wait"
    return f", for at most {show_seconds(limit.seconds)} ({limit.setting})"


def _summary(cell: MigrationCell) -> Paragraph:
    counts = Counter(each.verdict for each in cell.statements)
    problems = [problem for each in cell.statements for problem in each.open_problems]
    hazards = sum(problem.concern.is_hazard for problem in problems)
    parts = [plural(hazards, "hazard")] if hazards else []
    parts += (
        f"{counts[verdict]} {verdict.replace('_', ' ').replace('breaks', 'breaking the')}"
        for verdict in Verdict
        if counts[verdict] and verdict not in (Verdict.OK, Verdict.HAZARD)
    )
    total = plural(len(cell.statements), "statement")
    if cell.exit_code is ExitCode.OK:
        others = f" ({', '.join(parts)})" if parts else ""
        return Paragraph(f"{cell.server}: no hazard left in {total}{others}.", Tone.GOOD)
    if cell.reason:
        return Paragraph(f"{cell.server}: {', '.join(['no full answer', *parts])}.", Tone.BAD)
    return Paragraph(f"{cell.server}: {total}; {', '.join(parts)}.", Tone.BAD)
