"""Cuts SQL into words, by its engine's rules for quotes and comments."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import NamedTuple

from lockprobe.model.traits import Syntax

QUOTED = "?"
# In lower case, which no word is.
VERSION_MARK, UNCLOSED = "version mark", "unclosed"

_COMMENT_MARK = re.compile(r"/\*|\*/")
_COMMENT = re.compile(r"(?:--|#)(?P<line>[^\n]*)|/\*(?P<block>.*?)\*/", re.DOTALL)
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


def scan(sql: str, syntax: Syntax, most: int | None = None) -> tuple[list[Word], bool]:
    """The words, up to any quote or comment that is never closed, and whether none is."""
    words = [word for word in islice(tokens(sql, syntax), most) if word.text != VERSION_MARK]
    return (words[:-1], False) if words and words[-1].text == UNCLOSED else (words, True)


def tokens(sql: str, syntax: Syntax, at: int = 0) -> Iterator[Word]:
    """The words outside comments, with the marks around versioned ones. UNCLOSED is the last."""
    pattern, in_versioned = _pattern(syntax), False
    while found := pattern.search(sql, at):
        (start, at), kind = found.span(), found.lastgroup
        if kind == "quoted":
            yield Word(QUOTED, start, found[0])
        elif in_versioned and sql.startswith("*/", start):
            at, in_versioned = start + 2, False
            yield Word(VERSION_MARK, start, "*/")
        elif kind == "bare":
            yield Word(found[0].upper(), start, found[0])
        elif syntax.versioned_comments and (opening := VERSIONED.match(sql, start)):
            at, in_versioned = opening.end(), True
            yield Word(VERSION_MARK, start, opening[0])
        elif kind == "unclosed" or (
            kind == "block" and not (at := _end_of_comment(sql, at, syntax))
        ):
            yield Word(UNCLOSED, start, found[0])
            return


def comments(sql: str, syntax: Syntax) -> Iterator[re.Match[str]]:
    """Each is searched for from the end of the word before it, which is thus its `pos`."""
    at = 0
    for word in tokens(sql, syntax):
        yield from _COMMENT.finditer(sql, at, word.start)
        at = len(sql) if word.text == UNCLOSED else word.end
    yield from _COMMENT.finditer(sql, at)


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
