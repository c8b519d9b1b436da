"""Makes a scenario ready for one cell."""

import shlex
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import accumulate, count
from typing import TypeVar

from lockprobe.model.names import EngineName, Isolation
from lockprobe.model.scenario import (
    Command,
    Invariant,
    Pause,
    Scenario,
    SessionPins,
    SetupFile,
    SetupFill,
    SetupSql,
    Step,
    Text,
)
from lockprobe.model.script import (
    AFTER,
    BoundStep,
    Fill,
    Program,
    ProgramStep,
    Script,
    SessionSettings,
    SetupItem,
    SetupStatement,
)
from lockprobe.scenario import words
from lockprobe.scenario.files import read_sql_file
from lockprobe.scenario.nodes import locate
from lockprobe.scenario.paths import program_folder, sql_path
from lockprobe.scenario.template import Filler, for_engine
from lockprobe.sql import statement as sql

T = TypeVar("T")


def prepare(
    scenario: Scenario, engine: EngineName, isolation: Isolation, labels: Mapping[str, str]
) -> Script:
    """`labels` names one value of every param."""
    filler = Filler(scenario, engine, labels)
    setup: list[SetupItem] = []
    for entry in scenario.setup:
        match entry:
            case SetupSql() if engine in entry.sql:
                setup += _statements(entry.sql[engine], filler)
            case SetupFile() if engine in entry.path:
                if path := read(entry.path[engine], partial(sql_path, scenario), filler):
                    setup.append(read_sql_file(path, engine))
            case SetupFill():
                setup.append(_fill(entry, filler))
            case Command() if engine in entry.line:
                setup.append(_program(entry, filler))
    sessions = {
        name: _settings(scenario.sessions.get(name, SessionPins()), isolation, filler)
        for name in dict.fromkeys(step.session for step in scenario.steps)
    }
    ordinals = {name: count(1) for name in sessions}
    order: list[BoundStep | ProgramStep | Pause] = []
    for item in scenario.script:
        if isinstance(item, Pause):
            order.append(item)
        elif item.session in scenario.programs:
            order.append(_program_step(item, filler))
        else:
            order.append(_bound(item, next(ordinals[item.session]), scenario, filler))
    programs = {name: _program(each, filler) for name, each in scenario.programs.items()}
    after = (_query(each, number, filler) for number, each in enumerate(scenario.after, 1))
    return Script(tuple(setup), sessions, tuple(order), tuple(after), programs)


def read(text: Text, parse: Callable[[str], T], filler: Filler) -> T:
    """Parses text once its params are in."""
    value = filler.fill(text)
    with words.located(text.where, word=text.value):
        return parse(value)


def read_pin(text: Text | None, parse: Callable[[str], T], filler: Filler) -> T | None:
    if text is None or filler.fill(text).strip().lower() == "default":
        return None
    return read(text, parse, filler)


def _bound(step: Step, ordinal: int, scenario: Scenario, filler: Filler) -> BoundStep:
    text = for_engine(step.sql, filler.engine, f"Step {step.number}")
    rows_matter = bool(step.rows) or any(step.number in group.steps for group in scenario.together)
    parts = filler.parts(text)
    return BoundStep(
        step.session,
        ordinal,
        parts,
        step.where,
        step.number,
        step.name,
        step.save,
        rows_matter,
        step.source,
        step.is_housekeeping,
    )


def _program_step(step: Step, filler: Filler) -> ProgramStep:
    text = step.until and for_engine(step.until, filler.engine, f"Step {step.number}")
    until = filler.fill(text) if text else None
    return ProgramStep(step.session, step.number, step.where, step.name, until, step.is_implied)


def _program(command: Command, filler: Filler) -> Program:
    line = for_engine(command.line, filler.engine, "This command")
    folder = command.folder or Text("", command.where)
    return Program(
        # Split first, so that a param stays one argument.
        words=tuple(filler.parts(Text(word, line.where)) for word in shlex.split(line.value)),
        env=tuple(
            (name, filler.parts(texts[filler.engine]))
            for name, texts in command.env.items()
            if filler.engine in texts
        ),
        folder=read(folder, partial(program_folder, filler.scenario), filler).resolve(),
        where=command.where,
        function=command.function,
        max_statements=read_pin(command.max_statements, words.statement_count, filler),
        max_time=read_pin(command.max_time, words.duration, filler),
    )


def _query(invariant: Invariant, number: int, filler: Filler) -> BoundStep:
    parts = filler.parts(for_engine(invariant.sql, filler.engine, "This query"))
    where, name = invariant.where, invariant.name
    return BoundStep(AFTER, number, parts, where, number, name, rows_matter=True)


def _settings(pins: SessionPins, isolation: Isolation, filler: Filler) -> SessionSettings:
    return SessionSettings(
        read_pin(pins.isolation, Isolation.parse, filler) or isolation,
        read_pin(pins.lock_timeout, words.duration, filler),
        read_pin(pins.statement_timeout, words.duration, filler),
    )


def _fill(fill: SetupFill, filler: Filler) -> Fill:
    columns = {
        name: filler.fill(for_engine(texts, filler.engine, f"The column '{name}'"))
        for name, texts in fill.columns.items()
    }
    rows = read(fill.rows, words.row_count, filler)
    return Fill(read(fill.table, words.table, filler), rows, columns, fill.table.where)


def _statements(text: Text, filler: Filler) -> Iterator[SetupStatement]:
    filled = filler.fill(text).rstrip()
    if filled.count(";") == 1:
        # A lone, final semicolon is not worth reading a long statement for.
        filled = filled.removesuffix(";")
    # Params shift what follows them, so a statement is traced back to the text as it was written.
    pieces = [
        (origin, len(piece)) for origin, piece in filler.pieces(text) if isinstance(piece, str)
    ]
    starts = [0, *accumulate(length for _, length in pieces)]
    for start, piece in sql.pieces(filled, filler.engine):
        index = bisect_right(starts, start) - 1
        origin, _ = pieces[index]
        offset = min(origin.start + start - starts[index], origin.stop - 1)
        yield SetupStatement(piece, locate(text, offset))
