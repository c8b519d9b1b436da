"""Asks for each statement's plan, in a replay of its own.

EXPLAIN takes row locks on MariaDB and pins the snapshot on PostgreSQL, so it cannot share a play
whose outcomes count.
"""

from lockprobe.model.results import Scan
from lockprobe.model.script import BoundStep
from lockprobe.runner.causes.replays import Replays
from lockprobe.runner.stepping.trace import Order
from lockprobe.sql.statement import split


def find_plans(replays: Replays, up_to: int) -> dict[int, tuple[Scan, ...]]:
    """The plans of the steps in `history[:up_to]`, by step number."""
    dialect, engine = replays.engine.dialect, replays.engine.server.engine
    order: Order = []
    asked: dict[int, tuple[int, str]] = {}
    for item in replays.trace.history[:up_to]:
        if not isinstance(item, BoundStep):
            order.append(item)
            continue
        for statement in split(replays.trace.executions[item.number].sql, engine):
            if statement.is_dml:
                question = replays.extra(item, dialect.explain(statement.sql))
                asked[question.number] = (item.number, statement.sql)
                order.append(question)
            order.append(replays.extra(item, statement.sql))
    # Nothing after the last question matters.
    while order and not (isinstance(order[-1], BoundStep) and order[-1].number in asked):
        order.pop()
    plans: dict[int, tuple[Scan, ...]] = {}
    for number, execution in replays.play(order).executions.items() if order else ():
        if number in asked and execution.reply and not execution.reply.error:
            step, sql = asked[number]
            plans[step] = plans.get(step, ()) + dialect.read_plan(sql, execution.reply)
    return plans
