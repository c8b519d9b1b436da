"""Finds the SQL statements in the body of a function, a procedure, a trigger or a DO."""

from collections.abc import Iterator

from lockprobe.sql.statement import Statement

_ROUTINE = r"DO |CREATE (OR REPLACE )?(DEFINER .*?)?(FUNCTION|PROCEDURE|TRIGGER) "
_BEFORE_A_STATEMENT = {"", ";", "BEGIN", "ATOMIC", "THEN", "ELSE", "LOOP", "DO", "ROW"}
_VERBS = {
    *("SELECT", "PERFORM", "INSERT", "REPLACE", "UPDATE", "DELETE"),
    *("TRUNCATE", "REFRESH", "CREATE"),
}


def quoted_body(routine: Statement) -> Statement | None:
    """What stands in its dollar quotes. Its words are counted from where the routine's are."""
    for word in routine.words:
        if word.spelling[0] == "$" and (tag := word.spelling.find("$", 1) + 1):
            return Statement(word.spelling[tag:-tag], routine.engine, word.start + tag)
    return None


def inner_statements(routine: Statement) -> Iterator[Statement]:
    """Their words are counted from where the routine's are. None, if it is no routine."""
    if not routine.starts(_ROUTINE):
        return
    body = quoted_body(routine) or routine
    at = int(body is routine)
    while at < len(body):
        if body.keyword(at) in _VERBS and body.keyword(at - 1) in _BEFORE_A_STATEMENT:
            words = body[at : at + body[at:].place_of(";")]
            sql = body.sql[words.start - body.offset : words.end - body.offset]
            yield Statement(sql, routine.engine, words.start)
            at += len(words)
        at += 1
