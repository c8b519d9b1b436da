"""Finds the way through a run of words, by pattern or by place."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from lockprobe.sql.lexer import Word


class WordRun:
    def __init__(self, words: Sequence[Word]) -> None:
        self.words = words

    def __len__(self) -> int:
        return len(self.words)

    def __getitem__(self, part: slice) -> "WordRun":
        return WordRun(self.words[part])

    @property
    def start(self) -> int:
        return self.words[0].start

    @property
    def end(self) -> int:
        return self.words[-1].end

    @property
    def keywords(self) -> list[str]:
        return [word.text for word in self.words]

    @cached_property
    def text(self) -> str:
        """What patterns are matched against: the keywords, each followed by a space."""
        return " ".join([*self.keywords, ""])

    def starts(self, pattern: str) -> bool:
        return bool(re.match(pattern, self.text))

    def has(self, pattern: str) -> bool:
        return bool(self.find(pattern))

    def find(self, pattern: str) -> Sequence[Word]:
        """The first run of whole words that matches."""
        found = re.search(rf"(?<!\S)(?:{pattern})(?!\S)", self.text)
        first = self.text.count(" ", 0, found.start()) if found else 0
        return self.words[first : first + len(found[0].split())] if found else ()

    def keyword(self, at: int) -> str:
        return self.words[at].text if 0 <= at < len(self) else ""

    def spelling(self, at: int) -> str:
        return self.words[at].spelling

    def name(self, at: int) -> str:
        return self.words[at].unquoted if at < len(self) else ""

    def has_at(self, at: int, keywords: str) -> bool:
        return all(self.keyword(at + n) == word for n, word in enumerate(keywords.split()))

    def skip(self, at: int, *optional: str) -> int:
        """The place after whichever of these stand here, in this order."""
        for keywords in optional:
            at += len(keywords.split()) if self.has_at(at, keywords) else 0
        return at

    def unqualified(self, at: int) -> int:
        """The place of the last part of a name such as `public.jobs`."""
        while self.keyword(at + 1) == ".":
            at += 2
        return at

    def outermost(self) -> Iterator[int]:
        """The places that are in no parentheses, and those of the parentheses around the rest."""
        depth = 0
        for at, word in enumerate(self.words):
            depth -= word.text == ")"
            if depth == 0:
                yield at
            depth += word.text == "("

    def place_of(self, *keywords: str) -> int:
        """The first outermost place with one of these, or else the end."""
        return next((at for at in self.outermost() if self.keyword(at) in keywords), len(self))

    def parenthesized(self) -> "WordRun":
        return self[self.place_of("(") + 1 : self.place_of(")")]

    def separated(self, separator: str = ",") -> list["WordRun"]:
        marks = [at for at in self.outermost() if self.keyword(at) == separator]
        bounds = zip([-1, *marks], [*marks, len(self)], strict=True)
        return [self[before + 1 : after] for before, after in bounds if after > before + 1]
