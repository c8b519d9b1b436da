"""The report on a schema change: its findings, worst first, and on request every statement."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from lockprobe.diagnosis.migration_findings import MigrationFinding, findings_of
from lockprobe.diagnosis.wording import plural
from lockprobe.model.errors import ExitCode
from lockprobe.model.migration import (
    Concern,
    MigrationCell,
    MigrationResult,
    StatementResult,
    Verdict,
    migration_name,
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
from lockprobe.report.migration_details import (
    VERDICTS,
    about,
    finding_callout,
    statement_callout,
)

_COLUMNS = [ColumnHead("", (name,)) for name in ("work", "blocks", "queues", "verdict")]
_BY_STATEMENT = (Verdict.ACCEPTED, Verdict.FAILED, Verdict.NOT_RUN, Verdict.SKIPPED)
# Beyond these, only --verbose shows all. They keep a report of any length to two screens.
_MOST_STATEMENTS = 20
_MOST_DETAILS = 4
_MOST_ROWS = 25


def migration_report(result: MigrationResult, *, verbose: bool = False) -> Iterator[Block]:
    for cell in result.cells:
        yield from _cell(cell, verbose=verbose)
    yield from (Paragraph(note, Tone.FAINT) for note in result.notes)
    yield from map(_summary, result.cells)
    if not result.cells:
        yield Paragraph("No migration is pending.", Tone.GOOD)


def migration_findings(result: MigrationResult) -> Iterator[Block]:
    """Every one, however many the report leaves out."""
    for cell in result.cells:
        yield from map(finding_callout, findings_of(cell.statements))
        yield from _failure(cell)


def _cell(cell: MigrationCell, *, verbose: bool) -> Iterator[Block]:
    yield Heading(str(cell.server))
    if cell.statements and (verbose or len(cell.statements) <= _MOST_STATEMENTS):
        yield TableBlock(["statement"], _COLUMNS, list(_rows(cell.statements)))
    findings = findings_of(cell.statements)
    detailed = findings if verbose else _worth_detail(findings)
    yield from map(finding_callout, detailed)
    yield from _in_brief([each for each in findings if each not in detailed])
    if verbose:
        yield Heading(f"Each statement on {cell.server}")
        told = (each for each in cell.statements if each.locks or each.problems or each.skipped)
        yield from map(statement_callout, told)
    yield from _failure(cell)
    yield from (Paragraph(note, Tone.FAINT) for note in cell.notes)


def _worth_detail(findings: Sequence[MigrationFinding]) -> Sequence[MigrationFinding]:
    """The worst of each kind first, so that every row of the table has one that explains it."""
    worst = {each.concern: at for at, each in reversed(list(enumerate(findings)))}
    places = dict.fromkeys([*sorted(worst.values()), *range(len(findings))])
    return [findings[at] for at in sorted(list(places)[: max(_MOST_DETAILS, len(worst))])]


def _in_brief(findings: Sequence[MigrationFinding]) -> Iterator[Block]:
    if not findings:
        return
    shown = findings[:_MOST_ROWS]
    rows = [
        Row(
            [migration_name(each.first.where.file), _label(each.first)],
            [Entry(_brief(each), Tone.BAD)],
        )
        for each in shown
    ]
    yield TableBlock(["migration", "statement"], [ColumnHead("", ("finding",))], rows)
    rest = Counter(str(each.concern) for each in findings[len(shown) :])
    more = "Not listed: " + ", ".join(f"{count} {kind}" for kind, count in rest.items()) + ". "
    yield Paragraph(f"{more if rest else ''}--verbose gives each one in full.", Tone.FAINT)


def _brief(finding: MigrationFinding) -> str:
    count = f" x{len(finding.statements)}" if finding.statements[1:] else ""
    return f"{finding.concern}{count}" + (
        f", {about(finding.estimate)}" if finding.estimate else ""
    )


def _failure(cell: MigrationCell) -> Iterator[Block]:
    if cell.reason:
        yield Callout(str(cell.server), cell.reason, tone=Tone.BAD)


def _rows(statements: Sequence[StatementResult]) -> Iterator[Row]:
    has_several = len({each.where.file for each in statements}) > 1
    for file, group in groupby(statements, lambda each: each.where.file):
        if has_several:
            yield Row([f"{migration_name(file)}:"], [Entry("")] * len(_COLUMNS))
        yield from map(_row, group)


def _row(statement: StatementResult) -> Row:
    work = "rewrite" if statement.rewrites else "scan" if statement.scans else "-"
    texts = [work, *(str(len(stops) or "-") for stops in (statement.blocks, statement.queues))]
    if statement.error or not statement.ran:
        texts = ["", "", ""]
    return Row([_label(statement)], [*map(Entry, texts), VERDICTS[statement.verdict]])


def _label(statement: StatementResult) -> str:
    return f"{statement.where.line} {' '.join(statement.sql.split())[:100]}"


def _summary(cell: MigrationCell) -> Paragraph:
    counts = Counter(each.verdict for each in cell.statements)
    concerns = [each.concern for each in findings_of(cell.statements)]
    hazards = sum(concern.is_hazard for concern in concerns if concern)
    parts = [plural(hazards, "hazard")] if hazards else []
    others = {
        "breaking the workload": concerns.count(Concern.BREAKAGE),
        "not tested": concerns.count(Concern.UNTESTED),
        **{verdict.replace("_", " "): counts[verdict] for verdict in _BY_STATEMENT},
    }
    parts += (f"{count} {what}" for what, count in others.items() if count)
    total = plural(len(cell.statements), "statement")
    if cell.exit_code is ExitCode.OK:
        aside = f" ({', '.join(parts)})" if parts else ""
        return Paragraph(f"{cell.server}: no hazard left in {total}{aside}.", Tone.GOOD)
    if cell.reason:
        return Paragraph(f"{cell.server}: {', '.join(['no full answer', *parts])}.", Tone.BAD)
    return Paragraph(f"{cell.server}: {total}; {', '.join(parts)}.", Tone.BAD)
