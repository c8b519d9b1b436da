"""Names a scenario's mutations, alike whichever databases and levels a run is for."""

import re
from collections.abc import Hashable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import count, product

from lockprobe.jobs.check.mutants import Mutant, mutants
from lockprobe.model.errors import InputError, suggest
from lockprobe.model.names import EngineName, Isolation
from lockprobe.model.scenario import Scenario
from lockprobe.model.script import Script
from lockprobe.model.verdicts import Mutation
from lockprobe.scenario.mistakes import MistakeError, quote
from lockprobe.scenario.params import combinations
from lockprobe.scenario.prepare import prepare


class Mutations:
    def __init__(self, declared: Scenario, chosen: Scenario) -> None:
        """`declared` has the file's params, and `chosen` those of this run."""
        self._found: dict[Hashable, Mutation] = {}
        for scenario in [declared] if declared == chosen else [declared, chosen]:
            for engine, labels in product(scenario.engines, combinations(scenario)):
                # A scenario need not have SQL for an engine that nobody asks for.
                with suppress(InputError):
                    self._add(scenario, engine, labels)
        names = [mutation.name for mutation in self]
        for accepted in chosen.accepted_mutations:
            if accepted.value not in names:
                raise MistakeError(
                    accepted.where,
                    f"{quote(accepted.value)} is not a mutation of this scenario. "
                    + suggest(accepted.value, names),
                )

    def __iter__(self) -> Iterator[Mutation]:
        return iter(self._found.values())

    def scripts(
        self, scenario: Scenario, engine: EngineName, level: Isolation, labels: Mapping[str, str]
    ) -> Iterator[tuple[Mutation, Script]]:
        """One cell's script under each mutation that changes it."""
        script = prepare(scenario, engine, level, labels)
        for mutant in mutants(scenario, script, engine, level):
            if (mutated := mutant.script()) != script:
                # This cell's own line: each engine's SQL has another, and `--update` moves them.
                yield replace(self._found[mutant.identity], where=mutant.where), mutated

    def _add(self, scenario: Scenario, engine: EngineName, labels: Mapping[str, str]) -> None:
        level = Isolation.READ_COMMITTED
        for mutant in mutants(scenario, prepare(scenario, engine, level, labels), engine, level):
            if mutant.identity not in self._found:
                name = self._free_name(mutant)
                self._found[mutant.identity] = Mutation(name, mutant.description, mutant.where)

    def _free_name(self, mutant: Mutant) -> str:
        name = f"{_slug(mutant.action)}:{_slug(mutant.subject) or 'step'}"
        taken = {mutation.name for mutation in self}
        numbered = (f"{name}-{number}" if number > 1 else name for number in count(1))
        return next(each for each in numbered if each not in taken)


def _slug(text: str) -> str:
    """Needs no quotes in YAML."""
    return "-".join(re.findall(r"\w+", text.lower()))
