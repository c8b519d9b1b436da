import subprocess
import sys

import pytest

from lockprobe.model.errors import InputError
from lockprobe.model.names import EngineName, Isolation
from lockprobe.model.scenario import Pause
from lockprobe.model.script import Saved, SessionSettings
from lockprobe.scenario.load import loads
from lockprobe.scenario.params import combinations, override
from lockprobe.scenario.prepare import prepare

LEVEL = Isolation.REPEATABLE_READ


def scripts(scenario, engine=EngineName.MYSQL):
    return [prepare(scenario, engine, LEVEL, labels) for labels in combinations(scenario)]


def test_params_are_text_and_saved_names_are_left():
    scenario = loads(r"""
params:
  n: 1.10
  undo:
    none: ""
    some: DELETE FROM t WHERE id IN (${ids}) AND v > ${n}
steps:
  - a: SELECT '\${n}', ${n}${n}, $1
    save: ids
  - wait: a
  - b: ${undo}
""")
    none, some = scripts(scenario)
    assert none.order[0].parts == ("SELECT '${n}', 1.101.10, $1",)
    assert none.order[1] == Pause("a")
    assert none.order[2].parts == ()
    assert some.order[2].parts == ("DELETE FROM t WHERE id IN (", Saved("ids"), ") AND v > 1.10")


def test_setup_statements_know_their_lines():
    scenario = loads("""\
params:
  two: "SELECT 2;\\n\\n\\nSELECT 3"
  none: ""
setup:
  - |

    SELECT ';';
    ${two};

    SELECT
      4; SELECT 5;
  - >
    SELECT 6;
    SELECT 7
  - SELECT 8;
    SELECT 9
  - postgres: SELECT 10
  - ${none}
  - SELECT 11;
steps: [a: x]
""")
    assert [(entry.sql, entry.where.line) for entry in scripts(scenario)[0].setup] == [
        ("SELECT ';'", 7),
        ("SELECT 2", 8),
        ("SELECT 3", 8),
        ("SELECT\n  4", 10),
        ("SELECT 5", 11),
        ("SELECT 6", 13),
        ("SELECT 7", 14),
        ("SELECT 8", 15),
        ("SELECT 9", 16),
        ("SELECT 11", 19),
    ]


def test_a_fill():
    scenario = loads("""
params: {t: jobs, n: [0, 1_000]}
setup:
  - fill:
      table: ${t}
      rows: ${n}
      columns: {a: NULL, b: "'${t}'", c: {postgres: now(), innodb: NOW(6)}}
steps: [a: x]
""")
    empty, full = (script.setup[0] for script in scripts(scenario))
    assert (empty.table, empty.rows, full.rows) == ("jobs", 0, 1000)
    assert full.columns == {"a": "NULL", "b": "'jobs'", "c": "NOW(6)"}


def test_pins():
    scenario = loads("""
params: {level: [default, READ COMMITTED]}
sessions:
  a: {isolation: "${level}", lock_timeout: 250ms, statement_timeout: 1.5min}
  b: {lock_timeout: default}
steps: [c: x, b: x, a: x]
""")
    unpinned, pinned = scripts(scenario)
    assert list(pinned.sessions.items()) == [
        ("c", SessionSettings(LEVEL)),
        ("b", SessionSettings(LEVEL)),
        ("a", SessionSettings(Isolation.READ_COMMITTED, 0.25, 90)),
    ]
    assert unpinned.sessions["a"].isolation is LEVEL


@pytest.mark.parametrize(
    "text",
    [
        "steps:\n  - a: {postgres: x}",
        "steps: [a: x]\nsetup: [fill: {table: t, rows: 1, columns: {c: {postgres: n}}}]",
        "steps: [a: '${p}']\nparams: {p: {postgres: x}}",
    ],
)
def test_sql_that_leaves_an_engine_out_fails_only_there(text):
    assert scripts(loads(text), EngineName.POSTGRES)[0].steps[0].text == "x"
    with pytest.raises(InputError, match=r"scenario:2: .*'default:'.*'engines: \[postgres\]'"):
        scripts(loads(text))


def test_single_statements_do_not_import_the_tokenizer():
    program = """
import sys
from lockprobe.model.names import EngineName, Isolation
from lockprobe.scenario.load import loads
from lockprobe.scenario.prepare import prepare
scenario = loads("setup: [SELECT 1, SELECT 2;]\\nsteps: [a: BEGIN; SELECT 1]")
prepare(scenario, EngineName.MYSQL, Isolation.SERIALIZABLE, {})
print("sqlglot" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "False"


SWEPT = """
params:
  size: {few: 5, many: 150}
  mode: [a, b]
setup: [fill: {table: t, rows: "${size}", columns: {c: n}}]
steps:
  - a: SELECT ${mode}
    expect: {size=few: blocked}
"""


def test_combinations_keep_the_order_of_the_file():
    assert [list(labels.items()) for labels in combinations(loads(SWEPT))] == [
        [("size", size), ("mode", mode)] for size in ("few", "many") for mode in "ab"
    ]
    assert combinations(loads("steps: [a: x]")) == [{}]


def test_override_picks_labels_and_adds_values():
    plain = loads("steps: [a: x]")
    swept, untouched = override([loads(SWEPT), plain], {"size": ["7", "many", "7"], "mode": ["b"]})
    assert [script.setup[0].rows for script in scripts(swept)] == [7, 150]
    assert untouched == plain


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"sise": ["1"]}, "Did you mean 'size'"),
        ({"size": []}, "at least one value"),
        ({"size": ["lots"]}, "scenario:5: with --set size: 'lots' is not a number of rows"),
        ({"mode": ["${x}"]}, "scenario: with --set mode: .* not a param"),
        ({"size": [str(n) for n in range(501)]}, "1,002 combinations"),
    ],
)
def test_override_is_checked(values, message):
    with pytest.raises(InputError, match=message):
        override([loads(SWEPT)], values)


def test_a_new_value_can_uncover_a_tie():
    scenario = loads("""
params: {n: 1}
steps: [{a: x, expect: {mysql: ok, serializable: blocked, mysql/n=1: ok}}]
""")
    with pytest.raises(InputError, match="disagree"):
        override([scenario], {"n": ["2"]})


@pytest.mark.parametrize(("text", "seconds"), [("10m", 600), ("10 min", 600), ("2h", 7200)])
def test_a_timeout_takes_the_units_that_watch_does(text, seconds):
    (script,) = scripts(loads(f"sessions: {{a: {{lock_timeout: {text}}}}}\nsteps: [a: x]"))
    assert script.sessions["a"].lock_timeout == seconds
