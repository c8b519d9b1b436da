"""Experiments on a finished play, for what the server would not say the first time.

They run on a fresh database, so nothing that they do can change the result being explained.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import count

from lockprobe.model.script import Cancel, Turn
from lockprobe.model.values import Row
from lockprobe.runner.play import Detail
from lockprobe.runner.player import Player
from lockprobe.runner.trace import Attempt, Order, Sighting, Trace
from lockprobe.scenario.sql import words

_NUMBERS = count(-1, -1)


class Replays:
    def __init__(self, player: Player, trace: Trace) -> None:
        self.engine = player.engine
        self.script = player.script
        self.trace = trace
        script = player.script.with_setup_sql(self.engine.dialect.obeying_guards)
        self._player = replace(player, script=script)

    def play(self, order: Order, detail: Detail = Detail.NONE) -> Trace:
        return self._player.play(order, self.trace.saved, detail=detail)

    def read_catalog(self, query: str) -> Sequence[Row]:
        return self._player.read_catalog(query)

    def extra(self, like: Turn, sql: str, session: str | None = None) -> Turn:
        """A step of lockprobe's own. Its negative number keeps it apart from the scenario's."""
        return Turn(next(_NUMBERS), session or like.session, (sql,), like.where)

    def isolating(self, sighting: Sighting, without: Collection[Turn] = ()) -> Trace:
        """Brings the wait about, then rolls back every other session that might be its cause."""
        # A rival that is blocked could not roll back.
        stuck = [
            attempt.turn
            for attempt in self.trace.attempts.values()
            if attempt.turn.session in sighting.rivals and attempt.was_flying_at(sighting.mark)
        ]
        left_out = {turn.number for turn in (*without, *stuck)}
        order = [item for item in sighting.lead_up if not _is_among(item, left_out)]
        order += [
            self.extra(sighting.waiter, "ROLLBACK", rival) for rival in sorted(sighting.rivals)
        ]
        return self.play(order)

    def probe(self, attempt: Attempt, *, alone: bool) -> Attempt:
        """Sends a step again in such a way that its wait lasts long enough to be seen.

        The scenario's timeouts are taken away, and so is a NOWAIT that failed. `alone` also cancels
        the other statements that were waiting, so that no deadlock forms.
        """
        turn, dialect = attempt.turn, self.engine.dialect
        order = self.trace.history[: attempt.mark - 1]
        # The last first, so that none is let through by the cancelling of one ahead of it.
        order += (
            Cancel(other.turn.session)
            for other in reversed(self.trace.attempts.values())
            if alone and other is not attempt and other.was_flying_at(attempt.mark)
        )
        sql = self._without_nowait(attempt.sql) if attempt.error_kind else attempt.sql
        order.append(self.extra(turn, dialect.set_guards(self.engine.guards)))
        order.append(replace(turn, parts=(dialect.without_limits(sql),)))
        never_sent = Attempt(turn, sql, mark=0)
        return self.play(order, Detail.KEYS).attempts.get(turn.number, never_sent)

    def _without_nowait(self, sql: str) -> str:
        for word in reversed(words(sql, self.engine.server.engine)):
            if word.text == "NOWAIT":
                sql = sql[: word.start] + sql[word.end :]
        return sql


def shows(trace: Trace, sighting: Sighting) -> Sighting | None:
    """The same wait in a replay, with nobody else who could be to blame."""
    return next((each for each in trace.sightings() if each.repeats(sighting) and each.alone), None)


def _is_among(item: object, numbers: set[int]) -> bool:
    return isinstance(item, Turn) and item.number in numbers
