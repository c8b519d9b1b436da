"""Finds the SQL statements in the body of a function, a procedure, a trigger or a DO."""

from collections.abc import Iterator

from lockprobe.sql.statement import Statement

_ROUTINE = r"DO |CREATE (OR REPLACE )?(DEFINER .*?)?(FUNCTION|PROCEDURE|TRIGGER) "
_BEFORE_A_STATEMENT = {"", ";", "BEGIN", "ATOMIC", "THEN", "ELSE", "LOOP", "DO", "ROW"}
_VERBS = {
    *("SELECT", "PERFORM", "INSERT", "REPLACE", "UPDATE", "DELETE"),
    *("TRUNCATE", "REFRESH", "CREATE"),
}


def inner_statements(routine: Statement) -> Iterator[Statement]:
    """Their words are counted from where the routine's are. None, if it is no routine."""
    if not routine.starts(_ROUTINE):
        return
    body, at = routine, 1
    for word in routine.words:
        if word.spelling[0] == "$" and (tag := word.spelling.find("$", 1) + 1):
            body, at = Statement(word.spelling[tag:-tag], routine.engine, word.start + tag), 0
            break
    while at < len(body):
        if body.keyword(at) in _VERBS and body.keyword(at - 1) in _BEFORE_A_STATEMENT:
            words = body[at : at + body[at:].place_of(";")]
            sql = body.sql[words.start - body.offset : words.end - body.offset]
            yield Statement(sql, routine.engine, words.start)
            at += len(words)
        at += 1
