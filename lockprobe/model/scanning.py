"""What a scan of a test suite found."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from lockprobe.model.errors import ExitCode
from lockprobe.model.remedies import Remedy
from lockprobe.model.results import Cell, Server
from lockprobe.model.scenario import Location, Scenario


class ScanKind(StrEnum):
    DEADLOCK = "deadlock"
    STALL = "stall"


class Grade(StrEnum):
    SAME_READS = "same_reads"
    """Up to the wait, each side was given the answers that it got in its test."""
    SAME_COUNTS = "same_counts"
    """As many rows, but some other value, on which the code might have gone another way."""


@dataclass(frozen=True)
class Party:
    test: str | None
    source: Location | None
    statement: str


@dataclass(frozen=True)
class ScanFinding:
    id: str
    kind: ScanKind
    tables: tuple[str, ...]
    parties: tuple[Party, ...]
    """Those of the sessions `t1` and `t2`, each with its statement that waits, or that holds."""
    scenario: Scenario
    cell: Cell
    """A run of that scenario, with the causes."""
    difference: str | None = None
    """What was not as in the test."""
    needs_tiny_table: bool | None = None
    """None if it was not tried on padded tables."""
    is_accepted: bool = False
    remedies: tuple[Remedy, ...] | None = None
    """The best first. None if none was looked for."""

    @property
    def evidence(self) -> Grade:
        return Grade.SAME_COUNTS if self.difference else Grade.SAME_READS

    @property
    def fails(self) -> bool:
        return self.kind is ScanKind.DEADLOCK and not (self.difference or self.is_accepted)


@dataclass(frozen=True)
class NotTried:
    parties: tuple[Party, ...]
    reason: str
    detail: str = ""


@dataclass(frozen=True)
class ScanCell:
    """One run of the command, on one server."""

    server: Server
    command_exit_code: int | None = None
    output: str = ""
    """The end of what the command printed."""
    problem: str | None = None
    """Why this is no answer, whatever was found."""
    transactions: int = 0
    left_out: Mapping[str, int] = field(default_factory=dict)
    """How many more there were, by the reason for leaving them out."""
    shapes: int = 0
    pairs: int = 0
    """Those that could conflict, with those that were not tried."""
    not_tried: tuple[NotTried, ...] = ()
    findings: tuple[ScanFinding, ...] = ()
    suite_seconds: float = 0
    scan_seconds: float = 0

    @property
    def exit_code(self) -> ExitCode:
        if self.problem:
            return ExitCode.NO_ANSWER
        return ExitCode.GATE_FAILED if any(each.fails for each in self.findings) else ExitCode.OK


@dataclass(frozen=True)
class ScanResult:
    command: str
    cells: tuple[ScanCell, ...]
    unseen: tuple[str, ...] = ()
    """The accepted ids that no finding has."""

    @property
    def exit_code(self) -> ExitCode:
        return max(cell.exit_code for cell in self.cells)
