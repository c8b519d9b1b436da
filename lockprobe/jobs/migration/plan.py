"""Reads the files in one engine's dialect, and lays them out as their tool sends them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from lockprobe.jobs.migration import tools
from lockprobe.jobs.migration.changes import (
    ChangeFile,
    MigrationStatement,
    code_file,
    read_changes,
)
from lockprobe.jobs.migration.files import MigrationFile
from lockprobe.jobs.migration.inputs import Inputs
from lockprobe.jobs.migration.workload import read_workload
from lockprobe.model.errors import InputError
from lockprobe.model.migration import Wrapping
from lockprobe.model.names import EngineName
from lockprobe.model.scenario import Location
from lockprobe.model.script import Omission, SetupStatement, SqlFile
from lockprobe.scenario.files import read_sql_file
from lockprobe.sql.statement import Statement

_AT_THE_START = ("afterConnect", "beforeMigrate")
_AT_THE_END = ("afterMigrateApplied", "afterMigrate")
_BETWEEN = ("afterVersioned", "beforeRepeatables")
EVENTS = (*_AT_THE_START, "beforeEachMigrate", "afterEachMigrate", *_BETWEEN, *_AT_THE_END)
"""The callbacks that Flyway runs in the course of a migration that succeeds."""


@dataclass(frozen=True)
class Unit:
    """Statements that the tool sends together, and commits at the end."""

    name: str
    changes: tuple[MigrationStatement, ...]
    wrapped: bool = False
    rejoins: bool = False
    """A statement that finds no transaction open begins one."""
    continues: bool = False
    """It has the connection of the unit before it."""
    settings: tuple[SetupStatement, ...] = ()
    """What a callback has set on the connection."""


class Plan:
    def __init__(self, inputs: Inputs, engine: EngineName) -> None:
        self._inputs = inputs
        self._engine = engine
        self.omissions: list[Omission] = []
        self._schemas = [read_sql_file(path, engine) for path in inputs.schemas]
        self._history = [*self._units(inputs.applied, None)]
        self.omissions.clear()
        self.units = [*self._units(inputs.pending, inputs.wrapping)]
        if inputs.wrapping is Wrapping.ALL:
            self.units = _joined(self.units)
        self.changes = [change for unit in self.units for change in unit.changes]
        if not inputs.applied and all(change.statement.is_framing for change in self.changes):
            raise InputError(f"{inputs.pending[0].path}: There is no statement to rehearse.")
        self.workload = read_workload(inputs.workloads, engine)

    def setup(self, lenient: str) -> list[SqlFile]:
        """Files that hold only rows come last, since the history makes their tables."""
        rows = [file for file in self._schemas if self._history and self._holds_only_rows(file)]
        first = [file for file in self._schemas if file not in rows]
        return [*first, *(self._as_setup(unit, lenient) for unit in self._history), *rows]

    @cached_property
    def given_rows(self) -> frozenset[str] | None:
        """The tables whose rows are the user's choice, and no migration's seeds. None for all."""
        if not self._history:
            return None
        heads = (self._head(each) for file in self._schemas for each in file.statements)
        return frozenset().union(*(each.names for each in heads if each.verb in ("INSERT", "COPY")))

    def _units(self, files: Sequence[MigrationFile], wrapping: Wrapping | None) -> Iterator[Unit]:
        if not files:
            return
        # Not beforeMigrate's, which newer versions of Flyway run on another connection.
        connecting = self._callbacks("afterConnect")
        settings = tuple(each.source for each in connecting if each.statement.verb == "SET")
        before, after = self._callbacks("beforeEachMigrate"), self._callbacks("afterEachMigrate")

        def alone(changes: Sequence[MigrationStatement]) -> Iterator[Unit]:
            if changes:
                wrapped = not tools.flyway_unwraps([each.statement for each in changes])
                yield Unit(changes[-1].source.where.file, (*changes,), wrapped, settings=settings)

        yield from alone(self._callbacks(*_AT_THE_START))
        for at, file in enumerate(files):
            if at and tools.is_repeatable(file.path) > tools.is_repeatable(files[at - 1].path):
                yield from alone(self._callbacks(*_BETWEEN))
            for unit in self._sections(file, wrapping):
                yield replace(unit, changes=(*before, *unit.changes, *after), settings=settings)
        yield from alone(self._callbacks(*_AT_THE_END))

    def _sections(self, file: MigrationFile, wrapping: Wrapping | None) -> Iterator[Unit]:
        tool, read = file.tool, self._read(file)
        statements = [change.statement for change in read.changes]
        opts_out = tools.opts_out(tool, file.path, statements)
        is_whole = tool.sends_whole and not tools.is_split(tool, statements)
        for at, section in enumerate(read.sections):
            wraps = tool.wraps if wrapping is None else wrapping is not Wrapping.NONE
            wrapped = wraps and not (opts_out or section.opts_out)
            is_implicit = is_whole and not self._engine.traits.ddl_commits and section.changes[1:]
            rejoins = bool(is_implicit) or (wrapped and not tool.autocommit)
            rejoins &= wrapping is not Wrapping.NONE
            yield Unit(str(file.path), section.changes, wrapped, rejoins, continues=at > 0)

    def _read(self, file: MigrationFile) -> ChangeFile:
        if tools.is_code(file.path, file.tool):
            return code_file(file.path, self._engine)
        read = read_changes(file.path, self._engine)
        self.omissions += read.omissions
        return read

    def _callbacks(self, *events: str) -> list[MigrationStatement]:
        return [
            change
            for event in events
            for path in self._inputs.callbacks
            if tools.callback_event(path) == event
            for change in self._read(MigrationFile(path)).changes
        ]

    def _as_setup(self, unit: Unit, lenient: str) -> SqlFile:
        sources = [
            each.source for each in unit.changes if not (each.is_code or each.reaches_beyond)
        ]
        # LOCK TABLE and ON COMMIT DROP need the transaction that the tool gave them.
        opening = (lenient, "BEGIN") if unit.wrapped or unit.rejoins else (lenient,)
        own = (SetupStatement(sql, Location(unit.name, 1)) for sql in opening)
        return SqlFile(unit.name, (*unit.settings, *own, *sources), ())

    def _holds_only_rows(self, file: SqlFile) -> bool:
        return not any(self._head(each).verb == "CREATE" for each in file.statements)

    def _head(self, source: SetupStatement) -> Statement:
        return Statement(source.sql, self._engine, most=8)


def _joined(units: Sequence[Unit]) -> list[Unit]:
    """One connection, and one transaction but for the units that opt out of it."""
    joined: list[Unit] = []
    for unit in units:
        if joined and unit.wrapped and joined[-1].wrapped:
            last = joined.pop()
            joined.append(replace(last, name=unit.name, changes=last.changes + unit.changes))
        else:
            joined.append(replace(unit, continues=bool(joined)))
    return joined
