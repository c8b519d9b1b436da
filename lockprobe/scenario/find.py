"""Turns what the user named into scenarios: files, folders and built-ins."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from lockprobe.model.errors import InputError, file_errors, suggest
from lockprobe.model.scenario import Scenario
from lockprobe.scenario.load import load

BUILT_IN = "built-in/"
"""What stands before a built-in scenario's file name in messages."""

_PACKAGE = Path(__file__).resolve().parent.parent
_SUFFIXES = (".yaml", ".yml")


def builtins() -> dict[str, Path]:
    """By name, in order of topic. A wheel has them in the package, a checkout beside it."""
    folder = _PACKAGE / "scenarios"
    if not folder.is_dir():
        folder = _PACKAGE.parent / "scenarios"
    return {path.stem: path for path in _yaml_files(folder)}


def find(names: Iterable[str | Path]) -> list[Scenario]:
    """In the order given. A file that is named twice counts once."""
    found: dict[str, Scenario] = {}
    for name in map(str, names):
        with file_errors(f"{name}: cannot be read"):
            files = list(_files(name))
        for path, shown_as in files:
            if (identity := os.path.realpath(path)) not in found:
                found[identity] = load(path, shown_as)
    return list(found.values())


def _files(name: str) -> Iterator[tuple[Path, str]]:
    """Each file that the name stands for, and what messages call it."""
    path = Path(name)
    is_folder = bool(name) and path.is_dir()
    if name and not is_folder and path.exists():
        yield path, name
    elif is_folder and (files := _yaml_files(path)) and not _is_namesake(name, files):
        yield from ((file, str(file)) for file in files)
    elif builtin := builtins().get(name):
        yield builtin, BUILT_IN + builtin.name
    elif is_folder:
        raise InputError(f"{name}: This folder holds no scenario (no .yaml or .yml file).")
    else:
        raise InputError(f"'{name}' is not a file, a folder or a built-in scenario. {_hint(path)}")


def _is_namesake(name: str, files: list[Path]) -> bool:
    """An application's own `outbox/` may well hold YAML, but none with steps."""
    return name in builtins() and not any(b"steps" in file.read_bytes() for file in files)


def _yaml_files(folder: Path) -> list[Path]:
    """Hidden files and folders are left out: they are editors' copies, `.github` and the like."""
    files: list[Path] = []
    for parent, folders, names in os.walk(folder, onerror=_unless_missing):
        folders[:] = [name for name in folders if not name.startswith(".")]
        files += (Path(parent, name) for name in names if _is_yaml(name))
    return sorted(files)


def _unless_missing(error: OSError) -> None:
    # A folder that was skipped in silence would let `check` pass on half of its scenarios.
    if not isinstance(error, FileNotFoundError):
        raise error


def _is_yaml(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES) and not name.startswith(".")


def _hint(path: Path) -> str:
    beside = sorted(str(file) for file in path.parent.glob("*") if _is_yaml(file.name))
    is_bare_word = len(path.parts) <= 1
    return suggest(str(path), [*(builtins() if is_bare_word else ()), *beside])
