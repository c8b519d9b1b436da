from decimal import Decimal
from types import MappingProxyType

import pytest

from lockprobe.model.errors import InputError
from lockprobe.model.names import EngineName, LockKind, Outcome
from lockprobe.model.scenario import Expectation, Pause
from lockprobe.scenario.load import from_data, load, loads

POSTGRES, MYSQL, MARIADB = EngineName

SAMPLE = """\
title: Café
about: |
  Two writers.
  One row.
engines: [postgres, mysql]
steps:
  - a: BEGIN
  - b: |
      UPDATE t
      SET v = 'é'
    name: write
    save: ids
    expect:
      mysql/read-committed: [blocked by a on row, deadlock]
  - wait: b
  - a: COMMIT
"""


def values(by_engine):
    return {engine: text.value for engine, text in by_engine.items()}


def test_a_scenario_keeps_what_the_file_says():
    scenario = loads(SAMPLE, "sample")
    _, write, pause, commit = scenario.script

    assert (scenario.title, scenario.about) == ("Café", "Two writers.\nOne row.")
    assert scenario.engines == (POSTGRES, MYSQL)
    assert (write.number, write.session, write.name, write.save) == (2, "b", "write", "ids")
    assert write.sql[MYSQL].value == "UPDATE t\nSET v = 'é'"
    assert write.expect[0].value == (
        Expectation(Outcome.BLOCKED, frozenset("a"), frozenset([LockKind.ROW])),
        Expectation(Outcome.DEADLOCK),
    )
    assert pause == Pause("b")
    assert (commit.number, str(commit.where)) == (3, "sample:16")


@pytest.mark.parametrize(
    "saved",
    [
        SAMPLE.encode("utf-8-sig"),
        SAMPLE.replace("\n", "\r\n").encode(),
        SAMPLE.replace("\n", "\r").encode(),
        SAMPLE.rstrip().encode(),
        SAMPLE.replace("mysql", "MySQL").replace("read-committed", "READ COMMITTED").encode(),
        SAMPLE.replace("blocked by a on row", "BLOCKED ON ROW BY a").encode(),
    ],
    ids=["bom", "crlf", "cr", "no final newline", "upper-case names", "upper-case outcome"],
)
def test_files_as_people_save_them(tmp_path, saved):
    path = tmp_path / "sample.yml"
    path.write_bytes(SAMPLE.encode())
    expected = load(path)
    path.write_bytes(saved)
    assert load(path) == expected


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_other_encodings_are_refused(tmp_path, encoding):
    path = tmp_path / "sample.yaml"
    path.write_bytes(SAMPLE.encode(encoding))
    with pytest.raises(InputError, match=r"sample.yaml:1: .*Save the file as UTF-8"):
        load(path)


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match="cannot be read: No such file"):
        load(tmp_path / "none.yaml")


def test_scalars_stay_as_typed():
    typed = ["NULL", "1.10", "no", "on", "010", "1e3", "2024-01-01", "0x1F"]
    scenario = loads(f"params: {{v: [{', '.join(typed)}]}}\nsteps: [no: off]")
    assert [value[MYSQL].value for value in scenario.params["v"].values()] == typed
    assert (scenario.steps[0].session, scenario.steps[0].sql[MYSQL].value) == ("no", "off")


def test_the_narrowest_engine_key_wins():
    (step,) = loads("steps: [a: {mariadb: m, default: d, InnoDB: i}]").steps
    assert values(step.sql) == {POSTGRES: "d", MYSQL: "i", MARIADB: "m"}


@pytest.mark.parametrize(
    ("written", "labels"),
    [
        ("5", ["5"]),
        ("{few: 5, many: 150}", ["few", "many"]),
        ("{default: 5}", ["default"]),
        ("{default: 5, tuned: 1}", ["default", "tuned"]),
        ("{postgres: a, default: b}", ["a | b"]),
        ("[x, {postgres: a, innodb: b}]", ["x", "a | b"]),
        ("{one: {postgres: a, innodb: b}}", ["one"]),
    ],
)
def test_param_labels(written, labels):
    assert list(loads(f"params: {{p: {written}}}\nsteps: [a: x]").params["p"]) == labels


@pytest.mark.parametrize(
    ("written", "rows"),
    [
        ("[]", [()]),
        ("[1, 2]", [(("1",), ("2",))]),
        ("[[1.10, NULL, null, ~, 'NULL', '']]", [(("1.10", None, None, None, "NULL", ""),)]),
        ("{postgres: [1], innodb: []}", [(("1",),), ()]),
    ],
)
def test_expected_rows(written, rows):
    (step,) = loads(f"steps: [{{a: x, rows: {written}}}]").steps
    assert [rule.value for rule in step.rows] == rows


def test_anchors_aliases_and_merge_keys():
    scenario = loads("""
sessions:
  a: &pins {lock_timeout: 1s, isolation: serializable}
  b: {lock_timeout: 2s, <<: *pins}
steps:
  - a: &claim SELECT 1
  - b: *claim
""")
    pins = scenario.sessions["b"]
    assert (pins.lock_timeout.value, pins.isolation.value) == ("2s", "serializable")
    assert scenario.steps[1].sql[MYSQL].value == "SELECT 1"


def test_empty_sections_are_absent():
    scenario = loads("params:\nsetup:\n  # - SELECT 1\nsessions:\nsteps: [a: x]")
    assert (scenario.params, scenario.setup, scenario.sessions) == ({}, (), {})


def test_python_data():
    sql = "SELECT 'a: b', d #> '{x}' -- \\_\n\tFROM `t`\u2028\x85🙂 \n"
    step = MappingProxyType({"a": sql, "name": None, "rows": [(Decimal("1.10"), None, "NULL")]})
    scenario = from_data({"params": {"n": range(2)}, "steps": [step]})
    assert scenario.steps[0].sql[MYSQL].value == sql
    assert scenario.steps[0].rows[0].value == (("1.10", None, "NULL"),)
    assert list(scenario.params["n"]) == ["0", "1"]


def test_python_data_that_cannot_be_a_scenario():
    loop = []
    loop.append(loop)
    for steps in (loop, [{"a": object()}], [{("a",): "x"}]):
        with pytest.raises(InputError, match="cannot be a scenario"):
            from_data({"steps": steps})
