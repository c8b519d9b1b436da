"""Cuts SQL into words, by its engine's rules for quotes and comments."""

import re
from functools import cache
from typing import NamedTuple

from lockprobe.model.names import EngineName
from lockprobe.model.traits import Syntax

QUOTED = "?"

_COMMENT_MARK = re.compile(r"/\*|\*/")
# No server is as new as the version in mariadb-dump's sandbox line.
VERSIONED = re.compile(r"/\*M?!(?!999999)\d*")
_LETTERS = r"(?:[\w$]++|[^\s\x00-\x7f])"
_BARE = rf"\d++\.?\d*+(?:[eE][+-]\d)?{_LETTERS}*+|{_LETTERS}++|[<>=!]++|::|:=|->>?|\|\||@@|\S"


class Word(NamedTuple):
    text: str
    """Upper case. A string or a quoted name is `?`, so that it never passes for a keyword."""
    start: int
    spelling: str

    @property
    def end(self) -> int:
        return self.start + len(self.spelling)

    @property
    def unquoted(self) -> str:
        quote = self.spelling[0]
        return self.spelling[1:-1].replace(quote * 2, quote) if quote in "'\"`" else self.spelling

    def is_value(self, syntax: Syntax) -> bool:
        first = self.spelling[0]
        return first != syntax.name_quote if self.text == QUOTED else first.isdigit()


def scan(
    sql: str, engine: EngineName, offset: int = 0, most: int | None = None
) -> tuple[list[Word], bool]:
    """The words outside comments, up to any quote that is never closed, and whether none is."""
    return scan_by(sql, engine.traits.syntax, offset, most)


def scan_by(
    sql: str, syntax: Syntax, offset: int = 0, most: int | None = None
) -> tuple[list[Word], bool]:
    words: list[Word] = []
    pattern, at, in_versioned = _pattern(syntax), 0, False
    while len(words) != most and (found := pattern.search(sql, at)):
        start, at = found.span()
        if found.lastgroup == "unclosed":
            return words, False
        if found.lastgroup == "quoted":
            words.append(Word(QUOTED, offset + start, found[0]))
        elif in_versioned and sql.startswith("*/", start):
            at, in_versioned = start + 2, False
        elif found.lastgroup == "bare":
            words.append(Word(found[0].upper(), offset + start, found[0]))
        elif syntax.versioned_comments and (opening := VERSIONED.match(sql, start)):
            at, in_versioned = opening.end(), True
        elif found.lastgroup == "block" and not (at := _end_of_comment(sql, at, syntax)):
            return words, False
    return words, not in_versioned


def _end_of_comment(sql: str, at: int, syntax: Syntax) -> int:
    """0 if it has none."""
    if not syntax.nested_comments:
        end = sql.find("*/", at)
        return 0 if end < 0 else end + 2
    depth = 1
    for mark in _COMMENT_MARK.finditer(sql, at):
        depth += 1 if mark[0] == "/*" else -1
        if not depth:
            return mark.end()
    return 0


@cache
def _pattern(syntax: Syntax) -> re.Pattern[str]:
    def rest(quote: str, escapes: bool) -> str:
        other = rf"[^{quote}\\]++|\\." if escapes else f"[^{quote}]++"
        return f"(?:{other}|{quote}{quote})*+{quote}"

    # Each way to open a quote, with what must follow.
    quotes = {"[bBnNxX]?'": rest("'", syntax.backslash_escapes)}
    quotes['"'] = rest('"', syntax.backslash_escapes)
    quotes[syntax.name_quote] = rest(syntax.name_quote, False)
    if not syntax.backslash_escapes:
        quotes["[eE]'"] = rest("'", True)
    closed = [opening + closing for opening, closing in quotes.items()]
    openings = list(quotes)
    if syntax.dollar_quotes:
        tag = r"\$(?!\d)\w*\$"
        closed.append(rf"(?P<tag>{tag}).*?(?P=tag)")
        openings.append(tag)
    line = r"(?:#|--(?!\S))[^\n]*" if syntax.hash_comments else r"--[^\r\n]*"
    return re.compile(
        rf"{line}|(?P<block>/\*)|(?P<quoted>{'|'.join(closed)})"
        rf"|(?P<unclosed>{'|'.join(openings)})|(?P<bare>{_BARE})",
        re.DOTALL,
    )
