"""What the tests of one process share: the servers, and how cells are run on them."""

import signal
import threading
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import pytest

from lockprobe.api import Databases
from lockprobe.api.scenarios import choose_matrix
from lockprobe.cli.interrupts import TERMINATIONS
from lockprobe.cli.progress import Progress
from lockprobe.matrix.server_set import ServerHandle
from lockprobe.model.errors import ServerError
from lockprobe.model.script import Guards
from lockprobe.pytest_plugin import settings
from lockprobe.report.rerun import Rerun

T = TypeVar("T")


class SharedServers:
    def __init__(self, config: pytest.Config) -> None:
        """Starts no server."""
        self.matrix = choose_matrix(
            settings.values(config, "isolation"), settings.number(config, "repeat", 1)
        )
        self.databases = Databases(
            *settings.values(config, "db"),
            source=settings.value(config, "source"),
            images=settings.values(config, "image"),
            guard=settings.number(config, "guard", Guards.lock),
            use_url_account=config.getoption("lockprobe_use_url_account"),
            progress=Progress().show,
        )
        self.rerun = Rerun(settings.rerun_options(config))
        self._in_use = False

    @staticmethod
    def of(config: pytest.Config) -> "SharedServers":
        if _BENCH not in config.stash:
            config.stash[_BENCH] = SharedServers(config)
        return config.stash[_BENCH]

    def close_with(self, session: pytest.Session) -> None:
        """pytest tears its session down after the last test, and after Ctrl-C."""
        if not self._in_use:
            self._in_use = True
            _interrupt_on_termination(session)
            session.addfinalizer(self._close)

    def on(self, handle: ServerHandle, job: Callable[[], T]) -> T:
        """Runs the job off the main thread, so that an interrupt cannot land inside a clean-up."""
        results = self.databases.servers.each(lambda each: [job()] if each is handle else [])
        return next(result for found in results for result in found)

    def _close(self) -> None:
        self._in_use = False
        try:
            self.databases.close()
        except ServerError as error:
            raise pytest.fail.Exception(f"lockprobe: {error}", pytrace=False) from None


_BENCH = pytest.StashKey[SharedServers]()


def _interrupt_on_termination(session: pytest.Session) -> None:
    """Left alone, these signals end pytest at once, and the servers would outlive it."""
    if threading.current_thread() is not threading.main_thread():
        return
    for number in TERMINATIONS:
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
            session.addfinalizer(partial(signal.signal, number, signal.SIG_DFL))
