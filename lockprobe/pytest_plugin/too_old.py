"""Under a pytest that is too old: refuses each use of lockprobe, and leaves the rest alone."""

from collections.abc import Generator
from pathlib import Path
from typing import Any, NoReturn

import pytest

from lockprobe.pytest_plugin import settings

_REFUSAL = (
    f"lockprobe's plugin needs pytest {'.'.join(map(str, settings.OLDEST_PYTEST))} or later, and"
    f" this is {pytest.__version__}. Upgrade pytest, or run `lockprobe check`."
)


class _Refusal(pytest.Collector):
    def collect(self) -> NoReturn:
        raise self.CollectError(_REFUSAL)


def pytest_addoption(parser: "pytest.Parser") -> None:
    parser.addini("lockprobe_paths", _REFUSAL, type="args")


def pytest_configure(config: "pytest.Config") -> None:
    if config.getini("lockprobe_paths"):
        raise pytest.UsageError(_REFUSAL)


@pytest.hookimpl(hookwrapper=True)
def pytest_collect_file(path: Any, parent: pytest.Collector) -> Generator[None, Any, None]:
    outcome = yield
    file = Path(path)
    if settings.is_yaml(file) and not outcome.excinfo:
        others = outcome.get_result()
        if settings.is_named_as_scenario(file) or (parent.session.isinitpath(path) and not others):
            refusal = _Refusal.from_parent(parent, name=file.name, nodeid=file.name)
            outcome.force_result([*others, refusal])


@pytest.fixture(scope="session")
def lockprobe_db() -> NoReturn:
    pytest.fail(_REFUSAL, pytrace=False)
