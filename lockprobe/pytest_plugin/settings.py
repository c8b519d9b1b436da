"""The options of `lockprobe check` that bear on a test, as pytest's options and ini settings."""

from __future__ import annotations

from pathlib import Path

import pytest

from lockprobe.model.errors import InputError

OLDEST_PYTEST = (7, 2)

_OPTIONS = {
    "db": ("DB", "postgres, mysql:8.4 or a URL. Repeatable. Default: as for `lockprobe check`."),
    "isolation": ("LEVEL", "Repeatable. Default: read-committed and repeatable-read."),
    "repeat": ("N", "Run each cell N times, and judge every ending."),
    "source": ("SOURCE", "Try only this one: installed, docker or download."),
    "image": ("ENGINE=IMAGE", "A Docker image in place of the official one. Repeatable."),
    "guard": ("SECONDS", "lockprobe's own limit on a lock wait."),
}
_LISTS = ("db", "isolation")
"""Those with an ini setting. The rest can go in `addopts`."""
_URL_ACCOUNT = "Run the SQL with all the rights of a URL's account, not under a throwaway one."


def declare(parser: pytest.Parser) -> None:
    group = parser.getgroup("lockprobe")
    for name, (metavar, text) in _OPTIONS.items():
        group.addoption(f"--lockprobe-{name}", action="append", metavar=metavar, help=text)
    for name in _LISTS:
        parser.addini(f"lockprobe_{name}", f"Default for --lockprobe-{name}.", type="args")
    group.addoption("--lockprobe-use-url-account", action="store_true", help=_URL_ACCOUNT)


def is_yaml(file: Path) -> bool:
    return file.suffix.lower() in (".yaml", ".yml")


def is_named_as_scenario(file: Path) -> bool:
    return file.stem.endswith(".lockprobe") and not file.name.startswith(".")


def values(config: pytest.Config, name: str) -> list[str]:
    """The command line replaces the ini setting, and does not add to it."""
    key = f"lockprobe_{name}"
    given = config.getoption(key) or (config.getini(key) if name in _LISTS else ())
    return [str(each) for each in given]


def value(config: pytest.Config, name: str) -> str | None:
    return next(reversed(values(config, name)), None)


def number(config: pytest.Config, name: str, default: int) -> int:
    text = value(config, name)
    if text is None:
        return default
    if not text.isdecimal() or int(text) < 1:
        raise InputError(f"--lockprobe-{name} must be a whole number, at least 1.")
    return int(text)


def rerun_options(config: pytest.Config) -> list[str]:
    """What `lockprobe check` needs, beside a cell's own options, to run it the same way."""
    words = ["--use-url-account"] if config.getoption("lockprobe_use_url_account") else []
    for name in ("source", "image", "guard", "repeat"):
        words += [word for each in values(config, name) for word in (f"--{name}", each)]
    return words
