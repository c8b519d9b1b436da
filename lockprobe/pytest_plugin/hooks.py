"""What the plugin does under a pytest that it supports."""

from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from lockprobe.model.errors import InputError
from lockprobe.pytest_plugin import paths, settings

if TYPE_CHECKING:
    from pluggy import Result

    from lockprobe.api import Databases


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("lockprobe_paths", "Scenario files, and folders of them.", type="paths")


def pytest_configure(config: pytest.Config) -> None:
    paths.configure(config)


# The older style of wrapper, since the newer would stop an old pluggy from starting at all.
@pytest.hookimpl(hookwrapper=True)
def pytest_collect_file(
    file_path: Path, parent: pytest.Collector
) -> Generator[None, "Result[list[pytest.Collector]]", None]:
    outcome = yield
    if not settings.is_yaml(file_path) or outcome.excinfo:
        return
    others = outcome.get_result()
    named_for_us = parent.session.isinitpath(file_path) and not others
    if named_for_us or paths.is_scenario(parent.config, file_path):
        from lockprobe.pytest_plugin.nodes import ScenarioFile

        outcome.force_result([*others, ScenarioFile.from_parent(parent, path=file_path)])


def pytest_itemcollected(item: pytest.Item) -> None:
    if "lockprobe_db" in getattr(item, "fixturenames", ()):
        item.add_marker("lockprobe")


@pytest.fixture(scope="session")
def lockprobe_db(request: pytest.FixtureRequest) -> "Databases":
    """The servers that the scenario files use, for `lockprobe.check(..., db=lockprobe_db)`."""
    from lockprobe.pytest_plugin.shared_servers import SharedServers

    try:
        shared = SharedServers.of(request.config)
    except InputError as error:
        raise pytest.fail.Exception(f"lockprobe: {error}", pytrace=False) from None
    shared.close_with(request.session)
    return shared.databases
