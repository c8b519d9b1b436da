"""What a scenario may say of a program, and that reading it runs nothing."""

import subprocess
import sys

import pytest

import lockprobe
from lockprobe.model.errors import InputError
from lockprobe.model.names import EngineName, Isolation
from lockprobe.scenario.load import loads
from lockprobe.scenario.prepare import prepare
from lockprobe.scenario.write import to_yaml
from tests.support import cli, environment

WEB = "sessions:\n  web:\n    command: python web.py\n"


def script(text):
    scenario = loads(text)
    labels = {name: next(iter(values)) for name, values in scenario.params.items()}
    return prepare(scenario, EngineName.POSTGRES, Isolation.READ_COMMITTED, labels)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("sessions:\n  a: {command: make | tee log}", "no shell, so '|' would be an argument"),
        ("sessions:\n  a: {command: make > log}", "no shell"),
        ("sessions:\n  a: {command: psql $DATABASE_URL}", "Write ${db.url}"),
        ("sessions:\n  a: {command: make\xa0all}", "no-break space"),
        ("sessions:\n  a: {command: DEBUG=1 make}", "under 'env'"),
        ("sessions:\n  a:\n    command: say it's", "no closing quotation"),
        ('sessions:\n  a: {command: ""}', "no command here"),
        ("sessions:\n  a: {comand: x}\nsteps: [a: SELECT 1]", "Did you mean 'command'"),
        ("sessions:\n  a: {env: {A: b}}\nsteps: [a: SELECT 1]", "has no 'command', so 'env'"),
        ("sessions:\n  a: {isolation: serializable}", "'steps' is missing"),
        (WEB + "    max_statements: 0", "not a number of statements"),
        (WEB + "    max_time: 5", "not a duration"),
        (WEB + "    folder: nowhere", "nowhere is not a folder"),
        (WEB + "    env:\n      A: ${db.prot}", "Did you mean 'db.port'"),
        (WEB + "steps:\n  - web: SELECT 1", "is a program, which sends its own SQL"),
        (WEB + "steps:\n  - wbe: {finish: true}", "is no program"),
        (WEB + "steps:\n  - web: {finish: false}", "either {until: TEXT} or {finish: true}"),
        (WEB + "steps:\n  - web: {finish: true, until: x}", "either {until: TEXT} or"),
        (WEB + "steps:\n  - web: {untill: x}", "is a program"),
        (WEB + 'steps:\n  - web: {until: ""}', "needs some text"),
        (WEB + "steps:\n  - web:\n    until: x", "belongs under 'web'"),
        (WEB + "steps:\n  - web: {until: x}\n    save: ids", "saves nothing"),
        (WEB + "steps:\n  - web: {finish: true}\n    rows: []", "Name it with 'until'"),
        (WEB + "steps:\n  - a: SELECT ${db.port}", "only in a 'command' or its 'env'"),
    ],
)
def test_a_mistake_is_named(text, problem):
    with pytest.raises(InputError) as raised:
        loads(text)
    assert problem in str(raised.value)


def test_a_long_command_may_be_folded_and_quoted():
    text = "sessions:\n  a:\n    command: >\n      run --once\n      'a | b' \"it's\"\n"
    assert script(text).programs["a"].words == (("run",), ("--once",), ("a | b",), ("it's",))


def test_a_saved_scenario_runs_the_same_commands_in_the_same_folder(tmp_path):
    (tmp_path / "app.yaml").write_text(
        "setup:\n  - command: {postgres: migrate pg, innodb: migrate my}\n"
        + WEB
        + "    env: {PORT: '${db.port}'}\n    max_time: 2s\nsteps:\n  - web: {until: FOR UPDATE}\n  - web: {finish: true}"
    )
    (tmp_path / "found").mkdir()
    first = lockprobe.load(tmp_path / "app.yaml")
    (tmp_path / "found/app.yaml").write_text(to_yaml(first, tmp_path / "found"))
    both = [
        prepare(each, EngineName.MYSQL, Isolation.READ_COMMITTED, {})
        for each in (first, lockprobe.load(tmp_path / "found/app.yaml"))
    ]
    assert (both[0].setup, both[0].programs) == (both[1].setup, both[1].programs)
    assert [step.until for step in both[1].order] == ["FOR UPDATE", None, None]


def test_reading_a_file_runs_no_command(tmp_path):
    (tmp_path / "locks").mkdir()
    (tmp_path / "locks/app.yaml").write_text(
        "setup:\n  - command: touch ran\nsessions:\n  a: {command: touch ran}"
    )
    lockprobe.load(tmp_path / "locks/app.yaml")
    cli("list", cwd=tmp_path)
    cli("new", "copy", "--from", "locks/app.yaml", cwd=tmp_path)
    cli("explain", "locks/app.yaml", cwd=tmp_path)
    collect = [sys.executable, "-m", "pytest", "--collect-only", "-o", "lockprobe_paths=locks"]
    found = subprocess.run(collect, cwd=tmp_path, env=environment(), capture_output=True, text=True)
    assert "app.yaml" in found.stdout
    assert list(tmp_path.rglob("ran")) == []
