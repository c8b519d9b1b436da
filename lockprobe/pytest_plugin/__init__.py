"""Collects scenario files as tests, one for each cell.

pytest loads this in every project that has lockprobe installed, whatever its own version. So this
file, `settings` and `too_old` use nothing that pytest 6 lacks, and the library is imported only
once a scenario or the fixture is in use.
"""

import pytest

from lockprobe.pytest_plugin import settings

_is_supported = getattr(pytest, "version_tuple", (6,)) >= settings.OLDEST_PYTEST
pytest_plugins = [f"{__name__}.{'hooks' if _is_supported else 'too_old'}"]


def pytest_addoption(parser: "pytest.Parser") -> None:
    settings.declare(parser)


def pytest_configure(config: "pytest.Config") -> None:
    config.addinivalue_line("markers", "lockprobe: uses lockprobe's database servers")
