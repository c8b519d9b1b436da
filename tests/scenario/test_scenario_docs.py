import json
import re
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from ruamel.yaml import YAML

from lockprobe.model.names import LockKind, Outcome
from lockprobe.scenario import limits, shape
from lockprobe.scenario.find import builtins
from lockprobe.scenario.load import loads
from lockprobe.scenario.schema import json_schema

DOCS = Path(__file__).parents[2] / "docs"
REFERENCE = (DOCS / "scenarios.md").read_text(encoding="utf-8")
EXAMPLES = {
    **dict(enumerate(re.findall(r"```yaml\n(.*?)```", REFERENCE, re.DOTALL))),
    **{name: path.read_text(encoding="utf-8") for name, path in builtins().items()},
}


def schema_errors(text):
    validator = Draft202012Validator(json.loads(json_schema()))
    data = json.loads(json.dumps(YAML(typ="safe", pure=True).load(text), default=str))
    return [error.message for error in validator.iter_errors(data)]


def test_the_published_schema_is_current():
    published = json.loads((DOCS / "scenario.schema.json").read_text(encoding="utf-8"))
    Draft202012Validator.check_schema(published)
    assert published == json.loads(json_schema()), (
        "Run: python -c 'from lockprobe.scenario.schema import json_schema; print(json_schema())' "
        "> docs/scenario.schema.json"
    )


@pytest.mark.parametrize("name", EXAMPLES)
def test_examples_load_and_fit_the_schema(name):
    assert loads(EXAMPLES[name]).steps
    assert schema_errors(EXAMPLES[name]) == []


def test_the_schema_takes_a_wait_and_rows():
    assert schema_errors("steps: [{a: x, rows: [[1, null]]}, wait: a]") == []


@pytest.mark.parametrize(
    "text",
    [
        "title: x",
        "steps: []",
        "steps: [SELECT 1]",
        "steps: [a: {oracle: x}]",
        "steps: [{a: x, rows: 1}]",
        "{steps: [a: x], titel: x}",
        "{steps: [a: x], engines: [oracle]}",
        "{steps: [a: x], setup: [fill: {table: t}]}",
    ],
)
def test_the_schema_refuses_wrong_shapes(text):
    assert schema_errors(text)


def test_the_reference_has_every_word_and_limit():
    models = shape.File, shape.StepEntry, shape.SessionEntry, shape.FillRows
    words = [*Outcome, *LockKind, *(key for model in models for key in model.model_fields)]
    figures = [value for name, value in vars(limits).items() if name.isupper()]
    assert [word for word in words if f"`{word}`" not in REFERENCE] == []
    assert [figure for figure in figures if f"| {figure:,} |" not in REFERENCE] == []
