"""Asks for each statement's plan, in a replay of its own.

EXPLAIN takes row locks on MariaDB and pins the snapshot on PostgreSQL, so it cannot share a play
whose outcomes count.
"""

from lockprobe.model.results import Scan
from lockprobe.model.script import BoundStep, StepId
from lockprobe.runner.causes.replays import Replays, extra_step
from lockprobe.runner.stepping.trace import Order
from lockprobe.sql.statement import split


def find_plans(replays: Replays, up_to: int) -> dict[StepId, tuple[Scan, ...]]:
    """The plans of the steps in `history[:up_to]`."""
    dialect, engine = replays.engine.dialect, replays.engine.server.engine
    # What is still waiting at the end has changed nothing, unless it made a deadlock's victim.
    stuck = {each.step.id for each in replays.trace if each.was_flying_at(up_to + 1)}
    stuck = set() if any(each.cycle for each in replays.trace) else stuck
    order: Order = []
    asked: dict[StepId, tuple[StepId, str]] = {}
    for item in replays.trace.history[:up_to]:
        if not isinstance(item, BoundStep):
            order.append(item)
            continue
        for statement in split(replays.trace[item].sql, engine):
            if statement.is_dml:
                question = extra_step(item, dialect.explain(statement.sql))
                asked[question.id] = (item.id, statement.sql)
                order.append(question)
            if not (statement.is_dml and item.id in stuck):
                order.append(extra_step(item, statement.sql))
    # Nothing after the last question matters.
    while order and not (isinstance(order[-1], BoundStep) and order[-1].id in asked):
        order.pop()
    plans: dict[StepId, tuple[Scan, ...]] = {}
    for id, execution in replays.play(order).executions.items() if order else ():
        if id in asked and execution.reply and not execution.reply.error:
            step, sql = asked[id]
            plans[step] = plans.get(step, ()) + dialect.read_plan(sql, execution.reply)
    return plans
