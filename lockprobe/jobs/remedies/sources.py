"""The statements of one cell, and where in the file each of their characters was written."""

from collections.abc import Iterator, Sequence

from lockprobe.model.results import Cell
from lockprobe.model.scenario import Scenario, Text
from lockprobe.scenario.rewrite import Reword
from lockprobe.scenario.splices import SAVED_VALUE, Splice
from lockprobe.scenario.template import Filler
from lockprobe.sql.statement import Statement, split
from lockprobe.sql.words import WordRun


class Sources:
    def __init__(self, scenario: Scenario, cell: Cell) -> None:
        self.scenario = scenario
        self.cell = cell
        self.engine = cell.server.engine
        self._origins: dict[int, list[tuple[Text, int]]] = {}
        self._statements: dict[int, Sequence[Statement]] = {}
        filler = Filler(scenario, self.engine, cell.params)
        for step in scenario.steps:
            traced = list(filler.characters(step.sql[self.engine]))
            sql = "".join(each if isinstance(each, str) else SAVED_VALUE for _, _, each in traced)
            self._origins[step.number] = [(text, offset) for text, offset, _ in traced]
            self._statements[step.number] = split(sql, self.engine)

    def of_step(self, number: int | None) -> Sequence[Statement]:
        return self._statements[number] if number else []

    def alike(self, statement: Statement) -> Iterator[tuple[int, Statement]]:
        """Wherever the application's one statement is sent, with the step's number."""
        fingerprint = statement.fingerprint
        for number, sent in self._statements.items():
            yield from ((number, each) for each in sent if each.fingerprint == fingerprint)

    def spelling(self, name: str) -> str:
        """A name that the server gave, with any quotes that the steps put around it."""
        spellings = (
            statement.spelling(at)
            for sent in self._statements.values()
            for statement in sent
            for at in range(len(statement))
            if statement.name(at) == name
        )
        return next(spellings, name)

    def reword(self, number: int, words: WordRun, new: str) -> Reword | None:
        """None if the words are pieced together from several of the file's strings."""
        origins = self._origins[number][words.start : words.end]
        text, start = origins[0]
        if origins != [(text, start + count) for count in range(len(origins))]:
            return None
        return Reword(text, Splice(start, start + len(origins), new))

    def is_for_this_engine_alone(self, text: Text) -> bool:
        scenario = self.scenario
        values = (value for param in scenario.params.values() for value in param.values())
        by_engine = [*(step.sql for step in scenario.steps), *values]
        others = set(scenario.engines) - {self.engine}
        return all(texts.get(engine) != text for texts in by_engine for engine in others)
