"""Trying changes against a scenario's waits and deadlocks."""

from lockprobe.api.databases import DatabaseChoice, servers_for
from lockprobe.api.scenarios import (
    LevelChoice,
    ParamChoice,
    ScenarioChoice,
    choose_matrix,
    choose_scenarios,
)
from lockprobe.model.remedies import RemedyResult


def find_remedies(
    *scenarios: ScenarioChoice,
    db: DatabaseChoice = None,
    isolation: LevelChoice = None,
    params: ParamChoice = None,
    repeat: int = 1,
    all_plans: bool = False,
) -> RemedyResult:
    """Like `run`, but then reruns each scenario with each change that fits a cause of its waits.

    No file is written: a change comes back as a diff.
    """
    from lockprobe.jobs.remedies.search import try_remedies

    chosen = choose_scenarios(scenarios, params)
    matrix = choose_matrix(isolation, repeat, all_plans)
    with servers_for(db) as servers:
        results = matrix.run(chosen, servers)
        return RemedyResult(results, tuple(try_remedies(each, matrix, servers) for each in results))
