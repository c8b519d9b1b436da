"""The options of `migration`, as a command or pyproject.toml gives them."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from lockprobe.model.errors import InputError


@dataclass(frozen=True)
class Options:
    migrations: Sequence[str | Path] = ()
    schema: Sequence[str | Path] = ()
    workload: Sequence[str | Path] = ()
    transaction: str | None = None
    rows: int | None = None
    after: str | None = None
    since: str | None = None
    lock_timeout: str | float | None = None
    sizes: str | Path | None = None

    def over(self, settings: Mapping[str, object], file: Path) -> "Options":
        """With the file's settings for what is not given. Its paths start from its own folder."""
        missing = {each.name for each in fields(self) if getattr(self, each.name) in (None, (), [])}
        if self.after is not None or self.since is not None:
            missing -= {"after", "since"}
        found = {key.replace("-", "_"): (key, value) for key, value in settings.items()}
        return replace(self, **{name: _read(*found[name], file) for name in missing & found.keys()})


def _read(key: str, value: object, file: Path) -> Any:
    def located(name: str) -> str:
        return name if "://" in name else os.path.relpath(file.parent / name)

    match key, value:
        case "migrations" | "schema" | "workload", str(name):
            return [located(name)]
        case "migrations" | "schema" | "workload", list(names):
            if all(isinstance(name, str) for name in names):
                return [located(name) for name in names]
        case "sizes", str(name):
            return located(name)
        case _, bool():
            pass
        case ("rows", int()) | ("lock-timeout", int() | float()):
            return value
        case _, str() if key != "rows":
            return value
    kind = "a whole number" if key == "rows" else "a string"
    raise InputError(f"{file}, [tool.lockprobe]: {key} must be {kind}, and not {value!r}.")
