"""A play of programs as a scenario: either of the SQL that they sent, or of their turns."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from lockprobe.model.names import EngineName
from lockprobe.model.programs import owner
from lockprobe.model.scenario import Scenario, SessionPins, Step, Text
from lockprobe.runner.stepping.trace import Execution, Trace
from lockprobe.scenario.rewrite import escaped
from lockprobe.sql.drivers import has_text, landmarks


def as_sql(scenario: Scenario, trace: Trace, engine: EngineName) -> Scenario:
    """Its steps have the numbers of the play's statements."""
    steps = (
        Step(
            step.number,
            step.session,
            {engine: Text(escaped(sql), step.where)},
            step.where,
            save=step.save,
            source=step.source,
            is_housekeeping=step.is_housekeeping,
        )
        for step, sql in ((each.step, each.sql) for each in trace)
    )
    pins = {name: scenario.sessions.get(owner(name), SessionPins()) for name in trace.latest}
    return replace(scenario, engines=(engine,), script=tuple(steps), sessions=pins, programs={})


def as_turns(scenario: Scenario, statements: Sequence[Execution], engine: EngineName) -> Scenario:
    """The programs run as far as they had in these, and then finish."""
    steps: list[Step] = []
    work = (each for each in statements if not each.step.is_housekeeping)
    for name, turn in groupby(work, lambda each: owner(each.step.session)):
        own = [step for step in scenario.steps if step.session == name]
        if name in scenario.programs:
            texts = _untils([each.sql for each in turn], engine)
            until = (dict.fromkeys(EngineName, Text(text, own[0].where)) for text in texts)
            steps += (replace(own[-1], until=each, is_implied=False) for each in until)
        else:
            steps += (own[each.step.ordinal - 1] for each in turn)
    steps += (step for step in scenario.steps if step.is_implied)
    return replace(scenario, script=tuple(steps))


def _untils(turn: Sequence[str], engine: EngineName) -> list[str]:
    """One text of its last statement, for each time that it comes."""
    matches = [
        [escaped(text) for sql in turn if has_text(sql, text)]
        for text in landmarks(turn[-1], engine)
    ]
    return min(matches, key=len, default=[])
