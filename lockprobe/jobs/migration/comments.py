"""The comments of an SQL file, which say what to accept and what a statement is called."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from lockprobe.model.errors import InputError, suggest
from lockprobe.model.migration import Concern
from lockprobe.model.names import EngineName
from lockprobe.model.scenario import Location
from lockprobe.model.script import SetupStatement, SqlFile
from lockprobe.sql.lexer import comments

_ADDRESSED = re.compile(r"(?P<tool>lock[-_ ]?\w+)\s*(?::|(?=\saccept))\s*(?P<rest>.*)", re.I | re.S)
_ACCEPT = re.compile(
    r"accept\s+(?P<concerns>\w+(?:\s*,\s*\w+)*)\s*(?:[-:(\u2013\u2014]+(?P<reason>.*))?",
    re.I | re.S,
)


@dataclass(frozen=True)
class Comment:
    text: str
    where: Location
    trails: bool
    """There is SQL before it on its line."""

    def subject(self, statements: Sequence[SetupStatement]) -> SetupStatement | None:
        """The statement that it stands in, or after on the same line, or else before."""
        earlier = [each for each in statements if each.where.line <= self.where.line]
        if earlier and (self.trails or self.where.line <= last_line(earlier[-1])):
            return earlier[-1]
        return next(iter(statements[len(earlier) :]), None)


@dataclass(frozen=True)
class Acceptance:
    concerns: frozenset[Concern] = frozenset()
    reason: str | None = None

    def __or__(self, other: "Acceptance") -> "Acceptance":
        reason = "; ".join(filter(None, (self.reason, other.reason)))
        return Acceptance(self.concerns | other.concerns, reason or None)


def last_line(statement: SetupStatement) -> int:
    return statement.where.line + statement.sql.count("\n")


def read_comments(file: SqlFile, text: str, engine: EngineName) -> Iterator[Comment]:
    """Refuses a file that is not UTF-8. A string or a routine's body holds no comments."""
    lines = text.split("\n")
    for each in file.statements:
        if re.search("[\0\ud800-\udfff]", each.sql):
            raise InputError(
                f"{each.where}: This statement is not UTF-8 text. Save the file as that."
            )
        if each.data is not None:  # The rows of a COPY are not SQL.
            first, count = last_line(each), each.data.count("\n") + 1
            lines[first : first + count] = [""] * count
    text = "\n".join(lines)
    line, counted = 1, 0
    for found in comments(text, engine.traits.syntax):
        line, counted = line + text.count("\n", counted, found.start()), found.start()
        trails = bool(found.pos) and "\n" not in text[found.pos : found.start()]
        content = (found["line"] or found["block"] or "").strip().lstrip("-* ")
        yield Comment(content, Location(file.name, line), trails)


def read_acceptance(comment: Comment) -> Acceptance | None:
    """None if it is not meant for lockprobe. One that is, but is misspelt, is an error."""
    addressed = _ADDRESSED.match(comment.text)
    if not (addressed and get_close_matches(addressed["tool"].lower(), ["lockprobe"], cutoff=0.8)):
        return None
    accept = _ACCEPT.fullmatch(addressed["rest"])
    if not accept or addressed["tool"].lower() != "lockprobe":
        raise InputError(
            f"{comment.where}: This comment accepts nothing as it stands. Write it as in "
            f"'-- lockprobe: accept scan, queue (the reason)', with any of: {', '.join(Concern)}."
        )
    words = re.findall(r"\w+", accept["concerns"].lower())
    if wrong := next((word for word in words if word not in list(Concern)), None):
        raise InputError(
            f"{comment.where}: '{wrong}' cannot be accepted. {suggest(wrong, Concern)}"
        )
    reason = (accept["reason"] or "").strip().removesuffix(")")
    return Acceptance(frozenset(map(Concern, words)), reason or None)
