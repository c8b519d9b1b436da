"""What happened to a step that was not `ok`, and why."""

from collections.abc import Iterator
from dataclasses import dataclass

from lockprobe.diagnosis import locks
from lockprobe.diagnosis.failures import failure_facts
from lockprobe.diagnosis.levels import level_facts, level_of
from lockprobe.diagnosis.reasons import reason
from lockprobe.diagnosis.wording import listing, main_verb, step_list, step_name
from lockprobe.model.names import LockKind, Outcome
from lockprobe.model.results import Cell, Scan, StepResult, Wait, WaitEnd
from lockprobe.sql.shorten import shorten

Fact = tuple[str, str]


@dataclass(frozen=True)
class Explanation:
    headline: str
    facts: tuple[Fact, ...] = ()


def explain_step(cell: Cell, step: StepResult) -> Explanation | None:
    if step.outcome in (Outcome.OK, Outcome.NOT_RUN, Outcome.ABORTED):
        return None
    facts = [("sent by", f"{step.source}, {shorten(step.sql)}")] if step.source else []
    facts += (fact for wait in step.waits for fact in wait_facts(cell, step, wait))
    if len(step.cycle) > 1:
        facts += _cycle(cell, step)
    facts += _conflicts(cell, step)
    takers = [cell.steps[wait.blocker_step - 1] for wait in step.waits if wait.blocker_step]
    facts += level_facts(cell, [step, *takers])
    if step.error:
        facts += failure_facts(cell, step, step.error)
    if step.outcome is Outcome.ERROR and not step.source:
        facts.append(("statement", f"{step.where}: {shorten(step.sql)}"))
    if step.reason:
        facts.append(("note", step.reason))
    facts += _held_steps(cell, step)
    return Explanation(_headline(cell, step), tuple(facts))


def wait_facts(cell: Cell, step: StepResult, wait: Wait) -> Iterator[Fact]:
    lock, engine = wait.lock, cell.server.engine
    taker = cell.steps[wait.blocker_step - 1] if wait.blocker_step else None
    yield (
        f"{wait.blocker} {'asked first for' if lock.queued else 'holds'}",
        locks.held(lock, engine) + (", in a prepared transaction" if wait.prepared else ""),
    )
    if lock.kind is LockKind.GAP and lock.keys:
        yield "key columns", locks.key(lock.keys.columns)
    source = (
        _quoted(taker) if taker else "a step that neither the server nor a replay could identify"
    )
    yield "asked in" if lock.queued else "taken by", source
    if wait.taken_in:
        yield "inside", "; or ".join(wait.taken_in)
    elif taker and taker.plan and lock.kind in (LockKind.ROW, LockKind.GAP) and not lock.queued:
        yield "plan", describe_plan(taker.plan)
    if wants := locks.wanted(lock):
        yield f"{step.session} wants", wants
    if wait.wanted_in:
        yield f"{step.session} waits in", "; or ".join(wait.wanted_in)
    if chain := _chain(cell, step, wait):
        yield "chain", chain
    level = level_of(cell, taker) if taker else cell.sessions[wait.blocker].isolation
    if why := reason(wait, taker, level, engine):
        yield "why", why


def _conflicts(cell: Cell, step: StepResult) -> Iterator[Fact]:
    for read in step.wide_reads:
        reader = cell.steps[read.step - 1]
        yield f"reads all of {read.table}", f"{reader.session}'s {_quoted(reader)}"
    if step.wide_reads:
        yield (
            "why",
            "at SERIALIZABLE, a scan of a whole table conflicts with every write to it, even"
            " one that would not change its result, as here. A read through an index covers only"
            " its range",
        )
    if step.conflicting_step and all(
        wait.blocker_step != step.conflicting_step for wait in step.waits
    ):
        other = cell.steps[step.conflicting_step - 1]
        yield "conflicts with", f"{other.session}'s {_quoted(other)}"


def _quoted(step: StepResult) -> str:
    return f"{step.label} ({step.line}), {shorten(step.sql)}"


def describe_plan(plan: tuple[Scan, ...]) -> str:
    def read(scan: Scan) -> str:
        if scan.full:
            return f"full scan of {scan.table}" + (f" through {scan.index}" if scan.index else "")
        return f"{scan.method} on {scan.index or scan.table}"

    return ", ".join(dict.fromkeys(map(read, plan)))


def _headline(cell: Cell, step: StepResult) -> str:
    name = step_name(step, cell.server.engine)
    if step.outcome is Outcome.BLOCKED:
        spans = dict.fromkeys(_span(cell, wait) for wait in step.waits)
        return f"{name} waits {', and '.join(spans)}."
    ending = {
        Outcome.UNKNOWN: "has no known outcome",
        Outcome.DEADLOCK: "is the victim of a deadlock",
        Outcome.ERROR: "fails",
    }.get(step.outcome, f"fails with {step.outcome}")
    if not step.waits:
        return f"{name} {ending}."
    # With NOWAIT it does not wait at all.
    action = "is stopped by" if step.outcome is Outcome.LOCK_TIMEOUT else "waits for"
    return f"{name} {action} {listing(wait.blocker for wait in step.waits)} and {ending}."


def _span(cell: Cell, wait: Wait) -> str:
    if wait.end is WaitEnd.NEVER:
        return f"for {wait.blocker}, and is never released"
    if wait.end is WaitEnd.FAILED:
        return f"for {wait.blocker}, then gives up with no error"
    if wait.released_by is None:
        return f"for {wait.blocker}"
    release = cell.steps[wait.released_by - 1]
    event = " fails" if release.error else " lets go" if release.blocked else ""
    verb = main_verb(release.sql, cell.server.engine)
    return f"for {wait.blocker} until {release.label} ({verb}){event}"


def _chain(cell: Cell, step: StepResult, wait: Wait) -> str | None:
    """Follows the blocker's own wait, if it was stuck when this one began."""
    now, sessions = sent(cell, wait.since_step), [step.session, wait.blocker]
    while onward := [
        each for each in _blockers_at(cell, sessions[-1], now) if each not in sessions
    ]:
        sessions.append(onward[0])
    return " behind ".join(sessions) if len(sessions) > 2 else None


def _blockers_at(cell: Cell, session: str, now: int) -> Iterator[str]:
    own = (each for each in cell.steps if each.session == session and 0 < (each.sent or 0) <= now)
    latest = max(own, key=lambda each: each.sent or 0, default=None)
    for wait in latest.waits if latest else ():
        if sent(cell, wait.since_step) <= now <= sent(cell, wait.last_step):
            yield wait.blocker


def sent(cell: Cell, number: int) -> int:
    """A step's place in the order of sending."""
    return cell.steps[number - 1].sent or 0


def _cycle(cell: Cell, victim: StepResult) -> Iterator[Fact]:
    links = [(cell.steps[link.step - 1], link.wait) for link in victim.cycle]
    edges = (f"{step.session} ({step.label}) waits for {wait.blocker}" for step, wait in links)
    yield "cycle", "; ".join(edges)
    if victim.undetected:
        yield "undetected", "the server left this cycle standing, so it rolled nobody back"
    # A survivor that needed only the victim's rollback is `ok`, so its wait is told nowhere else.
    for step, wait in links:
        if not step.blocked:
            yield from wait_facts(cell, step, wait)


def _held_steps(cell: Cell, step: StepResult) -> Iterator[Fact]:
    """The session's next steps, if they had to wait for this one."""
    if step.scenario_step:  # A program's come only once it has ended.
        return
    later = [each for each in cell.steps[step.number :] if each.session == step.session]
    if later and not later[0].sent:
        yield "never sent", step_list(each.number for each in later)
    elif step.waits:
        release = max(step.waits[-1].last_step, step.waits[-1].released_by or 0)
        overtaken = [each.number for each in later if each.number < release]
        if overtaken:
            yield "held up too", f"{step.session}'s {step_list(overtaken)}, sent only after this"
