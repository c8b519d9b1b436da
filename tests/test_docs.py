"""The manual covers the command line, its links lead somewhere, and its examples run."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote, urlsplit
from xml.etree import ElementTree

import pytest
import typer
from ruamel.yaml import YAML

from lockprobe.cli.app import app
from tests.pages import DOCS, README, ROOT, examples, files, tokens, write_files
from tests.support import cli, environment

PAGES = sorted(DOCS.rglob("*.md"))
MANUAL = "\n".join(page.read_text(encoding="utf-8") for page in PAGES)
REFERENCE = (DOCS / "reference.md").read_text(encoding="utf-8")
SCRIPTS_FIRST = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
TOP = typer.main.get_command(app)


def links(page):
    inline = (child for token in tokens(page) for child in token.children or ())
    return [link for each in inline if (link := each.attrs.get("href") or each.attrs.get("src"))]


def anchors(page):
    found = tokens(page)
    titles = (found[at + 1].content for at, each in enumerate(found) if each.type == "heading_open")
    return [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def undocumented(options, text):
    return [each for each in options if not re.search(rf"(?<![\w-]){each}(?![\w-])", text)]


def long_options(command):
    shown = (param for param in command.params if not getattr(param, "hidden", False))
    return [name for param in shown for name in param.opts if name.startswith("--")]


@pytest.mark.parametrize("name", TOP.commands)
def test_each_command_and_its_options_are_documented(name):
    assert undocumented([f"lockprobe {name}", *long_options(TOP.commands[name])], MANUAL) == []


def test_the_program_s_own_options_are_documented():
    assert undocumented(long_options(TOP), MANUAL) == []


def test_the_plugin_s_options_are_documented(tmp_path):
    usage = subprocess.check_output([sys.executable, "-m", "pytest", "-h"], cwd=tmp_path, text=True)
    options = re.findall(r"^  (--lockprobe-[\w-]+|lockprobe_\w+)", usage, re.MULTILINE)
    assert {"--lockprobe-db", "lockprobe_paths"} <= set(options)
    assert undocumented(options, (DOCS / "pytest.md").read_text(encoding="utf-8")) == []


def test_the_readme_s_table_lists_every_page():
    listed = re.findall(r"^\|.*\]\((.*?)\)", README.read_text(encoding="utf-8"), re.MULTILINE)
    assert {str(page.relative_to(ROOT)) for page in PAGES} - set(listed) == set()


@pytest.mark.parametrize("page", [*sorted(ROOT.glob("*.md")), *PAGES], ids=lambda page: page.name)
def test_no_relative_link_is_dead(page):
    def is_dead(link):
        parts = urlsplit(link)
        file = page.parent / unquote(parts.path) if parts.path else page
        if parts.scheme or not file.exists():
            return not parts.scheme
        return bool(parts.fragment) and file.suffix == ".md" and parts.fragment not in anchors(file)

    assert list(filter(is_dead, links(page))) == []


def test_the_readme_s_scenario_runs(target, tmp_path):
    assert "transfer.yaml" in write_files(README, "yaml", tmp_path)
    result = cli("run", "transfer.yaml", cwd=tmp_path, LOCKPROBE_DB=target)
    assert result.returncode == 0, result.stderr
    assert "bob's UPDATE (step 3) waits for alice" in result.stdout


def test_the_readme_s_commands_have_only_real_options():
    lines = (line for text in examples(README, "sh") for line in text.splitlines())
    commands = [shlex.split(line, comments=True) for line in lines if line.startswith("lockprobe ")]
    assert commands
    for _, name, *words in commands:
        used = {word.partition("=")[0] for word in words if word.startswith("--")}
        assert used <= set(long_options(TOP.commands[name]))


def transcripts(page):
    """Each command that is followed directly by its output."""
    return [
        (shlex.split(command.content)[1:], output.content)
        for command, output in pairwise(tokens(page))
        if (command.info, output.info) == ("sh", "text")
    ]


def on_any_version(text):
    """Versions differ between machines, and with them the table's widths and the line breaks."""
    text = re.sub(r"(PostgreSQL |MariaDB |postgres:)[\d.]*\d", r"\1", text)
    return " ".join(re.sub("-{4,}", "----", text).split())


def field_names(value):
    """But for the keys of the mappings whose keys are data."""
    if isinstance(value, dict):
        yield from value
        value = [each for key, each in value.items() if key not in ("params", "settings")]
    for each in value if isinstance(value, list) else ():
        yield from field_names(each)


def check_transcripts(name, folder, target=""):
    for page in (README, DOCS / "guide.md", DOCS / name):
        write_files(page, "yaml", folder)
    write_files(DOCS / name, "sql", folder)
    assert transcripts(DOCS / name)
    for words, shown in transcripts(DOCS / name):
        words = [target if word == target.partition(":")[0] else word for word in words]
        result = cli(*words, "--output=out.json", cwd=folder, COLUMNS="100", LOCKPROBE_DB=target)
        assert on_any_version(shown) in on_any_version(result.stdout), result.stdout + result.stderr
        fields = set(field_names(json.loads((folder / "out.json").read_text()))) - {"format"}
        assert undocumented([f"`{field}`" for field in fields], REFERENCE) == []


@pytest.mark.on("postgres")
@pytest.mark.parametrize("name", ["run.md", "check.md", "explore.md", "migration.md"])
def test_a_page_shows_real_output_on_postgres(name, target, tmp_path):
    check_transcripts(name, tmp_path, target)


@pytest.mark.on("mariadb")
@pytest.mark.parametrize("name", ["moving.md", "remedies.md"])
def test_a_page_shows_real_output_on_mariadb(name, target, tmp_path):
    check_transcripts(name, tmp_path, target)


def test_the_page_on_logs_shows_real_output(tmp_path):
    shutil.copy(ROOT / "tests/logs/captured/mysql-gap.log", tmp_path / "error.log")
    check_transcripts("explain.md", tmp_path)


def test_installed_completion_offers_commands_and_options(tmp_path):
    script = """
        lockprobe --install-completion >&2
        source ~/.bashrc
        offer() {
            COMP_WORDS=(lockprobe "$@") COMP_CWORD=$#
            _lockprobe_completion lockprobe
            echo "${COMPREPLY[@]}"
        }
        offer ex
        offer explore --max-
    """
    env = environment(HOME=str(tmp_path), PATH=SCRIPTS_FIRST)
    result = subprocess.run(["bash", "-ec", script], env=env, capture_output=True, text=True)
    assert result.stdout == "explore explain\n--max-runs --max-time\n", result.stderr
    assert "lockprobe:" not in result.stderr


def recipe_commands(name):
    recipe = YAML(typ="safe").load(files(DOCS / "ci.md", "yaml")[name])
    if "jobs" in recipe:
        commands = [step.get("run", "") for step in recipe["jobs"]["check"]["steps"]]
    else:
        commands = recipe["locks"]["script"]
    return [command for command in commands if not command.startswith("pip ")]


@pytest.mark.parametrize("name", files(DOCS / "ci.md", "yaml"))
@pytest.mark.parametrize(
    ("expect", "code"), [("    expect: blocked forever\n", 0), ("", 1)], ids=["green", "red"]
)
def test_a_ci_recipe_passes_and_fails(name, expect, code, outside, tmp_path):
    transfer = files(README, "yaml")["transfer.yaml"].replace("  - alice: COMMIT\n", expect)
    (tmp_path / "locks").mkdir()
    (tmp_path / "locks/transfer.yaml").write_text(transfer)
    env = environment(LOCKPROBE_DB=outside.url(), PATH=SCRIPTS_FIRST)
    script = "\n".join(recipe_commands(name))
    result = subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=env, capture_output=True)
    assert result.returncode == code, result.stderr
    assert len(ElementTree.parse(tmp_path / "junit.xml").findall(".//failure")) == 2 * code


@pytest.mark.clients
@pytest.mark.on("postgres")
def test_the_page_on_programs_shows_real_output(target, tmp_path):
    check_transcripts("programs.md", tmp_path, target)
