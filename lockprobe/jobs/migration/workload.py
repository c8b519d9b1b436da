"""The application's statements, each under a `-- name:` comment."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from lockprobe.engines.protocol import Reply, Session
from lockprobe.jobs.migration.comments import read_comments
from lockprobe.model.errors import InputError
from lockprobe.model.names import EngineName
from lockprobe.model.scenario import Location
from lockprobe.model.script import SetupStatement
from lockprobe.scenario.files import read_sql_file
from lockprobe.scenario.files.contents import read_contents
from lockprobe.sql.statement import Statement

# sqlc follows the name with `:one` or `:exec`.
_NAME = re.compile(r"name\s*:\s*(?P<name>.*?)(?:\s+:\w+)?", re.I)
_ALSO_ALLOWED = (
    r"(CALL|DO|TABLE|VALUES|SET(?! (.* )?(@ ?@ ?)?(GLOBAL|PERSIST|PASSWORD|AUTOCOMMIT))) "
)


@dataclass(frozen=True)
class Probe:
    """Statements that are tried in one transaction, which is then rolled back."""

    name: str
    statements: tuple[str, ...]
    where: Location | None = None
    """None for one that lockprobe made up, whose errors come after it has its locks."""
    contends_for: frozenset[str] = frozenset()
    """The names in those of its statements that lock existing rows."""
    names: frozenset[str] = frozenset()

    def run(self, session: Session) -> Reply:
        """The reply has the first error, or else the fewest rows that a statement matched."""
        matched = []
        for sql in ("BEGIN", *self.statements):
            reply = session.execute(sql)
            if reply.error:
                return reply
            if reply.affected is not None or reply.rows is not None:
                matched.append(len(reply.rows or ()) if reply.affected is None else reply.affected)
        return Reply(affected=min(matched, default=None))


def read_workload(paths: Sequence[Path], engine: EngineName) -> list[Probe]:
    probes: dict[str, Probe] = {}
    for path in paths:
        if not (found := list(_probes(path, engine))):
            raise InputError(f"{path}: This workload has no statement.")
        for probe in found:
            if (first := probes.setdefault(probe.name, probe)) is not probe:
                raise InputError(
                    f"{probe.where}: '{probe.name}' is also the name at {first.where}."
                )
    return list(probes.values())


def _probes(path: Path, engine: EngineName) -> Iterator[Probe]:
    file = read_sql_file(path, engine)
    names: dict[int, str] = {}
    for comment in read_comments(file, read_contents(path, engine), engine):
        if found := _NAME.fullmatch(comment.text):
            subject = comment.subject(file.statements)
            if subject and not comment.trails and subject.where.line < comment.where.line:
                raise InputError(f"{subject.where}: This statement needs a semicolon at its end.")
            if not (subject and found["name"]) or id(subject) in names:
                raise InputError(f"{comment.where}: This needs a name, and a statement under it.")
            names[id(subject)] = found["name"]
    groups: list[tuple[str, list[SetupStatement]]] = []
    is_named = False
    for statement in file.statements:
        is_named |= id(statement) in names
        if id(statement) in names or not is_named:
            groups.append((names.get(id(statement), str(statement.where)), []))
        groups[-1][1].append(statement)
    for name, sources in groups:
        if sent := [each for source in sources if not (each := _checked(source, engine)).is_bare]:
            yield Probe(
                name,
                tuple(each.sql for each in sent),
                sources[0].where,
                frozenset().union(*(each.names for each in sent if each.locks_rows)),
                frozenset().union(*(each.names for each in sent)),
            )


def _checked(source: SetupStatement, engine: EngineName) -> Statement:
    statement = Statement(source.sql, engine)
    if not (statement.is_bare or statement.is_dml or statement.starts(_ALSO_ALLOWED)):
        raise InputError(
            f"{source.where}: A workload holds reads and writes, which can be rolled back, and "
            f"this is {statement.verb or 'neither'}. Remove it, or move it to the schema."
        )
    return statement
