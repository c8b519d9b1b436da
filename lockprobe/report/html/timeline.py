"""A lane for each session, and a row for each step in the order of sending. It is not to scale."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum, StrEnum, auto

from lockprobe.diagnosis.steps import sent
from lockprobe.model.names import Outcome
from lockprobe.model.results import Cell, StepResult, WaitEnd
from lockprobe.report.blocks import Entry, Tone
from lockprobe.report.comparison import result_summary
from lockprobe.report.grid import cut
from lockprobe.report.html.graph import lock_name
from lockprobe.report.html.spans import Span, spans
from lockprobe.sql.shorten import shorten

_LONGEST_SQL = 400
_LONGEST_NAME = 20
_ROOMY_LANES, _ROOMY_NAME = 5, 10


class Mark(StrEnum):
    SENT = "sent"
    FREED = "freed"
    FAILED = "failed"
    STUCK = "stuck"


_END_MARKS = {WaitEnd.NEVER: Mark.STUCK, WaitEnd.FAILED: Mark.FAILED, WaitEnd.RELEASED: Mark.FREED}


@dataclass(frozen=True)
class Bar:
    """The part of a wait, or of the holding of a lock, that crosses one row."""

    lane: int
    style: str
    starts: bool
    ends: bool


@dataclass
class TimelineRow:
    step: StepResult | None = None
    """None for what happened once a step had been sent, and before the next was."""
    sql: str = ""
    outcome: Entry | None = None
    notes: list[Entry] = field(default_factory=list)
    marks: dict[int, Mark] = field(default_factory=dict)
    bars: list[Bar] = field(default_factory=list)
    arrows: list[tuple[int, int]] = field(default_factory=list)


@dataclass(frozen=True)
class Timeline:
    lanes: Sequence[str]
    moments: Sequence[TimelineRow]
    never_sent: Sequence[StepResult]

    @property
    def signs(self) -> set[str]:
        """Those that the legend has to explain."""
        bars = {bar.style for moment in self.moments for bar in moment.bars}
        return bars | {mark for moment in self.moments for mark in moment.marks.values()}

    @property
    def is_roomy(self) -> bool:
        return len(self.lanes) <= _ROOMY_LANES and max(map(len, self.lanes)) <= _ROOMY_NAME


class _Phase(IntEnum):
    SENDING = auto()
    AFTERMATH = auto()
    """Waits end, and statements that were woken run into other locks."""
    SEQUEL = auto()
    """Those new waits end too, with no further step sent."""


_When = tuple[int, _Phase]
"""The number is a place in the order of sending."""


def draw_timeline(cell: Cell) -> Timeline:
    sessions = list(dict.fromkeys(step.session for step in cell.steps))
    lane = {session: at for at, session in enumerate(sessions)}
    rows: dict[_When, TimelineRow] = {
        (step.sent, _Phase.SENDING): _sending(step, lane[step.session])
        for step in cell.steps
        if step.sent and not step.is_hidden
    }
    waits, finish = spans(cell), len(cell.steps) + 1
    bars: set[tuple[int, str, _When, _When]] = set()
    for span in sorted(waits, key=lambda each: each.wait.end is not WaitEnd.FAILED):
        end = _end(span) or (finish, _Phase.AFTERMATH)
        row, waiter = rows.setdefault(end, TimelineRow()), lane[span.step.session]
        row.notes = list(dict.fromkeys([*row.notes, _ending(span)]))
        row.marks[waiter] = _END_MARKS[span.wait.end]
        bars.add((waiter, "wait", _start(span), end))
        if taken := _taken(cell, span, waits):
            held_until = (span.over, _Phase.SENDING) if span.over else end
            bars.add((lane[span.wait.blocker], "hold", taken, max(taken, held_until)))
    for span in waits:
        row = rows.setdefault(_start(span), TimelineRow())
        row.notes.append(_beginning(span))
        row.arrows.append((lane[span.step.session], lane[span.wait.blocker]))
    # A session may hold one lock while it waits for another, so the thinner bar goes on top.
    in_layers = sorted(bars, reverse=True)
    for when, row in rows.items():
        crossing = (
            Bar(at, style, starts=when == start, ends=when == stop)
            for at, style, start, stop in in_layers
            if start <= when <= stop
        )
        row.bars = list(dict.fromkeys(crossing))
    return Timeline(
        [cut(session, _LONGEST_NAME) for session in sessions],
        [rows[when] for when in sorted(rows)],
        [step for step in cell.steps if not step.sent],
    )


def _sending(step: StepResult, lane: int) -> TimelineRow:
    if step.outcome is Outcome.OK:
        outcome = Entry(result_summary(step), Tone.FAINT)
    else:
        tone = Tone.WARNING if step.outcome is Outcome.BLOCKED else Tone.BAD
        outcome = Entry(step.outcome.upper(), tone)
    mark = Mark.FAILED if step.error and not step.waits else Mark.SENT
    return TimelineRow(step, shorten(step.sql, _LONGEST_SQL), outcome, marks={lane: mark})


def _start(span: Span) -> _When:
    return (span.first, _Phase.SENDING if span.first == span.step.sent else _Phase.AFTERMATH)


def _end(span: Span) -> _When | None:
    if span.over is None:
        return None
    end = (span.over, _Phase.AFTERMATH)
    return (span.over, _Phase.SEQUEL) if end == _start(span) else end


def _taken(cell: Cell, span: Span, waits: Sequence[Span]) -> _When | None:
    """From when the blocker surely had the lock: a step that waited may have got it only then."""
    taker = span.wait.blocker_step
    if taker is None or span.wait.lock.queued:
        return None
    delays = [_end(each) or _start(span) for each in waits if each.step.number == taker]
    return min(max([(sent(cell, taker), _Phase.SENDING), *delays]), _start(span))


def _beginning(span: Span) -> Entry:
    wait = span.wait
    verb = "queues behind" if wait.lock.queued else "waits for"
    if span.step.outcome is Outcome.LOCK_TIMEOUT:
        verb = "is stopped by"  # With NOWAIT it does not wait at all.
    source = "asked for" if wait.lock.queued else "taken"
    taken = f", {source} in {span.step.noun} {wait.blocker_step}" if wait.blocker_step else ""
    text = f"{span.step.session} {verb} {wait.blocker}: {lock_name(wait.lock)}{taken}"
    return Entry(text, Tone.WARNING)


def _ending(span: Span) -> Entry:
    step, wait = span.step, span.wait
    name = f"{step.session}'s {step.label}"
    if wait.end is WaitEnd.NEVER:
        return Entry(f"{name} still waits for {wait.blocker} at the end", Tone.WARNING)
    if wait.end is WaitEnd.FAILED and step.outcome is Outcome.BLOCKED:
        return Entry(f"{name} gives up with no error", Tone.BAD)
    if wait.end is WaitEnd.FAILED:
        ending = "is ended by a guard" if step.outcome is Outcome.UNKNOWN else "fails"
        return Entry(f"{name} {ending}: {step.outcome}", Tone.BAD)
    cause = f"{wait.blocker}'s {step.noun} {wait.released_by}"
    text = f"is released by {cause}" if wait.released_by else f"no longer waits for {wait.blocker}"
    return Entry(f"{name} {text}")
