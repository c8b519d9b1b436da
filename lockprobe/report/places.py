"""Names for cells, and for sets of them."""

from collections.abc import Sequence

from lockprobe.diagnosis.wording import listing
from lockprobe.model.relations import grouped
from lockprobe.model.results import Cell, ScenarioResult, Server, Status


class Places:
    def __init__(self, result: ScenarioResult) -> None:
        every = [cell.server for cell in result.cells]
        self.servers = [each for at, each in enumerate(every) if every.index(each) == at]
        self.swept = [name for name, values in result.scenario.params.items() if len(values) > 1]
        self._cells = result.cells

    def server(self, server: Server) -> str:
        """Two servers of one version are told apart by a number, as in the list of servers."""
        namesakes = [each for each in self.servers if str(each) == str(server)]
        return f"{server} #{namesakes.index(server) + 1}" if len(namesakes) > 1 else str(server)

    def params(self, cell: Cell) -> str:
        return ", ".join(f"{name}={cell.params[name]}" for name in self.swept)

    def cell(self, cell: Cell) -> str:
        return ", ".join(
            filter(None, (self.server(cell.server), cell.isolation.sql, self.params(cell)))
        )

    def aside(self, cells: Sequence[Cell]) -> str:
        """To follow a text. Nothing if these are all the cells that ran."""
        is_everywhere = len(cells) == sum(cell.status is Status.RAN for cell in self._cells)
        return "" if is_everywhere else f" ({self.cells(cells)})"

    def cells(self, cells: Sequence[Cell]) -> str:
        """As few words as name exactly these cells."""
        by_params = grouped((self.params(cell), cell) for cell in cells).items()
        alike = grouped((self._servers_and_levels(each), params) for params, each in by_params)
        everywhere = len({self.params(cell) for cell in self._cells})
        return "; ".join(
            text if len(params) == everywhere else f"{text}, {self._values(params)}"
            for text, params in alike.items()
        )

    def _values(self, params: list[str]) -> str:
        if len(self.swept) > 1:
            return " or ".join(params)
        return listing([params[0], *(each.partition("=")[2] for each in params[1:])], "or")

    def _servers_and_levels(self, cells: Sequence[Cell]) -> str:
        servers = grouped((self.server(cell.server), cell.isolation.sql) for cell in cells)
        alike = grouped((listing(levels), server) for server, levels in servers.items())
        return "; ".join(f"{listing(names)}, {levels}" for levels, names in alike.items())
