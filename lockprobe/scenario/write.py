"""Writes a scenario's setup and steps out as a new file."""

import io
import os
import re
from collections.abc import Callable
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString

from lockprobe.model.errors import InputError
from lockprobe.model.names import GROUPS, EngineName
from lockprobe.model.programs import as_name
from lockprobe.model.scenario import (
    ByEngine,
    Command,
    Invariant,
    Pause,
    Scenario,
    Selector,
    SetupFile,
    SetupFill,
    SetupSql,
    Step,
)
from lockprobe.scenario.paths import home
from lockprobe.scenario.selectors import canonical

_PLAIN = re.compile(r"(?!(?i:true|false|null)\Z)[A-Za-z][^#\n\t]*(?<![: ])")


def to_yaml(scenario: Scenario, folder: Path) -> str:
    """For a file in `folder`. It leaves out `about`, and what the steps expect."""
    if any(command.function for command in scenario.commands):
        raise InputError(f"{scenario.name} calls a Python function, which a file cannot hold.")
    way_home = os.path.relpath(home(scenario).resolve(), folder.resolve())

    def moved(path: str) -> str:
        return path and os.path.join(way_home, path)  # noqa: PTH118

    sections = {
        "title": scenario.title,
        "engines": [] if scenario.engines == tuple(EngineName) else list(scenario.engines),
        "params": {
            name: {label: _by_engine(value) for label, value in values.items()}
            for name, values in scenario.params.items()
        },
        "setup": [_setup(entry, moved) for entry in scenario.setup],
        "sessions": {
            as_name(name): (
                _command(scenario.programs[name], moved) if name in scenario.programs else {}
            )
            | {setting: text.value for setting, text in vars(pins).items() if text}
            for name, pins in scenario.sessions.items()
        },
        "steps": [
            _step(each, each.session in scenario.programs)
            for each in scenario.script
            if isinstance(each, Pause) or not each.is_implied
        ],
        "after": list(map(_invariant, scenario.after)),
    }
    yaml, stream = YAML(), io.StringIO()
    yaml.width = 1_000_000  # Folding a line of SQL would end a `--` comment somewhere else.
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.dump(_styled({key: section for key, section in sections.items() if section}), stream)
    return stream.getvalue()


def _setup(
    entry: SetupSql | SetupFile | SetupFill | Command, moved: Callable[[str], str]
) -> object:
    match entry:
        case SetupSql():
            return _by_engine(entry.sql)
        case SetupFile():
            return {"file": _by_engine(entry.path, moved)}
        case Command():
            return _command(entry, moved)
        case SetupFill():
            columns = {name: _by_engine(texts) for name, texts in entry.columns.items()}
            return {
                "fill": {"table": entry.table.value, "rows": entry.rows.value, "columns": columns}
            }


def _command(command: Command, moved: Callable[[str], str]) -> dict[str, object]:
    folder = os.path.normpath(moved(command.folder.value if command.folder else "."))
    keys = {
        "command": _by_engine(command.line),
        "env": {name: _by_engine(value) for name, value in command.env.items()},
        "folder": folder != "." and folder,
        "max_statements": command.max_statements and command.max_statements.value,
        "max_time": command.max_time and command.max_time.value,
    }
    return {key: value for key, value in keys.items() if value}


def _step(step: Step | Pause, is_program: bool) -> object:
    if isinstance(step, Pause):
        return {"wait": step.session}
    extras = {"name": step.name or (step.source and str(step.source)), "save": step.save}
    stretch = {"until": _by_engine(step.until)} if step.until else {"finish": True}
    return {
        as_name(step.session): stretch if is_program else _by_engine(step.sql),
        **{key: value for key, value in extras.items() if value},
    }


def _invariant(invariant: Invariant) -> object:
    rows = {
        canonical(rule.selector): [row[0] if len(row) == 1 else list(row) for row in rule.value]
        for rule in invariant.rows
    }
    return {
        **({"name": invariant.name} if invariant.name else {}),
        "sql": _by_engine(invariant.sql),
        "rows": rows.popitem()[1] if list(rows) == [canonical(Selector())] else rows,
    }


def _by_engine(texts: ByEngine, change: Callable[[str], str] = str) -> object:
    values = {str(engine): change(text.value) for engine, text in texts.items()}
    if len(values) == len(EngineName) and len(set(values.values())) == 1:
        return values.popitem()[1]
    for group, engines in GROUPS.items():
        if len(shared := {values.get(engine) for engine in engines}) == 1 and None not in shared:
            for engine in engines:
                values[group] = values.pop(engine)
    return values


def _styled(node: object) -> object:
    """Never single quotes, which a reader would take for SQL's."""
    if isinstance(node, dict):
        return {_styled(key): _styled(value) for key, value in node.items()}
    if isinstance(node, list):
        return list(map(_styled, node))
    if node is None or node is True:
        return node
    text = str(node)
    if "\n" in text.strip() and text == text.strip():
        return LiteralScalarString(text)
    return text if _PLAIN.fullmatch(text) and ": " not in text else DoubleQuotedScalarString(text)
