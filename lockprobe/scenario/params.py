"""Sweeping a scenario's params, and changing them from outside the file."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product

from lockprobe.model.errors import InputError, suggest
from lockprobe.model.names import EngineName
from lockprobe.model.scenario import ByEngine, Location, Scenario, Text
from lockprobe.scenario.mistakes import MistakeError, quote
from lockprobe.scenario.verify import verify

_OUTSIDE_THE_FILE = Location("--set", 0)


def combinations(scenario: Scenario) -> list[dict[str, str]]:
    """A label for every param, in the file's order. The last param changes fastest."""
    params = scenario.params
    return [dict(zip(params, labels, strict=True)) for labels in product(*params.values())]


def override(scenarios: Sequence[Scenario], values: Mapping[str, Sequence[str]]) -> list[Scenario]:
    """A value that is a declared label picks it. Any other is a new value, and its own label."""
    declared = dict.fromkeys(name for scenario in scenarios for name in scenario.params)
    for name, given in values.items():
        if name not in declared:
            raise InputError(
                f"--set: no scenario has a param {quote(name)}. {suggest(name, declared)}"
            )
        if not given:
            raise InputError(f"--set: {quote(name)} needs at least one value.")
    return [_override(scenario, values) for scenario in scenarios]


def _override(scenario: Scenario, values: Mapping[str, Sequence[str]]) -> Scenario:
    changes = {
        name: {label: declared.get(label) or _new_value(label) for label in values[name]}
        for name, declared in scenario.params.items()
        if name in values
    }
    if not changes:
        return scenario
    changed = replace(scenario, params={**scenario.params, **changes})
    try:
        verify(changed)
    except MistakeError as mistake:
        place = scenario.name if mistake.where == _OUTSIDE_THE_FILE else mistake.where
        raise InputError(f"{place}: with --set {', '.join(changes)}: {mistake.problem}") from None
    return changed


def _new_value(text: str) -> ByEngine:
    return dict.fromkeys(EngineName, Text(text, _OUTSIDE_THE_FILE))
