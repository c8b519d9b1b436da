"""The bound that a write's text puts on its rows, which what the server does has yet to bear out.

On a hundred sample rows `WHERE id BETWEEN 1 AND 1000` reads them all, as no WHERE at all would.
Narrowed to one row, a real batch reads next to nothing, and one that hides a scan still reads all.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from math import inf

import sqlglot
from sqlglot import exp

from lockprobe.engines.inspection import RowSearch
from lockprobe.jobs.migration.values import is_text
from lockprobe.model.migration import FEW_ROWS
from lockprobe.model.tables import Table
from lockprobe.sql.statement import Statement

_COMPARISONS = (exp.EQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between, exp.In, exp.Is)


@dataclass(frozen=True)
class Batch:
    rows: int
    """The most that it can match. 0 for an INSERT of given rows."""
    table: Table | None = None
    key: tuple[str, ...] = ()
    """The table's unique key that bounds it, if no LIMIT has to."""
    query: exp.Expr | None = None
    dialect: str = ""

    @property
    def rests_on_limit(self) -> bool:
        return self.query is not None and not self.key

    @property
    def searches(self) -> list[RowSearch]:
        """Its queries that stop early, which on generated rows may be at the very first."""
        root = self.query.root() if self.query else exp.Null()
        queries = [each.parent for each in root.find_all(exp.Limit)]
        queries += (each.this.unnest() for each in root.find_all(exp.Exists))
        return [
            RowSearch(_source(each).name.lower(), frozenset(_tested(each)), self.rests_on_limit)
            for each in queries
            if each and each.args.get("where")
        ]

    def narrowed(self, key_values: Sequence[str] = ()) -> str:
        """The same statement for one row: that with these values, or the first under its LIMIT."""
        assert self.query
        whole = self.query.root().copy()
        query = whole.expression if isinstance(whole, exp.Insert) else whole
        if self.table and self.key:
            alias = _source(query).args.get("alias")
            owner = (alias or _source(query)).this.sql(self.dialect)
            row = [
                f"{owner}.{self.table.column(name).sql} = {value}"
                for name, value in zip(self.key, key_values, strict=True)
            ]
            # A test of the row's own columns could only keep it from being matched.
            kept = [term for term in _terms(query) if not _is_local(term, query, self.table)]
            query.set("where", exp.Where(this=exp.and_(*row, *kept, dialect=self.dialect)))
        else:
            for limit in list(whole.find_all(exp.Limit)):
                limit.set("expression", exp.Literal.number(1))
        return whole.sql(self.dialect, unsupported_level=sqlglot.ErrorLevel.IGNORE)


def read_batch(statement: Statement, tables: Collection[Table]) -> Batch | None:
    """None unless it claims to write a few rows, however large its tables are."""
    if statement.is_plain_insert:
        return Batch(0)
    # sqlglot logs a warning for what it can only take as a command.
    if not statement.is_dml or statement.verb == "REPLACE" or statement.prefix:
        return None
    dialect = statement.engine.traits.syntax.dialect
    try:
        tree = sqlglot.parse_one(statement.sql, dialect)
    except (sqlglot.errors.SqlglotError, RecursionError):
        return None
    if isinstance(tree, exp.Insert):
        tree = tree.expression
    if not isinstance(tree, exp.Update | exp.Delete | exp.Select):
        return None
    if any(each is not tree for each in tree.find_all(exp.Update, exp.Delete, exp.Insert)):
        return None
    # With no table of its own, a SELECT is a call of some function.
    if not tree.find(exp.Table):
        return None
    name = _source(tree).name.lower() if isinstance(_source(tree), exp.Table) else None
    alike = [each for each in tables if each.bare_name.lower() == name]
    schema = _source(tree).text("db").lower()
    wanted = (f"{schema}.{name}", name)
    table = next((t for full in wanted for t in alike if t.name.lower() == full), None)
    table = table or next(iter(alike), None)
    rows, key = min(_key_bounds(tree, table, with_limits=False), default=(inf, ()))
    if rows > FEW_ROWS:
        bounds = (most for most, _ in _key_bounds(tree, table, with_limits=True))
        rows, key = min([_limit(tree), *bounds]), ()
    return Batch(int(rows), table, key, tree, dialect) if rows <= FEW_ROWS else None


def _source(query: exp.Expr) -> exp.Expr:
    origin = query.args.get("from_") if isinstance(query, exp.Select) else None
    return (origin or query).this or query


def _terms(query: exp.Expr) -> list[exp.Expr]:
    def parts(term: exp.Expr) -> list[exp.Expr]:
        bare = term.unnest()
        return [*parts(bare.this), *parts(bare.expression)] if isinstance(bare, exp.And) else [bare]

    return parts(query.args["where"].this)


def _tested(query: exp.Expr) -> Iterator[str]:
    """For each condition on its own table, the column, or "" if no plain index could serve it."""
    owners = ("", _source(query).alias_or_name)
    for term in _terms(query):
        is_not_null = isinstance(term, exp.Not) and isinstance(term.this, exp.Is)
        test = term.this if is_not_null else term
        own = [each for each in test.find_all(exp.Column) if each.table in owners]
        if own:
            is_plain = len(own) == 1 and own[0].parent is test and isinstance(test, _COMPARISONS)
            yield own[0].name.lower() if is_plain else ""


def _is_local(term: exp.Expr, query: exp.Expr, table: Table) -> bool:
    is_alone = len(list(query.find_all(exp.Table))) == 1
    own = {column.name.lower() for column in table.columns}
    return not term.find(exp.Select) and all(
        column.table == _source(query).alias_or_name
        if column.table
        else is_alone or column.name.lower() in own
        for column in term.find_all(exp.Column)
    )


def _limit(query: exp.Expr | None) -> float:
    limit = query.unnest().args.get("limit") if query else None
    return _number(limit.expression) if limit else inf


def _number(node: exp.Expr | None) -> float:
    return float(node.name) if isinstance(node, exp.Literal) and node.name.isdigit() else inf


def _key_bounds(
    tree: exp.Expr, table: Table | None, *, with_limits: bool
) -> Iterator[tuple[float, tuple[str, ...]]]:
    """Each unique key, after the most rows that the WHERE clause can match by it."""
    source = _source(tree)
    if not (table and tree.args.get("where")):
        return
    terms = [term for term in _terms(tree) if with_limits or not term.find(exp.Select)]
    queries = tree.find_all(exp.CTE, exp.Subquery) if with_limits else ()
    limited = {each.alias: _limit(each.this) for each in queries}
    texts = {column.name.lower() for column in table.columns if is_text(column)}
    for key in (*table.unique_keys, *([("ctid",)] if with_limits else [])):
        most = 1.0
        for column in map(str.lower, key):
            own = [
                term
                for term in terms
                if isinstance(term.this, exp.Column)
                and term.this.name.lower() == column
                and term.this.table in ("", source.alias_or_name)
                and not (column in texts and _compares_numbers(term))
            ]
            most *= _values_matched(own, limited)
        yield most, key


def _compares_numbers(term: exp.Expr) -> bool:
    """A text column is then cast, row by row, and its index is of no use."""
    return any(isinstance(each, exp.Literal) and each.is_number for each in term.iter_expressions())


def _values_matched(terms: list[exp.Expr], limited: dict[str, float]) -> float:
    counts, low, high = [inf], 0.0, inf
    for term in terms:
        match term:
            case exp.EQ(expression=exp.Literal()):
                counts.append(1)
            case exp.EQ(expression=exp.Column() as other) if other.table:
                counts.append(limited.get(other.table, inf))
            case exp.In() if query := term.args.get("query"):
                source = query.unnest().args.get("from_")
                alone = source and not query.unnest().args.get("joins")
                names = [source.this.alias, source.this.name] if alone else []
                counts += [_limit(query), *(limited.get(name, inf) for name in names if name)]
            case exp.In() if term.expressions:
                if all(isinstance(each, exp.Literal) for each in term.expressions):
                    counts.append(len(term.expressions))
            case exp.Between():
                low, high = _number(term.args["low"]), _number(term.args["high"])
            case exp.GT() | exp.GTE():
                low = _number(term.expression)
            case exp.LT() | exp.LTE():
                high = _number(term.expression)
    return min(*counts, max(high - low, 1) if low < inf else inf)
