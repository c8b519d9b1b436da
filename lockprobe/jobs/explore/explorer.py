"""All that `explore` does to one cell."""

from collections.abc import Mapping
from dataclasses import dataclass

from lockprobe.jobs.explore.budget import Budget
from lockprobe.jobs.explore.cell import search_cell
from lockprobe.matrix.cells import failed, not_applicable
from lockprobe.matrix.server_set import ServerHandle
from lockprobe.model.errors import LockprobeError
from lockprobe.model.exploration import CellExploration
from lockprobe.model.names import Isolation
from lockprobe.model.results import Cell, Status
from lockprobe.model.scenario import Scenario


@dataclass(frozen=True)
class Explorer:
    max_runs: int | None = None
    max_time: float | None = None
    race_time: float | None = None

    def explore(
        self, handle: ServerHandle, scenario: Scenario, level: Isolation, labels: Mapping[str, str]
    ) -> CellExploration:
        try:
            if absent := not_applicable(handle, scenario, level, labels):
                return CellExploration(absent)
            cell = Cell(handle.server, level, labels, Status.RAN)
            return search_cell(handle, scenario, cell, Budget(self.max_runs, self.max_time))
        except LockprobeError as error:
            return CellExploration(failed(handle, level, labels, error))
