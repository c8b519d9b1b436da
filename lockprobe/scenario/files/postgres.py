"""Reads a file meant for psql, leaving out what ties it to its own server and roles."""

import re
from collections.abc import Iterator

from lockprobe.model.errors import InputError
from lockprobe.model.names import EngineName
from lockprobe.model.script import SqlFile
from lockprobe.scenario.files.contents import HEADER
from lockprobe.scenario.files.cursor import Chunk, Cursor, DumpClient, plain_insert
from lockprobe.scenario.files.dump_filter import Cut, DumpFilter

CLIENT = DumpClient(
    EngineName.POSTGRES, plain_insert(r"(?<![eE])'[^']*+'", r'"[^"]*+"', r"\."), re.compile(r"\\")
)
# These patterns are matched against a statement's words, in which a quoted one is `?`.
_DROPPED = {
    "database statements": r"(CREATE|DROP|ALTER|COMMENT ON|SECURITY LABEL (FOR \S+ )?ON) DATABASE ",
    "owners": (
        r"ALTER (?!.* RENAME ((COLUMN|CONSTRAINT|ATTRIBUTE) )?OWNER TO ).* (?<!, )OWNER TO \S+ $"
        r"|(SET|RESET) ((SESSION|LOCAL) )?(SESSION AUTHORIZATION|ROLE) |(REASSIGN|DROP) OWNED "
    ),
    "grants": r"(GRANT|REVOKE|ALTER DEFAULT PRIVILEGES) ",
    # Only their owner may comment on these, and that can be the server's superuser.
    "comments on extensions and schema public": r"COMMENT ON (EXTENSION|SCHEMA PUBLIC) ",
    "defaults that older servers lack": (
        r"SET (TRANSACTION_TIMEOUT = 0|DEFAULT_TABLE_ACCESS_METHOD = HEAP) $"
    ),
}
# With --clean, pg_dump starts by dropping what an empty database does not have.
_CLEANS = re.compile(r"DROP |ALTER |CREATE OR REPLACE VIEW |SELECT PG_CATALOG \. LO_UNLINK ")
_FIRST_OBJECT = re.compile(r"^-- (Data for )?Name: .*; Type: ", re.M)
_PUBLIC_SCHEMA = re.compile(r'(CREATE|DROP)\s+SCHEMA\s+(?:IF\s+EXISTS\s+)?"?public(?![\w$])', re.I)

_QUOTED = r"""'[^']*'|"[^"]*\""""
_CONNECT = re.compile(rf"\\c(?:onnect)?\s+(?:-reuse-previous=\S+\s+)?(?P<name>{_QUOTED}|[^\s;]+)")
_HARMLESS_COMMAND = re.compile(
    r"\\(?:(?:un)?restrict|c|connect|conninfo|q?echo|warn|timing|pset|unset|[atxl]|d[a-zA-Z]*"
    r"|set\s+(?:ON_ERROR_STOP|ECHO|QUIET|VERBOSITY|SHOW_CONTEXT)|encoding\s+(?:SQL_ASCII|UTF8))\b"
    rf"(?:{_QUOTED}|[^\\])*+"  # A backslash would start another command.
)
_INSTEAD = {
    **dict.fromkeys(
        ("\\i", "\\ir", "\\include", "\\include_relative"),
        "Give that file a 'file:' entry of its own.",
    ),
    "\\copy": "Put the rows in this file, after COPY ... FROM stdin.",
}


def read(text: str, file: str) -> SqlFile:
    if "-- PostgreSQL database cluster dump" in text[:HEADER]:
        raise InputError(
            f"{file}:1: pg_dumpall's output holds several databases, and a scenario has one. "
            "Dump the one that it needs with pg_dump."
        )
    cursor, kept = Cursor(text, file, CLIENT), DumpFilter(file)
    is_dump = "-- PostgreSQL database dump" in text[:HEADER]
    in_preamble = is_dump and bool(_FIRST_OBJECT.search(text))
    has_public = True
    for chunk in cursor:
        in_preamble = in_preamble and not _FIRST_OBJECT.search(chunk.comments)
        if chunk.starts("CREATE DATABASE ") and len(chunk.words) > 2:
            kept.claim(chunk.name(2).lower(), chunk)
        if chunk.is_command:
            _drop_command(chunk, kept)
        elif not chunk.words:
            kept.keep(chunk)
        elif what := next((what for what in _DROPPED if chunk.starts(_DROPPED[what])), None):
            kept.drop(chunk, what)
        elif in_preamble and _CLEANS.match(chunk.text):
            kept.drop(chunk, "the drops of --clean")
        elif public := _PUBLIC_SCHEMA.match(chunk.sql):
            creates = public[1].upper() == "CREATE"
            if creates and has_public:
                kept.drop(chunk, "CREATE SCHEMA public")
            else:
                kept.keep(chunk, _roles(chunk))
            has_public = creates
        elif chunk.starts("COPY .*FROM STDIN "):
            kept.keep(chunk, data=cursor.take_copy_data(chunk))
        else:
            kept.keep(chunk, _roles(chunk))
    return kept.result()


def _drop_command(command: Chunk, kept: DumpFilter) -> None:
    if not _HARMLESS_COMMAND.fullmatch(command.sql):
        name = command.sql.split()[0]
        raise InputError(
            f"{command.where}: Only psql can run this {name}, and without it the file would mean "
            f"something else. {_INSTEAD.get(name, 'Write it as plain SQL, or remove it.')}"
        )
    if (connect := _CONNECT.match(command.sql)) and connect["name"] != "-":
        kept.database = connect["name"].strip('"').removeprefix("dbname=").strip("'").lower()
    kept.drop(command, "psql commands")


def _roles(chunk: Chunk) -> Iterator[Cut]:
    """The clauses that name a role, in a statement that does more than that."""
    words = chunk.keywords
    if words[0] == "ALTER":
        for index in range(len(words) - 3):
            if words[index : index + 3] == [",", "OWNER", "TO"]:
                yield "owners", chunk.span(index, index + 3)
    if words[:2] == ["CREATE", "SCHEMA"] and "AUTHORIZATION" in words[:-1]:
        index = words.index("AUTHORIZATION")
        is_named_after_role = words[index - 1] in ("SCHEMA", "EXISTS")
        yield "owners", chunk.span(index, index if is_named_after_role else index + 1)
    if words[0] in ("CREATE", "ALTER") and words[1:2] == ["POLICY"]:
        end = next((i for i, word in enumerate(words) if word in ("USING", "WITH")), len(words))
        head = words[:end]
        if "TO" in head and "RENAME" not in head and head[-2:] != ["TO", "PUBLIC"]:
            yield "the roles of policies", chunk.span(head.index("TO"), end - 1)
