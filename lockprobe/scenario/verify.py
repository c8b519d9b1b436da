"""The checks that depend on params, and so run again when `--set` changes them."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import product
from pathlib import Path

from lockprobe.model.errors import InputError, suggest
from lockprobe.model.names import EngineName, Isolation
from lockprobe.model.programs import DB_NAMES
from lockprobe.model.scenario import (
    ByEngine,
    Location,
    Scenario,
    SetupFile,
    SetupFill,
    SetupSql,
    Text,
)
from lockprobe.scenario import fragments, limits, misreads, selectors, words
from lockprobe.scenario.files import read_sql_file
from lockprobe.scenario.mistakes import MistakeError
from lockprobe.scenario.nodes import Passage
from lockprobe.scenario.paths import program_folder, sql_path
from lockprobe.scenario.prepare import read, read_pin
from lockprobe.scenario.template import Filler, Reference, references

_Parser = Callable[[str], object]
_Reader = Callable[[Text, _Parser, Filler], object]


def verify(scenario: Scenario) -> None:
    _check_combinations(scenario)
    names = _Names(scenario)
    names.check()
    files: dict[EngineName, list[Path]] = {engine: [] for engine in EngineName}
    for entry in scenario.setup:
        if isinstance(entry, SetupFile):
            for engine, path in entry.path.items():
                for filler in names.fillers(path, only=engine):
                    if found := read(path, partial(sql_path, scenario), filler):
                        files[engine].append(found)
    for engine in scenario.engines:
        if not engine.traits.syntax.hash_comments:
            _check_remarks(scenario, engine, files[engine])
    for text, reader, parse in _values(scenario):
        if text:
            for filler in names.fillers(text):
                reader(text, parse, filler)
    for step in scenario.steps:
        selectors.refuse_ties(step.expect, scenario, meaning=frozenset)
        selectors.refuse_ties(step.rows, scenario, meaning=tuple)
    for invariant in scenario.after:
        selectors.refuse_ties(invariant.rows, scenario, meaning=tuple)


def _values(scenario: Scenario) -> Iterator[tuple[Text | None, _Reader, _Parser]]:
    """The texts that lockprobe itself parses, and how."""
    for fill in (entry for entry in scenario.setup if isinstance(entry, SetupFill)):
        yield fill.table, read, words.table
        yield fill.rows, read, words.row_count
    for command in scenario.commands:
        yield command.folder, read, partial(program_folder, scenario)
        yield command.max_statements, read_pin, words.statement_count
        yield command.max_time, read_pin, words.duration
    for pins in scenario.sessions.values():
        yield pins.isolation, read_pin, Isolation.parse
        yield pins.lock_timeout, read_pin, words.duration
        yield pins.statement_timeout, read_pin, words.duration


def _check_remarks(scenario: Scenario, engine: EngineName, files: Iterable[Path]) -> None:
    """For an engine to which `#` is an operator."""
    texts = [each[engine] for each in _sql(scenario) if engine in each]

    @cache
    def known_names() -> set[str]:
        sql = [text.value for text in texts]
        for path in files:
            # What is wrong with a file is told once the engine is asked for.
            with suppress(InputError):
                statements = (each.sql for each in read_sql_file(path, engine).statements)
                sql += (each for each in statements if each[:6].upper() != "INSERT")
        # `n` is a fill's row number.
        return {"n"}.union(*map(fragments.names_in, sql))

    written = (text.origin for text in texts if isinstance(text, Passage))
    misreads.check_remarks(written, known_names)


def _sql(scenario: Scenario) -> Iterator[ByEngine]:
    for values in scenario.params.values():
        yield from values.values()
    for entry in scenario.setup:
        if isinstance(entry, SetupSql):
            yield entry.sql
        elif isinstance(entry, SetupFill):
            yield from entry.columns.values()
    yield from (step.sql for step in scenario.steps)
    yield from (invariant.sql for invariant in scenario.after)


def _check_combinations(scenario: Scenario) -> None:
    count = 1
    for name, values in scenario.params.items():
        count *= len(values)
        if count > limits.COMBINATIONS:
            first, *_ = next(iter(values.values())).values()
            raise MistakeError(
                first.where,
                f"With '{name}' the params have {count:,} combinations, and each is a cell on "
                f"every server and level. The limit is {limits.COMBINATIONS:,}.",
            )


@dataclass
class _Needs:
    """What it takes to fill in a text, whichever values its params have."""

    size: int = 0
    params: set[str] = field(default_factory=set)
    saved: dict[str, Reference] = field(default_factory=dict)
    address: Reference | None = None


class _Names:
    """Follows each `${name}` to the param or the step that defines it."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.savers = {step.save: step for step in reversed(scenario.steps) if step.save}
        self.params: dict[str, _Needs] = {}
        self.size = 0
        for name, values in scenario.params.items():
            texts = (text for value in values.values() for text in value.values())
            self.params[name] = self._needs(texts)

    def check(self) -> None:
        early = [self._use(texts) for texts in _texts_before_steps(self.scenario)]
        for command in self.scenario.commands:
            for texts in (command.line, *command.env.values()):
                early.append(self._use(texts.values(), is_command=True))
        for reference in (each for needs in early for each in needs.saved.values()):
            raise reference.mistake("is saved by a step, so only later steps can use it.")
        for step in self.scenario.steps:
            for name, reference in self._use(step.sql.values()).saved.items():
                if (saver := self.savers[name]).number >= step.number:
                    raise reference.mistake(
                        f"is used by step {step.number}, before step {saver.number} "
                        f"(line {saver.where.line}) has saved it."
                    )
        for invariant in self.scenario.after:
            self._use(invariant.sql.values())

    def fillers(self, text: Text, only: EngineName | None = None) -> Iterator[Filler]:
        """One for each way of filling in the text."""
        params = self.scenario.params
        used = sorted(self._needs([text]).params)
        sweep = product(*(params[name] for name in used))
        engines = [engine for engine in self.scenario.engines if only in (None, engine)]
        for labels, engine in product(sweep, engines):
            chosen = dict(zip(used, labels, strict=True))
            # A value that leaves an engine out is a mistake only if that engine is asked for.
            if all(engine in params[name][label] for name, label in chosen.items()):
                yield Filler(self.scenario, engine, chosen)

    def _use(self, texts: Collection[Text], *, is_command: bool = False) -> _Needs:
        needs = self._needs(texts)
        if needs.address and not is_command:
            raise needs.address.mistake("can stand only in a 'command' or its 'env'.")
        self.size += needs.size
        _check_size(self.size, next(iter(texts)).where)
        return needs

    def _needs(self, alternatives: Iterable[Text]) -> _Needs:
        needs = _Needs()
        for text in dict.fromkeys(alternatives):
            size = len(text.value)
            for reference in references(text):
                if param := self.params.get(reference.name):
                    size += param.size
                    needs.params |= {reference.name, *param.params}
                    needs.saved |= param.saved
                    needs.address = needs.address or param.address
                elif reference.name in DB_NAMES:
                    needs.address = reference
                elif reference.name in self.savers:
                    needs.saved.setdefault(reference.name, reference)
                else:
                    raise self._undefined(reference)
            _check_size(size, text.where)
            needs.size = max(needs.size, size)
        return needs

    def _undefined(self, reference: Reference) -> MistakeError:
        if reference.name in self.scenario.params:
            return reference.mistake("must be declared above the param that uses it.")
        names = DB_NAMES if "." in reference.name else (*self.params, *self.savers)
        hint = suggest(reference.name, names) if names else "Declare it under 'params'."
        return reference.mistake(
            f"is not a param or a saved name. {hint} To keep '${{' as it is, write '\\${{'."
        )


def _texts_before_steps(scenario: Scenario) -> Iterator[Collection[Text]]:
    """Each text with its alternatives for other engines."""
    for entry in scenario.setup:
        match entry:
            case SetupSql():
                yield entry.sql.values()
            case SetupFile():
                yield entry.path.values()
            case SetupFill():
                yield from (texts.values() for texts in entry.columns.values())
    yield from ([text] for text, _, _ in _values(scenario) if text)
    yield from (step.until.values() for step in scenario.steps if step.until)


def _check_size(size: int, where: Location) -> None:
    if size > limits.CHARACTERS:
        problem = f"With its params put in, the scenario is over {limits.CHARACTERS:,} characters."
        raise MistakeError(where, problem)
