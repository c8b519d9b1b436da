"""The parts of a SELECT, UPDATE or DELETE on one table, and those of an INSERT."""

from dataclasses import dataclass

from lockprobe.sql.statement import Statement
from lockprobe.sql.words import WordRun

_AFTER_ORDER = ("LIMIT", "OFFSET", "FETCH", "FOR", "LOCK", "RETURNING")
_AFTER_GROUP = ("HAVING", "WINDOW", "ORDER", *_AFTER_ORDER)
_AFTER_WHERE = ("GROUP", *_AFTER_GROUP)
_ON_CONFLICT = "ON (CONFLICT|DUPLICATE) "
_SUMMARY = r"GROUP BY|SELECT DISTINCT|(COUNT|SUM|MIN|MAX|AVG|BOOL_\w+|\w+_AGG|GROUP_CONCAT) \("


def where(statement: WordRun) -> WordRun:
    return _clause(statement, "WHERE", _AFTER_WHERE)


def group_by(statement: WordRun) -> WordRun:
    return _clause(statement, "GROUP", _AFTER_GROUP)[1:]


def order_by(statement: WordRun) -> WordRun:
    return _clause(statement, "ORDER", _AFTER_ORDER)[1:]


def outputs(statement: WordRun) -> list[WordRun]:
    return _clause(statement, "SELECT", ("FROM",)).separated()


def before_order(statement: WordRun) -> WordRun:
    """All that comes before the place of an ORDER BY."""
    return statement[: statement.place_of("ORDER", *_AFTER_ORDER)]


def conjuncts(condition: WordRun) -> list[WordRun]:
    """The terms that must all hold, without the parentheses that an ORM puts around them."""
    if condition.has_at(0, "(") and condition.place_of(")") == len(condition) - 1:
        return conjuncts(condition[1:-1])
    if condition.place_of("OR") < len(condition):
        return []
    terms = condition.separated("AND")
    return terms if len(terms) < 2 else [each for term in terms for each in conjuncts(term)]


def _clause(statement: WordRun, keyword: str, later: tuple[str, ...]) -> WordRun:
    rest = statement[statement.place_of(keyword) + 1 :]
    return rest[: rest.place_of(*later)]


@dataclass(frozen=True)
class Match:
    """`id = 5`, or `id IN (5, 6)`."""

    whole: WordRun
    column: WordRun
    values: list[WordRun]

    @property
    def name(self) -> str:
        return self.column.name(len(self.column) - 1).lower()


def match(term: WordRun) -> Match | None:
    at = term.unqualified(0) + 1
    if term.has_at(at, "=") and term.place_of("AND", "OR") == len(term):
        return Match(term, term[:at], [term[at + 1 :]])
    if term.has_at(at, "IN (") and term.place_of(")") == len(term) - 1 and not term.has("SELECT"):
        return Match(term, term[:at], term.parenthesized().separated())
    return None


@dataclass(frozen=True)
class Query:
    statement: Statement
    source: WordRun
    """The table, with any alias."""

    @property
    def table(self) -> str:
        return self.source.name(self.source.unqualified(0))

    @property
    def where(self) -> WordRun:
        return where(self.statement)

    @property
    def matches(self) -> dict[str, Match]:
        """By column, in lower case."""
        return {each.name: each for each in map(match, conjuncts(self.where)) if each}

    @property
    def is_limited(self) -> bool:
        return self.statement.place_of("LIMIT", "FETCH") < len(self.statement)

    @property
    def summarizes(self) -> bool:
        """Its rows are not the table's own."""
        return self.statement.has(_SUMMARY)


def query_of(statement: Statement) -> Query | None:
    """None for any other statement, and for one that joins tables."""
    end = len(statement)
    if statement.has_at(0, "UPDATE") and statement.place_of("FROM") == end:
        source = statement[1 : statement.place_of("SET")]
    elif statement.keyword(0) in ("SELECT", "PERFORM", "DELETE"):
        source = _clause(statement, "FROM", ("WHERE", *_AFTER_WHERE))
    else:
        return None
    source = source[source.skip(0, "LOW_PRIORITY", "IGNORE", "ONLY") :]
    joins = source.has(r",|\(|\w*JOIN|USING") or statement.place_of("UNION") < end
    return Query(statement, source) if source and not joins else None


@dataclass(frozen=True)
class Insert:
    table: str
    columns: list[str]
    """In lower case. Empty if it lists none."""
    source: WordRun
    """Its VALUES or its SELECT."""
    on_conflict: WordRun

    @property
    def rows(self) -> list[WordRun]:
        """Each with its parentheses."""
        return self.source[1:].separated() if self.source.has_at(0, "VALUES") else []

    @property
    def conflict_columns(self) -> list[str]:
        if not self.on_conflict.has_at(0, "ON CONFLICT ("):
            return []
        return _names(self.on_conflict)


def insert_of(statement: Statement) -> Insert | None:
    is_insert = statement.keyword(0) in ("INSERT", "REPLACE")
    if not is_insert or (start := statement.place_of("VALUES", "SELECT")) == len(statement):
        return None
    end = statement.place_of("RETURNING")
    ons = (at for at in statement.outermost() if statement.keyword(at) == "ON")
    conflict = next((at for at in ons if statement[at : at + 2].starts(_ON_CONFLICT)), end)
    table = statement.unqualified(statement.skip(1, "LOW_PRIORITY", "IGNORE", "INTO"))
    columns = _names(statement[:start])
    return Insert(
        statement.name(table), columns, statement[start:conflict], statement[conflict:end]
    )


def _names(words: WordRun) -> list[str]:
    return [each.name(0).lower() for each in words.parenthesized().separated()]
