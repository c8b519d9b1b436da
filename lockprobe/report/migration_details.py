"""One finding, or one statement of a migration, in full."""

from collections.abc import Iterator, Sequence

from lockprobe.diagnosis.migration_findings import MigrationFinding
from lockprobe.diagnosis.steps import Fact
from lockprobe.diagnosis.wording import listing, plural
from lockprobe.model.durations import show_seconds
from lockprobe.model.migration import (
    Concern,
    MigrationProblem,
    StatementResult,
    Stop,
    TableLock,
    Verdict,
)
from lockprobe.report.blocks import Callout, Entry, Tone
from lockprobe.sql.shorten import shorten

VERDICTS = {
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
_MOST_NAMES = 8
_MOST_LOCKS = 3


def finding_callout(finding: MigrationFinding) -> Callout:
    first, others = finding.first, finding.statements[1:]
    facts = [*_outcome(first)]
    if finding.is_work:
        facts += [*_locks(first, _MOST_LOCKS), *_work(first), *_size(first, finding.estimate)]
    if finding.concern is Concern.QUEUE:
        facts.append(_queues(first))
    if finding.problem:
        facts += _problem(finding.problem, first)
    if lines := [*dict.fromkeys(str(each.where.line) for each in others)]:
        facts.append(("also at", f"line{'s' * (len(lines) > 1)} {_some(lines)}"))
    return Callout(str(first.where), shorten(first.sql), facts, Tone.BAD)


def statement_callout(statement: StatementResult) -> Callout:
    facts = [*_outcome(statement)]
    if statement.locks:
        facts += [*_locks(statement, len(statement.locks)), *_work(statement), _queues(statement)]
        facts += _size(statement, statement.estimate)
        facts += (
            ("not tried", f"{each.name}, which fails: {each.error.message}")
            for each in statement.failing
        )
    facts += (fact for problem in statement.problems for fact in _problem(problem, statement))
    if statement.acceptance and statement.problems:
        facts.append(("because", statement.acceptance))
    return Callout(str(statement.where), shorten(statement.sql), facts)


def about(seconds: float) -> str:
    if seconds < 1:
        return "under 1 s"
    for unit, length in (("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"about {round(seconds / length):,} {unit}"
    return f"about {seconds:.0f} s"


def _outcome(statement: StatementResult) -> Iterator[Fact]:
    if error := statement.error:
        yield "failed", f"{error.message} (error {error.code})"
    if statement.reason:
        yield "note", statement.reason


def _problem(problem: MigrationProblem, statement: StatementResult) -> Iterator[Fact]:
    label = "accepted" if problem.accepted else _LABELS.get(problem.concern, "hazard")
    kind = f"{problem.concern}: " if problem.concern.is_hazard or problem.accepted else ""
    yield label, kind + _within(problem.message, statement)
    for form in () if problem.accepted else problem.safer:
        yield "safer", form.advice
        yield from (("" if at else "as in", f"{sql};") for at, sql in enumerate(form.example))


def _locks(statement: StatementResult, most: int) -> Iterator[Fact]:
    """Those on the tables that it works on come first."""
    locks = sorted(statement.locks, key=lambda lock: lock.table not in statement.scanned)
    more = f"; and {len(locks) - most} more" if locks[most:] else ""
    if locks:
        yield "locks", "; ".join(_lock(lock, statement) for lock in locks[:most]) + more
    if statement.held_until:
        yield "until", _within(statement.held_until, statement)


def _within(text: str, statement: StatementResult) -> str:
    """Its own file needs no name."""
    file = statement.where.file
    return text.replace(f" {file}:", " line ").replace(f"end of {file}", "end of the migration")


def _lock(lock: TableLock, statement: StatementResult) -> str:
    subject = f"index {lock.index} of {lock.table}" if lock.index else lock.table
    since = "" if lock.taken_by == statement.where else f", since {lock.taken_by}"
    return _within(f"{lock.mode} on {subject}{since}", statement)


def _work(statement: StatementResult) -> Iterator[Fact]:
    if statement.algorithm:
        yield "runs as", f"ALGORITHM={statement.algorithm}, LOCK={statement.lock_level} (declared)"
    scanned = [name for name in statement.scanned if name not in statement.rewritten]
    doings = (("rewrites", statement.rewritten), ("scans", scanned))
    work = ", ".join(f"{verb} {listing(names)}" for verb, names in doings if names)
    yield "work", f"{work or 'no rewrite and no scan'} ({statement.work_evidence})"
    yield "blocks", f"{_names(statement.blocks)} ({statement.blocks_evidence})"


def _size(statement: StatementResult, estimate: float | None) -> Iterator[Fact]:
    if statement.rows is not None:
        time = f", for {about(estimate)} (an estimate, from two sizes here)" if estimate else ""
        yield "size", f"{plural(statement.rows, 'row')} in production{time}"


def _queues(statement: StatementResult) -> Fact:
    return "queues", f"{_names(statement.queues)} (observed){_bound(statement)}"


def _names(stops: Sequence[Stop]) -> str:
    return _some([stop.name for stop in stops]) or "nothing"


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES} more" if names[_MOST_NAMES:] else ""
    return ", ".join(names[:_MOST_NAMES]) + more


def _bound(statement: StatementResult) -> str:
    limit = statement.timeout
    if not limit or not (statement.queues or limit.seconds == 0):
        return ""
    if limit.seconds == 0:
        return f", as it does not wait ({limit.setting})"
    if limit.seconds is None:
        return ", until its own limit ends the wait"
    return f", for at most {show_seconds(limit.seconds)} ({limit.setting})"
