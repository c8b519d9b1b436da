"""Comparing an old server with a new one."""

from dataclasses import replace

from lockprobe.api.databases import DatabaseChoice, servers_for
from lockprobe.api.scenarios import (
    LevelChoice,
    ParamChoice,
    ScenarioChoice,
    choose_matrix,
    choose_scenarios,
)
from lockprobe.diagnosis.changes import find_moves
from lockprobe.model.changes import Comparison
from lockprobe.model.errors import InputError


def compare(
    *scenarios: ScenarioChoice,
    db: DatabaseChoice,
    isolation: LevelChoice = None,
    params: ParamChoice = None,
    repeat: int = 1,
    all_plans: bool = False,
) -> Comparison:
    """What changes from the first of two databases to the second.

    With no `isolation`, each runs at its own default level, which is what an application gets.
    """
    chosen = choose_scenarios(scenarios, params)
    matrix = choose_matrix(isolation, repeat, all_plans)
    if not isolation:
        matrix = replace(matrix, levels=(None,))
    with servers_for(db) as servers:
        if len(servers.handles) != 2:
            raise InputError("A comparison needs two different databases: --from and --to.")
        results = matrix.run(chosen, servers)
    return Comparison(tuple(find_moves(result, len(matrix.levels)) for result in results))
