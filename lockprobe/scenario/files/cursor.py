"""Walks through an SQL file as its engine's client does: one statement or command at a time.

A file cannot be tokenized whole. COPY data and a client's commands are not SQL, and DELIMITER
changes what ends a statement. So each statement is read from where the last one ended.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from lockprobe.model.errors import InputError
from lockprobe.model.names import EngineName
from lockprobe.model.scenario import Location
from lockprobe.sql.lexer import UNCLOSED, VERSION_MARK, Word, scan, tokens
from lockprobe.sql.nesting import Nesting
from lockprobe.sql.words import WordRun

_END_OF_DATA = re.compile(r"^\\\.\r?$", re.M)


def plain_insert(*tokens: str) -> re.Pattern[str]:
    """Matches only where no comment, escape or dollar quote could hide a semicolon.

    That covers the rows of a dump, which are too many to cut into words.
    """
    comments = r"(?:\s|--(?: [^\r\n]*)?\r?\n)*+"
    body = "|".join([r"[\w\s,():+]++", "-(?!-)", *tokens])
    return re.compile(rf"{comments}(?P<sql>INSERT INTO (?:{body})*+);", re.S)


@dataclass(frozen=True)
class DumpClient:
    engine: EngineName
    plain_insert: re.Pattern[str]
    backslash_command: re.Pattern[str]
    word_commands: Collection[str] = ()
    ends_use: bool = False
    """It needs no semicolon after USE."""


class Chunk(WordRun):
    """A statement, or a line meant for the client. A command or a plain INSERT has no words."""

    def __init__(self, sql: str, where: Location, comments: str, words: Sequence[Word]) -> None:
        super().__init__(words)
        self.sql, self.where, self.comments = sql, where, comments
        self.is_command = False

    def span(self, first: int, last: int) -> range:
        return range(self.words[first].start, self.words[last].end)


class Cursor:
    def __init__(self, text: str, file: str, client: DumpClient) -> None:
        self.delimiter = ";"
        self._text = text
        self._file = file
        self._client = client
        self._syntax = client.engine.traits.syntax
        self._position = 0
        self._line = 1

    def __iter__(self) -> Iterator[Chunk]:
        while self._position < len(self._text):
            if (chunk := self._next()).sql:
                yield chunk

    def take_copy_data(self, copy: Chunk) -> str:
        start = self._end_of_line(self._position)
        if scan(self._text[self._position : start], self._syntax)[0]:
            raise InputError(f"{copy.where}: The rows of this COPY must start on the next line.")
        if not (end := _END_OF_DATA.search(self._text, start)):
            raise InputError(
                f"{copy.where}: No line '\\.' ends the rows of this COPY. Is the file cut short?"
            )
        self._move(end.end())
        return self._text[start : end.start()]

    def _next(self) -> Chunk:
        plain = self._client.plain_insert
        if self.delimiter == ";" and (insert := plain.match(self._text, self._position)):
            return self._take(*insert.span("sql"), resume=insert.end())
        words: list[Word] = []
        nesting = Nesting(self._client.engine)
        start = end_of_file = len(self._text)
        for token in tokens(self._text, self._syntax, self._position):
            start = min(start, token.start)
            if token.text == UNCLOSED:
                self._move(token.start)
                problem = "A quote or a comment from here on is malformed or never closed."
                raise InputError(f"{self._where}: {problem}")
            if token.text == VERSION_MARK:
                continue
            if (end := self._delimiter_in(token)) is not None and nesting.depth <= 0:
                if rest := self._text[token.start : end]:  # `END$$` is one word to the lexer.
                    words.append(Word(rest.upper(), token.start, rest))
                return self._take(start if words else end, end, end + len(self.delimiter), words)
            if self._is_command(token, is_first=not words):
                return self._take_command(token, is_first=not words)
            words.append(token)
            if self.delimiter == ";":
                nesting.add(token.text)
            is_use = len(words) == 2 and (words[0].text, words[0].start) == ("USE", start)
            if is_use and self._client.ends_use:
                return self._take(start, token.end, token.end, words)
        return self._take(start if words else end_of_file, end_of_file, end_of_file, words)

    def _delimiter_in(self, token: Word) -> int | None:
        reach = token.end + len(self.delimiter) - 1
        found = -1 if token.text == "?" else self._text.find(self.delimiter, token.start, reach)
        return None if found < 0 else found

    def _is_command(self, token: Word, *, is_first: bool) -> bool:
        if token.text == "\\":
            return bool(self._client.backslash_command.match(self._text, token.start))
        return is_first and token.text in self._client.word_commands

    def _take_command(self, token: Word, *, is_first: bool) -> Chunk:
        end = self._end_of_line(token.start)
        line = self._take(token.start, end, end)
        if not is_first:
            raise InputError(
                f"{line.where}: {line.sql.split()[0]} is a command for the client, in the middle "
                "of a statement. Write the statement as plain SQL, ending in a semicolon."
            )
        line.is_command = True
        return line

    def _take(self, start: int, end: int, resume: int, words: list[Word] | None = None) -> Chunk:
        comments = self._text[self._position : start]
        self._move(start)
        shifted = (word._replace(start=word.start - start) for word in words or ())
        chunk = Chunk(self._text[start:end].rstrip(), self._where, comments.strip(), tuple(shifted))
        self._move(resume)
        return chunk

    def _end_of_line(self, position: int) -> int:
        return self._text.find("\n", position) + 1 or len(self._text)

    def _move(self, position: int) -> None:
        self._line += self._text.count("\n", self._position, position)
        self._position = position

    @property
    def _where(self) -> Location:
        return Location(self._file, self._line)
