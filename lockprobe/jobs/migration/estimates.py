"""A rough time for each hazard at production's size, from how long it takes at two sizes here."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from lockprobe.jobs.migration.rig import Rig
from lockprobe.jobs.migration.walk import Walk
from lockprobe.model.errors import ServerError
from lockprobe.model.migration import Concern, StatementResult

_SIZES = (2_000, 20_000)

Timing = tuple[int, float]
"""The rows of the tables that a statement reads through, and its seconds."""


def with_estimates(
    rig: Rig, results: Sequence[StatementResult], spared: Mapping[str, str]
) -> list[StatementResult]:
    hazards = {
        at: each
        for at, each in enumerate(results)
        if each.rows
        and any(one.concern in (Concern.SCAN, Concern.REWRITE) for one in each.open_problems)
    }
    estimated = list(results)
    if hazards:
        try:
            small, large = (_time(rig, hazards, spared, rows) for rows in _SIZES)
        except ServerError:
            rig.handle.check_alive()
            return estimated
        for at in small.keys() & large:
            seconds = extrapolate(small[at], large[at], hazards[at].rows or 0)
            estimated[at] = replace(hazards[at], estimate=seconds)
    return estimated


def extrapolate(small: Timing, large: Timing, rows: int) -> float | None:
    """Along the line through the two, to one figure. None if they show no growth."""
    if large[0] < 2 * small[0] or large[0] == 0 or large[1] <= small[1]:
        return None
    slope = (large[1] - small[1]) / (large[0] - small[0])
    return float(f"{max(large[1] + slope * (rows - large[0]), small[1]):.0e}")


def _time(
    rig: Rig, hazards: Mapping[int, StatementResult], spared: Mapping[str, str], rows: int
) -> dict[int, Timing]:
    tables: Collection[str] = {name for each in hazards.values() for name in each.scanned}
    units = [
        replace(unit, changes=tuple(replace(each, is_probed=False) for each in unit.changes))
        for unit in rig.plan.units
    ]
    progress = rig.progress(f"at {rows:,} rows: timing", len(rig.plan.changes))
    with rig.afresh(spared, tables, rows) as prober:
        walk = Walk(prober, rig.inputs, progress)
        walk.run(units)
    return {
        at: (sum(prober.contents.counts.get(name, 0) for name in each.scanned), walk.seconds[at])
        for at, each in hazards.items()
        if at in walk.seconds and not walk.results[at].error
    }
