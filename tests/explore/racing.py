"""Runs `explore` with racing, in ways that do not depend on the machine's speed."""

import lockprobe
from lockprobe.scenario.load import loads


def raced(lab, scenario, level="read-committed", race_time=0.1, **options):
    scenario = loads(scenario) if isinstance(scenario, str) else scenario
    options = {"db": lab and lab.databases, "isolation": level, "max_time": 900} | options
    [cell] = lockprobe.explore(scenario, race_time=race_time, **options).scenarios[0].cells
    assert cell.cell.status == "ran", cell.cell.reason
    return cell


def race_in(lab, scenario, **options):
    """The first hit ends it, so the long limit costs nothing."""
    cell = raced(lab, scenario, race_time=600, **options)
    assert cell.exit_code == 1
    assert cell.findings[0].race
    return cell.findings[0]
