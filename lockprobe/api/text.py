"""Results as text, for an assertion's message or a log."""

from collections.abc import Iterable

from lockprobe.model.changes import Comparison
from lockprobe.model.exploration import Exploration
from lockprobe.model.incidents import ExplainResult
from lockprobe.model.migration import MigrationResult
from lockprobe.model.reproduction import Reproduction
from lockprobe.model.results import RunResult
from lockprobe.model.scanning import ScanResult
from lockprobe.model.verdicts import CheckResult
from lockprobe.report.blocks import Block
from lockprobe.report.changes import changes_report
from lockprobe.report.check import check_report
from lockprobe.report.explain import explain_report
from lockprobe.report.exploration import exploration_report
from lockprobe.report.migration import migration_report
from lockprobe.report.reproduction import reproduction_report
from lockprobe.report.rerun import Rerun
from lockprobe.report.run import run_report
from lockprobe.report.scan import scan_report
from lockprobe.report.terminal import Terminal

Result = (
    RunResult
    | CheckResult
    | Comparison
    | Exploration
    | ExplainResult
    | MigrationResult
    | ScanResult
    | Reproduction
)


def describe(result: Result, *, width: int = 100) -> str:
    """What the command line would print."""
    return Terminal(width).render(_blocks(result))


def _blocks(result: Result) -> Iterable[Block]:
    match result:
        case RunResult():
            return run_report(result)
        case CheckResult():
            return check_report(result, Rerun())
        case Comparison():
            return changes_report(result)
        case Exploration():
            return exploration_report(result)
        case ExplainResult():
            return explain_report(result)
        case MigrationResult():
            return migration_report(result)
        case ScanResult():
            return scan_report(result)
        case Reproduction():
            return reproduction_report(result)
