"""Finds SQL that YAML reads as something else, and shows how to write it.

Most of it fails to parse, and only needs a better message. The danger is what parses: ` #` and a
comma in brackets cut a statement short, and folding lines lets `--` swallow the rest of it.
"""

import json
import re
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Sequence

from ruamel.yaml.error import MarkedYAMLError

from lockprobe.model.names import LockKind
from lockprobe.scenario import fragments
from lockprobe.scenario.mistakes import MistakeError, quote
from lockprobe.scenario.nodes import Placed, Scalar
from lockprobe.scenario.words import EXPECTABLE

_ENTRY = re.compile(r"(?P<lead> *(?:- +)*(?:[\w.-]+: +)?)(?P<value>.*)")
_REFERENCE_IN_FLOW = re.compile(r"""(?<=[\[,:]) *([^\[\]{},:"']*(?:\$\{[\w-]+\}[^\[\]{},:"']*)+)""")
_COMMENT = re.compile(r"(?P<gap>[ \t]+)#(?P<rest>.*)")
_FILL_KEYWORD = re.compile(r"(?i)n|null|true|false|default|(?:current_|local|utc_)\w+")
_SURPRISING_ESCAPE = re.compile(r"(?<!\\)(?:\\\\)*(\\[_NLPaev])")
_OUTCOME = re.compile(rf"(?i)\b(?:{'|'.join(EXPECTABLE)})(?![\w-])")
_UP_TO_A_NAME = re.compile(rf"{_OUTCOME.pattern}[\w -]* (?:by|on) [\w -]+, *$")
_ESCAPE_CAUSE = "Between double quotes, YAML reads a backslash as an escape of its own."


def check_sql(sql: Scalar) -> None:
    if not sql.style:
        _check_comment(sql)
        if sql.in_flow and sql.after.lstrip().startswith(",") and fragments.is_unfinished(sql):
            raise _cut_at_comma(sql)
    if not sql and sql.style not in ("'", '"'):
        raise sql.mistake('There is nothing here. If that is meant, write "".')
    if sql.style == '"' and (escape := _SURPRISING_ESCAPE.search(sql.source)):
        # `LIKE 'a\_b'` would get a no-break space.
        raise sql.mistake(f"{_ESCAPE_CAUSE} Write '\\{escape[1]}'.", word=escape[1])
    if sql.style != "|" and "--" in sql:
        _check_folding(sql)


def check_remarks(texts: Iterable[Scalar], known_names: Callable[[], set[str]]) -> None:
    """`SELECT a # b` is PostgreSQL's XOR if there is a `b`, and a remark if there is none."""
    for sql in texts:
        comment = None if sql.style else _COMMENT.match(sql.after)
        if comment and comment["gap"] == " ":
            needed = fragments.names_if_xor(sql, comment["rest"])
            if needed is not None and needed <= known_names():
                raise _cut_at_hash(sql)


def check_prose(text: Scalar) -> None:
    """For a title, a name or an expected value, where `order #12` is no comment either."""
    if not text.style and re.match(r" #\d", text.after):
        raise _cut_at_hash(text)


def check_fill_expression(sql: Scalar) -> None:
    """`'new'` would reach the server as a column's name, and `'2024-01-31'` as a subtraction."""
    is_literal = re.fullmatch(r"[^\W\d]\w*|\d{4}-\d\d-\d\d[ \d:.]*|", sql)
    if sql.style == "'" and is_literal and not _FILL_KEYWORD.fullmatch(sql):
        raise sql.mistake(
            "YAML takes these quotes away, so the server would not get a string.",
            mend=f'Write it as:\n  {sql.before}"{sql.source}"',
        )


def check_expectation(text: Scalar, sessions: Collection[str]) -> None:
    """`[blocked by a, c]` is a list of two, and the second is no outcome."""
    first = text.partition(" ")[0]
    if (first in sessions or first.lower() in list(LockKind)) and not _OUTCOME.match(text):
        _check_rest_of_names(text)


def check_key(key: Scalar) -> None:
    if key.in_flow and not key.style and key.after.lstrip().startswith((",", "}")):
        _check_rest_of_names(key)
        raise key.mistake(
            f"{quote(key)} has no value. Inside {{...}} a comma ends the text before it: "
            "put SQL that holds one in double quotes."
        )


def check_not_sql(key: Scalar) -> None:
    """For a key that should be one word. If it is several, `: ` has split a statement."""
    if not key.style and not key.in_flow and " " in key and key.before.strip() == "-":
        statement = key + key.after.partition("\n")[0]
        raise key.mistake(
            f"YAML reads {quote(key)} as a key, because ': ' follows it. "
            "A session or an engine is one word.",
            word=":",
            mend=_as_block(key.before, statement),
        )


def syntax_error(
    error: MarkedYAMLError, noticed: Placed, began: Placed, lines: Sequence[str]
) -> MistakeError:
    line = lines[noticed.where.line - 1]
    if line[noticed.column :].startswith("\t"):
        return noticed.mistake("YAML does not allow a tab here. Use spaces.")
    if line.startswith("```"):
        return noticed.mistake("This is a Markdown fence, not YAML. Delete the line.")
    if "flow" in (error.context or "") and line[: noticed.column + 1].endswith("${"):
        quoted = _REFERENCE_IN_FLOW.sub(lambda m: f" {json.dumps(m[1].strip())}", line[:1000])
        return noticed.mistake(
            "Inside [...] or {...}, text that holds ${...} needs quotes.",
            mend=f"Write it as:\n  {quoted.replace('[ ', '[')}" if quoted != line[:1000] else "",
        )
    # An unclosed quote or a missing colon is only noticed further down.
    place = began if (error.context or "").startswith("while scanning") else noticed
    entry = _ENTRY.match(lines[place.where.line - 1])
    assert entry
    lead, value = entry["lead"], entry["value"].rstrip()
    if lead.strip() and place.column >= len(lead) and (cause := _cause(value, error)):
        sql = value.partition("  # ")[0].rstrip()
        if cause == _ESCAPE_CAUSE:
            sql = sql.removeprefix('"').removesuffix('"')
        return place.mistake(cause, mend=_as_block(lead, sql))
    if (error.problem or "").startswith("expected <block end>"):
        return place.mistake(
            "This line does not line up with those above. A step's keys start in one column, "
            "under the session's name."
        )
    return place.mistake(
        f"This is not valid YAML: {error.problem or error.context}. Check the indentation, the "
        "quotes and the brackets. SQL of several lines goes in a block, after '|'."
    )


def _cause(value: str, error: MarkedYAMLError) -> str | None:
    if "escape" in (error.problem or ""):
        return _ESCAPE_CAUSE
    if value.startswith(("'", '"')):
        return "YAML takes a leading quote for its own, and expects the text to end with it."
    if value.startswith(tuple("`@%*&!|>,")):
        return f"YAML does not allow text to start with '{value[0]}'."
    if (": " in value or value.endswith(":")) and not value.startswith(("[", "{")):
        return "YAML reads ': ' as the end of a key, even inside an SQL string."
    return None


def _check_rest_of_names(text: Scalar) -> None:
    if text.in_flow and _UP_TO_A_NAME.search(text.before):
        raise text.mistake(
            "Inside [...] or {...} a comma ends the expectation. Write 'and' in its place."
        )


def _check_comment(sql: Scalar) -> None:
    this_line, _, next_line = sql.after.partition("\n")
    if comment := _COMMENT.match(this_line):
        if fragments.continues_after_hash(sql, comment["gap"], comment["rest"].rstrip()):
            raise _cut_at_hash(sql)
    elif not this_line.strip() and fragments.HASH_OPERATOR.match(next_line.lstrip()):
        raise sql.mistake(
            "YAML reads the line below, which starts with '#', as a comment.",
            mend=_as_block(sql.before, f"{sql} {next_line.strip()}"),
        )


def _check_folding(sql: Scalar) -> None:
    breaks = sql.text.breaks
    for start, end in fragments.line_comments(sql):
        if bisect_right(breaks, start) < bisect_right(breaks, end - 1):
            raise sql.mistake(
                "YAML joins these lines into one, so the '--' comment would swallow the SQL "
                "after it. Put the SQL in a block, after '|', which keeps the lines apart."
            )


def _cut_at_comma(sql: Scalar) -> MistakeError:
    return sql.mistake(
        f"Inside [...] or {{...}} a comma ends the text, which leaves only {quote(sql)}. "
        "Put the SQL in double quotes.",
        word=",",
    )


def _cut_at_hash(text: Scalar) -> MistakeError:
    whole = text + text.after.partition("\n")[0].rstrip()
    mend = "Put the text in double quotes." if text.in_flow else _as_block(text.before, whole)
    return text.mistake(
        f"YAML reads ' #' as the start of a comment, which leaves only {quote(text)}.",
        word="#",
        mend=f"{mend}\nIf it is a comment, put two spaces before the '#' and one after it.",
    )


def _as_block(lead: str, text: str) -> str:
    """The same entry as a literal block, in which no character is special."""
    parent = len(lead) - len(lead.lstrip("- "))
    indent = parent + 2 if lead.rstrip().endswith(":") else parent
    return f"Write it as:\n  {lead}|\n  {' ' * indent}{text}"
