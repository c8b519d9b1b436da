"""How many rows production's tables have, from a file of counts or a server's statistics."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path

from lockprobe.engines import read_row_counts
from lockprobe.jobs.migration.files import require_file
from lockprobe.model.errors import InputError, ServerError
from lockprobe.servers.urls import borrow, parse_url

_COUNT = re.compile(
    r"""\|?\s*(?P<name>(?:"[^"]+"|`[^`]+`|[^\s,;|:="`])+)\s*[\s,;|:=]\s*"""
    r"""(?P<quote>"?)(?P<rows>-1|\d{1,3}(?:[,_]\d{3})+|\d{1,18}|\d\.?\d*e\+\d\d)"""
    r"""(?P=quote)[\s,;|]*"""
)
# A comment, a rule or psql's footer.
_DECORATION = re.compile(r"(#|--).*|[-+=\s,;|]*|\(\d+ rows?\)")


@dataclass(frozen=True)
class Sizes:
    rows: Mapping[str, int] = field(default_factory=dict)
    """By the names that reports give the tables."""

    def of(self, tables: Iterable[str]) -> int | None:
        """Their rows together. None if the size of any is not known."""
        counts = [self.rows.get(name) for name in tables]
        return None if None in counts or not counts else sum(filter(None, counts))


def find_sizes(source: str | Path) -> Sizes:
    if isinstance(source, Path) or "://" not in source:
        return _read_file(require_file(source))
    url = parse_url(source.strip())
    if not url.database:
        raise InputError(f"--sizes {url}: Name the database at the end of the URL.")
    try:
        rows = read_row_counts(borrow(url), url.database)
    except ServerError as error:
        raise ServerError(f"--sizes {url}: {error}") from None
    if not rows:
        raise InputError(f"--sizes {url}: This account sees no table in that database.")
    return Sizes(rows)


def _read_file(path: Path) -> Sizes:
    """A table and its count on each line, under an optional heading."""
    rows: dict[str, int] = {}
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
        if _DECORATION.fullmatch(text := line.strip()):
            continue
        if found := _COUNT.fullmatch(text):
            name = re.sub('["`]', "", found["name"]).removeprefix("public.")
            if name in rows:
                raise InputError(f"{path}:{number}: {name} has a count already.")
            rows[name] = int(Decimal(re.sub("[,_]", "", found["rows"])))
        elif rows or re.search(r"\d", text):
            raise InputError(
                f"{path}:{number}: Write a table's name and its rows as a whole number, as in "
                f"'orders,1200000', and not '{text[:60]}'."
            )
    if not rows:
        raise InputError(f"{path}: This has no row counts. Write lines such as 'orders,1200000'.")
    # PostgreSQL gives -1 for a table that it has never counted.
    return Sizes({name: count for name, count in rows.items() if count >= 0})
