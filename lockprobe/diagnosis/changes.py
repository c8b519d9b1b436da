"""Finds the steps that behave differently on a new server, and says why."""

from collections.abc import Hashable, Iterator
from itertools import count, takewhile

from lockprobe.diagnosis.contents import content
from lockprobe.diagnosis.levels import level_of
from lockprobe.diagnosis.steps import Explanation, Fact, explain_step
from lockprobe.diagnosis.wording import (
    listing,
    main_verb,
    plural,
    returned_rows,
    step_list,
    step_name,
)
from lockprobe.model.changes import Change, ChangeKind, Move, ScenarioMoves
from lockprobe.model.names import SNAPSHOT_LEVELS, Isolation, Outcome
from lockprobe.model.results import Cell, ScenarioResult, StepResult
from lockprobe.model.scenario import ByEngine, Scenario, Step
from lockprobe.sql.drivers import landmarks
from lockprobe.sql.shorten import shorten
from lockprobe.sql.statement import Statement, main_statement, split

# These follow from an earlier step's outcome. If that changed, it is the change to report.
_KNOCK_ON = (Outcome.NOT_RUN, Outcome.ABORTED)


def find_moves(result: ScenarioResult, levels: int) -> ScenarioMoves:
    """For each value of the params, `result` has `levels` cells of each server, the old first."""
    moves = []
    for start in range(0, len(result.cells), 2 * levels):
        for place in range(start, start + levels):
            before, after = result.cells[place], result.cells[place + levels]
            changes = list(_changes(result.scenario, before, after))
            changes.sort(key=lambda change: list(ChangeKind).index(change.kind))
            moves.append(Move(before, after, tuple(changes)))
    return ScenarioMoves(result, tuple(moves))


def _changes(scenario: Scenario, before: Cell, after: Cell) -> Iterator[Change]:
    if not (before.steps and after.steps):
        return
    changed_sessions = set()
    for step in scenario.steps:
        pair = (before.result(step.number), after.result(step.number))
        is_program = step.session in scenario.programs
        pairs = _like_statements(step, before, after) if is_program else [pair]
        differing = [each for each in pairs if _rows_differ(step.sql, before, after, *each)]
        for kind in _kinds(step, before, after, step.session in changed_sessions, bool(differing)):
            yield Change(kind, step.number, *(differing[0] if kind is ChangeKind.ROWS else pair))
            changed_sessions.add(step.session)
    for invariant, old, new in zip(scenario.after, before.after, after.after, strict=True):
        if _rows_differ(invariant.sql, before, after, old, new):
            yield Change(ChangeKind.ROWS, None, old, new)


def _like_statements(step: Step, before: Cell, after: Cell) -> list[tuple[StepResult, StepResult]]:
    """A program's SQL differs by engine, so they are paired by their verbs and tables."""

    def by_likeness(cell: Cell) -> dict[Hashable, StepResult]:
        engine, found = cell.server.engine, dict[Hashable, StepResult]()
        for each in cell.steps:
            if each.scenario_step == step.number and not each.is_housekeeping:
                name = (main_verb(each.sql, engine), next(landmarks(each.sql, engine), "").lower())
                found[next((name, n) for n in count() if (name, n) not in found)] = each
        return found

    old, new = by_likeness(before), by_likeness(after)
    return [(each, new[key]) for key, each in old.items() if key in new]


def explain_change(move: Move, change: Change) -> Explanation:
    old, new = change.old, change.new
    if change.kind is ChangeKind.FAILS and not new.error:
        return _explain_exit(move, new.session)
    if change.step is None:
        rows = (("before", returned_rows(old)), ("after", returned_rows(new)))
        return Explanation(f"The steps leave other rows for: {new.name or shorten(new.sql)}", rows)
    side = (
        (old, move.before)
        if change.kind is ChangeKind.UNPROTECTED and old.scenario_step
        else (new, move.after)
    )
    name = (
        step_name(side[0], side[1].server.engine)
        if side[0].number
        else f"{new.session}'s step {change.step}"
    )
    facts: list[Fact] = [("before", _state(old)), ("after", _state(new))]
    if change.kind is ChangeKind.ROWS:
        effect = "matches other rows" if new.rows is None else "returns different rows"
        return Explanation(
            f"{name} {effect}.", (*facts, *_why_rows_differ(move, change, change.step))
        )
    if change.kind is ChangeKind.UNPROTECTED:
        lost = "fails" if old.error else "waits"
        headline = f"{name} no longer {lost}, so what that prevented can now happen."
        label, cause = "the old cause", _root_cause(move.before, old)
    else:
        action = "fail" if change.kind is ChangeKind.FAILS else "wait"
        headline = f"{name} fails in another way." if old.error else f"{name} begins to {action}."
        label, cause = "cause", _root_cause(move.after, new)
    facts += [(label, cause.headline), *cause.facts] if cause else []
    return Explanation(headline, tuple(facts))


def _explain_exit(move: Move, session: str) -> Explanation:
    old, new = (cell.program(session) for cell in (move.before, move.after))
    facts = [("before", old.ending), ("after", new.ending)]
    facts += (("last output", line) for line in new.output.splitlines()[-1:])
    return Explanation(f"{session} begins to fail.", tuple(facts))


def _root_cause(cell: Cell, step: StepResult) -> Explanation | None:
    own = (each for each in reversed(cell.steps[: step.number]) if each.session == step.session)
    return next(filter(None, (explain_step(cell, each) for each in own)), None)


def _kinds(
    step: Step, before: Cell, after: Cell, follows_change: bool, rows_differ: bool
) -> Iterator[ChangeKind]:
    old, new = before.result(step.number), after.result(step.number)
    if step.is_implied and not new.error:
        codes = [cell.program(step.session).exit_code for cell in (before, after)]
        yield from [ChangeKind.FAILS] if codes[1] and not codes[0] else []
    outcomes = {old.outcome, new.outcome}
    if Outcome.UNKNOWN in outcomes or (follows_change and not outcomes.isdisjoint(_KNOCK_ON)):
        return
    if new.error or new.outcome is Outcome.NOT_RUN:
        # The same error may undo one statement on one server, and the transaction on the other.
        undone = {each.error and each.error.rolled_back for each in (old, new)}
        if len(outcomes) > 1 or len(undone) > 1:
            yield ChangeKind.FAILS if new.error else ChangeKind.WAITS
        return
    if rows_differ:
        yield ChangeKind.ROWS
    if new.blocked and not old.blocked:
        yield ChangeKind.WAITS
    was_stopped = old.error or old.outcome is Outcome.NOT_RUN or (old.blocked and not new.blocked)
    if was_stopped and old.outcome is not Outcome.ERROR:
        yield ChangeKind.UNPROTECTED


def _rows_differ(
    sql: ByEngine, before: Cell, after: Cell, first: StepResult, second: StepResult
) -> bool:
    old, new = content(first, before.server.engine), content(second, after.server.engine)
    # GET_LOCK and pg_advisory_lock are bound to differ, as are any two calls that read no table.
    is_same_sql = (
        sql[before.server.engine].value == sql[after.server.engine].value
        and not first.scenario_step
    )
    is_call = Statement(second.sql, after.server.engine).starts("SELECT(?!.* FROM )")
    if old is None or new is None or (is_call and not is_same_sql):
        return False
    # RETURNING on one side only gives rows against a count.
    is_count = isinstance(old, int) or isinstance(new, int)
    return first.affected != second.affected if is_count else old != new


def _state(step: StepResult) -> str:
    state = step.outcome + (
        f" by {listing(wait.blocker for wait in step.waits)}" if step.waits else ""
    )
    if step.error and step.outcome is not Outcome.ABORTED:
        return f"{state}, rolling back the {step.error.rolled_back}"
    if step.rows is not None:
        return f"{state}, returning {returned_rows(step)}"
    return state if step.affected is None else f"{state}, matching {plural(step.affected, 'row')}"


def _why_rows_differ(move: Move, change: Change, number: int) -> Iterator[Fact]:
    earlier = sorted({each.step for each in move.changes if each.step and each.step < number})
    also = [each.kind for each in move.changes if each.step == number]
    if earlier:
        yield ("follows", f"the change in {step_list(earlier)}")
    old, new = _view(move.before, change.old), _view(move.after, change.new)
    if len(also) > 1:
        yield "why", "it waits on one server only, and there it meets the other session's work"
    elif old != new:
        yield "why", f"before, it saw {old}; after, it sees {new}"
    elif not earlier:
        yield (
            "why",
            "no wait or snapshot explains it: look at SKIP LOCKED, collations and NULL order",
        )


def _view(cell: Cell, step: StepResult) -> str:
    """Which data a step reads."""
    engine = cell.server.engine
    level = level_of(cell, step)
    is_plain = main_statement(step.sql, engine).is_plain_read
    if engine.traits.reads_uncommitted and is_plain and level is Isolation.READ_UNCOMMITTED:
        return "even uncommitted rows"
    uses_snapshot = (
        (is_plain and level is Isolation.REPEATABLE_READ)
        if engine.traits.locks_latest_rows
        else level in SNAPSHOT_LEVELS
    )
    if uses_snapshot and _has_read_in_transaction(cell, step):
        return "the snapshot of its transaction's first read"
    return "whatever had been committed when it began"


def _has_read_in_transaction(cell: Cell, step: StepResult) -> bool:
    engine = cell.server.engine
    own = (each.sql for each in cell.steps[: step.number - 1] if each.session == step.session)
    sent = [statement for sql in own for statement in split(sql, engine)]
    # The step itself may end one transaction before it reads.
    sent += takewhile(lambda each: each.is_framing, split(step.sql, engine))
    is_open = has_read = False
    for statement in sent:
        if statement.begins or statement.ends or statement.commits_first:
            is_open, has_read = statement.begins or statement.chains, False
        has_read |= is_open and statement.is_dml
    return has_read
