"""Whether SQL that YAML ended at a `#` or a comma was meant to go on.

The text may be half a statement, for an engine not yet known.
"""

import re
from collections.abc import Iterator
from string import ascii_letters

from lockprobe.model.traits import Syntax
from lockprobe.sql.lexer import UNCLOSED, comments, tokens

HASH_OPERATOR = re.compile(r"#(?:>|-(?!-)|=(?![=>]))")
"""PostgreSQL's `#>`, `#>>`, `#-` and `#=`, but not a rule of dashes or an arrow."""

_FINISHED = re.compile(
    r"(?:;|\b(?:BEGIN|COMMIT|ROLLBACK|FOR UPDATE|FOR SHARE|SKIP LOCKED|NOWAIT))$", re.IGNORECASE
)
_NO_XOR_CAN_FOLLOW = re.compile(
    r"\b(?:(?<!DISTINCT )FROM [\w.]+|VALUES *\([^()]*\))$", re.IGNORECASE
)
_ENDS_IN_A_COMPARISON = re.compile(r"\b(?:WHERE|AND|OR) [\w.]+ *= *\d+$", re.IGNORECASE)
_COLUMN_SET_TO_ITSELF = re.compile(r"\b(\w+) *= *\1$")
_VALUE = r"-?\d+|0x\w+|\$\{[\w-]+\}|[bBxX]'\w*'|\w+\(.*\)|\([\w ]*[<>+*|&].*\)"
_OPERAND = rf"""(?:{_VALUE}|'[^']*'|"[^"]*"|\(.*\)|[\w.]+)"""
_OPERATOR = r";$|::| *(?:[=<>]|!=)| [-+*/%&|#] \d|, *\w+ *="
_CLAUSES = "FROM|WHERE|AS|AND|OR|RETURNING|ORDER BY|GROUP BY|LIMIT|FOR UPDATE|FOR SHARE|THEN|END"

_AFTER_AN_OPERAND = (
    f"{_CLAUSES}|IS|IN|NOT|BETWEEN|ASC|DESC|NULLS|ELSE|WHEN|OFFSET|HAVING|UNION|JOIN|LEFT|ON|FOR"
)
_START_OF_AN_OPERAND = re.compile(
    rf"""[-~( ]*(?P<first>\$\{{[\w-]+\}}|"[^"]*"|'[^']*'|[\w.]+)"""
    rf"""(?:$| *[-+*/%&|#<>=!;,)\[(]|::| +(?i:{_AFTER_AN_OPERAND})\b)"""
)
_KEYWORD = re.compile(
    rf"(?i){_AFTER_AN_OPERAND}|SELECT|INSERT|INTO|VALUES|UPDATE|SET|DELETE|CREATE|ALTER|DROP|TABLE"
    r"|INDEX|PRIMARY|UNIQUE|DEFAULT|NULL|TRUE|FALSE|BEGIN|COMMIT|ROLLBACK|LOCK|SHARE|SKIP|LOCKED"
    r"|NOWAIT|ORDER|GROUP|BY|FIRST|LAST"
)
_WORD = re.compile(r"'[^']*'|--.*|\$\{[\w-]+\}|\b\d\w*|(\w+)")


# With the quotes of every engine. Whether a backslash escapes one is left open.
_READINGS = [
    Syntax("", name_quote="`", dollar_quotes=True, backslash_escapes=each) for each in (False, True)
]


def is_unfinished(sql: str) -> bool:
    """It leaves a string or a parenthesis open, on any engine."""
    return all(_closers(sql))


def continues_after_hash(sql: str, gap: str, rest: str) -> bool:
    """For the line `{sql}{gap}#{rest}`, which YAML takes to end in a comment."""
    if any(closer and closer in rest for closer in _closers(sql)):
        return True
    ending = sql[-200:]
    if _FINISHED.search(ending):
        return False
    if HASH_OPERATOR.match(f"#{rest}"):
        return True
    # That leaves PostgreSQL's XOR, `flags # 4`. Nobody aligns an operator, as they do a comment.
    if gap != " " or _NO_XOR_CAN_FOLLOW.search(ending) or _ENDS_IN_A_COMPARISON.search(ending):
        return False
    rest = rest.removeprefix("#").strip()
    # In lower case, `from` and `and` are English, unless the statement is in lower case too.
    clauses = f"{_CLAUSES}|{_CLAUSES.lower()}" if sql[:2].islower() else _CLAUSES
    return bool(
        re.fullmatch(_VALUE, rest)
        or re.match(rf"{_OPERAND}(?:{_OPERATOR}|(?:, *[\w.*]+)* +(?:{clauses})\b)", rest)
        or (re.fullmatch(r"[\w.]+", rest) and _COLUMN_SET_TO_ITSELF.search(ending))
    )


def names_in(sql: str) -> set[str]:
    """Its words outside strings and comments, less the common keywords."""
    found = {word.lower() for word in _WORD.findall(sql) if word}
    return {word for word in found if not _KEYWORD.fullmatch(word)}


def names_if_xor(sql: str, rest: str) -> set[str] | None:
    """The names that must exist for `{sql} #{rest}` to be an XOR. None if it cannot be one."""
    ending, rest = sql[-200:], rest.partition("  #")[0].strip()
    start = _START_OF_AN_OPERAND.match(rest)
    if not start or _KEYWORD.fullmatch(start["first"]):
        return None
    if _FINISHED.search(ending) or _NO_XOR_CAN_FOLLOW.search(ending):
        return None
    # `id = 1 # v = 10` would chain two comparisons, and `# --- 1` is a rule of dashes.
    is_chained = _ENDS_IN_A_COMPARISON.search(ending) and re.match(r"[\w.]+ *[=<>!]", rest)
    return None if is_chained or rest.startswith("--") else names_in(rest)


def line_comments(sql: str) -> Iterator[tuple[int, int]]:
    return (found.span() for found in comments(sql, _READINGS[0]) if found["line"] is not None)


def _closers(sql: str) -> Iterator[str]:
    """What would close the string or parenthesis that is left open, by each engine's reading."""
    for syntax in _READINGS:
        words = list(tokens(sql, syntax))
        if words and words[-1].text == UNCLOSED:
            yield words[-1].spelling.lstrip(ascii_letters).replace("/*", "*/")
        else:
            yield ")" * (sum((each.text == "(") - (each.text == ")") for each in words) > 0)
