"""Tells a batch from a backfill.

On a hundred sample rows `WHERE id BETWEEN 1 AND 1000` reads them all, as no WHERE at all would. So
whether a write grows with its table has to come from its text.
"""

from collections.abc import Collection, Iterator
from math import inf

import sqlglot
from sqlglot import exp

from lockprobe.model.tables import Table
from lockprobe.sql.statement import Statement

LARGEST_BATCH = 10_000


def is_batch(statement: Statement, tables: Collection[Table], *, trust_limit: bool = True) -> bool:
    """Whether it writes a bounded number of rows, however large its tables are."""
    if statement.is_plain_insert:
        return True
    # sqlglot logs a warning for what it can only take as a command.
    if not statement.is_dml or statement.verb == "REPLACE" or statement.prefix:
        return False
    try:
        tree = sqlglot.parse_one(statement.sql, statement.engine.traits.syntax.dialect)
    except (sqlglot.errors.SqlglotError, RecursionError):
        return False
    if isinstance(tree, exp.Insert):
        tree = tree.expression
    if not isinstance(tree, exp.Update | exp.Delete | exp.Select):
        return False
    if any(each is not tree for each in tree.find_all(exp.Update, exp.Delete, exp.Insert)):
        return False
    # With no table of its own, a SELECT is a call of some function.
    limit = _limit(tree) if trust_limit and tree.find(exp.Table) else inf
    return min([limit, *_key_bounds(tree, tables)]) <= LARGEST_BATCH


def _limit(query: exp.Expr | None) -> float:
    limit = query.unnest().args.get("limit") if query else None
    return _number(limit.expression) if limit else inf


def _number(node: exp.Expr | None) -> float:
    return float(node.name) if isinstance(node, exp.Literal) and node.name.isdigit() else inf


def _key_bounds(tree: exp.Expr, tables: Collection[Table]) -> Iterator[float]:
    """For each unique key, the most rows that the WHERE clause can match."""
    origin = tree.args.get("from_") if isinstance(tree, exp.Select) else None
    source = (origin or tree).this
    where = tree.args.get("where")
    # With a join, it is not plain which table is written.
    if not (where and isinstance(source, exp.Table)) or source.args.get("joins"):
        return
    terms = list(where.this.flatten()) if isinstance(where.this, exp.And) else [where.this.unnest()]
    limited = {each.alias: _limit(each.this) for each in tree.find_all(exp.CTE, exp.Subquery)}
    keys = [
        key
        for each in tables
        if each.bare_name.lower() == source.name.lower()
        for key in each.unique_keys
    ]
    for key in (*keys, ("ctid",)):
        most = 1.0
        for column in key:
            own = [
                term
                for term in terms
                if isinstance(term.this, exp.Column)
                and term.this.name.lower() == column.lower()
                and term.this.table in ("", source.alias_or_name)
            ]
            most *= _values_matched(own, limited)
        yield most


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
