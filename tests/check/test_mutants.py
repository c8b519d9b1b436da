"""What each mutation cuts from a scenario, and what it is called."""

import pytest

from lockprobe import InputError
from lockprobe.jobs.check.mutations import Mutations
from lockprobe.model.names import EngineName, Isolation
from lockprobe.scenario.load import from_data, load, loads
from lockprobe.scenario.params import combinations, override


def scripts(scenario, engine="postgres"):
    cell = EngineName(engine), Isolation.REPEATABLE_READ, combinations(scenario)[0]
    found = Mutations(scenario, scenario).scripts(scenario, *cell)
    return {mutation.name: script for mutation, script in found}


def sent(scenario, engine="postgres"):
    return {
        name: [" ".join(step.text.split()) for step in script.steps]
        for name, script in scripts(scenario, engine).items()
    }


@pytest.mark.parametrize(
    ("engine", "tail", "expected"),
    [
        ("postgres", "for update skip /* ! */ locked", {"skip-locked": "for update", "for-update": ""}),
        ("postgres", "FOR NO KEY UPDATE OF t, \"u\" NOWAIT LIMIT 1", {"nowait": "FOR NO KEY UPDATE OF t, \"u\" LIMIT 1", "for-no-key-update": "LIMIT 1"}),
        ("postgres", "FOR KEY SHARE OF t FOR UPDATE OF u", {"for-key-share": "FOR UPDATE OF u", "for-update": "FOR KEY SHARE OF t"}),
        ("postgres", "WHERE id IN (SELECT 1 FOR SHARE)", {"for-share": "WHERE id IN (SELECT 1 )"}),
        ("postgres", "WHERE nowait = 'FOR UPDATE' OR a = $$ NOWAIT $$ -- FOR UPDATE", {}),
        ("postgres", "; LOCK t IN SHARE MODE NOWAIT", {"nowait": "; LOCK t IN SHARE MODE"}),
        ("postgres", "; CREATE POLICY p ON t FOR UPDATE USING (true)", {}),
        ("mariadb", "LOCK IN SHARE MODE WAIT 5", {"for-share": ""}),
        ("mariadb", "; ALTER TABLE t NOWAIT ADD nowait INT", {"nowait": "; ALTER TABLE t ADD nowait INT"}),
        ("mysql", "WHERE a = 'it\\'s FOR UPDATE' # FOR UPDATE", {}),
    ],
)  # fmt: skip
def test_locking_words(engine, tail, expected):
    scenario = from_data({"engines": [engine], "steps": [{"a": f"SELECT * FROM t {tail}"}]})
    assert sent(scenario, engine) == {
        f"drop-{words}:a": [f"SELECT * FROM t {left}".strip()] for words, left in expected.items()
    }


def test_one_statement_loses_its_words_wherever_it_is_sent():
    scenario = loads("""
params: {lock: FOR UPDATE}
steps:
  - a: &claim SELECT id FROM t WHERE owner = 'a' ${lock}
    name: The claim!
    save: ids
  - b: *claim
  - c: BEGIN; SELECT id FROM t WHERE owner = 'c' FOR UPDATE
  - c: SELECT 1 FROM u WHERE id IN (${ids}) ${lock}
  - c: SELECT 2 FROM v ${lock}
""")
    locking = {
        name: [number for number, sql in enumerate(steps, 1) if "FOR UPDATE" not in sql]
        for name, steps in sent(scenario).items()
    }
    assert locking == {
        "drop-for-update:the-claim": [1, 2, 3],
        "drop-for-update:c": [4],
        "drop-for-update:c-2": [5],
    }
    assert sent(scenario)["drop-for-update:c"][3] == "SELECT 1 FROM u WHERE id IN (${ids})"


@pytest.mark.parametrize(
    ("engine", "sql", "expected"),
    [
        ("postgres", "CREATE UNIQUE INDEX IF NOT EXISTS \"Due\" ON ONLY public.t (a)", {"due": None}),
        ("postgres", "CREATE INDEX ON t USING btree (a, b DESC)", {"t_a_b": None}),
        ("postgres", "CREATE TABLE t (key INT, index VARCHAR(5), PRIMARY KEY (key))", {}),
        ("postgres", "ALTER TABLE ONLY public.t ADD CONSTRAINT one UNIQUE (a)", {"one": None}),
        ("mysql", "ALTER TABLE t ADD CONSTRAINT one UNIQUE KEY other (a)", {"one": None}),
        ("mysql", "CREATE TABLE t (KEY `k` (a, b), a INT, UNIQUE KEY (b(5)))", {"k": "CREATE TABLE t (a INT, UNIQUE KEY (b(5)))", "t_b": "CREATE TABLE t (KEY `k` (a, b), a INT)"}),
        ("mysql", "CREATE TABLE t (`key` INT COMMENT ', KEY k (a)', FOREIGN KEY (a) REFERENCES u (a))", {}),
        ("mysql", "ALTER TABLE t ADD c INT, ADD INDEX k (c)", {"k": "ALTER TABLE t ADD c INT"}),
    ],
)  # fmt: skip
def test_indexes(engine, sql, expected):
    scenario = from_data({"engines": [engine], "setup": [sql], "steps": [{"a": "SELECT 1"}]})
    left = {
        name: script.setup[0].sql if script.setup else None
        for name, script in scripts(scenario, engine).items()
    }
    assert left == {f"drop-index:{name}": rest for name, rest in expected.items()}


def test_a_file_gives_the_indexes_of_the_tables_that_the_steps_name(tmp_path):
    (tmp_path / "dump.sql").write_text(
        "CREATE TABLE `jobs` (\n  `id` int,\n  KEY `due` (`id`)\n) ENGINE=InnoDB;\n"
        "CREATE TABLE `other` (`id` int, KEY `unused` (`id`));\n"
    )
    path = tmp_path / "s.yaml"
    path.write_text("engines: [innodb]\nsetup:\n  - file: dump.sql\nsteps:\n  - a: TABLE jobs\n")
    scenario = load(path)
    (mutation,) = Mutations(scenario, scenario)
    assert str(mutation.where) == f"{tmp_path}/dump.sql:3"
    (file,) = scripts(scenario, "mysql")["drop-index:due"].setup
    assert [each.sql for each in file.statements] == [
        "CREATE TABLE `jobs` (\n  `id` int\n) ENGINE=InnoDB",
        "CREATE TABLE `other` (`id` int, KEY `unused` (`id`))",
    ]


ACCEPTING = """\
params: {lock: {plain: "", locking: FOR UPDATE}}
steps:
  - a: SELECT 1 ${lock}
accept_mutations: [drop-for-update:a]
"""


def test_a_narrower_run_keeps_the_names():
    declared = loads(ACCEPTING)
    (chosen,) = override([declared], {"lock": ["plain"]})
    assert [each.name for each in Mutations(declared, chosen)] == ["drop-for-update:a"]


def test_a_misspelt_name_is_refused():
    scenario = loads(ACCEPTING.replace("update:a", "updat:a"))
    with pytest.raises(InputError, match=r"scenario:4: .* Did you mean 'drop-for-update:a'"):
        Mutations(scenario, scenario)
