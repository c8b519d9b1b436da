"""The parts of a report, before they are laid out for a terminal or for Markdown.

Their strings are plain text. Whatever lays them out must escape them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal


class Tone(Enum):
    PLAIN = auto()
    GOOD = auto()
    WARNING = auto()
    BAD = auto()
    FAINT = auto()


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Paragraph:
    text: str
    tone: Tone = Tone.PLAIN


@dataclass(frozen=True)
class Verbatim:
    text: str
    language: Literal["text", "diff"] = "text"


@dataclass(frozen=True)
class Callout:
    place: str
    """Which cells, or which line."""
    headline: str
    facts: Sequence[tuple[str, str]] = ()
    tone: Tone = Tone.PLAIN


@dataclass(frozen=True)
class Entry:
    text: str
    tone: Tone = Tone.PLAIN


@dataclass(frozen=True)
class ColumnHead:
    group: str
    """A title that neighbouring columns share."""
    names: tuple[str, ...]
    """From the longest to the shortest."""


@dataclass(frozen=True)
class Row:
    labels: Sequence[str]
    entries: Sequence[Entry]


@dataclass(frozen=True)
class TableBlock:
    labels: Sequence[str]
    """The titles of the leading columns, which say what each row is about."""
    columns: Sequence[ColumnHead]
    rows: Sequence[Row]


Block = Heading | Paragraph | Verbatim | Callout | TableBlock
