"""Every scenario at every isolation level, with every value of its params, on every server."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from typing import TypeVar

from lockprobe.matrix.server_set import ServerHandle, ServerSet
from lockprobe.model.errors import ExitCode, InputError, LockprobeError, ServerError
from lockprobe.model.names import Isolation, Outcome
from lockprobe.model.results import Cell, ScenarioResult, Status
from lockprobe.model.scenario import Scenario
from lockprobe.model.script import Script
from lockprobe.runner.cell import run_cell
from lockprobe.runner.script_runner import ScriptRunner
from lockprobe.scenario.params import combinations
from lockprobe.scenario.prepare import prepare
from lockprobe.scenario.selectors import choose

T = TypeVar("T")
CellJob = Callable[[ServerHandle, Scenario, Isolation, Mapping[str, str]], T]


@dataclass(frozen=True)
class Matrix:
    levels: Sequence[Isolation | None] = (Isolation.READ_COMMITTED, Isolation.REPEATABLE_READ)
    """None is each server's own default."""
    repeat: int = 1
    all_plans: bool = False
    causes: bool = True

    def run(self, scenarios: Sequence[Scenario], servers: ServerSet) -> tuple[ScenarioResult, ...]:
        by_scenario = self.each_cell(scenarios, servers, self.cell)
        return tuple(map(ScenarioResult, scenarios, by_scenario))

    def each_cell(
        self, scenarios: Sequence[Scenario], servers: ServerSet, job: CellJob[T]
    ) -> list[tuple[T, ...]]:
        """For each scenario, the job's results by params, then by server, then by level."""
        self.check_sql(scenarios, servers)
        by_server = servers.each(lambda handle: self._run_on(handle, scenarios, job))
        size = len(self.levels)
        return [
            tuple(
                result
                for start, column in product(range(0, len(columns[0]), size), columns)
                for result in column[start : start + size]
            )
            for columns in zip(*by_server, strict=True)
        ]

    def check_sql(self, scenarios: Sequence[Scenario], servers: ServerSet) -> None:
        """Finds SQL that is missing or unfit for a chosen engine, before any server starts."""
        choices = dict.fromkeys(handle.target.engines for handle in servers.handles)
        for scenario, engines in product(scenarios, choices):
            # A server that may turn out to be MySQL or MariaDB has to be wrong as both.
            mistakes = []
            for engine in filter(scenario.engines.__contains__, engines):
                try:
                    for labels in combinations(scenario):
                        prepare(scenario, engine, Isolation.READ_COMMITTED, labels)
                except InputError as mistake:
                    mistakes.append(mistake)
            if len(mistakes) == len(engines):
                raise mistakes[0]

    def _run_on(
        self, handle: ServerHandle, scenarios: Sequence[Scenario], job: CellJob[T]
    ) -> list[list[T]]:
        # Started now, so that every cell has the server's true name. Each cell tells of a failure.
        if any(_could_apply(handle, scenario) for scenario in scenarios):
            with suppress(ServerError):
                handle.engine()
        levels = [level or handle.server.default_isolation for level in self.levels]
        columns = []
        for number, scenario in enumerate(scenarios, 1):
            cells = product(combinations(scenario), levels)
            columns.append([job(handle, scenario, level, labels) for labels, level in cells])
            # A count of one tells nothing, and would be told again for each remedy that is tried.
            if handle.is_up and len(scenarios) > 1:
                handle.report(f"finished {scenario.name} ({number} of {len(scenarios)})")
        return columns

    def cell(
        self,
        handle: ServerHandle,
        scenario: Scenario,
        level: Isolation,
        labels: Mapping[str, str],
        script: Script | None = None,
    ) -> Cell:
        """`script` runs in place of the scenario's own."""
        try:
            if absent := not_applicable(handle, scenario, level, labels):
                return absent
            script = script or prepare(scenario, handle.server.engine, level, labels)
            handle.announce(script)
            runner = ScriptRunner(handle.engine(), script, handle.stop)
            ran = Cell(handle.server, level, labels, Status.RAN)
            cells = run_cell(
                ran, runner, repeat=self.repeat, all_plans=self.all_plans, causes=self.causes
            )
        except LockprobeError as error:
            return failed(handle, level, labels, error)
        exit_code = max(_exit_code(scenario, cell) for cell in cells)
        return replace(cells[0], variations=tuple(cells[1:]), exit_code=exit_code)


def applies(handle: ServerHandle, scenario: Scenario) -> bool:
    """Starts the server, unless it is plain that the scenario is not for it."""
    return _could_apply(handle, scenario) and handle.engine().server.engine in scenario.engines


def not_applicable(
    handle: ServerHandle, scenario: Scenario, level: Isolation, labels: Mapping[str, str]
) -> Cell | None:
    if applies(handle, scenario):
        return None
    reason = f"The scenario is for {' and '.join(scenario.engines)} only."
    return Cell(handle.server, level, labels, Status.NOT_APPLICABLE, reason)


def failed(
    handle: ServerHandle, level: Isolation, labels: Mapping[str, str], error: LockprobeError
) -> Cell:
    if isinstance(error, ServerError):
        handle.check_alive()
    return Cell(handle.server, level, labels, Status.FAILED, str(error), exit_code=error.exit_code)


def _could_apply(handle: ServerHandle, scenario: Scenario) -> bool:
    return not set(handle.target.engines).isdisjoint(scenario.engines)


def _exit_code(scenario: Scenario, cell: Cell) -> ExitCode:
    if any(step.outcome is Outcome.UNKNOWN for step in (*cell.steps, *cell.after)):
        return ExitCode.NO_ANSWER
    if any(query.error for query in cell.after):
        return ExitCode.BAD_INPUT
    # What a program does about an error is its own affair.
    for step in (each for each in scenario.steps if each.session not in scenario.programs):
        if cell.result(step.number).outcome is Outcome.ERROR:
            rule = choose(step.expect, cell.point)
            if not (rule and any(each.outcome is Outcome.ERROR for each in rule.value)):
                return ExitCode.BAD_INPUT
    return ExitCode.OK
