"""Works out the expectations that would make a run pass, changing no more than it must."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product

from lockprobe.jobs.check.fit import fit
from lockprobe.jobs.check.judge import allowed, meets, observed
from lockprobe.matrix.cells import Matrix
from lockprobe.model.errors import ExitCode, InputError
from lockprobe.model.names import GROUPS, EngineName, Isolation, Outcome, series
from lockprobe.model.results import Cell
from lockprobe.model.scenario import Expectation, Point, Scenario, Selector, Step
from lockprobe.scenario.params import combinations
from lockprobe.scenario.selectors import choose, covers

Allowed = tuple[Expectation, ...]
Rules = dict[Selector, Allowed]


def revise(scenario: Scenario, cells: Sequence[Cell]) -> dict[int, Rules]:
    """New rules for each step that needs them. `scenario` is as the file has it, with no --set."""
    usable = [cell for cell in cells if _can_be_recorded(scenario, cell)]
    revised = {}
    for step in (each for each in scenario.steps if not each.is_implied):
        changes = {cell.point: value for cell in usable if (value := _change(scenario, step, cell))}
        # Two servers that differ only in their settings are one point.
        if not all(_fits(step, cell, changes.get(cell.point)) for cell in usable):
            raise _inseparable(step)
        if changes:
            revised[step.number] = _rules(scenario, step, changes, {cell.point for cell in usable})
    return revised


def _can_be_recorded(scenario: Scenario, cell: Cell) -> bool:
    """After an `error` or an `unknown` the other steps' outcomes mean little."""
    declared = all(label in scenario.params[name] for name, label in cell.params.items())
    return (
        bool(cell.steps) and cell.exit_code is ExitCode.OK and declared and not _misses_a_text(cell)
    )


def _misses_a_text(cell: Cell) -> bool:
    """A misspelt `until` must not become a test that passes."""
    ended = {each.session for each in cell.programs if each.exit_code is not None or each.limit}
    return any(each.outcome is Outcome.NOT_RUN and each.session in ended for each in cell.summaries)


def _change(scenario: Scenario, step: Step, cell: Cell) -> Allowed | None:
    results = [(ending.result(step.number), ending) for ending in cell.endings]
    if all(meets(result, allowed(scenario, step, ending)) for result, ending in results):
        return None
    return tuple(sorted({observed(result) for result, _ in results}, key=str))


def _fits(step: Step, cell: Cell, change: Allowed | None) -> bool:
    return not change or all(meets(each.result(step.number), change) for each in cell.endings)


def _inseparable(step: Step) -> InputError:
    return InputError(
        f"{step.where}: no selector can tell apart the cells in which this step differs."
    )


def _rules(
    scenario: Scenario, step: Step, changes: Mapping[Point, Allowed], ran: Collection[Point]
) -> Rules:
    required: dict[Point, Allowed] = {}
    free: dict[Point, Allowed] = {}
    servers = list(_servers(scenario, step, ran))
    engines = {point.engine for point in ran}
    for (engine, version), level, labels in product(servers, Isolation, combinations(scenario)):
        point = Point(engine, version, level, tuple(labels.items()))
        rule = choose(step.expect, point)
        # A cell that was not run keeps what it had, if only the `ok` of having no rule.
        # Two kinds would cost selectors that nobody wants, unless a rule shows that somebody does.
        is_rare = level not in Matrix.levels and not (rule and rule.selector.isolation)
        has_stand_in = engine not in engines and any(each in engines for each in engine.kin)
        is_free = point not in ran and (is_rare or (has_stand_in and not rule))
        (free if is_free else required)[point] = changes.get(
            point, rule.value if rule else scenario.expect
        )
    rules = fit(
        required, free, list(_candidates(scenario, step, servers, required)), scenario.expect
    )
    if rules is None:
        raise _inseparable(step)
    return rules


def _servers(
    scenario: Scenario, step: Step, ran: Collection[Point]
) -> Iterator[tuple[EngineName, str]]:
    """The versions that ran or that a rule names. An empty one stands for any others."""
    for engine in scenario.engines:
        run = {point.version for point in ran if point.engine is engine}
        named = {rule.selector.version for rule in step.expect if rule.selector.engine == engine}
        # A version that ran speaks for those that no rule tells from it.
        spoken_for = [_covering(named, version) for version in run]
        unrun = {each for each in ("", *named) if _covering(named, each) not in spoken_for}
        yield from ((engine, version) for version in sorted(run | unrun))


def _covering(named: Collection[str], version: str) -> set[str]:
    return {each for each in named if covers(each, version)}


def _candidates(
    scenario: Scenario,
    step: Step,
    servers: Sequence[tuple[EngineName, str]],
    required: Mapping[Point, Allowed],
) -> Iterator[Selector]:
    engines: list[tuple[str | None, str]] = [
        (None, ""),
        *((each, "") for each in (*scenario.engines, *GROUPS)),
    ]
    engines += [(rule.selector.engine, rule.selector.version) for rule in step.expect]
    for engine, version in servers:
        if version and sum(each is engine for each, _ in servers) > 1:
            engines += [(engine, series(engine, version)), (engine, version)]
    params = [
        [None, *((name, label) for label in labels if "/" not in label and label == label.strip())]
        for name, labels in scenario.params.items()
        if _matters(name, required)
    ]
    for (engine_term, version), level, *terms in product(
        dict.fromkeys(engines), (None, *Isolation), *params
    ):
        yield Selector(engine_term, version, level, tuple(filter(None, terms)))


def _matters(param: str, required: Mapping[Point, Allowed]) -> bool:
    seen: dict[Point, Allowed] = {}
    for point, value in required.items():
        rest = replace(point, labels=tuple(term for term in point.labels if term[0] != param))
        if seen.setdefault(rest, value) != value:
            return True
    return False
