"""Searches one cell within a budget, then shrinks and explains what it found."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from math import factorial, prod
from time import monotonic

from lockprobe.diagnosis.levels import other_levels
from lockprobe.diagnosis.wording import listing, plural
from lockprobe.jobs.check.judge import may_end_with
from lockprobe.jobs.explore.budget import Budget
from lockprobe.jobs.explore.confirmation import Footprints
from lockprobe.jobs.explore.findings import FindingClassifier, FindingKey, is_judged
from lockprobe.jobs.explore.footprints import Schema
from lockprobe.jobs.explore.reproduction import as_scenario
from lockprobe.jobs.explore.search import Search
from lockprobe.jobs.explore.shrink import Shrinker
from lockprobe.jobs.explore.states import States
from lockprobe.matrix.cells import Matrix
from lockprobe.matrix.server_set import ServerHandle
from lockprobe.model.errors import ExitCode, InputError
from lockprobe.model.exploration import CellExploration, Finding, FindingKind
from lockprobe.model.names import Isolation, Outcome
from lockprobe.model.results import Cell, StepResult
from lockprobe.model.scenario import Scenario
from lockprobe.model.script import Guards, Script, StepId
from lockprobe.runner.causes.blockers import name_blockers
from lockprobe.runner.causes.replays import Replays
from lockprobe.runner.outcomes import after_results, step_results
from lockprobe.runner.script_runner import ScriptRunner
from lockprobe.runner.stepping.standing import standing_cycles
from lockprobe.runner.stepping.trace import Trace
from lockprobe.scenario.prepare import prepare
from lockprobe.sql.statement import split

# Shrinking is greedy, so different witnesses can end at different lengths.
_WITNESSES = 3
_REPORT_EVERY = 2.0
_COVERS = (
    "The search is complete: it covers all {:,} orders of whole steps, and takes two for the same"
    " if each step in them met the same commits, waits and generated ids."
)


@dataclass
class _Tally:
    witnesses: dict[FindingKey, dict[StepId, Trace]] = field(default_factory=dict)
    """The first trace in which each step showed it."""
    unknown: StepResult | None = None
    errors: dict[int, StepResult] = field(default_factory=dict)
    worked: set[int] = field(default_factory=set)
    levels: dict[str, dict[Isolation, None]] = field(default_factory=dict)
    """Those of the sessions that did not keep to the cell's."""
    has_judged: bool = False
    """Some order came to an end at which the invariants count."""

    def add(self, trace: Trace, classifier: FindingClassifier, guards: Guards) -> None:
        steps = step_results(classifier.script, trace, guards, {})
        for query in after_results(classifier.script, trace, guards):
            if query.error:
                raise InputError(f"{query.where}: the query failed: {query.error.message}")
        self.has_judged |= is_judged(trace)
        ran = replace(classifier.cell, steps=steps)
        for session in classifier.script.sessions:
            if levels := other_levels(ran, session):
                self.levels[session] = self.levels.get(session, {}) | dict.fromkeys(levels)
        for key, id in classifier.keys(trace):
            self.witnesses.setdefault(key, {}).setdefault(id, trace)
        for result in steps:
            if result.outcome is Outcome.UNKNOWN:
                self.unknown = result
            elif result.outcome is Outcome.ERROR:
                self.errors.setdefault(result.number, result)
            elif result.outcome not in (Outcome.NOT_RUN, Outcome.ABORTED):
                self.worked.add(result.number)


def search_cell(
    handle: ServerHandle, scenario: Scenario, cell: Cell, budget: Budget
) -> CellExploration:
    script = prepare(scenario, cell.server.engine, cell.isolation, cell.params)
    runner = ScriptRunner(handle.engine(), script, handle.stop)
    schema = read_schema(runner)
    search = Search(runner, States(Footprints(runner, schema), cell.server.engine))
    classifier = FindingClassifier(scenario, cell, script, schema)
    tally = _Tally()
    reported = monotonic()
    for trace in search.traces():
        _name_suspects(runner, trace)
        tally.add(trace, classifier, runner.engine.guards)
        budget.runs += 1
        if budget.is_low if tally.witnesses else budget.is_spent:
            break
        if monotonic() - reported > _REPORT_EVERY:
            handle.report(
                f"{scenario.name} at {cell.isolation.sql}: {plural(budget.runs, 'order')} tried"
            )
            reported = monotonic()
    notes = (
        *_error_notes(scenario, cell, tally),
        *_level_notes(tally),
        *_unsplit_notes(script, cell),
    )
    runs, (gap, was_asked_for) = budget.runs, _gap(search, tally, budget)
    if script.after and not (gap or tally.has_judged):
        gap = "No order ended with every session's work intact, so `after` was never judged."
    findings = tuple(
        _finding(handle, runner, classifier, budget, key, tally.witnesses[key])
        for key in _worst_of_each_kind(tally.witnesses)
    )
    is_answered = not gap or was_asked_for or any(each.is_hazard for each in findings)
    exit_code = ExitCode.OK if is_answered and not tally.unknown else ExitCode.NO_ANSWER
    cell, orders = replace(cell, notes=notes, exit_code=exit_code), _orders(script)
    return CellExploration(cell, orders, runs, gap, findings, _COVERS.format(orders))


def _gap(search: Search, tally: _Tally, budget: Budget) -> tuple[str | None, bool]:
    """Why some orders were not covered, and whether the user's own budget is the reason."""
    if result := tally.unknown:
        return (
            f"In some orders step {result.number} has no known outcome. {result.reason}",
            False,
        )
    if not search.is_exhausted:
        option, is_given = budget.limit
        why = f"The budget ran out; those with the fewest switches came first. Raise {option}."
        return why, is_given
    if search.lost_branches:
        return "The server decided a race differently when an order was played again.", False
    return None, False


def read_schema(runner: ScriptRunner) -> Schema:
    engine = runner.engine
    return Schema(runner.read_catalog(engine.dialect.dependencies()), engine.server.engine)


def _name_suspects(runner: ScriptRunner, trace: Trace) -> None:
    """It takes replays, so only where it decides whether the waits form a cycle."""
    if standing_cycles(trace, suspects_too=True).keys() != standing_cycles(trace).keys():
        name_blockers(Replays(runner, trace))


def _level_notes(tally: _Tally) -> Iterator[str]:
    for session, levels in tally.levels.items():
        names = listing(level.sql for level in levels)
        yield f"{session} runs at {names}, whatever its column says."


def _error_notes(scenario: Scenario, cell: Cell, tally: _Tally) -> list[str]:
    notes = []
    for number, result in tally.errors.items():
        if result.error and not may_end_with(scenario, cell, Outcome.ERROR, [number]):
            if number not in tally.worked:
                raise InputError(
                    f"{result.where}: step {number} fails in every order: {result.error.message}"
                )
            notes.append(f"Step {number} fails in some orders: {result.error.message}")
    return notes


def _unsplit_notes(script: Script, cell: Cell) -> Iterator[str]:
    engine = cell.server.engine
    several = [
        str(step.number)
        for step in script.steps
        if sum(each.is_dml for each in split(step.text, engine)) > 1
    ]
    if several:
        yield (
            f"No other session ran between the statements of step {listing(several, 'or')}, so a"
            " deadlock there was not looked for. Give each statement a step of its own."
        )


def _worst_of_each_kind(seen: Collection[FindingKey]) -> Iterator[FindingKey]:
    for kind in FindingKind:
        yield from [
            each for each in (FindingKey(kind, False), FindingKey(kind, True)) if each in seen
        ][:1]


def _finding(
    handle: ServerHandle,
    runner: ScriptRunner,
    classifier: FindingClassifier,
    budget: Budget,
    key: FindingKey,
    witnesses: Mapping[StepId, Trace],
) -> Finding:
    def shows_it(trace: Trace) -> bool:
        _name_suspects(runner, trace)
        return any(each == key for each, _ in classifier.keys(trace))

    shrinker = Shrinker(runner, budget, shows_it)
    orders = (
        shrinker.fewest_switches(trace)
        if key.kind is FindingKind.INVARIANT
        else shrinker.fewest_steps(trace, id)
        for id, trace in islice(witnesses.items(), _WITNESSES)
    )
    order = tuple(step.number for step in min(orders, key=len))
    found = as_scenario(classifier.scenario, classifier.cell, key.kind, order)
    ran = Matrix().cell(handle, found, classifier.cell.isolation, classifier.cell.params)
    return Finding(key.kind, order, found, ran, key.is_expected)


def _orders(script: Script) -> int:
    lengths = Counter(step.session for step in script.steps).values()
    return factorial(sum(lengths)) // prod(map(factorial, lengths))
