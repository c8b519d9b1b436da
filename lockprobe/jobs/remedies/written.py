"""A statement together with the place where it was written, so that it can be changed there."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from lockprobe.model.scenario import Step, Text
from lockprobe.scenario.rewrite import Edit, Put, Redefine, Reword, escaped
from lockprobe.scenario.splices import SAVED_VALUE, Splice
from lockprobe.scenario.template import Filler
from lockprobe.sql.queries import Insert, Query, insert_of, query_of
from lockprobe.sql.statement import Statement
from lockprobe.sql.words import WordRun


class Origins:
    """One of the file's strings with its params put in, and where each character comes from."""

    def __init__(self, text: Text, filler: Filler) -> None:
        self.filler = filler
        self.characters = list(filler.characters(text))
        self.sql = "".join(
            each if isinstance(each, str) else SAVED_VALUE for _, _, each in self.characters
        )

    def locate(self, words: WordRun, anchor: int) -> tuple[Text, range] | None:
        """The words in the string that has the character at `anchor`, with any `${name}` whole.

        None if they reach out of that string, or end in the middle of a param's value.
        """
        text, offset, _ = self.characters[anchor]
        spans = list(self._spans(text))
        shift = next(at for at, span in enumerate(spans) if offset in span) - anchor
        first, last = words.start + shift, words.end + shift - 1
        if first < 0 or last >= len(spans):
            return None
        if spans[first] in spans[:first][-1:] or spans[last] in spans[last + 1 : last + 2]:
            return None
        return text, range(spans[first].start, spans[last].stop)

    def empty_slot(self, rest: str) -> tuple[str, str] | None:
        """The name and label of a param that comes next and is empty in this cell.

        Its other values are likely to say the same as words that are added at that place.
        """
        mark = re.match(r"\s*\$\{(.*?)\}", rest)
        values = self.filler.scenario.params.get(mark[1], {}) if mark else {}
        label = self.filler.labels[mark[1]] if mark and values else ""
        is_empty = label and not any(text.value for text in values[label].values())
        return (mark[1], label) if mark and is_empty else None

    def _spans(self, text: Text) -> Iterator[range]:
        """For each character of the filled text, what stands for it in the text as written."""
        for origin, piece in self.filler.pieces(text):
            if isinstance(piece, str) and text.value[origin.start : origin.stop] == piece:
                yield from (range(at, at + 1) for at in origin)
            else:
                last = "{" if text.value[origin.start] == "\\" else "}"
                mark = range(origin.start, text.value.index(last, origin.start) + 1)
                yield from [mark] * (len(piece) if isinstance(piece, str) else len(SAVED_VALUE))


@dataclass(frozen=True, eq=False)
class Written:
    """A statement of a step or of a routine. An edit is None if it has no one place in the file."""

    statement: Statement
    origins: Origins | str
    """The definition of its routine, if that is in a setup `file`."""
    step: Step | None = None
    routine: str | None = None

    @property
    def number(self) -> int:
        return self.step.number if self.step else 0

    @property
    def session(self) -> str:
        return self.step.session if self.step else ""

    @cached_property
    def query(self) -> Query | None:
        return query_of(self.statement)

    @cached_property
    def insert(self) -> Insert | None:
        return insert_of(self.statement)

    @property
    def table(self) -> str:
        """In lower case. Empty unless it works on one table."""
        part = self.insert or self.query
        return part.table.lower() if part else ""

    def text(self, words: WordRun) -> str:
        """As a scenario would have to write them: a saved value is `${name}` again."""
        if isinstance(self.origins, str):
            return escaped(self.origins[words.start : words.end])
        if found := self.origins.locate(words, self.statement.start):
            text, span = found
            return text.value[span.start : span.stop]
        return "".join(
            each if isinstance(each, str) else f"${{{each.name}}}"
            for _, _, each in self.origins.characters[words.start : words.end]
        )

    def reword(self, words: WordRun, new: str) -> Edit | None:
        """In the statement's own string or, for keywords that a param supplies, in that param."""
        if isinstance(self.origins, str):
            splice = Splice(words.start, words.end, new.replace("\\${", "${"))
            return Redefine(self.origins, splice, self.statement.engine.traits.family)
        are_keywords = all(word.isalpha() for word in words.keywords)
        anchor = words.start if are_keywords else self.statement.start
        found = self.origins.locate(words, anchor)
        return found and Reword(found[0], Splice(found[1].start, found[1].stop, new))

    def append(self, words: WordRun, new: str) -> Edit | None:
        """After them, in the statement's own string: their last word may be a param's value."""
        if isinstance(self.origins, str):
            return self.reword(words[-1:], f"{self.text(words[-1:])} {new}")
        found = self.origins.locate(
            WordRun([self.statement.words[0], words.words[-1]]), self.statement.start
        )
        if not found:
            return None
        text, (*_, last) = found
        if slot := self.origins.empty_slot(text.value[last + 1 :]):
            return Put(("params", *slot), json.dumps(new, ensure_ascii=False))
        return Reword(text, Splice(last, last + 1, f"{text.value[last]} {new}"))

    def remove(self, words: WordRun) -> Edit | None:
        """With the space before them, where that is in the same string."""
        edit = self.reword(words, "")
        if isinstance(edit, Reword) and (kept := edit.text.value[: edit.splice.start].rstrip()):
            return Reword(edit.text, Splice(len(kept) - 1, edit.splice.end, kept[-1]))
        return edit

    def prepend(self, new: str) -> Edit | None:
        first = self.statement[:1]
        return self.reword(first, f"{new} {first.spelling(0)}")
