"""Checking scenarios against their expectations."""

from dataclasses import replace

from lockprobe.api.databases import DatabaseChoice, servers_for
from lockprobe.api.scenarios import (
    LevelChoice,
    ParamChoice,
    ScenarioChoice,
    choose_matrix,
    choose_scenarios,
    refuse_programs,
)
from lockprobe.jobs.check.judge import judge
from lockprobe.jobs.check.mutate import try_mutations
from lockprobe.jobs.check.mutations import Mutations
from lockprobe.jobs.check.update import spell_out, update as update_file
from lockprobe.model.errors import ExitCode
from lockprobe.model.verdicts import CheckResult

# Each lets the programs go on to their next wait.
_MOST_ADDED_ROUNDS = 5


def check(
    *scenarios: ScenarioChoice,
    db: DatabaseChoice = None,
    isolation: LevelChoice = None,
    params: ParamChoice = None,
    repeat: int = 1,
    update: bool = False,
    mutate: bool = False,
) -> CheckResult:
    """Runs the scenarios and judges them. The result is true only if every expectation held.

    With `update`, the observed outcomes are first written into the scenarios' files. With `mutate`,
    each scenario that passes is then broken on purpose, and its expectations must notice.
    """
    declared = choose_scenarios(scenarios, None)
    chosen = choose_scenarios(declared, params)
    matrix = choose_matrix(isolation, repeat)
    refuse_programs(chosen if mutate else (), "--mutate")
    # Named now, so that a misspelt `accept_mutations` does not cost a run.
    mutations = list(map(Mutations, declared, chosen)) if mutate else []
    with servers_for(db) as servers:
        results = list(matrix.run(chosen, servers))
        for place in range(len(results)) if update else ():
            for _ in range(_MOST_ADDED_ROUNDS):
                if longer := spell_out(results[place]):
                    (results[place],) = matrix.run([longer], servers)
        verdicts = list(map(update_file if update else judge, results))
        for place, named in enumerate(mutations):
            if (verdict := verdicts[place]).exit_code is ExitCode.OK:
                tried = try_mutations(verdict.result.scenario, named, matrix, servers)
                verdicts[place] = replace(verdict, mutations=tried)
    return CheckResult(tuple(verdicts), mutate)
