"""`${name}` in a scenario's text: finding it, and putting params in its place."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from lockprobe.model.names import EngineName
from lockprobe.model.scenario import ByEngine, Location, Scenario, Text
from lockprobe.model.script import Saved
from lockprobe.scenario.mistakes import MistakeError
from lockprobe.scenario.nodes import locate
from lockprobe.scenario.words import NAME

_MARK = re.compile(rf"(?P<escaped>\\\$\{{)|\$\{{(?:(?P<name>db\.\w+|{NAME})\}})?")


@dataclass(frozen=True)
class Reference:
    name: str
    where: Location

    def mistake(self, problem: str) -> MistakeError:
        word = f"${{{self.name}}}"
        return MistakeError(self.where, f"{word} {problem}", word=word)


def references(text: Text) -> Iterator[Reference]:
    for mark in _MARK.finditer(text.value):
        where = locate(text, mark.start())
        if mark["name"]:
            yield Reference(mark["name"], where)
        elif not mark["escaped"]:
            problem = "'${' must go on with a name and '}'. To keep it as it is, write '\\${'."
            raise MistakeError(where, problem, word=text.value[mark.start() : mark.end() + 1])


def for_engine(texts: ByEngine, engine: EngineName, what: str) -> Text:
    if engine not in texts:
        raise MistakeError(
            min((text.where for text in texts.values()), key=lambda where: where.line),
            f"{what} has nothing for {engine}. Add '{engine}:' or 'default:' to it, or limit "
            f"the scenario with 'engines: [{', '.join(texts)}]'.",
        )
    return texts[engine]


@dataclass(frozen=True)
class Filler:
    """The value of each param in one cell."""

    scenario: Scenario
    engine: EngineName
    labels: Mapping[str, str]

    def parts(self, text: Text) -> tuple[str | Saved, ...]:
        """A name that is not a param is one that a step saves: loading has checked that."""
        parts: list[str | Saved] = []
        run: list[str] = []
        for _, piece in self.pieces(text):
            if isinstance(piece, str):
                run.append(piece)
            else:
                parts += ["".join(run), piece]
                run = []
        return tuple(part for part in (*parts, "".join(run)) if part)

    def fill(self, text: Text) -> str:
        return "".join(piece for _, piece in self.pieces(text) if isinstance(piece, str))

    def pieces(self, text: Text) -> Iterator[tuple[range, str | Saved]]:
        """Each piece of the result, after the offsets in `text` that it comes from."""
        done = 0
        for mark in _MARK.finditer(text.value):
            yield range(done, mark.start()), text.value[done : mark.start()]
            origin, name = range(mark.start(), mark.start() + 1), mark["name"]
            if not name:
                yield origin, "${"
            elif name in self.scenario.params:
                yield from ((origin, piece) for _, piece in self.pieces(self._value(name)))
            else:
                yield origin, Saved(name)
            done = mark.end()
        yield range(done, len(text.value)), text.value[done:]

    def characters(self, text: Text) -> Iterator[tuple[Text, int, str | Saved]]:
        """Each character of the result, after the text and the offset at which it was written."""
        done = 0
        for mark in _MARK.finditer(text.value):
            yield from ((text, at, text.value[at]) for at in range(done, mark.start()))
            name, done = mark["name"], mark.end()
            if not name:
                done -= len("${")
            elif name in self.scenario.params:
                yield from self.characters(self._value(name))
            else:
                yield text, mark.start(), Saved(name)
        yield from ((text, at, text.value[at]) for at in range(done, len(text.value)))

    def _value(self, name: str) -> Text:
        values = self.scenario.params[name][self.labels[name]]
        return for_engine(values, self.engine, f"The param '{name}'")
