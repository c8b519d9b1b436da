"""Real servers for the tests. LOCKPROBE_TEST_DB lists them; one that is missing fails its tests."""

import os
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from lockprobe import api
from tests.support import Lab, Outside

TARGETS = os.environ.get("LOCKPROBE_TEST_DB", "postgres,mariadb").split(",")


def pytest_generate_tests(metafunc):
    if "target" in metafunc.fixturenames:
        only = metafunc.definition.get_closest_marker("on")
        targets = [each for each in TARGETS if not only or each.split(":")[0] in only.args]
        metafunc.parametrize("target", targets, indirect=True, scope="session")


def pytest_xdist_auto_num_workers():
    """Tests wait for their servers half of the time, but each worker starts servers of its own."""
    return min(2 * (os.cpu_count() or 1), 8)


def pytest_make_parametrize_id(val, argname):
    """Parallel workers must agree on each test's name, and compressed bytes hold the time."""
    return argname if isinstance(val, bytes) else None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """A test for engines that this run does not use belongs to another run, and is no skip."""
    elsewhere = [item for item in items if _uses_server(item) and not _has_target(item)]
    config.hook.pytest_deselected(items=elsewhere)
    items[:] = [item for item in items if item not in elsewhere]
    for item in filter(_uses_server, items):
        item.add_marker(pytest.mark.engine)


def pytest_report_teststatus(report):
    """Counts apart the random scenarios in which the server decided a race."""
    if report.when == "call" and report.passed and ("raced", True) in report.user_properties:
        return "raced", "r", "RACED"
    return None


def _uses_server(item):
    return "target" in getattr(item, "fixturenames", ())


def _has_target(item):
    return item.callspec.params["target"] in TARGETS


@pytest.fixture(scope="session")
def target(request):
    return request.param


@pytest.fixture(scope="session")
def _running():
    """Keeps each server for the whole run, whatever order the tests come in."""
    with ExitStack() as stack:
        yield stack, {}


@pytest.fixture
def lab(target, _running):
    """A server that lockprobe started, and treats as its own."""
    stack, started = _running
    if ("lab", target) not in started:
        started["lab", target] = Lab(stack.enter_context(api.Databases(target)))
    return started["lab", target]


@pytest.fixture
def outside(target, _running):
    """A server that lockprobe knows only by its URL."""
    stack, started = _running
    if ("outside", target) not in started:
        started["outside", target] = stack.enter_context(Outside.start(target))
    return started["outside", target]


@pytest.fixture
def own_tmpdir():
    """Short and open enough for a server's socket, which pytest's own folders are not."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        Path(folder).chmod(0o755)
        yield folder
