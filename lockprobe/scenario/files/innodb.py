"""Reads a file meant for the mysql client, leaving out what ties it to its own server."""

import re
from collections.abc import Iterator
from itertools import pairwise

from lockprobe.model.errors import InputError
from lockprobe.model.names import EngineName
from lockprobe.model.script import SqlFile
from lockprobe.scenario.files.contents import HEADER
from lockprobe.scenario.files.cursor import Chunk, Cursor, DumpClient, plain_insert
from lockprobe.scenario.files.dump_filter import Cut, DumpFilter

CLIENT = DumpClient(
    EngineName.MYSQL,
    # Any other dot may follow a database's name, which takes the words to find.
    plain_insert(r"'(?:[^'\\]++|\\.)*+'", "`[^`]*+`", r"\.(?=\d)"),
    re.compile(r"\\(?!N)"),  # \N is NULL.
    {"DELIMITER", "SOURCE", "SYSTEM", "CONNECT", "CHARSET", "EXIT", "QUIT"},
    ends_use=True,
)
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
_DEFINER = r"(?:CREATE|ALTER) (?:OR REPLACE )?(?:ALGORITHM = \S+ )?(?=DEFINER = )"
_AFTER_DEFINER = "SQL|VIEW|TRIGGER|AGGREGATE|FUNCTION|PROCEDURE|EVENT|PACKAGE"
_BEFORE_A_TABLE = {
    *("FROM", "JOIN", "INTO", "UPDATE", "TABLE", "TABLES", "TRUNCATE", "EXISTS", "REFERENCES"),
    *("VIEW", "TRIGGER", "NEXTVAL"),
}


def read(text: str, file: str) -> SqlFile:
    cursor, kept = Cursor(text, file, CLIENT), DumpFilter(file)
    header = _DUMPED_FROM.search(text[:HEADER])
    own_name = header[1] if header else None
    for chunk in cursor:
        if creation := _CREATE_DATABASE.match(chunk.text):
            own_name = chunk.name(len(creation[0].split()))
            kept.claim(own_name, chunk)
        elif chunk.starts("USE ") and len(chunk.words) > 1:
            own_name = kept.database = chunk.name(1)
        if chunk.is_command:
            cursor.delimiter = _new_delimiter(chunk)
        elif what := next((what for what in _DROPPED if chunk.starts(_DROPPED[what])), None):
            kept.drop(chunk, what)
        elif chunk.starts("SET "):
            _sift_settings(chunk, kept, own_name)
        else:
            kept.keep(chunk, [*_definer(chunk), *_qualifiers(chunk, own_name)])
    return kept.result()


def _new_delimiter(command: Chunk) -> str:
    if delimiter := _DELIMITER.fullmatch(command.sql):
        return delimiter["mark"]
    name = command.sql.split()[0]
    if name.upper() == "DELIMITER":
        raise InputError(f"{command.where}: DELIMITER needs the text that is to end statements.")
    instead = "Write it as plain SQL, or remove it."
    if name.lower() in ("source", "\\."):
        instead = "Give that file a 'file:' entry of its own."
    raise InputError(
        f"{command.where}: Only the mysql client can run this {name}, and without it the file "
        f"would mean something else. {instead}"
    )


def _sift_settings(chunk: Chunk, kept: DumpFilter, database: str | None) -> None:
    """One SET may hold a binlog setting beside others that matter."""
    words = chunk.keywords
    commas = [at for at in chunk.outermost() if words[at] == ","]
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
        kept.keep(chunk, [*cuts, *_qualifiers(chunk, database)])
    else:
        kept.drop(chunk, _REPLICATION)


def _definer(chunk: Chunk) -> Iterator[Cut]:
    if chunk.starts(_DEFINER) and (found := chunk.find(rf"DEFINER = .+?(?= ({_AFTER_DEFINER}) )")):
        yield "DEFINER clauses", range(found[0].start, found[-1].end)


def _qualifiers(chunk: Chunk, database: str | None) -> Iterator[Cut]:
    """The `shop.` of `shop.orders`, which would reach past the scratch database."""
    if not database or database not in chunk.sql:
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
