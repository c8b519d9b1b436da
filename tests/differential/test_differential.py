"""Random scenarios end in lockprobe as they do in a second runner, step by step.

LOCKPROBE_TEST_SEEDS chooses them: `1000` is the first thousand, and `500+20` is twenty from 500.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from lockprobe.matrix.cells import Matrix
from lockprobe.model.names import Isolation
from lockprobe.scenario.load import loads
from tests.differential import plain_runner, plain_servers
from tests.differential.random_scenarios import SETUP, Case, generate
from tests.support import is_innodb

FIRST, _, COUNT = os.environ.get("LOCKPROBE_TEST_SEEDS", "24").rpartition("+")
SEEDS = range(int(FIRST or 0), int(FIRST or 0) + int(COUNT))
# Two statements that are woken at once race, and some races go one way nine times in ten.
RERUNS = 40
ERRORS = {
    "deadlock": ("40P01", "1213"),
    "serialization": ("40001", "1020"),
    "duplicate_key": ("23505", "1062"),
    "aborted": ("25P02",),
    "error": ("3B001", "1305"),  # No such savepoint.
}


@pytest.fixture
def second(outside):
    """On a server of its own, since InnoDB's counters and cache are server-wide."""
    with plain_servers.connect(outside.engine, outside.endpoint.options) as server:
        yield lambda case: plain_runner.run(server, SETUP, case.level.replace("-", " "), case.steps)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_scenario_ends_as_in_the_second_runner(lab, second, seed, record_property):
    case = generate(seed, innodb=is_innodb(lab.engine))
    if not agree_at_once(lab, second, case, f"Seed {seed}"):
        record_property("raced", True)


def test_a_wrong_answer_is_noticed(lab, second):
    write = "UPDATE t SET v = 1 WHERE id = 10"
    script = [("a", "BEGIN"), ("a", write), ("b", write), ("b", "SELECT 1"), ("a", "COMMIT")]
    case = Case("read-committed", (*script, ("c", "SELECT 1")))
    ours, theirs = run_lockprobe(lab, case), second(case)
    assert (differences(ours, theirs), held_behind_ok(ours)) == ([], [])

    def wrong(**changes):
        return [replace(step, **changes) if step.number == 3 else step for step in ours]

    assert held_behind_ok(wrong(outcome="ok")) == [3]
    assert differences(wrong(outcome="ok"), theirs) == ["step 3: the outcome is ok, not blocked"]
    assert differences(wrong(waits=[replace(ours[2].waits[0], blocker="c")]), theirs) == [
        "step 3: the list of blockers is ['c'], not ['a']"
    ]


def agree_at_once(lab, second, case, title):
    """False for a race: the second runner ended otherwise at first, but in a rerun ended alike."""
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(second, case)
        ours = run_lockprobe(lab, case)
    scenario = f"# {title}, on {lab.engine} at {case.level}\n{case.yaml()}"
    assert not held_behind_ok(ours), f"these are ok, yet held up their session\n{scenario}"
    nearest = differences(ours, first.result())
    if not nearest:
        return True
    for _ in range(RERUNS):
        nearest = min(nearest, differences(ours, second(case)), key=len)
        if not nearest:
            return False
    lines = "".join(f"# {line}\n" for line in nearest)
    pytest.fail(f"The second runner never ended so. At its nearest:\n{lines}{scenario}", False)


def run_lockprobe(lab, case):
    matrix = Matrix([Isolation(case.level)], causes=False)
    [result] = matrix.run([loads(case.yaml())], lab.databases.servers)
    [cell] = result.cells
    assert cell.status == "ran", cell.reason
    return cell.steps


def held_behind_ok(steps):
    """The ok steps after which the session's next step was overtaken, or was never sent."""
    found = []
    for step in steps:
        later = steps[step.number :]
        following = next((each for each in later if each.session == step.session), None)
        if step.outcome == "ok" and following:
            after = (each.sent for each in steps[following.number :] if each.sent)
            if not following.sent or any(step.sent < sent < following.sent for sent in after):
                found.append(step.number)
    return found


def differences(ours, theirs):
    return [
        f"step {step.number}: {what} is {got}, not {wanted}"
        for step, plain in zip(ours, theirs, strict=True)
        for what, got, wanted in _facts(step, plain)
        if got != wanted
    ]


def _facts(step, plain):
    """Each as a name, lockprobe's value and the second runner's."""
    named = {wait.blocker for wait in step.waits}
    # It closed a cycle and went on at once. That is ok, unless it met more than the victims.
    if plain.victims and named - plain.victims and not plain.sql.startswith(("COMMIT", "ROLLBACK")):
        plain = replace(plain, waited=True)
    yield "the outcome", str(step.outcome), _outcome(plain)
    yield "the error", step.error and step.error.code, plain.error
    yield "its place in the order", step.sent, plain.sent
    yield "the result", step.rows, plain.rows
    yield "the count of rows", step.affected, plain.affected
    never_ended = any(wait.end == "never" for wait in step.waits)
    yield "waiting at the end", never_ended, bool(plain.sent) and not plain.ended
    # A step that failed may have waited unseen by the second runner, and for anyone.
    if plain.waited or not plain.error:
        yield "blocked", step.blocked, plain.waited
    allowed = named if plain.error else named & plain.possible_blockers
    yield "the list of blockers", sorted(named), sorted(allowed | plain.sure_blockers)


def _outcome(plain):
    if plain.error:
        return next((kind for kind, codes in ERRORS.items() if plain.error in codes), plain.error)
    return "blocked" if plain.waited else "ok" if plain.sent else "not_run"
