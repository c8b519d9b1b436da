"""The SQL of one cell: its steps, its routines and its tables."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import count

from lockprobe.diagnosis.wording import listing, step_list
from lockprobe.jobs.remedies.schema import Tables, read_schema
from lockprobe.jobs.remedies.written import Origins, Written
from lockprobe.matrix.server_set import ServerHandle
from lockprobe.model.results import Cell
from lockprobe.model.scenario import Scenario, SetupSql
from lockprobe.model.script import SqlFile
from lockprobe.model.tables import Table
from lockprobe.scenario.prepare import prepare
from lockprobe.scenario.rewrite import escaped
from lockprobe.scenario.template import Filler
from lockprobe.sql.routines import inner_statements
from lockprobe.sql.statement import Statement, split
from lockprobe.sql.words import WordRun

_CREATES = re.compile(r"\bCREATE\s", re.I)


class Sources:
    def __init__(self, handle: ServerHandle, scenario: Scenario, cell: Cell) -> None:
        self.scenario = scenario
        self.server = cell.server
        self.engine = cell.server.engine
        self.traits = self.engine.traits
        self.script = prepare(scenario, self.engine, cell.isolation, cell.params)
        self._handle = handle
        self._filler = Filler(scenario, self.engine, cell.params)
        self.sent = [
            Written(statement, origins, step)
            for step in scenario.steps
            for origins in [Origins(step.sql[self.engine], self._filler)]
            for statement in split(origins.sql, self.engine)
        ]

    @cached_property
    def schema(self) -> Tables:
        return read_schema(self._handle, self.script)

    @cached_property
    def definitions(self) -> list[Written]:
        """The setup's CREATE statements."""
        found: list[Written] = []
        for entry in self.scenario.setup:
            if isinstance(entry, SetupSql) and (text := entry.sql.get(self.engine)):
                origins = Origins(text, self._filler)
                found += (Written(each, origins) for each in self._creations(origins.sql))
        for file in self.script.setup:
            for item in file.statements if isinstance(file, SqlFile) else ():
                found += (Written(each, item.sql) for each in self._creations(item.sql))
        return found

    def _creations(self, sql: str) -> Iterator[Statement]:
        # Most of a dump is rows, which are not worth tokenizing.
        statements = split(sql, self.engine) if _CREATES.search(sql) else ()
        return (each for each in statements if each.verb == "CREATE")

    @cached_property
    def in_routines(self) -> list[Written]:
        return [
            Written(inner, outer.origins, routine=_routine_name(outer))
            for outer in (*self.definitions, *self.sent)
            for inner in inner_statements(outer.statement)
        ]

    def of_step(self, number: int | None) -> list[Written]:
        return [each for each in self.sent if each.number == number]

    def work_of(self, numbers: Iterable[int | None]) -> list[Written]:
        """The statements of these steps, but for BEGIN and its like."""
        wanted = set(numbers)
        return [
            each for each in self.sent if each.number in wanted and not each.statement.is_framing
        ]

    def alike(self, written: Written) -> list[Written]:
        """Wherever the application's one statement is sent."""
        fingerprint = written.statement.fingerprint
        return [each for each in self.sent if each.statement.fingerprint == fingerprint] or [
            written
        ]

    def transaction(self, written: Written) -> list[Written]:
        """From its BEGIN to its end. Empty for a statement that commits by itself."""
        current: list[Written] = []
        is_open = is_manual = False
        for each in (each for each in self.sent if each.session == written.session):
            statement = each.statement
            if statement.autocommit is not None:
                is_manual = not statement.autocommit
                continue
            is_open = is_open or is_manual or statement.begins
            current += [each] * is_open
            if statement.ends:
                if written in current:
                    break
                current, is_open = [], statement.chains
        return current if written in current else []

    def later(self, written: Written) -> list[Written]:
        """What its session sends after it."""
        rest = self.sent[self.sent.index(written) + 1 :]
        return [each for each in rest if each.session == written.session]

    def spelling(self, name: str) -> str:
        """A name that the server gave, with any quotes that the scenario puts around it."""
        syntax = self.traits.syntax
        words = (word for each in (*self.sent, *self.definitions) for word in each.statement.words)
        spellings = (
            word.spelling for word in words if word.unquoted == name and not word.is_value(syntax)
        )
        quote = syntax.name_quote
        quoted = quote + name.replace(quote, quote * 2) + quote
        return escaped(next(spellings, name if re.fullmatch("[a-z_][a-z0-9_]*", name) else quoted))

    def table_name(self, table: Table) -> str:
        return self.spelling(table.name) if table.name == table.bare_name else escaped(table.sql)

    def columns(self, names: Iterable[str]) -> str:
        return ", ".join(map(self.spelling, names))

    def unused(self, name: str) -> str:
        """A name that neither the file nor its schema has."""
        names = (f"{name}_{number}" if number > 1 else name for number in count(1))
        taken = {name for each in self.definitions for name in each.statement.names}
        return next(
            each for each in names if each not in self.scenario.source and each.lower() not in taken
        )

    @property
    def own_key(self) -> str | None:
        """The key that keeps SQL from the scenario's other families of engines, if it has any."""
        is_alone = set(self.scenario.engines) <= set(self.engine.kin)
        return None if is_alone else self.traits.family

    def is_shared(self, written: Written, words: WordRun) -> bool:
        """Whether engines of another family read the string in which these words start."""
        if not (written.step and isinstance(written.origins, Origins)):
            return False
        scenario, text = self.scenario, written.origins.characters[words.start][0]
        values = (value for param in scenario.params.values() for value in param.values())
        by_engine = [written.step.sql, *values]
        others = set(scenario.engines) - set(self.engine.kin)
        return any(texts.get(engine) == text for texts in by_engine for engine in others)


def places(statements: Sequence[Written]) -> str:
    """`steps 2 and 4`, or the routines that they are in."""
    numbers = sorted(each.number for each in statements if each.step)
    routines = [each.routine for each in statements if each.routine]
    return listing([*([step_list(numbers)] if numbers else []), *routines])


def _routine_name(routine: Written) -> str:
    statement = routine.statement
    if routine.step:
        return step_list([routine.number])
    at = statement.place_of("FUNCTION", "PROCEDURE", "TRIGGER")
    name = statement.name(statement.unqualified(statement.skip(at + 1, "IF NOT EXISTS")))
    return f"the {statement.keyword(at).lower()} {name}"
