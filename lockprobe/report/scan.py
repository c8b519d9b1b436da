"""What `scan` shows: how much was tried on each server, and then each finding once."""

from collections.abc import Callable, Iterator, Sequence

from lockprobe.diagnosis.steps import explain_step
from lockprobe.diagnosis.wording import listing, plural
from lockprobe.model.relations import grouped
from lockprobe.model.remedies import Efficacy, Remedy
from lockprobe.model.scanning import NotTried, Party, ScanCell, ScanFinding, ScanKind, ScanResult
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
    Verbatim,
)
from lockprobe.report.junit import Case, Suite, render_junit
from lockprobe.report.run_json import Json, cell_json, document
from lockprobe.sql.shorten import shorten

_EXAMPLES = 3
_OF_THE_REPLAY = ("rolled back", "retry", "attempt", "held up too")
"""Facts that say nothing of what the application would do."""
_LIMITS = (
    "Only what the tests sent was tried, two transactions at a time. Code that no test runs, and"
    " an order of keys that no test has, may still deadlock."
)
_COUNTS: dict[str, Callable[[ScanCell], int]] = {
    "transactions": lambda cell: cell.transactions,
    "shapes": lambda cell: cell.shapes,
    "pairs that could conflict": lambda cell: cell.pairs,
    "pairs tried": lambda cell: max(cell.pairs - len(cell.not_tried), 0),
    "pairs not replayed": lambda cell: len(cell.not_tried),
}


def scan_report(result: ScanResult) -> Iterator[Block]:
    cells = result.cells
    alike = grouped((each.id, (cell, each)) for cell in cells for each in cell.findings)
    ordered = sorted(alike.values(), key=lambda found: min(_rank(each) for _, each in found))
    yield Heading(f"scan: {result.command}")
    yield _table(cells, [found[0][1].id for found in ordered])
    for found in ordered:
        finding = min((each for _, each in found), key=_rank)
        yield _finding(finding, [cell for cell, _ in found])
    for cell in cells:
        yield from _gaps(cell)
    if result.unseen:
        yield Paragraph(f"Accepted, but not seen in this scan: {listing(result.unseen)}.")
    if not alike and not any(cell.problem for cell in cells):
        is_whole = not any(cell.not_tried for cell in cells)
        yield Paragraph(
            "No deadlock or stall in the pairs that were tried."
            if any(cell.pairs for cell in cells)
            else "No two of the transactions lock their tables in a way that could conflict.",
            Tone.GOOD if is_whole else Tone.WARNING,
        )
    yield Paragraph(_LIMITS)
    for cell in (each for each in cells if each.command_exit_code is not None):
        times = (
            f"the command took {cell.suite_seconds:.0f} s, and the scan {cell.scan_seconds:.0f} s"
        )
        yield Paragraph(f"{cell.server}: {times}.", Tone.FAINT)


def _rank(finding: ScanFinding) -> tuple[object, ...]:
    return (not finding.fails, finding.kind, bool(finding.difference))


def _table(cells: Sequence[ScanCell], ids: Sequence[str]) -> TableBlock:
    rows = [Row(["command"], list(map(_ending, cells)))]
    for label, count in _COUNTS.items():
        rows.append(Row([label], [Entry(f"{count(cell):,}") for cell in cells]))
    rows += (Row([id], [_entry(cell, id) for cell in cells]) for id in ids)
    return TableBlock([""], [ColumnHead("", (str(cell.server),)) for cell in cells], rows)


def _ending(cell: ScanCell) -> Entry:
    if cell.command_exit_code is None:
        return Entry("NO ANSWER", Tone.BAD)
    return Entry("FAILED", Tone.BAD) if cell.command_exit_code else Entry("passed")


def _entry(cell: ScanCell, id: str) -> Entry:
    for finding in (each for each in cell.findings if each.id == id):
        if finding.fails:
            return Entry("FOUND", Tone.BAD)
        word = "accepted" if finding.is_accepted else "possible" if finding.difference else "found"
        return Entry(word, Tone.WARNING)
    return Entry("not seen")


def _headline(finding: ScanFinding) -> str:
    noun = f"possible {finding.kind}" if finding.difference else finding.kind
    tables = f" on {listing(finding.tables)}" if finding.tables else ""
    return f"A {noun}{tables}{', accepted' * finding.is_accepted} ({finding.id})."


def _finding(finding: ScanFinding, cells: Sequence[ScanCell]) -> Callout:
    cell = finding.cell
    facts = [("on", listing(str(each.server) for each in cells))]
    for name, party in zip(cell.sessions, finding.parties, strict=False):
        level = cell.sessions[name].isolation.sql
        facts.append((name, f"{party.test or party.statement}, at {level}"))
    is_deadlock = finding.kind is ScanKind.DEADLOCK
    shown = (step for step in cell.steps if (step.is_deadlocked if is_deadlock else step.blocked))
    if (step := next(shown, None)) and (cause := explain_step(cell, step)):
        others = [cell.steps[link.step - 1] for link in step.cycle if link.step != step.number]
        facts += [("cause", cause.headline), *cause.facts]
        for other in others:
            if told := explain_step(cell, other):
                facts += [("and", told.headline), *told.facts]
            else:
                facts.append((f"{other.session} waits in", f"{other.line}, {shorten(other.sql)}"))
    facts = [(label, text) for label, text in facts if label not in _OF_THE_REPLAY]
    if not any(party.source for party in finding.parties):
        facts.append(("lines", "are those of the scenario that --save writes"))
    if finding.difference:
        facts.append(("only possible", f"in the replay, {finding.difference}"))
    if finding.needs_tiny_table is not None:
        size = "needs a tiny table: it did not recur" if finding.needs_tiny_table else "it recurs"
        facts.append(("size", f"{size} on padded tables"))
    facts += _remedy_facts(finding)
    source = next(filter(None, (party.source for party in finding.parties)), None)
    tone = Tone.BAD if finding.fails else Tone.PLAIN
    return Callout(str(source or finding.id), _headline(finding), facts, tone)


def _helpful(finding: ScanFinding) -> list[Remedy]:
    return [each for each in finding.remedies or () if each.efficacy is Efficacy.WORKS]


def _remedy_facts(finding: ScanFinding) -> Iterator[tuple[str, str]]:
    for remedy in _helpful(finding)[:1]:
        yield "remedy", f"{remedy.description}. This order was rerun with it, and did not deadlock"
        yield from (("side effect", each) for each in {e.text: None for e in remedy.side_effects})
        yield "cost", remedy.cost
    if finding.fails and finding.remedies is None:
        yield "remedy", "not looked for. Raise --remedy-time, or --save it for `run --remedies`"
    elif finding.fails and not _helpful(finding):
        yield "remedy", "no change that lockprobe knows cured it in a rerun"


def _gaps(cell: ScanCell) -> Iterator[Block]:
    server = str(cell.server)
    if cell.problem:
        yield Callout(server, cell.problem, tone=Tone.BAD)
        if cell.output:
            yield Verbatim(cell.output)
    for reason, pairs in grouped((each.reason, each) for each in cell.not_tried).items():
        facts = [("such as", each) for each in dict.fromkeys(map(_described, pairs))][:_EXAMPLES]
        yield Callout(
            server, f"{plural(len(pairs), 'pair')} not replayed: {reason}.", facts, Tone.WARNING
        )
    if cell.left_out:
        facts = [(f"{count:,}", reason) for reason, count in cell.left_out.items()]
        total = plural(sum(cell.left_out.values()), "more transaction")
        yield Callout(server, f"{total} left out:", facts)


def _described(pair: NotTried) -> str:
    sides = " with ".join(str(each.source or each.statement) for each in pair.parties)
    return f"{sides} ({pair.detail})" if pair.detail else sides


def scan_json(result: ScanResult) -> str:
    return document({"cells": list(map(_cell_json, result.cells)), "unseen": result.unseen})


def _cell_json(cell: ScanCell) -> Json:
    return {
        "engine": cell.server.engine,
        "version": cell.server.version or None,
        "exit_code": cell.command_exit_code,
        "reason": cell.problem,
        "output": cell.output,
        "transactions": cell.transactions,
        "left_out": [{"reason": why, "count": count} for why, count in cell.left_out.items()],
        "shapes": cell.shapes,
        "pairs": cell.pairs,
        "not_tried": [
            {
                "parties": list(map(_party_json, each.parties)),
                "reason": each.reason,
                "detail": each.detail or None,
            }
            for each in cell.not_tried
        ],
        "findings": list(map(_finding_json, cell.findings)),
        "seconds": {"command": round(cell.suite_seconds, 2), "scan": round(cell.scan_seconds, 2)},
    }


def _party_json(party: Party) -> Json:
    source = party.source and str(party.source)
    return {"test": party.test, "source": source, "statement": party.statement}


def _finding_json(finding: ScanFinding) -> Json:
    remedies = [
        {"description": each.description, "cost": each.cost, "diff": each.diff}
        for each in _helpful(finding)
    ]
    return {
        "id": finding.id,
        "kind": finding.kind,
        "evidence": finding.evidence,
        "difference": finding.difference,
        "accepted": finding.is_accepted,
        "needs_tiny_table": finding.needs_tiny_table,
        "tables": finding.tables,
        "parties": list(map(_party_json, finding.parties)),
        "steps": cell_json(finding.cell, verbose=False)["steps"],
        "remedies": None if finding.remedies is None else remedies,
    }


def scan_junit(result: ScanResult) -> str:
    def cases(cell: ScanCell) -> Iterator[Case]:
        gaps = list(_gaps(cell))
        yield Case("the scan", "error" if cell.problem else None, cell.problem or "", gaps)
        for each in cell.findings:
            details = [_finding(each, [cell])]
            yield Case(each.id, "failure" if each.fails else "skipped", _headline(each), details)

    return render_junit(Suite(str(cell.server), "", list(cases(cell))) for cell in result.cells)


def scan_html(result: ScanResult) -> str:
    from lockprobe.report.html.page import render_page

    return render_page("lockprobe scan", list(scan_report(result)))
