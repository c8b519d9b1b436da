"""A scenario file as a collector, and each of its cells as a test."""

import os
import shutil
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import pytest

from lockprobe.cli.github import defused
from lockprobe.jobs.check.judge import judge
from lockprobe.matrix.cells import applies
from lockprobe.matrix.server_set import ServerHandle
from lockprobe.model.errors import ExitCode, InputError, ServerError
from lockprobe.model.results import Cell, ScenarioResult, Status
from lockprobe.model.scenario import Scenario
from lockprobe.pytest_plugin import ids
from lockprobe.pytest_plugin.shared_servers import SharedServers
from lockprobe.report.check import scenario_blocks
from lockprobe.report.terminal import Terminal
from lockprobe.report.text import printable
from lockprobe.scenario.load import load
from lockprobe.scenario.params import combinations

T = TypeVar("T")


class ScenarioFile(pytest.File):
    def collect(self) -> Iterator["CellTest"]:
        try:
            shared = SharedServers.of(self.config)
            shown_as = os.path.relpath(self.path, self.config.invocation_params.dir)
            scenario = load(self.path, shown_as)
            shared.matrix.check_sql([scenario], shared.databases.servers)
        except InputError as error:
            raise self.CollectError(defused(printable(str(error)))) from None
        handles = shared.databases.servers.handles
        servers = zip(
            handles, ids.distinct(ids.server_id(each.target) for each in handles), strict=True
        )
        cells = list(product(combinations(scenario), servers, filter(None, shared.matrix.levels)))
        names = ids.distinct(
            f"{server}-{level}{ids.params_id(scenario, labels)}"
            for labels, (_, server), level in cells
        )
        stem = ids.word(scenario.name.removesuffix(".lockprobe"))
        for name, (labels, (handle, _), level) in zip(names, cells, strict=True):
            run = partial(shared.matrix.cell, scenario=scenario, level=level, labels=labels)
            yield CellTest.from_parent(
                self, name=f"{stem}[{name}]", scenario=scenario, handle=handle, run=run
            )


class CellTest(pytest.Item):
    def __init__(
        self,
        *,
        scenario: Scenario,
        handle: ServerHandle,
        run: Callable[[ServerHandle], Cell],
        **node: Any,
    ) -> None:
        super().__init__(**node)
        self._shared = SharedServers.of(self.config)
        self._servers = self._shared.databases.servers
        self._scenario = scenario
        self._handle = handle
        self._run = run
        self.add_marker("lockprobe")

    def setup(self) -> None:
        """Whatever goes wrong here is an error to pytest, and not a failure."""
        self._shared.close_with(self.session)
        if self._applies_to(self._handle):
            return
        cell = self._on(self._handle, self._run)
        if cell.status is Status.NOT_APPLICABLE and self._applies_elsewhere():
            # The last argument shows the skip at the scenario's file, and not at this line.
            raise pytest.skip.Exception(cell.reason, _use_item_location=True)
        self._judge(cell)

    def runtest(self) -> None:
        self._judge(self._on(self._handle, self._run))

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name

    def _applies_to(self, handle: ServerHandle) -> bool:
        def is_for(handle: ServerHandle) -> bool:
            with suppress(ServerError):
                return applies(handle, self._scenario)
            return False

        return self._on(handle, is_for)

    def _applies_elsewhere(self) -> bool:
        handles = self._servers.handles
        certain = (set(handle.target.engines) <= set(self._scenario.engines) for handle in handles)
        return any(certain) or any(map(self._applies_to, handles))

    def _on(self, handle: ServerHandle, job: Callable[[ServerHandle], T]) -> T:
        """Runs the job off the main thread, so that an interrupt cannot land inside a clean-up."""
        try:
            return self._servers.each(job, [handle])[0]
        except Exception:
            # pytest's own tracebacks show each call's arguments, and so a driver's password.
            _fail(traceback.format_exc())

    def _judge(self, cell: Cell) -> None:
        verdict = judge(ScenarioResult(self._scenario, (cell,)))
        if verdict.exit_code is not ExitCode.OK:
            terminal = Terminal(shutil.get_terminal_size().columns)
            _fail(terminal.render(scenario_blocks(verdict, self._shared.rerun)))


def _fail(report: str) -> NoReturn:
    raise pytest.fail.Exception(defused(report.rstrip()), pytrace=False) from None
