"""Rewrites the results in docs/catalogue.md from a run of every built-in scenario.

Each argument is a database, as for `--db`. Together they must be one server for each column.
"""

import argparse
import sys
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path

from lockprobe import api
from lockprobe.jobs.check.judge import observed
from lockprobe.model.errors import ExitCode, LockprobeError
from lockprobe.model.exploration import CellExploration, ScenarioExploration
from lockprobe.model.names import EngineName, Isolation, Outcome
from lockprobe.model.results import Cell, ScenarioResult, Server, Status, StepResult
from lockprobe.model.scenario import Expectation, Scenario, Selector
from lockprobe.model.values import Row
from lockprobe.scenario.find import builtins
from lockprobe.scenario.selectors import covers

PAGE = Path(__file__).resolve().parent.parent / "docs" / "catalogue.md"
MARKER = "<!-- scripts/catalogue.py writes everything below. -->\n"
LEVELS = {Isolation.READ_COMMITTED: "RC", Isolation.REPEATABLE_READ: "RR"}
# From this version on, innodb_snapshot_isolation is on by default.
SNAPSHOT_ISOLATION = "11.6.2+"
LATER_MARIADB = f"MariaDB {SNAPSHOT_ISOLATION}"
COLUMNS = (*(engine.product for engine in EngineName), LATER_MARIADB)
SAME = "the same"
RACES = "races"
"""The topic whose scenarios show nothing in steps. Its table has what `explore` finds."""
NOT_RUN = "n/a"
Result = ScenarioResult | ScenarioExploration


def column_of(server: Server) -> str:
    is_later = server.engine is EngineName.MARIADB and covers(SNAPSHOT_ISOLATION, server.version)
    return LATER_MARIADB if is_later else server.engine.product


def summaries(result: Result, column: str) -> dict[str, str]:
    """One column of the table, by variant. No other server's results bear on it."""
    variants: dict[str, dict[str, str]] = {}
    for each in result.cells:
        cell = each.cell if isinstance(each, CellExploration) else each
        if column_of(cell.server) == column:
            levels = variants.setdefault(_variant(result.scenario, cell), {})
            if cell.status is Status.NOT_APPLICABLE:
                text = NOT_RUN
            elif isinstance(each, CellExploration):
                text = _race(each)
            else:
                text = _summary(result.scenario, cell)
            levels[LEVELS[cell.isolation]] = text
    return {variant: _merged(levels) for variant, levels in variants.items()}


def published(name: str, column: str) -> dict[str, str]:
    """What `summaries` gave when the page was written."""
    place = COLUMNS.index(column)
    variants: dict[str, str] = {}
    inside = False
    for line in PAGE.read_text(encoding="utf-8").partition(MARKER)[2].splitlines():
        if line.startswith("| "):
            link, variant, *texts = (text.strip() for text in line.strip("|").split("|"))
            inside = link.startswith(f"[{name}]") if link else inside
            if inside:
                variants[variant] = texts[place - 1] if texts[place] == SAME else texts[place]
    return variants


def _variant(scenario: Scenario, cell: Cell) -> str:
    swept = (name for name, values in scenario.params.items() if len(values) > 1)
    return " ".join(f"`{name}={cell.params[name]}`" for name in swept)


def _merged(levels: dict[str, str]) -> str:
    if len(distinct := set(levels.values())) == 1:
        return distinct.pop()
    return "<br>".join(f"{level}: {text}" for level, text in levels.items())


def _race(explored: CellExploration) -> str:
    return "deadlock" if any(each.race for each in explored.findings) else "not seen"


def _summary(scenario: Scenario, cell: Cell) -> str:
    # Sorted, so that a race gives the same text whichever session wins.
    events = sorted({_event(step) for step in cell.steps} - {Outcome.OK, Outcome.ABORTED})
    telling = {
        step.number
        for step in scenario.steps
        if any(rule.selector != Selector() for rule in step.rows)
    }
    values = [
        f"*{step.name}* = {_rows(step.rows)}"
        for step in cell.steps
        if step.number in telling and step.name and step.rows is not None
    ]
    return "; ".join([", ".join(events) or "ok", *values])


def _event(step: StepResult) -> str:
    if step.error and step.outcome is not Outcome.ABORTED:
        return f"{step.outcome} {step.error.code}"
    if step.outcome is Outcome.BLOCKED:
        # Its first wait only: which others follow may depend on a race.
        first = frozenset([step.waits[0].lock.kind])
        return str(Expectation(step.outcome, on=first, forever=observed(step).forever))
    return step.outcome


def _rows(rows: Sequence[Row]) -> str:
    values = [row[0] for row in rows]
    if len(values) > 2 and isinstance(first := values[0], int):
        run = range(first, first + len(values))
        if values == list(run):
            return f"{run[0]}-{run[-1]}"
    return ", ".join(map(str, values)) or "none"


def _lines(results: Sequence[Result], servers: Mapping[str, str]) -> Iterator[str]:
    cells = sum(len(result.cells) for result in results)
    yield ""
    yield f"{len(results)} scenarios and {cells} cells, run by `python scripts/catalogue.py` on:"
    yield ", ".join(sorted(servers, key=lambda name: COLUMNS.index(servers[name]))) + "."
    paths = builtins()
    for topic, group in groupby(results, lambda result: paths[result.scenario.name].parent.name):
        yield from ("", f"### {topic.capitalize()}", "")
        yield _row("Scenario", "Variant", *COLUMNS)
        yield "|---" * (2 + len(COLUMNS)) + "|"
        for result in group:
            name = result.scenario.name
            link = f"[{name}](../scenarios/{topic}/{name}.yaml)<br>{result.scenario.title}"
            columns = [summaries(result, column) for column in COLUMNS]
            for variant in columns[0]:
                *texts, later = (column[variant] for column in columns)
                yield _row(link, variant, *texts, SAME if later == texts[-1] else later)
                link = ""


def _row(*texts: str) -> str:
    return f"| {' | '.join(texts)} |"


def _progress(text: str) -> None:
    sys.stderr.write(f"{text}\n")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "db", nargs="*", default=["postgres", "mysql", "mariadb:10.11", "mariadb:11.8"]
    )
    scenarios = [api.load(path) for path in builtins().values()]
    results: list[Result] = []
    try:
        with api.Databases(*parser.parse_args().db) as databases:
            for scenario in scenarios:
                [verdict] = api.check(scenario, db=databases, isolation=list(LEVELS)).scenarios
                if verdict.exit_code is not ExitCode.OK:
                    _progress(f"`lockprobe check {scenario.name}` fails, so the page is unchanged.")
                    return verdict.exit_code
                servers = {
                    str(cell.server): column_of(cell.server) for cell in verdict.result.cells
                }
                if sorted(servers.values()) != sorted(COLUMNS):
                    parser.error(f"name one server for each of: {', '.join(COLUMNS)}")
                if builtins()[scenario.name].parent.name == RACES:
                    results += api.explore(scenario, db=databases, isolation=list(LEVELS)).scenarios
                else:
                    results.append(verdict.result)
                _progress(f"{scenario.name} ({len(results)} of {len(scenarios)})")
    except LockprobeError as error:
        _progress(str(error))
        return error.exit_code
    preface = PAGE.read_text(encoding="utf-8").partition(MARKER)[0]
    PAGE.write_text(preface + MARKER + "\n".join(_lines(results, servers)) + "\n", encoding="utf-8")
    return ExitCode.OK


if __name__ == "__main__":
    sys.exit(main())
