"""Chooses the columns of an index that would spare a statement its full scan."""

from lockprobe.sql.words import WordRun

_EQUALITIES = ("=", "<=>", "IS", "IN")
_RANGES = ("<", "<=", ">", ">=", "BETWEEN", "LIKE")
_LATER_CLAUSES = ("GROUP", "HAVING", "ORDER", "LIMIT", "FOR", "LOCK", "RETURNING")


def index_columns(statement: WordRun, table: str) -> list[str]:
    """Those compared for equality, then one range or else the order. As the statement has them."""
    mentions = [at for at in statement.outermost() if statement.name(at) == table]
    where = _clause(statement, "WHERE")
    if not mentions or where.place_of("OR") < len(where):
        return []
    owners = {table, statement.name(statement.skip(mentions[0] + 1, "AS"))}

    def columns(terms: list[WordRun], *followers: str) -> list[str]:
        return [
            term.spelling(at)
            for term in terms
            if term.keyword((at := term.unqualified(0)) + 1) in followers
            and (at == 0 or term.name(at - 2) in owners)
            and (term.keyword(at).isidentifier() or term.spelling(at).startswith("`"))
        ]

    conditions = where.separated("AND")
    order = columns(_clause(statement, "ORDER")[1:].separated(), "", "ASC", "DESC")
    last = columns(conditions, *_RANGES)[:1] or order
    return list(dict.fromkeys([*columns(conditions, *_EQUALITIES), *last]))


def _clause(statement: WordRun, keyword: str) -> WordRun:
    rest = statement[statement.place_of(keyword) + 1 :]
    return rest[: rest.place_of(*_LATER_CLAUSES)]
