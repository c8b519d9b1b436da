"""Where the files and folders that a scenario names are."""

from pathlib import Path

from lockprobe.model.errors import InputError
from lockprobe.model.scenario import Scenario


def home(scenario: Scenario) -> Path:
    """What its paths are relative to."""
    return scenario.path.parent if scenario.path else Path()


def program_folder(scenario: Scenario, written: str) -> Path:
    if not (path := home(scenario) / written).is_dir():
        raise InputError(f"{path} is not a folder.")
    return path


def sql_path(scenario: Scenario, written: str) -> Path | None:
    """None for empty text, with which a param turns a file off."""
    if not written:
        return None
    path = home(scenario) / written
    try:
        with path.open("rb") as stream:
            is_empty = not stream.read(1)
    except OSError as error:
        base = "the scenario file" if scenario.path else "the current folder"
        hint = f" Paths are relative to {base}." if isinstance(error, FileNotFoundError) else ""
        raise InputError(f"{path} cannot be read: {error.strerror}.{hint}") from None
    if is_empty:
        raise InputError(f"{path} is empty. Did the dump that wrote it fail?")
    return path
