"""`check --mutate`: runs each mutant until an expectation catches it."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from lockprobe.jobs.check.judge import judge_cell
from lockprobe.jobs.check.mutations import Mutations
from lockprobe.matrix.cells import Matrix
from lockprobe.matrix.server_set import ServerHandle, ServerSet
from lockprobe.model.errors import ExitCode
from lockprobe.model.names import Outcome
from lockprobe.model.results import Cell, StepResult
from lockprobe.model.scenario import Scenario
from lockprobe.model.verdicts import Difference, Fate, Mutation, MutationVerdict
from lockprobe.scenario.params import combinations


def try_mutations(
    scenario: Scenario, mutations: Mutations, matrix: Matrix, servers: ServerSet
) -> tuple[MutationVerdict, ...]:
    """The scenario must have passed on these servers, or a difference would prove nothing."""
    matrix = replace(matrix, repeat=1, causes=False)
    caught: list[set[str]] = [set() for _ in servers.handles]

    def trials(handle: ServerHandle) -> Iterator[MutationVerdict]:
        engine, place = handle.server.engine, servers.handles.index(handle)
        if engine not in scenario.engines:
            return
        levels = [level or handle.server.default_isolation for level in matrix.levels]
        for labels, level in product(combinations(scenario), levels):
            for mutation, script in mutations.scripts(scenario, engine, level, labels):
                # A later server's catch does not count, so the report never depends on a race.
                if any(mutation.name in names for names in caught[: place + 1]):
                    continue
                cell = matrix.cell(handle, scenario, level, labels, script)
                verdict = _judge(mutation, scenario, cell)
                if verdict.fate is Fate.CAUGHT:
                    caught[place].add(mutation.name)
                yield verdict
        handle.report(f"mutated {scenario.name}")

    tried = [
        each for column in servers.each(lambda handle: list(trials(handle))) for each in column
    ]
    accepted = {name.value for name in scenario.accepted_mutations}
    return tuple(
        replace(_overall(mutation, tried), accepted=mutation.name in accepted)
        for mutation in mutations
    )


def _overall(mutation: Mutation, tried: list[MutationVerdict]) -> MutationVerdict:
    return min(
        (verdict for verdict in tried if verdict.mutation.name == mutation.name),
        key=lambda verdict: list(Fate).index(verdict.fate),
        default=MutationVerdict(mutation, Fate.NOT_TRIED),
    )


def _judge(mutation: Mutation, scenario: Scenario, cell: Cell) -> MutationVerdict:
    differences = judge_cell(scenario, cell).differences
    if broken := next((query for query in cell.after if query.error), None):
        return MutationVerdict(mutation, Fate.BROKEN, cell, reason=_why(broken))
    errors = [
        step
        for difference in differences
        for step in difference.steps
        if step.outcome in (Outcome.ERROR, Outcome.UNKNOWN) and cell.exit_code
    ]
    error = min(errors, key=lambda step: step.sent or 0, default=None)
    if catch := next((each for each in differences if _precedes(each, error)), None):
        return MutationVerdict(mutation, Fate.CAUGHT, cell, catch)
    if not cell.exit_code:
        return MutationVerdict(mutation, Fate.SURVIVED, cell)
    fate = Fate.UNKNOWN if cell.exit_code is ExitCode.NO_ANSWER else Fate.BROKEN
    return MutationVerdict(mutation, fate, cell, reason=_why(error) if error else cell.reason)


def _precedes(difference: Difference, error: StepResult | None) -> bool:
    """Whatever ends after broken SQL or a guard may differ for that reason alone."""
    return error is None or (
        not difference.query
        and all(
            step.sent and step.sent < (error.sent or 0) and not step.blocked
            for step in difference.steps
        )
    )


def _why(step: StepResult) -> str:
    said = step.error.message if step.error and step.outcome is Outcome.ERROR else step.reason
    return f"{step.where}: step {step.number}: {said}"
