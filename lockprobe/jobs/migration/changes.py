"""Reads the statements of a migration, and sets aside those that must not or cannot be run."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from lockprobe.jobs.migration.comments import Acceptance, Comment, read_acceptance, read_comments
from lockprobe.model.errors import InputError
from lockprobe.model.names import EngineName
from lockprobe.model.scenario import Location
from lockprobe.model.script import Omission, SetupStatement, SqlFile
from lockprobe.scenario.files import read_sql_file
from lockprobe.scenario.files.contents import read_contents
from lockprobe.sql.statement import Statement

_BEYOND_THE_DATABASE = (
    r"(CREATE|ALTER|DROP|RENAME) (OR REPLACE )?"
    r"(USER(?! MAPPING)|ROLE|GROUP|TABLESPACE|SUBSCRIPTION) "
    r"|ALTER (SYSTEM|INSTANCE) |SET (PASSWORD|DEFAULT ROLE|ROLE) "
    r"|SET (.* , )?(@ ?@ ?)?(GLOBAL|PERSIST|PERSIST_ONLY) "
    r"|(SHUTDOWN|RESTART|KILL|INSTALL|UNINSTALL|PURGE) "
)
# goose, sql-migrate and dbmate keep both directions in one file.
_DIRECTION = re.compile(r"(?:\+goose |\+migrate |migrate:)\s*(up|down)\b", re.I)
_FILE_OPTS_OUT = re.compile(r"\+goose\s+NO TRANSACTION", re.I)
_SECTION_OPTS_OUT = re.compile(r"\s(notransaction|transaction:false)\b", re.I)
_RUN_PYTHON = re.compile(
    r"(THIS|MIGRATION NOW PERFORMS) OPERATION (THAT )?CANNOT BE WRITTEN AS SQL"
)
_NEW_OWNER = re.compile(r"\s*ALTER\s+(TABLE|VIEW|MATERIALIZED\s+VIEW)\s[^;]*?\sOWNER\s+TO\s", re.I)


@dataclass(frozen=True)
class MigrationStatement:
    source: SetupStatement
    statement: Statement
    acceptance: Acceptance
    is_code: bool = False
    """It stands for a step that the migration tool runs in its own language."""
    is_probed: bool = True
    """If not, it is only run and timed, to bring the database to where another is tried."""
    is_alternative: bool = False
    """A safer form, of which only the work is in question."""

    @property
    def reaches_beyond(self) -> bool:
        return self.statement.starts(_BEYOND_THE_DATABASE)


@dataclass(frozen=True)
class MigrationSection:
    changes: tuple[MigrationStatement, ...]
    opts_out: bool = False
    """An annotation asks the tool for no transaction."""


@dataclass(frozen=True)
class ChangeFile:
    sections: tuple[MigrationSection, ...]
    """Those that go up."""
    omissions: tuple[Omission, ...] = ()

    @property
    def changes(self) -> list[MigrationStatement]:
        return [change for section in self.sections for change in section.changes]


def code_file(path: Path, engine: EngineName) -> ChangeFile:
    source = SetupStatement(f"-- {path.name}", Location(str(path), 1))
    change = MigrationStatement(source, Statement(source.sql, engine), Acceptance(), is_code=True)
    return ChangeFile((MigrationSection((change,)),))


def read_changes(path: Path, engine: EngineName) -> ChangeFile:
    file, text = read_sql_file(path, engine), read_contents(path, engine)
    comments = list(read_comments(file, text, engine))
    code = [
        SetupStatement(f"-- {each.text}", each.where)
        for each in comments
        if _RUN_PYTHON.match(each.text)
    ]
    owners = list(_changes_of_owner(file, text))
    statements = sorted([*file.statements, *owners, *code], key=lambda each: each.where.line)
    # What was left out still has its comments, which must not pass to the next statement.
    omitted = [each for each in file.omissions if each.where not in {s.where for s in statements}]
    stubs = [SetupStatement("", each.where) for each in omitted]
    accepted = _acceptances(comments, sorted([*statements, *stubs], key=lambda s: s.where.line))
    headings = [each for each in comments if _DIRECTION.match(each.text)]
    file_opts_out = any(_FILE_OPTS_OUT.match(each.text) for each in comments)
    sections = []
    for heading, group in groupby(statements, lambda each: _heading_of(each.where, headings)):
        if not _goes_down(heading):
            changes = tuple(
                MigrationStatement(
                    each, Statement(each.sql, engine), accepted[id(each)], is_code=each in code
                )
                for each in group
            )
            opts_out = file_opts_out or bool(heading and _SECTION_OPTS_OUT.search(heading.text))
            sections.append(MigrationSection(changes, opts_out))
    going_up = (each for each in omitted if not _goes_down(_heading_of(each.where, headings)))
    return ChangeFile(tuple(sections), tuple(going_up))


def _changes_of_owner(file: SqlFile, text: str) -> Iterator[SetupStatement]:
    """The role is not there, but a change to the present owner takes the same lock."""
    kept = {each.where for each in file.statements}
    for omission in file.omissions:
        rest = text.split("\n", omission.where.line - 1)[-1]
        if omission.where not in kept and (found := _NEW_OWNER.match(rest)):
            yield SetupStatement(f"{found[0].lstrip()}CURRENT_USER", omission.where)


def _acceptances(
    comments: Sequence[Comment], statements: Sequence[SetupStatement]
) -> defaultdict[int, Acceptance]:
    accepted: defaultdict[int, Acceptance] = defaultdict(Acceptance)
    for comment in comments:
        if acceptance := read_acceptance(comment):
            if not (subject := comment.subject(statements)):
                raise InputError(
                    f"{comment.where}: No statement follows this comment. Put it before the "
                    "statement that it is about, or on that statement's line."
                )
            accepted[id(subject)] |= acceptance
    return accepted


def _heading_of(where: Location, headings: Sequence[Comment]) -> Comment | None:
    return next((each for each in reversed(headings) if each.where.line < where.line), None)


def _goes_down(heading: Comment | None) -> bool:
    found = _DIRECTION.match(heading.text) if heading else None
    return found is not None and found[1].lower() == "down"
