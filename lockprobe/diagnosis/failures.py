"""What a failed step leaves behind: the budget that ended it, what was undone, whether to retry."""

from collections.abc import Iterator
from typing import Literal

from lockprobe.diagnosis.wording import listing, plural
from lockprobe.model.durations import show_seconds
from lockprobe.model.names import Outcome
from lockprobe.model.results import (
    Cell,
    Condition,
    Rollback,
    StepError,
    StepResult,
    TransactionState,
)
from lockprobe.sql.statement import Statement


def retry_of(step: StepResult) -> Literal["nothing", "statement", "transaction"]:
    """What it makes sense to send again."""
    error = step.error
    # A statement timeout counts only if a lock took the time: otherwise it would be as slow again.
    passing = (Outcome.DEADLOCK, Outcome.SERIALIZATION, Outcome.LOCK_TIMEOUT)
    if not error or not (
        error.kind in passing or (error.kind is Outcome.STATEMENT_TIMEOUT and step.blocked)
    ):
        return "nothing"
    # Retrying within the transaction would meet the same snapshot, or close the same cycle.
    is_stuck = error.transaction_open and error.kind in (Outcome.DEADLOCK, Outcome.SERIALIZATION)
    return "transaction" if error.rolled_back is Rollback.TRANSACTION or is_stuck else "statement"


def failure_facts(cell: Cell, step: StepResult, error: StepError) -> Iterator[tuple[str, str]]:
    yield "server says", f"{error.code}: {error.message}" if error.code else error.message
    if step.outcome in (Outcome.ERROR, Outcome.UNKNOWN):
        return
    if error.budget:
        yield "budget", _budget(step, error)
    if Statement(step.sql, cell.server.engine).has("CONCURRENTLY"):
        yield "rolled back", "only its last stage: look for an invalid index before any retry"
    else:
        yield "rolled back", _rolled_back(error)
    yield "retry", _retry(step, error)
    if attempts := _attempts(cell, step):
        yield "attempt", attempts


def describe_condition(condition: Condition) -> str:
    state = {
        TransactionState.OPEN: "its transaction is still open",
        TransactionState.FAILED: "its transaction has failed, and is not rolled back",
        TransactionState.WAITING: "its last statement is still waiting",
    }.get(condition.transaction)
    left = [f"{name} = {value}" for name, value in condition.timeouts.items()]
    return "; ".join(filter(None, (state, f"it left {listing(left)}" if left else None)))


def _budget(step: StepResult, error: StepError) -> str:
    assert error.budget
    setting, seconds = error.budget.setting, error.budget.seconds
    if setting == "NOWAIT":
        return "the lock wait, which NOWAIT makes zero"
    limit = f"{setting} = {show_seconds(seconds)}" if seconds else setting
    if error.kind is Outcome.LOCK_TIMEOUT:
        return f"the lock wait ({limit})"
    cause = "though its error names no lock" if step.blocked else "with no lock wait seen"
    return f"the statement ({limit}), {cause}"


def _rolled_back(error: StepError) -> str:
    if error.rolled_back is Rollback.SAVEPOINT:
        return "everything since the latest savepoint; ROLLBACK TO it lets the transaction go on"
    if error.rolled_back is Rollback.TRANSACTION:
        if error.transaction_open:
            return "the whole transaction; later statements fail, and COMMIT only rolls back"
        return "the whole transaction; later statements run outside it"
    if error.transaction_open:
        return "only the statement; its locks stay held, and COMMIT would keep the earlier changes"
    return "the statement, which was its own transaction"


def _retry(step: StepResult, error: StepError) -> str:
    match retry_of(step):
        case "transaction":
            first = "ROLLBACK, then " if error.transaction_open else ""
            return (
                f"yes, a limited number of times: {first}the whole transaction from its first read"
            )
        case "statement" if error.transaction_open:
            return "yes, a limited number of times; on giving up, ROLLBACK"
        case "statement":
            return "yes, a limited number of times"
    if error.kind is Outcome.STATEMENT_TIMEOUT:
        return "no: it would be as slow again"
    return "no: it would fail again on the same data"


def _attempts(cell: Cell, step: StepResult) -> str | None:
    """The third budget is the application's own, so it shows only as the same SQL sent again."""
    tries = [
        each
        for each in cell.steps
        if (each.session, each.sql) == (step.session, step.sql) and each.sent
    ]
    if len(tries) < 2:
        return None
    count, last = f"{tries.index(step) + 1} of {len(tries)}", tries[-1]
    if last is step:
        return count
    matched = "" if last.affected is None else f", matching {plural(last.affected, 'row')}"
    return f"{count}; the last ({last.label}) is {last.outcome}{matched}"
