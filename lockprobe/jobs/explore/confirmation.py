"""Holds what a step's text suggests against the tables that the server locks for it."""

from collections.abc import Hashable
from functools import cache

from lockprobe.engines.protocol import TableUse
from lockprobe.jobs.explore.footprints import OPAQUE, Dependencies, Footprint, union
from lockprobe.model.script import BoundStep
from lockprobe.runner.causes.replays import extra_step
from lockprobe.runner.script_runner import ScriptRunner
from lockprobe.runner.stepping.recorder import Detail
from lockprobe.runner.stepping.trace import ObservedWait, Trace
from lockprobe.sql.statement import split

_DEFINES = r"(CREATE|ALTER|DROP|RENAME) (?!TEMP)"


class Footprints:
    """A statement is taken at its word when it is first sent, and confirmed after that play."""

    def __init__(self, runner: ScriptRunner, schema: Dependencies) -> None:
        self._runner = runner
        self._engine = runner.engine.server.engine
        self._read = cache(schema.footprint)
        self.shape = cache(self._shape)
        self._is_confirmed: dict[Hashable, bool] = {}
        self._is_schema_wrong = False
        self.catalog_changes = False
        """A step has defined something, so it matters when a program reads the catalogue."""

    def of(self, sql: str) -> Footprint:
        is_doubted = self._is_schema_wrong or not self._is_confirmed.get(self.shape(sql), True)
        return self._read(sql) | OPAQUE if is_doubted else self._read(sql)

    def learn_from(self, trace: Trace) -> bool:
        """Says whether the play went by a footprint that has turned out to be wrong."""
        before = [self.catalog_changes, *(self.of(each.sql) for each in trace)]
        sent = (statement for each in trace for statement in split(each.sql, self._engine))
        self.catalog_changes |= trace.has_programs and any(each.starts(_DEFINES) for each in sent)
        self._confirm(trace)
        self._is_schema_wrong |= not all(self._foresees(wait, trace) for wait in trace.waits())
        return before != [self.catalog_changes, *(self.of(each.sql) for each in trace)]

    def _shape(self, sql: str) -> Hashable:
        """The same whatever its values, which may be a time or a random id."""
        return tuple(statement.fingerprint for statement in split(sql, self._engine))

    def _confirm(self, trace: Trace) -> None:
        """EXPLAIN locks the tables that its statement would."""
        order: list[BoundStep] = []
        asked: dict[BoundStep, str] = {}
        for step, sql in ((each.step, each.sql) for each in trace):
            if self.shape(sql) in self._is_confirmed or self.of(sql).is_opaque:
                continue
            self._is_confirmed[self.shape(sql)] = True
            for statement in (each for each in split(sql, self._engine) if each.is_dml):
                explain = self._runner.engine.dialect.explain(statement.sql)
                order += (extra_step(step, f"BEGIN; {explain}"), extra_step(step, "ROLLBACK"))
                asked[order[-2]] = sql
        answers = self._runner.play(order, Detail.TABLES) if order else Trace()
        for question, sql in asked.items():
            answer = answers.get(question)
            if not answer or answer.error_kind or not _covers(self._read(sql), answer.tables):
                self._is_confirmed[self.shape(sql)] = False

    def _foresees(self, wait: ObservedWait, trace: Trace) -> bool:
        own = self.of(trace[wait.waiter].sql)
        earlier = [
            (each.step.session, self.of(each.sql)) for each in trace if each.mark <= wait.mark
        ]
        if own.controls:
            own = union(each for session, each in earlier if session == wait.waiter.session)
        theirs = union(each for session, each in earlier if session == wait.blocker)
        is_opaque = own.is_opaque or theirs.is_opaque or any(each.alters for _, each in earlier)
        return is_opaque or bool(own.reads & theirs.reads)


def _covers(footprint: Footprint, uses: list[TableUse] | None) -> bool:
    return uses is not None and all(
        use.table.lower() in footprint.reads and (footprint.locks or not use.writes) for use in uses
    )
