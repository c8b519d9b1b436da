"""`list`, `new` and `schema`."""

import json

from lockprobe import api
from lockprobe.scenario.find import builtins
from tests.support import cli


def test_list_names_every_builtin():
    words = cli("list").stdout.split()
    assert set(builtins()) <= set(words)


def test_a_new_scenario_passes_its_own_check(lab, tmp_path):
    assert cli("new", "locks/mine", cwd=tmp_path).returncode == 0
    assert api.check(tmp_path / "locks/mine.yaml", db=lab.databases).passed


def test_new_from_a_builtin_never_overwrites(tmp_path):
    assert cli("new", "mine.yml", "--from", "outbox", cwd=tmp_path).returncode == 0
    text = (tmp_path / "mine.yml").read_text()
    assert text.startswith("#")
    assert api.load(tmp_path / "mine.yml").title == api.load("outbox").title
    again = cli("new", "mine.yml", cwd=tmp_path)
    assert (again.returncode, (tmp_path / "mine.yml").read_text()) == (2, text)
    assert "Did you mean 'outbox'?" in cli("new", "x", "--from", "outbx", cwd=tmp_path).stderr


def test_schema():
    assert "steps" in json.loads(cli("schema").stdout)["properties"]
