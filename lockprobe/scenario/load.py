"""Reads a scenario from a file, from text or from Python data, and checks it in full."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import date, time
from decimal import Decimal
from pathlib import Path
from uuid import UUID

from lockprobe.model.errors import InputError, file_errors
from lockprobe.model.scenario import Scenario
from lockprobe.scenario import limits, shape
from lockprobe.scenario.build import build
from lockprobe.scenario.document import compose
from lockprobe.scenario.functions import Functions
from lockprobe.scenario.mistakes import MistakeError
from lockprobe.scenario.verify import verify

_BOM, _LINE_END = "\ufeff", re.compile(r"\r\n?|\n")
# JSON leaves these as they are, but YAML would refuse them or take them for line breaks.
_SPECIAL_TO_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]")


def load(path: Path, shown_as: str | None = None) -> Scenario:
    """`shown_as` is what messages and locations call the file, if not its path."""
    file = shown_as or str(path)
    with file_errors(f"{file}: cannot be read"), path.open("rb") as stream:
        data = stream.read(limits.FILE_BYTES + 1)
    _check_size(len(data), file)
    try:
        text = data.decode("utf-8")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{file}:{line}: This is not UTF-8. Save the file as UTF-8.") from None
    return _read(text, path.stem, file, path)


def loads(text: str, name: str = "scenario") -> Scenario:
    _check_size(len(text), name)
    return _read(text, name, name, None)


def reload(scenario: Scenario, text: str) -> Scenario:
    """The scenario as it would be if its file held this text."""
    changed = _read(text, scenario.name, scenario.steps[0].where.file, scenario.path)
    return Functions(scenario.commands).put_back(changed)


def edited(scenario: Scenario, edit: Callable[[str], str]) -> Scenario:
    """`edit` deals with no line ends but `\\n`. The new source keeps the old one's, and its BOM."""
    old = scenario.source
    line_end = next(iter(_LINE_END.findall(old)), "\n")
    new = _BOM * old.startswith(_BOM) + edit(_plain(old)).replace("\n", line_end)
    _check_size(len(new.encode()), scenario.name)
    return reload(scenario, new)


def from_data(data: Mapping[str, object], name: str = "scenario") -> Scenario:
    """Takes dicts and lists in the shape of a file. Line numbers are those of its JSON form."""
    functions = Functions()
    try:
        # JSON is YAML with every string quoted, so no SQL can be misread.
        text = json.dumps(functions.take_out(data), indent=2, ensure_ascii=False, default=_as_json)
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{name}: This data cannot be a scenario: {error}.") from None
    text = _SPECIAL_TO_YAML.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
    return functions.put_back(loads(text, name))


def _as_json(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, range):
        return list(value[: limits.VALUES])
    if isinstance(value, Decimal | date | time | UUID | Path):
        return str(value)
    raise TypeError(f"it holds a value of type {type(value).__name__}")


def _read(source: str, name: str, file: str, path: Path | None) -> Scenario:
    text = _plain(source)
    try:
        scenario = build(shape.validate(compose(text, file)), name, path)
        verify(scenario)
    except MistakeError as mistake:
        raise mistake.with_excerpt(text.split("\n")) from None
    return replace(scenario, source=source)


def _plain(source: str) -> str:
    return _LINE_END.sub("\n", source.removeprefix(_BOM))


def _check_size(size: int, file: str) -> None:
    if size > limits.FILE_BYTES:
        raise InputError(
            f"{file}: A scenario may be {limits.FILE_BYTES:,} bytes at most. "
            "To make many rows, use 'fill'."
        )
