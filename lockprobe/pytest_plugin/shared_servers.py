"""What the tests of one process share: the servers, and how cells are run on them."""

import signal
import threading
from functools import partial

import pytest

from lockprobe.api import Databases
from lockprobe.api.scenarios import choose_matrix
from lockprobe.cli.interrupts import TERMINATIONS
from lockprobe.cli.progress import Progress
from lockprobe.model.errors import ServerError
from lockprobe.model.script import Guards
from lockprobe.pytest_plugin import settings
from lockprobe.report.rerun import Rerun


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
        if _KEY not in config.stash:
            config.stash[_KEY] = SharedServers(config)
        return config.stash[_KEY]

    def close_with(self, session: pytest.Session) -> None:
        """pytest tears its session down after the last test, and after Ctrl-C."""
        if not self._in_use:
            self._in_use = True
            _interrupt_on_termination(session)
            session.addfinalizer(self._close)

    def _close(self) -> None:
        self._in_use = False
        try:
            self.databases.close()
        except ServerError as error:
            raise pytest.fail.Exception(f"lockprobe: {error}", pytrace=False) from None


_KEY = pytest.StashKey[SharedServers]()


def _interrupt_on_termination(session: pytest.Session) -> None:
    """Left alone, these signals end pytest at once, and the servers would outlive it."""
    if threading.current_thread() is not threading.main_thread():
        return
    for number in TERMINATIONS:
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
            session.addfinalizer(partial(signal.signal, number, signal.SIG_DFL))
