"""Turns what the user named into the files of a migration, in the order that tools apply them."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from lockprobe.diagnosis.wording import listing, plural
from lockprobe.jobs.migration import tools
from lockprobe.jobs.migration.tools import FLYWAY, NO_TOOL, Tool
from lockprobe.model.errors import InputError, file_errors
from lockprobe.model.migration import migration_name

# 001_a.down.sql, 001_a/down.sql, 001_a.rollback.sql, and Flyway's U1__a.sql
_UNDOES = re.compile(r"(.*\.)?(down|undo|rollback)|U\d[\d._]*__.*", re.I)


@dataclass(frozen=True)
class MigrationFile:
    path: Path
    tool: Tool = NO_TOOL

    @property
    def name(self) -> str:
        return migration_name(str(self.path))


@dataclass
class Found:
    files: list[MigrationFile] = field(default_factory=list)
    callbacks: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def is_folder(name: str | Path) -> bool:
    return bool(name) and os.path.isdir(name)  # noqa: PTH112 - Path's raises on a long name.


def require_file(name: str | Path) -> Path:
    path = Path(name)
    with file_errors(f"{name} cannot be read"):
        if path.is_file():
            path.open("rb").close()
            return path
        if path.exists() or str(name) == "-":
            raise InputError(f"{name} is not a plain file. Save the SQL to one, and name that.")
    raise InputError(f"{name}: There is no such file.")


def find_migrations(names: Iterable[str | Path], others: Iterable[Path]) -> Found:
    """`others` are no migrations, even if a folder holds them."""
    taken = {path.resolve() for path in others}
    files: dict[Path, MigrationFile] = {}
    nearby: list[Path] = []
    undoing: list[Path] = []
    for name in names:
        if is_folder(name):
            paths = [path for path in _walk(Path(name)) if path.resolve() not in taken]
            undoing += (path for path in paths if _is_sql(path) and _undoes(path))
            named = _in_order(name, [path for path in paths if path not in undoing])
        else:
            path = require_file(name)
            named = [MigrationFile(path, tools.recognise(path))]
            paths = sorted(path.parent.iterdir()) if named[0].tool is FLYWAY else []
        nearby += paths
        for file in named:
            files.setdefault(file.path.resolve(), file)
    found = Found(list(files.values()))
    if any(file.tool is FLYWAY for file in found.files):
        callbacks = {path for path in nearby if _is_sql(path) and tools.callback_event(path)}
        found.callbacks = sorted(callbacks, key=lambda path: path.stem)
        found.files = [file for file in found.files if not tools.callback_event(file.path)]
    if not found.files:
        raise InputError("No migration was given.")
    if undoing:
        shown = listing([*map(str, undoing[:1]), *(["more"] if undoing[1:] else [])])
        count = plural(len(undoing), "file")
        found.notes.append(f"Left out, as undoing a migration: {count} ({shown}).")
    return found


def _in_order(folder: str | Path, paths: Sequence[Path]) -> list[MigrationFile]:
    """A folder has one tool, which is that of most of its files."""
    signs = {path: tools.recognise(require_file(path)) for path in paths if _is_sql(path)}
    if not signs:
        raise InputError(f"{folder}: This folder holds no migration (no .sql file going up).")
    counts = Counter(tool for tool in signs.values() if tool is not NO_TOOL)
    tool = max(counts, key=counts.__getitem__, default=NO_TOOL)
    chosen = [*signs, *(path for path in paths if tools.is_code(path, tool))]
    return [MigrationFile(path, tool) for path in sorted(chosen, key=tool.order)]


def _walk(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}.")

    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, name) for name in sorted(names) if not name.startswith("."))


def _is_sql(path: Path) -> bool:
    return path.suffix.lower() == ".sql"


def _undoes(path: Path) -> bool:
    # `add_drop_down.sql` is a migration, unless there is an `add_drop_up.sql`.
    twin = re.sub(r"(?<=[-_])down$", "up", path.stem)
    return bool(_UNDOES.fullmatch(path.stem)) or (
        twin != path.stem and path.with_stem(twin).exists()
    )
