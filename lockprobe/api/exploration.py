"""Searching a scenario's other orders, and keeping what turns up."""

from itertools import count
from pathlib import Path

from lockprobe.api.databases import DatabaseChoice, servers_for
from lockprobe.api.files import create
from lockprobe.api.scenarios import (
    LevelChoice,
    ParamChoice,
    ScenarioChoice,
    choose_matrix,
    choose_scenarios,
    refuse_programs,
)
from lockprobe.jobs.explore.budget import TimeShares
from lockprobe.jobs.explore.explorer import Explorer
from lockprobe.jobs.remedies.by_search import Searcher
from lockprobe.jobs.remedies.search import try_remedies
from lockprobe.model.errors import InputError, file_errors
from lockprobe.model.exploration import Exploration, Finding, ScenarioExploration
from lockprobe.model.remedies import ExploredRemedies
from lockprobe.model.scanning import ScanFinding
from lockprobe.model.scenario import Scenario
from lockprobe.scenario.params import combinations
from lockprobe.scenario.write import to_yaml


def explore(
    *scenarios: ScenarioChoice,
    db: DatabaseChoice = None,
    isolation: LevelChoice = None,
    params: ParamChoice = None,
    max_runs: int | None = None,
    max_time: float | None = None,
    race_time: float | None = None,
    remedies: bool = False,
) -> Exploration:
    """Tries the orders that keep each session's own, then races the sessions.

    `max_runs` is for each cell and `max_time` for them all. A `race_time` of 0 turns racing off.
    A search that finds no hazard before a default budget runs out has the exit code 3.
    With `remedies`, each change that fits a finding is then searched and raced in the same way.
    """
    if not all(budget is None or budget > 0 for budget in (max_runs, max_time)):
        raise InputError("--max-runs and --max-time must be above zero.")
    if race_time is not None and not race_time >= 0:
        raise InputError("--race-time must be zero or more.")
    chosen = choose_scenarios(scenarios, params)
    matrix = choose_matrix(isolation)
    if remedies:
        refuse_programs(chosen, "--remedies")
    count = len(matrix.levels) * sum(len(combinations(each)) for each in chosen)
    time = TimeShares(max_time, count, more_may_come=remedies) if max_time else None
    explorer = Explorer(max_runs, time, race_time)
    with servers_for(db) as servers:
        cells = matrix.each_cell(chosen, servers, explorer.explore)
        explored = tuple(map(ScenarioExploration, chosen, cells))
        if not remedies:
            return Exploration(explored)
        judges = (Searcher(each, explorer, matrix, servers) for each in explored)
        return ExploredRemedies(explored, tuple(try_remedies(each, servers) for each in judges))


def save(finding: Finding | ScanFinding, folder: str | Path) -> Path:
    """Writes a finding as a scenario file. One of the same name that says otherwise is kept.

    For programs it is their order, with the SQL that they sent beside it as `NAME-sql.yaml`.
    """
    path = _write(finding.scenario, Path(folder))
    if (
        isinstance(finding, Finding)
        and finding.turns
        and not any(each.function for each in finding.turns.commands)
    ):
        return _write(finding.turns, Path(folder))
    return path


def _write(scenario: Scenario, folder: Path) -> Path:
    name = scenario.name
    with file_errors(f"cannot save to {folder}"):
        data = to_yaml(scenario, folder).encode()
        paths = (
            folder / (f"{name}-{copy}.yaml" if copy > 1 else f"{name}.yaml") for copy in count(1)
        )
        path = next(path for path in paths if not path.exists() or path.read_bytes() == data)
        if not path.exists():
            create(path, data)
    return path
