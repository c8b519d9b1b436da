"""Which column each value in a statement, and each column of its answer, belongs to."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lockprobe.jobs.scan.schema import Domain, Schema
from lockprobe.jobs.scan.values import plain
from lockprobe.sql.queries import insert_of, outputs
from lockprobe.sql.statement import Statement
from lockprobe.sql.words import WordRun

_BEFORE_A_TABLE = {"FROM", "JOIN", "UPDATE", "INTO", "USING", "TABLE", "TABLES", "ONLY", "IGNORE"}
_COMPARISONS = {"=", "IN", "<>", "!=", "<", "<=", ">", ">="}
_AROUND_A_VALUE = {"(", "[", "ANY", "ARRAY", "CAST"}
_ELEMENT = re.compile(r'[^{},"\']+')


@dataclass(frozen=True)
class Mention:
    start: int
    end: int
    """Without any quotes."""
    value: str
    table: str
    column: str
    domain: Domain | None
    selects: bool
    """A row must have it, or another of its list, to match."""


class Mentions:
    def __init__(self, statement: Statement, schema: Schema) -> None:
        self._statement, self._schema = statement, schema
        self._aliases = dict(self._named_tables())
        self.tables = list(dict.fromkeys(self._aliases.values()))
        """The one that it writes to comes first."""
        self.values = sorted([*self._inserted(), *self._compared()], key=lambda each: each.start)

    def of_answer(self, names: Sequence[str]) -> list[Domain | None]:
        listed = outputs(self._statement) if self._statement.verb == "SELECT" else []
        if len(listed) == len(names):
            found = [self._output(each) for each in listed]
        else:
            found = [self._resolve("", name.lower()) for name in names]
        return [each and self._schema.domains[each[0]].get(each[1]) for each in found]

    def _output(self, words: WordRun) -> tuple[str, str] | None:
        at = words.unqualified(words.skip(0, "DISTINCT"))
        return self._column(words, at) if words.keyword(at + 1) in ("", "AS") else None

    def _named_tables(self) -> Iterator[tuple[str, str]]:
        words = self._statement
        for start, word in enumerate(words.words):
            if word.text in _BEFORE_A_TABLE or word.text == ",":
                at = words.unqualified(start + 1)
                is_column = word.text == "," and at > start + 1
                if (name := words.name(at).lower()) in self._schema.tables and not is_column:
                    yield name, name
                    yield words.name(words.skip(at + 1, "AS")).lower(), name

    def _column(self, words: WordRun, at: int) -> tuple[str, str] | None:
        """`at` is the last word of its name."""
        if not 0 <= at < len(words) or words.spelling(at).endswith("'"):
            return None
        qualifier = words.name(at - 2).lower() if words.keyword(at - 1) == "." else ""
        return self._resolve(qualifier, words.name(at).lower())

    def _resolve(self, qualifier: str, column: str) -> tuple[str, str] | None:
        tables = [self._aliases[qualifier]] if qualifier in self._aliases else self.tables
        return next(((t, column) for t in tables if column in self._schema.columns[t]), None)

    def _inserted(self) -> Iterator[Mention]:
        insert = insert_of(self._statement)
        if insert and (table := insert.table.lower()) in self._schema.tables:
            names = insert.columns or list(self._schema.columns[table])
            for row in insert.rows:
                for name, words in zip(names, row[1:-1].separated(), strict=False):
                    yield from self._operand(words, 0, (table, name), selects=False)

    def _compared(self) -> Iterator[Mention]:
        words = self._statement
        keywords = words.keywords
        where = keywords.index("WHERE") if "WHERE" in keywords else len(keywords)
        is_conjunction = not {"OR", "NOT"} & set(keywords[where:])
        for at, keyword in enumerate(keywords):
            if keyword in _COMPARISONS:
                selects = at > where and is_conjunction and keyword in ("=", "IN")
                if column := self._column(words, at - 1 - (keywords[at - 1] == "NOT")):
                    yield from self._operand(words, at + 1, column, selects=selects)
                elif column := self._column(words, words.unqualified(at + 1)):
                    start = at - 3 if words.keyword(at - 2) == "::" else at - 1
                    yield from self._operand(words[:at], start, column, selects=selects)

    def _operand(
        self, words: WordRun, start: int, column: tuple[str, str], *, selects: bool
    ) -> Iterator[Mention]:
        """A value or a list of them, with any casts."""
        syntax, domain = self._statement.engine.traits.syntax, self._schema.domains[column[0]]
        depth, is_array, previous = 0, False, ""
        for word in words.words[start:]:
            depth += (word.text in ("(", "[")) - (word.text in (")", "]"))
            is_array |= word.text == "ANY"
            if word.is_value(syntax):
                quoted = word.spelling[0] in "'\""
                inner = word.spelling[quoted : len(word.spelling) - quoted]
                spans = [(0, len(inner))]
                if is_array and inner.startswith("{"):
                    spans = [each.span() for each in _ELEMENT.finditer(inner)]
                for begin, end in spans:
                    at, text = word.start + quoted, plain(inner[begin:end].replace("''", "'"))
                    key = domain.get(column[1])
                    yield Mention(at + begin, at + end, text or "", *column, key, selects)
            elif not (depth and word.text in (",", ")", "]", "::", "AS")) and not (
                word.text in _AROUND_A_VALUE or previous in ("::", "AS")
            ):
                return
            if depth <= 0 and word.text not in _AROUND_A_VALUE:
                return
            previous = word.text
