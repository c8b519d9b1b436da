"""Strings, lists and dicts that remember where in the file they stood."""

import re
from bisect import bisect_right
from dataclasses import dataclass, field
from itertools import accumulate
from typing import TypeAlias

from lockprobe.model.scenario import Location, Text
from lockprobe.scenario.mistakes import MistakeError


class Placed:
    where: Location
    column: int

    def mistake(self, problem: str, *, word: str = "", mend: str = "") -> MistakeError:
        return MistakeError(self.where, problem, word=word, column=self.column, mend=mend)


class Scalar(Placed, str):
    """Always the text as typed: `no`, `010` and `1.10` are not a boolean and two numbers."""

    style: str
    """The opening quote, `|` or `>`. Empty if there is none."""
    source: str
    """As it stands in the file, with any quotes and line breaks."""
    before: str
    """What precedes it on its first line."""
    after: str
    """What follows it on its last line, and the line after that."""
    in_flow: bool
    """It stands inside `[...]` or `{...}`."""

    @property
    def is_null(self) -> bool:
        return not self.style and self.lower() in ("", "null", "~")

    @property
    def is_block(self) -> bool:
        return self.style in ("|", ">")

    @property
    def text(self) -> "Passage":
        lines = self.source.split("\n")
        where = self.where
        if self.is_block:
            lines, where = lines[1:], Location(where.file, where.line + 1)
        # YAML folds lines and drops indentation, but keeps the words: count those.
        starts = [word.start() for word in re.finditer(r"\S+", self)] if len(lines) > 1 else []
        words_above = accumulate(len(line.split()) for line in lines[:-1])
        breaks = tuple(starts[count] for count in words_above if count < len(starts))
        return Passage(str(self), where, self, breaks)


class Items(Placed, list["Node"]):
    pass


class Pairs(Placed, dict[Scalar, "Node"]):
    pass


Node: TypeAlias = Scalar | Items | Pairs


@dataclass(frozen=True)
class Passage(Text):
    """Text that can name the line of any of its characters."""

    origin: Scalar = field(compare=False, repr=False)
    breaks: tuple[int, ...] = field(default=(), compare=False, repr=False)
    """The offsets at which the second and later lines of the file begin."""


def locate(text: Text, offset: int) -> Location:
    breaks = text.breaks if isinstance(text, Passage) else ()
    return Location(text.where.file, text.where.line + bisect_right(breaks, offset))
