"""The reduced search must see every result that trying all the orders does."""

import os
import random
from threading import Event

import pytest

import lockprobe
from lockprobe.jobs.explore.cell import read_schema
from lockprobe.jobs.explore.confirmation import Footprints
from lockprobe.jobs.explore.search import Search
from lockprobe.jobs.explore.states import States
from lockprobe.model.names import Isolation
from lockprobe.runner.script_runner import ScriptRunner
from lockprobe.scenario.prepare import prepare

SEEDS = range(int(os.environ.get("LOCKPROBE_TEST_SEARCHES", "12")))
SETUP = [
    "CREATE TABLE t (id INT PRIMARY KEY, n INT)",
    "CREATE TABLE child (id INT PRIMARY KEY, parent INT, FOREIGN KEY (parent) REFERENCES t (id) ON DELETE CASCADE)",
    "CREATE TABLE quiet (id INT PRIMARY KEY)",
    "CREATE TABLE noisy (id INT PRIMARY KEY)",
    {
        "postgres": "CREATE TABLE log (id SERIAL PRIMARY KEY, who INT)",
        "innodb": "CREATE TABLE log (id INT AUTO_INCREMENT PRIMARY KEY, who INT)",
    },
    "INSERT INTO t VALUES (10, 0), (20, 0)",
    "INSERT INTO quiet VALUES (1)",
    "CREATE VIEW total AS SELECT sum(n) AS n FROM t",
    {
        "postgres": "CREATE FUNCTION bump() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN UPDATE t SET n = n + 5 WHERE id = 10; RETURN NEW; END';"
        " CREATE TRIGGER bump AFTER INSERT ON noisy FOR EACH ROW EXECUTE FUNCTION bump()",
        "innodb": "CREATE TRIGGER bump AFTER INSERT ON noisy FOR EACH ROW UPDATE t SET n = n + 5 WHERE id = 10",
    },
]
AFTER = [{"sql": f"SELECT * FROM {each} ORDER BY id", "rows": []} for each in ("t", "child", "log")]
CLAIM = "SELECT id FROM t ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED"
LOG = "INSERT INTO log (who) VALUES ({s})"
READ_QUIET, READ = "SELECT * FROM quiet", "SELECT * FROM t ORDER BY id"
WRITE = "UPDATE t SET n = n + 1 WHERE id = 10"
STATEMENTS = [
    *[READ_QUIET] * 3,
    *[READ, WRITE] * 2,
    "UPDATE t SET n = n + 2 WHERE id = 20",
    "SELECT * FROM t WHERE id = 15 FOR UPDATE",
    "INSERT INTO t VALUES (1{s}, 0)",
    "INSERT INTO child VALUES ({s}, 20)",
    "SELECT count(*) FROM child",
    "DELETE FROM t WHERE id = 20",
    "INSERT INTO noisy VALUES ({s})",
    *[LOG] * 2,
    "UPDATE t SET n = {s} WHERE id = 10",
    "UPDATE t SET n = n * 3 + {s} WHERE n > 0",
    "UPDATE t SET n = (SELECT count(*) FROM log) WHERE id = 20",
    "DELETE FROM t WHERE id = 17",
    "INSERT INTO t VALUES (16, {s})",
    "SELECT id FROM t WHERE id > 12 ORDER BY id FOR UPDATE",
    "SELECT count(*) > 5 FROM t",
    CLAIM,
]
TRAPS = {
    "snapshot": [["BEGIN", READ_QUIET, READ], ["BEGIN", WRITE, "COMMIT"]],
    "autocommit": [["BEGIN", READ_QUIET, READ], [WRITE]],
    "gap": [
        ["BEGIN", "SELECT * FROM t WHERE id = 15 FOR UPDATE", "COMMIT"],
        ["INSERT INTO t VALUES (12, 0)"],
    ],
    "foreign key": [
        ["BEGIN", "INSERT INTO child VALUES (1, 20)", "COMMIT"],
        ["DELETE FROM t WHERE id = 20"],
    ],
    "cascade": [
        ["INSERT INTO child VALUES (1, 20)", "SELECT count(*) FROM child"],
        ["DELETE FROM t WHERE id = 20"],
    ],
    "trigger": [["BEGIN", "INSERT INTO noisy VALUES (1)", "COMMIT"], [WRITE, READ]],
    "view": [["SELECT * FROM total"], [WRITE]],
    "failure": [["BEGIN", WRITE, "INSERT INTO quiet VALUES (1)", "COMMIT"], [WRITE]],
    "blind writes": [["UPDATE t SET n = 1 WHERE id = 10"], ["UPDATE t SET n = 2 WHERE id = 10"]],
    "sequence": [["BEGIN", LOG.format(s=1), "COMMIT"], ["BEGIN", LOG.format(s=2), "COMMIT"]],
    "blind claim": [
        ["BEGIN", f"UPDATE t SET n = {n} WHERE id = (SELECT * FROM ({CLAIM}) AS c)", "COMMIT"]
        for n in (1, 2)
    ],
    "narrowed gap": [
        ["BEGIN", "DELETE FROM t WHERE id = 17", "COMMIT"],
        ["BEGIN", "INSERT INTO t VALUES (15, 0)", "INSERT INTO t VALUES (12, 0)", "COMMIT"],
    ],
    "savepoint": [
        ["BEGIN", "SAVEPOINT s", WRITE, "ROLLBACK TO SAVEPOINT s", "COMMIT"],
        [CLAIM, WRITE],
    ],
    "three": [["BEGIN", READ_QUIET, READ], [WRITE], [READ]],
}


class EveryOrder:
    """Follows a start, then always takes the first ready session, and notes the other choices."""

    def __init__(self, start, starts):
        self.start, self.starts, self.sent = start, starts, []

    def choose(self, ready, waiting, busy):
        if len(self.sent) < len(self.start):
            choices = [name for name in ready if name == self.start[len(self.sent)]]
        else:
            choices = list(ready)
        self.starts += [[*self.sent, name] for name in choices[1:]]
        self.sent += choices[:1]
        return choices[0] if choices else None


def every_order(runner):
    starts = [[]]
    while starts:
        scheduler = EveryOrder(starts.pop(), starts)
        yield runner.play(runner.script.steps, scheduler=lambda _: scheduler, with_after=True)  # noqa: B023


def result(execution):
    reply = execution.reply
    ending = reply and (reply.rows, reply.affected, execution.error_kind)
    return (execution.step.id, bool(execution.waits), ending)


def results(traces):
    """Each step's own results, and each finished order's results as a whole."""
    traces = list(traces)
    wholes = [frozenset(map(result, (*each, *each.after))) for each in traces if each.after]
    # A play that is cut short may leave a step waiting that would have gone on.
    steps = {result(each) for trace in traces for each in trace if each.reply}
    waits = {(each.waiter.id, each.blocker) for trace in traces for each in trace.waits()}
    return {*wholes, *steps, *waits}, set(wholes), len(traces)


def compare(lab, sessions, level, more_setup=()):
    steps = [
        {f"s{number}": sql} for number, statements in enumerate(sessions) for sql in statements
    ]
    scenario = lockprobe.load({"setup": [*SETUP, *more_setup], "steps": steps, "after": AFTER})
    script = prepare(scenario, lab.engine, level, {})
    runner = ScriptRunner(lab.databases.servers.handles[0].engine(), script, Event())
    search = Search(runner, States(Footprints(runner, read_schema(runner)), lab.engine))
    reduced, _, few = results(search.traces())
    everything, endings, many = results(every_order(runner))
    assert not search.lost_branches
    assert not everything - reduced, sessions
    assert few <= many + 1  # The run that corrects a guess is played again.
    return endings


@pytest.mark.parametrize("name", TRAPS)
def test_known_traps(lab, name):
    distinct = compare(lab, TRAPS[name], Isolation.REPEATABLE_READ)
    assert len(distinct) > 1 or ("gap" in name and lab.engine == "postgres")


@pytest.mark.parametrize("level", ["REPEATABLE READ", "SERIALIZABLE"])
def test_a_level_that_the_text_hides(lab, level):
    choose = {
        "postgres": f"SET default_transaction_isolation = '{level}'",
        "mysql": f"SET SESSION transaction_isolation = '{level.replace(' ', '-')}'",
        "mariadb": f"SET SESSION tx_isolation = '{level.replace(' ', '-')}'",
    }
    sessions = [[choose, "BEGIN", READ_QUIET, READ, "COMMIT"], [WRITE]]
    assert len(compare(lab, sessions, Isolation.READ_COMMITTED)) > 1


@pytest.mark.on("postgres")
def test_a_table_that_the_text_hides(lab):
    assert len(compare(lab, [['SELECT * FROM U&"\\0074"'], [WRITE]], Isolation.READ_COMMITTED)) > 1


@pytest.mark.on("postgres")
def test_a_write_that_the_count_of_rows_hides(lab):
    hidden = f"WITH done AS ({WRITE}) DELETE FROM quiet WHERE id = 0"
    sessions = [[hidden], ["UPDATE t SET n = n * 2 WHERE id = 10"]]
    assert len(compare(lab, sessions, Isolation.READ_COMMITTED)) > 1


@pytest.mark.on("postgres")
def test_a_deferred_unique_key(lab):
    sessions = [["BEGIN", f"UPDATE t SET tag = 1 WHERE id = {id}", "COMMIT"] for id in (10, 20)]
    more = ["ALTER TABLE t ADD tag INT UNIQUE DEFERRABLE INITIALLY DEFERRED"]
    assert len(compare(lab, sessions, Isolation.READ_COMMITTED, more)) > 2


@pytest.mark.parametrize("seed", SEEDS)
def test_generated_scenarios(lab, seed):
    chance = random.Random(seed)
    sessions = [
        [sql.format(s=number) for sql in chance.sample(STATEMENTS, 2 + (seed >= 12))]
        for number in (1, 2)
    ]
    sessions[0] = ["BEGIN", *sessions[0], "COMMIT"]
    if chance.random() < 0.5:
        sessions[1] = [
            f"BEGIN; {sessions[1][0]}",
            *sessions[1][1:],
            chance.choice(["COMMIT", "ROLLBACK"]),
        ]
    compare(
        lab,
        sessions,
        chance.choice([*Isolation, *[Isolation.READ_COMMITTED, Isolation.REPEATABLE_READ] * 3]),
    )
