"""The reduced search must see every result that trying all the orders does."""

import random
from threading import Event

import pytest

import lockprobe
from lockprobe.jobs.explore.cell import independence_of, read_schema
from lockprobe.jobs.explore.search import Search
from lockprobe.model.names import Isolation
from lockprobe.runner.script_runner import ScriptRunner
from lockprobe.scenario.prepare import prepare

SETUP = [
    "CREATE TABLE t (id INT PRIMARY KEY, n INT)",
    "CREATE TABLE child (id INT PRIMARY KEY, parent INT, FOREIGN KEY (parent) REFERENCES t (id) ON DELETE CASCADE)",
    "CREATE TABLE quiet (id INT PRIMARY KEY)",
    "CREATE TABLE noisy (id INT PRIMARY KEY)",
    "INSERT INTO t VALUES (10, 0), (20, 0)",
    "INSERT INTO quiet VALUES (1)",
    "CREATE VIEW total AS SELECT sum(n) AS n FROM t",
    {
        "postgres": "CREATE FUNCTION bump() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN UPDATE t SET n = n + 5 WHERE id = 10; RETURN NEW; END';"
        " CREATE TRIGGER bump AFTER INSERT ON noisy FOR EACH ROW EXECUTE FUNCTION bump()",
        "innodb": "CREATE TRIGGER bump AFTER INSERT ON noisy FOR EACH ROW UPDATE t SET n = n + 5 WHERE id = 10",
    },
]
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
    "three": [["BEGIN", READ_QUIET, READ], [WRITE], [READ]],
}


class NoTwoCommute:
    def is_invisible(self, step):
        return False

    def commute(self, first, second, moment):
        return False

    def learn_from(self, trace):
        return False


def results(runner, independence):
    search = Search(runner, independence)
    traces = list(search.traces())
    assert not search.lost_branches
    seen = {
        frozenset(
            (
                number,
                bool(each.waits),
                each.reply
                and (
                    each.reply.rows,
                    each.reply.affected,
                    each.reply.error and each.reply.error.kind,
                ),
            )
            for number, each in trace.executions.items()
        )
        for trace in traces
    }
    return seen, len(traces)


def compare(lab, sessions, level):
    steps = [
        {f"s{number}": sql} for number, statements in enumerate(sessions) for sql in statements
    ]
    script = prepare(lockprobe.load({"setup": SETUP, "steps": steps}), lab.engine, level, {})
    runner = ScriptRunner(lab.databases.servers.handles[0].engine(), script, Event())
    reduced, few = results(runner, independence_of(runner, read_schema(runner)))
    everything, many = results(runner, NoTwoCommute())
    assert everything <= reduced, sessions
    assert few <= many + 1  # The run that corrects a guess is played again.
    return everything


@pytest.mark.parametrize("name", TRAPS)
def test_known_traps(lab, name):
    distinct = compare(lab, TRAPS[name], Isolation.REPEATABLE_READ)
    assert len(distinct) > 1 or (name, lab.engine) == ("gap", "postgres")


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


@pytest.mark.on("postgres", "mariadb")
@pytest.mark.parametrize("seed", range(12))
def test_generated_scenarios(lab, seed):
    chance = random.Random(seed)
    sessions = [[sql.format(s=number) for sql in chance.sample(STATEMENTS, 2)] for number in (1, 2)]
    sessions[0] = ["BEGIN", *sessions[0], "COMMIT"]
    if chance.random() < 0.5:
        sessions[1] = [
            f"BEGIN; {sessions[1][0]}",
            sessions[1][1],
            chance.choice(["COMMIT", "ROLLBACK"]),
        ]
    compare(lab, sessions, chance.choice([*Isolation, *[Isolation.REPEATABLE_READ] * 4]))
