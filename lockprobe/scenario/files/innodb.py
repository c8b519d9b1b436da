"""Reads a file meant for the mysql client, leaving out what ties it to its own server."""

import re
from collections.abc import Iterator
from itertools import pairwise

from lockprobe.model.errors import InputError
from lockprobe.model.names import EngineName
from lockprobe.model.script import SqlFile
from lockprobe.scenario.files.contents import HEADER
from lockprobe.scenario.files.cursor import Chunk, Cursor
from lockprobe.scenario.files.dump_filter import Cut, Sieve

_REPLICATION = "GTID and binlog settings"
# These patterns are matched against a statement's words, in which a quoted one is `?`.
_DROPPED = {
    "database statements": r"USE |(CREATE( OR REPLACE)?|DROP|ALTER) (DATABASE|SCHEMA) ",
    "grants": r"(GRANT|REVOKE|FLUSH PRIVILEGES) ",
    # One could fire during a run, and change or lock rows behind the sessions' backs.
    "scheduled events": (
        r"(CREATE( OR REPLACE)?|ALTER|DROP) (DEFINER = \S+ (\( \) |@ \S+ )?)?EVENT "
    ),
    _REPLICATION: r"(CHANGE|START|STOP|RESET) (MASTER|SLAVE|REPLICA|REPLICATION|BINARY) ",
}
_REPLICATION_SETTING = re.compile(
    r"[@ ]*((GLOBAL|SESSION|LOCAL) (\. )?)?(SQL_LOG_BIN|MYSQLDUMP_TEMP_LOG_BIN|GTID_|BINLOG_)"
)
_CREATE_DATABASE = re.compile(r"CREATE (OR REPLACE )?(DATABASE|SCHEMA) (IF NOT EXISTS )?(?=\S)")
_DUMPED_FROM = re.compile(r"^-- Host: .* Database: ([^\r\n]+)", re.M)
_DELIMITER = re.compile(r"""DELIMITER\s+(['"`]?)(?P<mark>\S+?)\1(?:\s.*)?""", re.I)
_AFTER_DEFINER = {
    "SQL",
    "VIEW",
    "TRIGGER",
    "AGGREGATE",
    "FUNCTION",
    "PROCEDURE",
    "EVENT",
    "PACKAGE",
}
_BEFORE_A_TABLE = {
    *("FROM", "JOIN", "INTO", "UPDATE", "TABLE", "TABLES", "TRUNCATE", "EXISTS", "REFERENCES"),
    *("VIEW", "TRIGGER", "NEXTVAL"),
}


def read(text: str, file: str) -> SqlFile:
    cursor, sieve = Cursor(text, file, EngineName.MYSQL), Sieve(file)
    header = _DUMPED_FROM.search(text[:HEADER])
    own_name = header[1] if header else None
    for chunk in cursor:
        phrase = " ".join([*chunk.keywords, ""])
        if creation := _CREATE_DATABASE.match(phrase):
            own_name = chunk.name(len(creation[0].split()))
            sieve.claim(own_name, chunk)
        elif phrase.startswith("USE ") and len(chunk.words) > 1:
            own_name = sieve.database = chunk.name(1)
        if chunk.is_command:
            cursor.delimiter = _new_delimiter(chunk)
        elif what := next((what for what in _DROPPED if re.match(_DROPPED[what], phrase)), None):
            sieve.drop(chunk, what)
        elif phrase.startswith("SET "):
            _sift_settings(chunk, sieve, own_name)
        else:
            sieve.keep(chunk, [*_definer(chunk), *_qualifiers(chunk, own_name)])
    return sieve.result()


def _new_delimiter(command: Chunk) -> str:
    if delimiter := _DELIMITER.fullmatch(command.text):
        return delimiter["mark"]
    name = command.text.split()[0]
    if name.upper() == "DELIMITER":
        raise InputError(f"{command.where}: DELIMITER needs the text that is to end statements.")
    instead = "Write it as plain SQL, or remove it."
    if name.lower() in ("source", "\\."):
        instead = "Give that file a 'file:' entry of its own."
    raise InputError(
        f"{command.where}: Only the mysql client can run this {name}, and without it the file "
        f"would mean something else. {instead}"
    )


def _sift_settings(chunk: Chunk, sieve: Sieve, database: str | None) -> None:
    """One SET may hold a binlog setting beside others that matter."""
    words = chunk.keywords
    commas = [
        index
        for index, word in enumerate(words)
        if word == "," and words[:index].count("(") == words[:index].count(")")
    ]
    settings = list(pairwise([0, *commas, len(words)]))
    cuts: list[Cut] = []
    any_kept = False
    for before, after in settings:
        if not _REPLICATION_SETTING.match(" ".join(words[before + 1 : after])):
            any_kept = True
        elif any_kept:
            cuts.append((_REPLICATION, chunk.span(before, after - 1)))
        elif after < len(words):
            cuts.append((_REPLICATION, chunk.span(before + 1, after)))
    if any_kept:
        sieve.keep(chunk, [*cuts, *_qualifiers(chunk, database)])
    else:
        sieve.drop(chunk, _REPLICATION)


def _definer(chunk: Chunk) -> Iterator[Cut]:
    words = chunk.keywords
    # At the latest: CREATE OR REPLACE ALGORITHM = MERGE DEFINER
    if words[:1] in (["CREATE"], ["ALTER"]) and "DEFINER" in words[:7] and "TABLE" not in words[:3]:
        start = words.index("DEFINER")
        ends = (i for i in range(start + 3, len(words)) if words[i] in _AFTER_DEFINER)
        if words[start + 1 : start + 2] == ["="] and (end := next(ends, None)):
            yield "DEFINER clauses", chunk.span(start, end - 1)


def _qualifiers(chunk: Chunk, database: str | None) -> Iterator[Cut]:
    """The `shop.` of `shop.orders`, which would reach past the scratch database."""
    if not database or database not in chunk.text:
        return
    words = [*chunk.keywords, "", "", ""]
    mentions = [index for index in range(len(chunk.words)) if chunk.name(index) == database]
    # Where a table or an alias has the database's name too, `shop.id` is a column.
    is_ambiguous = any(words[index + 1] != "." for index in mentions)
    for index in mentions:
        if words[index + 1] != "." or words[index - 1] == "." or not words[index + 2]:
            continue
        before = next((word for word in reversed(words[:index]) if word != "("), "")
        if (
            not is_ambiguous
            or before in _BEFORE_A_TABLE
            or words[index + 3] in (".", "(", "FOR")
            or chunk.name(index + 2) == database
        ):
            yield f"the qualifier '{database}.'", chunk.span(index, index + 1)
