"""Fits SQL into a line. Its verb, tables, WHERE and locking clause are the last to go."""

from collections.abc import Iterable, Iterator

from lockprobe.model.traits import Syntax
from lockprobe.sql.lexer import scan
from lockprobe.sql.locking import locking_clauses
from lockprobe.sql.words import WordRun

# Reports show every engine's SQL alike. A misread quote costs only a worse choice of cuts.
_ANY_SYNTAX = Syntax("", name_quote="`", dollar_quotes=True)
_LONGEST_READ = 50_000
_CLAUSES = {"FROM", "WHERE", "ON", "RETURNING", "ORDER", "LIMIT", "FOR", "LOCK", "UNION", ")", ";"}


def shorten(sql: str, width: int = 160) -> str:
    line = " ".join(sql.split())
    words, readable = scan(sql, _ANY_SYNTAX) if width < len(line) < _LONGEST_READ else ([], False)
    if not (words and readable):
        return clip(line, width)
    run = WordRun(words)
    ends = [0, *(word.end for word in words)]
    shown = [
        " " * (word.start > end) + word.spelling for word, end in zip(words, ends, strict=False)
    ]
    for spans, mark in _details(run):
        if len("".join(shown).strip()) <= width:
            break
        for span in spans:
            old = "".join(shown[span])
            if len(old) > len(mark) + 1 and old.strip() != "...":
                space = " " * old.startswith(" ")
                shown[span] = [space + mark, *[""] * (span.stop - span.start - 1)]
    tails = [sql[each.whole.start :].strip() for each in locking_clauses(run)]
    return clip(" ".join("".join(shown).split()), width, min(map(len, tails), default=0))


def clip(line: str, width: int, tail: int = 0) -> str:
    """Keeps both ends. `tail` is how much of the last one matters, if that is known."""
    if len(line) <= width:
        return line
    tail = min(tail, width // 2) or width // 3
    return f"{line[: width - tail - 5].rstrip()} ... {line[-tail:].lstrip()}"


def _details(run: WordRun) -> Iterator[tuple[Iterable[slice], str]]:
    """What can be left out, the least telling first, each with what stands in its place."""

    def lists(opener: str, after: str = "") -> Iterator[slice]:
        for start in (at + 1 for at in range(len(run)) if run.has_at(at, opener)):
            stop, depth = start, 0
            while stop < len(run) and (depth or run.keyword(stop) not in _CLAUSES):
                depth += (run.keyword(stop) == "(") - (run.keyword(stop) == ")")
                stop += 1
            if run.has_at(stop, after):
                yield slice(start, stop)

    yield (*lists("SELECT", after="FROM"), *lists("RETURNING")), "..."
    for at in range(len(run)):
        if run.has_at(at, "INSERT INTO") and run.has_at(table := run.unqualified(at + 2) + 1, "("):
            yield [slice(table + 1, table + run[table:].place_of(")"))], "..."
    # An ORM puts the table before every column, which says nothing where there is only one.
    owners = [at for at in range(len(run)) if run.has_at(at + 1, ".")]
    if len({*map(run.name, owners)}) == 1 and not run.has(r"JOIN|(FROM|INTO|UPDATE) \S+ [.,]"):
        yield (slice(at, at + 2) for at in owners), ""
    yield lists("ORDER BY"), "..."
    # Rows are left for `clip`, which keeps the first and the last.
    yield (lists("SET") if run.has("UPDATE") else ()), "..."
