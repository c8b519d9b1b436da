"""The built-in scenarios do what they, and the manual, say that they do."""

import re

import pytest

from lockprobe import api
from lockprobe.model.errors import ExitCode
from lockprobe.scenario.find import builtins
from lockprobe.scenario.load import loads
from scripts.catalogue import COLUMNS, MARKER, NOT_RUN, PAGE, RACES, column_of, published, summaries
from tests.explore.racing import race_in, raced

BUILTINS = builtins()
RACED = [name for name, path in BUILTINS.items() if path.parent.name == RACES]
ERROR_CODE = re.compile(r"\b(?:\d\d[\dP]\d\d|\d{4})\b")

each_builtin = pytest.mark.parametrize("name", BUILTINS)


def differences(result):
    return [
        f"{each.where}: {each.cell.isolation} {dict(each.cell.params)}: "
        f"expected {each.expected}, observed {each.observed}"
        for each in result.differences
    ]


def without(name, *phrases):
    text = BUILTINS[name].read_text(encoding="utf-8")
    for phrase in phrases:
        assert phrase in text
        text = text.replace(phrase, "")
    return loads(text)


def test_no_name_hides_another():
    files = list((PAGE.parent.parent / "scenarios").rglob("*.y*ml"))
    assert len(files) == len(BUILTINS) >= 25


@each_builtin
def test_it_gives_symptom_cause_and_remedy(name):
    scenario = api.load(BUILTINS[name])
    headings = re.findall(r"^(Symptom|Cause|Remedy): \S", scenario.about, re.MULTILINE)
    assert headings == ["Symptom", "Cause", "Remedy"]
    assert scenario.title
    assert set(re.findall(r"`([a-z-]+)`", scenario.about)) <= set(BUILTINS)


@each_builtin
def test_a_variant_changes_the_result(name):
    assert any(len(set(published(name, column).values())) > 1 for column in COLUMNS)


@each_builtin
def test_the_error_codes_that_it_names_were_seen(name):
    results = " ".join(text for column in COLUMNS for text in published(name, column).values())
    named = set(ERROR_CODE.findall(api.load(BUILTINS[name]).about))
    assert named <= set(ERROR_CODE.findall(results))


def test_the_page_names_only_builtins():
    preface, _, tables = PAGE.read_text(encoding="utf-8").partition(MARKER)
    by_symptom = "\n".join(line for line in preface.splitlines() if line.startswith("|"))
    assert set(re.findall(r"`([a-z-]+)`", by_symptom)) <= set(BUILTINS)
    assert re.findall(r"^\| \[(.+?)\]\(\.\./(.+?)\)<br>(.+?) \|", tables, re.MULTILINE) == [
        (name, f"scenarios/{path.parent.name}/{path.name}", api.load(path).title)
        for name, path in BUILTINS.items()
    ]


@pytest.mark.parametrize("name", [name for name in BUILTINS if name not in RACED])
def test_a_run_agrees_with_the_file_and_the_page(lab, name):
    result = api.check(BUILTINS[name], db=lab.databases)
    [verdict] = result.scenarios
    assert differences(result) == []
    applies = lab.engine in verdict.result.scenario.engines
    assert result.passed is applies, [cell.reason for cell in verdict.result.cells]
    column = column_of(verdict.result.cells[0].server)
    assert summaries(verdict.result, column) == published(name, column)


@pytest.mark.parametrize("name", RACED)
def test_a_race_agrees_with_the_page(lab, name):
    scenario = api.load(BUILTINS[name])
    [(param, (broken, mended))] = scenario.params.items()
    told = list(published(name, column_of(lab.server)).values())
    assert told == (["deadlock", "not seen"] if lab.engine in scenario.engines else [NOT_RUN] * 2)
    if lab.engine in scenario.engines:
        assert api.check(scenario, db=lab.databases, isolation="read-committed").passed
        assert race_in(lab, scenario, params={param: broken})
        assert not raced(lab, scenario, params={param: mended}).exit_code


@pytest.mark.parametrize(
    "phrases", [["SKIP LOCKED"], ["SKIP LOCKED", "FOR UPDATE"]], ids=["waiting", "unlocked"]
)
@pytest.mark.parametrize(
    ("name", "exit_code"),
    [
        ("lease-one-session", ExitCode.OK),
        ("lease-two-sessions", ExitCode.GATE_FAILED),
        ("claim-skip-locked", ExitCode.GATE_FAILED),
    ],
)
def test_only_two_sessions_notice_a_weaker_claim(lab, name, exit_code, phrases):
    result = api.check(without(name, *phrases), db=lab.databases, isolation="read-committed")
    assert result.exit_code is exit_code, differences(result)
