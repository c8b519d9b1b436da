"""Random scenarios on one small table, so that the sessions keep meeting. A seed gives one."""

import random
from dataclasses import dataclass

LEVELS = ("read-committed", "repeatable-read", "serializable")
SETUP = (
    "CREATE TABLE t (id INT PRIMARY KEY, k INT, u INT UNIQUE, v INT)",
    "CREATE INDEX t_k ON t (k)",
    "INSERT INTO t VALUES (10, 1, 10, 0), (20, 2, 20, 0), (30, 2, 30, 0), (40, 4, 40, 0)",
)
# Purge changes InnoDB's gaps at a time of its own choosing. An old snapshot holds it off.
NO_PURGE = (
    ("old", "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"),
    ("old", "START TRANSACTION WITH CONSISTENT SNAPSHOT"),
)
# Each with its weight.
STATEMENTS = {
    "SELECT id, v FROM t WHERE {rows} ORDER BY id": 1,
    "SELECT id, v FROM t WHERE {rows} ORDER BY id {share}": 5,
    "SELECT id, v FROM t WHERE {rows} ORDER BY id {exclusive}": 3,
    "UPDATE t SET v = v + 1 WHERE {rows}": 5,
    "UPDATE t SET k = {k} WHERE id = {old}": 1,
    "UPDATE t SET u = {new} WHERE id = {old}": 1,
    "DELETE FROM t WHERE {rows}": 1,
    "INSERT INTO t VALUES ({new}, {k}, {other}, 0)": 3,
    "INSERT INTO t VALUES ({any}, {k}, {any}, 0) {upsert}": 1,
}
ROWS = {
    "id = {old}": 8,
    "id = {new}": 1,
    "id >= {any}": 1,
    "id BETWEEN {any} AND {any} + 10": 2,
    "k = {k}": 2,
    "u = {any}": 1,
}
ENDINGS = {("COMMIT",): 6, ("ROLLBACK",): 3, (): 1}
POSTGRES_WORDS = {
    "share": ("FOR SHARE", "FOR SHARE", "FOR KEY SHARE"),
    "exclusive": ("FOR UPDATE", "FOR UPDATE", "FOR NO KEY UPDATE"),
    "upsert": ("ON CONFLICT (id) DO UPDATE SET v = t.v + 1", "ON CONFLICT DO NOTHING"),
}
INNODB_WORDS = {
    "share": ("LOCK IN SHARE MODE",),
    "exclusive": ("FOR UPDATE",),
    "upsert": ("ON DUPLICATE KEY UPDATE v = v + 1",),
}


@dataclass(frozen=True)
class Case:
    level: str
    steps: tuple[tuple[str, str], ...]
    """Each is a session and its SQL."""

    def yaml(self):
        setup = "".join(f"  - {sql}\n" for sql in SETUP)
        steps = "".join(f"  - {session}: {sql}\n" for session, sql in self.steps)
        return f"setup:\n{setup}steps:\n{steps}"


def generate(seed, *, innodb):
    dice = random.Random(seed)
    words = INNODB_WORDS if innodb else POSTGRES_WORDS
    programs = {name: _program(dice, words) for name in "abcd"[: dice.choice((3, 4))]}
    order = [name for name, program in programs.items() for _ in program]
    dice.shuffle(order)
    steps = tuple((name, programs[name].pop(0)) for name in order)
    return Case(LEVELS[seed % len(LEVELS)], (NO_PURGE if innodb else ()) + steps)


def _program(dice, words):
    body = [_statement(dice, words) for _ in range(dice.randint(2, 4))]
    if dice.random() < 0.1:
        return body
    if dice.random() < 0.3:
        start = dice.randrange(len(body))
        body.insert(dice.randint(start + 1, len(body)), "ROLLBACK TO SAVEPOINT s")
        body.insert(start, "SAVEPOINT s")
    return ["BEGIN", *body, *_pick(dice, ENDINGS)]


def _statement(dice, words):
    old, new = (10, 20, 30, 40), (15, 25, 45)
    choices = {"old": old, "new": new, "other": new, "any": old + new, "k": (1, 2, 3, 4), **words}
    values = {name: dice.choice(each) for name, each in choices.items()}
    return _pick(dice, STATEMENTS).format(rows=_pick(dice, ROWS).format(**values), **values)


def _pick(dice, weighted):
    return dice.choices(list(weighted), list(weighted.values()))[0]
