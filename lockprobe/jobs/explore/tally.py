"""What the plays of a search add up to."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from math import factorial, prod

from lockprobe.diagnosis.levels import other_levels
from lockprobe.diagnosis.wording import listing, main_verb
from lockprobe.jobs.check.judge import ROLLED_BACK, may_end_with
from lockprobe.jobs.explore.findings import FindingClassifier, FindingKey, is_judged
from lockprobe.model.errors import InputError
from lockprobe.model.names import Isolation, Outcome
from lockprobe.model.programs import ProgramResult, owner
from lockprobe.model.results import StepResult
from lockprobe.model.script import BoundStep, StepId
from lockprobe.runner.outcomes import after_results, step_results
from lockprobe.runner.script_runner import ScriptRunner
from lockprobe.runner.stepping.trace import Trace
from lockprobe.sql.statement import split


class Tally:
    def __init__(self, runner: ScriptRunner, classifier: FindingClassifier) -> None:
        self.witnesses: dict[FindingKey, dict[StepId, Trace]] = {}
        """For each step that showed it, the play with the fewest switches."""
        self.unknown: StepResult | None = None
        self.cut_short: dict[str, ProgramResult] = {}
        """The programs that a limit ended."""
        self.has_judged = False
        """Some order came to an end at which the invariants count."""
        self.orders = _orders(runner.script.steps)
        self._runner = runner
        self._classifier = classifier
        self._cell = classifier.cell
        self._errors: dict[int, StepResult] = {}
        self._worked: set[int] = set()
        self._program_errors: dict[tuple[str, str], StepResult] = {}
        self._levels: dict[str, dict[Isolation, None]] = {}

    def add(self, trace: Trace) -> None:
        script, guards = self._runner.as_sent(trace).script, self._runner.engine.guards
        steps = step_results(script, trace, guards, {})
        for query in after_results(script, trace, guards):
            if query.error:
                raise InputError(f"{query.where}: the query failed: {query.error.message}")
        self.has_judged |= is_judged(trace)
        self.orders = max(self.orders, _orders(script.steps))
        self.cut_short |= {each.session: each for each in trace.programs if each.limit}
        for session in self._runner.script.sessions:
            if levels := other_levels(replace(self._cell, steps=steps), session):
                self._levels[session] = self._levels.get(session, {}) | dict.fromkeys(levels)
        for key, id in self._classifier.keys(trace):
            known = self.witnesses.setdefault(key, {})
            known[id] = min(known.get(id, trace), trace, key=switches)
        for result in steps:
            self._add_result(result, has_programs=trace.has_programs)

    def notes(self) -> tuple[str, ...]:
        return (
            *self._error_notes(),
            *self._program_notes(),
            *self._level_notes(),
            *self._unsplit(),
        )

    def _add_result(self, result: StepResult, *, has_programs: bool) -> None:
        if result.outcome is Outcome.UNKNOWN:
            self.unknown = result
        elif has_programs:
            is_news = result.outcome not in (*ROLLED_BACK, Outcome.ABORTED)
            if result.error and is_news and not result.is_hidden:
                self._program_errors.setdefault((owner(result.session), result.error.code), result)
        elif result.outcome is Outcome.ERROR:
            self._errors.setdefault(result.number, result)
        elif result.outcome not in (Outcome.NOT_RUN, Outcome.ABORTED):
            self._worked.add(result.number)

    def _error_notes(self) -> Iterator[str]:
        scenario = self._classifier.scenario
        for number, result in self._errors.items():
            if result.error and not may_end_with(scenario, self._cell, Outcome.ERROR, [number]):
                if number not in self._worked:
                    problem = f"step {number} fails in every order: {result.error.message}"
                    raise InputError(f"{result.where}: {problem}")
                yield f"Step {number} fails in some orders: {result.error.message}"

    def _program_notes(self) -> Iterator[str]:
        for (name, _), result in self._program_errors.items():
            verb, at = main_verb(result.sql, self._cell.server.engine), result.source
            said = result.error and result.error.message
            yield f"{name}'s {verb}{f' at {at}' if at else ''} fails in some orders: {said}"

    def _level_notes(self) -> Iterator[str]:
        for session, levels in self._levels.items():
            names = listing(level.sql for level in levels)
            yield f"{session} runs at {names}, whatever its column says."

    def _unsplit(self) -> Iterator[str]:
        several = [
            str(step.number)
            for step in self._runner.script.steps
            if sum(each.is_dml for each in split(step.text, self._cell.server.engine)) > 1
        ]
        if several:
            yield (
                f"No other session ran between the statements of step {listing(several, 'or')}, so"
                " a deadlock there was not looked for. Give each statement a step of its own."
            )


def switches(trace: Trace) -> int:
    return len(list(groupby(each.step.session for each in trace if not each.step.is_housekeeping)))


def _orders(steps: Iterable[BoundStep]) -> int:
    lengths = Counter(step.session for step in steps if not step.is_housekeeping).values()
    return factorial(sum(lengths)) // prod(map(factorial, lengths))
