"""Asks the server which tables each step locks, rather than trust a reading of its text."""

from collections.abc import Mapping
from itertools import count

from lockprobe.engines.protocol import TableUse
from lockprobe.explore.footprints import Footprint
from lockprobe.model.script import Turn
from lockprobe.runner.play import Detail
from lockprobe.runner.player import Player
from lockprobe.scenario.sql import READS_AND_WRITES, split, verb


def confirmed(player: Player, footprints: Mapping[Turn, Footprint]) -> dict[Turn, Footprint]:
    """Those that cover all that the server locks. EXPLAIN locks what its statement would."""
    dialect, engine = player.engine.dialect, player.engine.server.engine
    numbers = count(1)
    order: list[Turn] = []
    asked: dict[int, Turn] = {}
    for turn in footprints:
        for piece in split(turn.with_stand_in("NULL"), engine):
            if verb(piece.sql, engine) in READS_AND_WRITES:
                question = f"BEGIN; {dialect.explain(piece.sql)}"
                order += (
                    Turn(next(numbers), turn.session, (sql,), turn.where)
                    for sql in (question, "ROLLBACK")
                )
                asked[order[-2].number] = turn
    trace = player.play(order, detail=Detail.TABLES)
    doubted = {
        turn
        for number, turn in asked.items()
        if not (attempt := trace.attempts.get(number))
        or attempt.error_kind
        or not _covers(footprints[turn], attempt.tables)
    }
    return {turn: each for turn, each in footprints.items() if turn not in doubted}


def _covers(footprint: Footprint, uses: list[TableUse] | None) -> bool:
    return uses is not None and all(
        use.table.upper() in footprint.writes | (set() if use.writes else footprint.reads)
        for use in uses
    )
