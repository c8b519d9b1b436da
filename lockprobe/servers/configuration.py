"""What is set once: databases in LOCKPROBE_DB or pyproject.toml, and options in the latter."""

import os
import re
import tomllib
from pathlib import Path

from lockprobe.model.errors import InputError, suggest
from lockprobe.servers.target import Target, parse_target
from lockprobe.servers.urls import SCHEMES

SETTINGS = (
    *("db", "migrations", "schema", "workload", "transaction", "rows", "after", "since"),
    *("lock-timeout", "sizes"),
)
_TARGET = re.compile(rf"\s*([\w+]+://.*|({'|'.join(SCHEMES)})(:[0-9.]+)?(\+.*)?)\s*")


def configured_targets() -> list[Target] | None:
    """None if neither place names a database."""
    if listed := os.environ.get("LOCKPROBE_DB", "").strip():
        return _parsed(_split(listed), "LOCKPROBE_DB")
    table, file = project_settings()
    where = f"{file}, [tool.lockprobe]"
    match table.get("db"):
        case None:
            return None
        case str(text):
            return _parsed(_split(text), where)
        case list(texts) if all(isinstance(text, str) for text in texts):
            return _parsed(texts, where)
    raise InputError(f'{where}: db must be a string or a list, such as ["postgres", "mysql:8.4"].')


def project_settings() -> tuple[dict[str, object], Path]:
    """The `[tool.lockprobe]` of the nearest pyproject.toml, and that file."""
    here = Path.cwd()
    files = [folder / "pyproject.toml" for folder in (here, *here.parents)]
    if not (file := next((file for file in files if os.access(file, os.R_OK)), None)):
        return {}, files[0]
    try:
        tools = tomllib.loads(file.read_text(encoding="utf-8")).get("tool")
    except (OSError, ValueError) as error:
        raise InputError(f"{file} cannot be read: {error}") from None
    table = tools.get("lockprobe", {}) if isinstance(tools, dict) else {}
    where = f"{file}, [tool.lockprobe]"
    if not isinstance(table, dict):
        raise InputError(f"{where} must be a table.")
    for key in table:
        if key not in SETTINGS:
            raise InputError(f"{where}: '{key}' is not a setting. {suggest(key, SETTINGS)}")
    return table, file


def _split(text: str) -> list[str]:
    """On commas, except those inside a URL, between its hosts or in its password."""
    texts: list[str] = []
    for piece in filter(str.strip, text.split(",")):
        if texts and "://" in texts[-1] and not _TARGET.fullmatch(piece):
            texts[-1] += f",{piece}"
        else:
            texts.append(piece)
    return texts


def _parsed(texts: list[str], where: str) -> list[Target]:
    if not texts:
        raise InputError(f"{where} names no database.")
    try:
        return [parse_target(text) for text in texts]
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
