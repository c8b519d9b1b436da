"""Edits land in a scenario's text whatever its layout, and their diffs apply."""

import subprocess

import pytest

from lockprobe import InputError
from lockprobe.jobs.remedies.patch import patch
from lockprobe.jobs.remedies.proposals.indexes import index_columns
from lockprobe.model.names import EngineName, Isolation
from lockprobe.scenario.load import from_data, load, loads
from lockprobe.scenario.params import combinations, override
from lockprobe.scenario.prepare import prepare
from lockprobe.scenario.rewrite import AddPause, AddSetup, AddStep, Put, Reword, Save
from lockprobe.scenario.splices import Splice
from lockprobe.sql.statement import split

PIN = Put(("sessions", "a", "isolation"), "read-committed")
STEPS = "steps:\n  - a: SELECT 1\n  - b: SELECT 2\n"


def script(scenario):
    return prepare(scenario, EngineName.MYSQL, Isolation.SERIALIZABLE, combinations(scenario)[0])


def reword(text, old, new):
    start = text.value.index(old)
    return Reword(text, Splice(start, start + len(old), new))


@pytest.mark.parametrize(
    "sessions",
    [
        "",
        "sessions:\n",
        "sessions: {}\n",
        "sessions:\n    b: {lock_timeout: 1s}\n",
        "sessions: {a: {lock_timeout: 1s}}\n",
        "sessions:\n  a: &pins\n    lock_timeout: 1s  # why\n",
        "sessions:\n  a:\n    isolation: 'serializable'\n",
    ],
)
def test_a_session_is_pinned(sessions):
    old = loads(sessions + STEPS)
    before, after = script(old).sessions, script(patch(old, [PIN]).scenario).sessions
    assert after["a"].isolation is Isolation.READ_COMMITTED
    assert (after["a"].lock_timeout, after["b"]) == (before["a"].lock_timeout, before["b"])


@pytest.mark.parametrize(
    "text",
    [
        f"setup:\n  - DO 1\n\n# the steps\n{STEPS}",
        f"setup:\n- |\n  DO\n  1\n{STEPS}",
        f"setup: [DO 1,]\n{STEPS}",
        f"{STEPS}setup:\n  - innodb: DO 1",
    ],
)
def test_setup_is_added_last(text):
    added = "CREATE INDEX i ON `t` (a, b)"
    changed = patch(loads(text), [AddSetup(added, "innodb")]).scenario
    assert [" ".join(each.sql.split()) for each in script(changed).setup] == ["DO 1", added]


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ("a: SELECT 1 FOR\n      UPDATE  # why", "a: SELECT 1 FOR\n      UPDATE, x  # why"),
        ("a: | # FOR UPDATE\n      SELECT 1\n      FOR UPDATE\n", "FOR UPDATE, x\n\n"),
        ("a: &s 'SELECT 1 FOR UPDATE'", "a: &s 'SELECT 1 FOR UPDATE, x'"),
        ("a: 'SELECT ''é'' FOR UPDATE'", "a: \"SELECT 'é' FOR UPDATE, x\""),
        ('a: "SELECT\\n1 FOR UPDATE"', 'a: "SELECT\\n1 FOR UPDATE, x"'),
        ("{a: SELECT 1 FOR UPDATE}", '{a: "SELECT 1 FOR UPDATE, x"}'),
    ],
)
def test_sql_is_changed_in_place_or_else_quoted(step, expected):
    old = loads(f"steps:\n  - {step}\n  - b: SELECT 2\n")
    text = old.steps[0].sql[EngineName.MYSQL]
    new = patch(old, [reword(text, "UPDATE", "UPDATE, x")]).scenario
    assert expected in new.source
    assert [turn.text for turn in script(new).steps] == [f"{text.value}, x", "SELECT 2"]


@pytest.mark.parametrize(
    "steps",
    [
        "steps:\n  - a: SELECT 1\n  - wait: a\n  # why\n  - name: last\n    b: |\n      SELECT 2\n",
        "steps:\n- {a: SELECT 1}\n-\n  b: SELECT 2\ntitle: t",
        "steps: [{a: SELECT 1}, {b: SELECT 2}]",
        '{"steps": [\n {\n  "a": "SELECT 1"\n },\n {\n  "b": "SELECT 2"\n }\n]}',
    ],
)
def test_steps_are_added_in_their_order(steps):
    edits = [
        AddStep(2, "b", "BEGIN"),
        AddStep(2, "b", "SELECT 'x: #'", save="x"),
        AddStep(2, "b", "DO 1", after=True, engine_key="innodb"),
        AddStep(2, "b", "SELECT", after=True, engine_key="postgres"),
        AddStep(1, "a", "SELECT 3", after=True, engine_key="postgres"),
        AddPause(1, "a"),
        Save(2, "y"),
    ]
    changed = patch(loads(steps), edits)
    assert [(each.text, each.save) for each in script(changed.scenario).steps] == [
        ("SELECT 1", None),
        ("", None),
        ("BEGIN", None),
        ("SELECT 'x: #'", "x"),
        (loads(steps).steps[1].sql[EngineName.MYSQL].value, "y"),
        ("DO 1", None),
    ]
    assert changed.numbers == (1, 5)


def test_a_scenario_from_data_takes_every_edit():
    old = from_data({"setup": ["DO 1"], "steps": [{"a": "SELECT 1"}]})
    edits = [PIN, AddSetup("DO 2"), reword(old.steps[0].sql[EngineName.MYSQL], "1", "3")]
    new = script(patch(old, edits).scenario)
    assert (new.setup[-1].sql, new.steps[0].text) == ("DO 2", "SELECT 3")
    assert new.sessions["a"].isolation is Isolation.READ_COMMITTED


def test_set_holds_for_the_rerun_but_its_words_cannot_be_changed():
    declared = loads("params: {n: [1, 2]}\nsteps:\n  - a: SELECT ${n}\n")
    (chosen,) = override([declared], {"n": ["2", "7"]})
    two, seven = (value[EngineName.MYSQL] for value in chosen.params["n"].values())
    assert list(patch(chosen, [reword(two, "2", "3")]).scenario.params["n"]) == ["3", "7"]
    with pytest.raises(InputError, match="--set"):
        patch(chosen, [reword(seven, "7", "8")])


@pytest.mark.parametrize("text", [STEPS, STEPS.strip(), "\ufeff" + STEPS.replace("\n", "\r\n")])
def test_the_diff_leads_to_the_text_that_is_run(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "my locks" / "s.yaml"
    path.parent.mkdir()
    path.write_bytes(text.encode())
    changed = patch(load(path), [PIN])
    assert path.read_bytes() == text.encode()
    subprocess.run(["git", "apply"], input=changed.diff.encode(), check=True)
    assert path.read_bytes() == changed.scenario.source.encode() != text.encode()


@pytest.mark.parametrize(
    ("sql", "columns"),
    [
        ("UPDATE t SET v = 1 WHERE at BETWEEN 1 AND 2 AND `key` = 3 ORDER BY id", ["`key`", "at"]),
        ("SELECT * FROM t WHERE sent IS NULL ORDER BY at DESC, id LIMIT 1", ["sent", "at", "id"]),
        ("SELECT * FROM t AS x, u WHERE u.a = 1 AND x.b IN (1, 2) AND 1 = 1 FOR UPDATE", ["b"]),
        ("DELETE FROM t WHERE a = 1 OR b = 2", []),
        ("DELETE FROM t WHERE LOWER(a) = 'x'", []),
    ],
)
def test_an_index_s_columns(sql, columns):
    (statement,) = split(sql, EngineName.MYSQL)
    assert index_columns(statement, "t") == columns
