"""Scanning a test suite for deadlocks."""

import linecache
import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from shutil import which
from time import monotonic

from lockprobe.api.databases import DatabaseChoice, servers_for
from lockprobe.jobs.remedies.by_rerun import Rerunner
from lockprobe.jobs.remedies.search import try_remedies
from lockprobe.jobs.scan.scanner import Scanner
from lockprobe.matrix.cells import Matrix
from lockprobe.matrix.server_set import ServerSet
from lockprobe.model.defaults import REMEDY_TIME
from lockprobe.model.errors import InputError, suggest
from lockprobe.model.programs import DB_NAMES
from lockprobe.model.scanning import ScanCell, ScanFinding, ScanResult
from lockprobe.model.script import Parts, Saved

_ID = re.compile(r"(deadlock|stall)-[0-9a-f]{8}")


def scan(
    command: str | Sequence[str],
    *,
    db: DatabaseChoice = None,
    accepted: str | Path | None = None,
    remedy_time: float = REMEDY_TIME,
) -> ScanResult:
    """Runs the command once on each server, and tries its transactions against each other.

    `accepted` is a file of the ids that do not fail. After `remedy_time` seconds, no remedies
    are looked for for any further finding.
    """
    words = shlex.split(command) if isinstance(command, str) else list(command)
    if not words:
        raise InputError("Give the command that runs the tests, as in: lockprobe scan -- pytest")
    if not which(words[0]):
        raise InputError(f"cannot start `{words[0]}`: there is no such program.")
    if not remedy_time >= 0:
        raise InputError("--remedy-time must be zero or more.")
    ids = _read_ids(Path(accepted)) if accepted else []
    linecache.clearcache()  # Ids come from source lines, which may have been edited since.
    scanner = Scanner(list(map(_parts, words)), Path.cwd(), ids)
    with servers_for(db) as servers:
        if url := next((each.target.url for each in servers.handles if each.target.url), None):
            raise InputError(
                f"scan lets a suite make and drop databases, so it never runs against {url}."
                f" Name an engine for it to start, as in --db {url.engine}."
            )
        cells = _with_remedies(servers.each(scanner.scan), servers, remedy_time)
    seen = {finding.id for cell in cells for finding in cell.findings}
    return ScanResult(shlex.join(words), cells, tuple(each for each in ids if each not in seen))


def _parts(word: str) -> Parts:
    pieces = re.split(r"\$\{(db\.\w+)\}", word)
    for name in set(pieces[1::2]).difference(DB_NAMES):
        raise InputError(f"${{{name}}} is not known. {suggest(name, DB_NAMES)}")
    return tuple(Saved(piece) if at % 2 else piece for at, piece in enumerate(pieces))


def _read_ids(path: Path) -> list[str]:
    try:
        lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.") from None
    ids = [line.partition("#")[0].strip() for line in lines]
    for number, id in enumerate(ids, 1):
        if id and not _ID.fullmatch(id):
            raise InputError(
                f"{path}:{number}: '{id}' is not a finding's id. Write one to a line, such as"
                " deadlock-0123abcd, with any remark after a #."
            )
    return list(dict.fromkeys(filter(None, ids)))


def _with_remedies(
    cells: Sequence[ScanCell], servers: ServerSet, seconds: float
) -> tuple[ScanCell, ...]:
    """For those that fail, the first of each server first."""
    deadline = monotonic() + seconds
    findings = [list(cell.findings) for cell in cells]
    for at in range(max(map(len, findings))):
        for own in findings:
            if at < len(own) and own[at].fails and monotonic() < deadline:
                own[at] = _remedied(own[at], servers)
    pairs = zip(cells, findings, strict=True)
    return tuple(replace(cell, findings=tuple(own)) for cell, own in pairs)


def _remedied(finding: ScanFinding, servers: ServerSet) -> ScanFinding:
    matrix = Matrix((finding.cell.isolation,))
    judge = Rerunner(matrix.run([finding.scenario], servers)[0], matrix)
    return replace(finding, remedies=try_remedies(judge, servers).remedies)
