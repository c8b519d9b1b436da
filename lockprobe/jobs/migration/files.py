"""Turns what the user named into the files of a migration, in the order that tools apply them."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from lockprobe.diagnosis.wording import listing, plural
from lockprobe.model.errors import InputError
from lockprobe.model.migration import Wrapping
from lockprobe.model.names import EngineName
from lockprobe.scenario.files.contents import HEADER

# 001_a.down.sql, 001_a/down.sql, 001_a.rollback.sql, and Flyway's U1__a.sql
_UNDOES = re.compile(r"(.*\.)?(down|undo|rollback)|U\d[\d._]*__.*", re.I)
_VERSION = re.compile(r"[Vv]?(\d+(?:[._]\d+)*)")
_COMMENT_OR_STRING = re.compile(r"--[^\n]*|/\*.*?\*/|'[^']*'", re.S)


@dataclass(frozen=True)
class Inputs:
    migrations: Sequence[Path]
    schemas: Sequence[Path]
    workloads: Sequence[Path]
    wrapping: Wrapping
    rows: int
    """How many to put into each empty table."""

    def suits(self, engine: EngineName) -> bool:
        """False only if the files show signs of another family's SQL, and none of this one's."""
        texts = [path.read_text("latin-1") for path in (*self.schemas, *self.migrations)]
        headers = "\n".join(text[:HEADER] for text in texts)
        code = "\n".join(_COMMENT_OR_STRING.sub(" ", text) for text in texts)
        found = [each for each in EngineName if re.search(each.traits.dump_header, headers)] or [
            each for each in EngineName if re.search(each.traits.own_words, code, re.I)
        ]
        return not found or engine in found


def require_file(name: str | Path) -> Path:
    path = Path(name)
    try:
        if path.is_file():
            path.open("rb").close()
            return path
        if path.exists() or str(name) == "-":
            raise InputError(f"{name} is not a plain file. Save the SQL to one, and name that.")
    except OSError as error:
        raise InputError(f"{name} cannot be read: {error.strerror}.") from None
    raise InputError(f"{name}: There is no such file.")


def find_migrations(
    names: Iterable[str | Path], others: Iterable[Path]
) -> tuple[list[Path], list[str]]:
    """The files, and a note on any that a folder holds to undo them. `others` are no migrations."""
    taken = {path.resolve() for path in others}
    found: dict[Path, Path] = {}
    undoing: list[Path] = []
    for name in names:
        if not (name and os.path.isdir(name)):  # noqa: PTH112 - Path's raises on a long name.
            found.setdefault(require_file(name).resolve(), Path(name))
            continue
        files = [path for path in _sql_files(Path(name)) if path.resolve() not in taken]
        undoing += filter(_undoes, files)
        if not (forward := [require_file(path) for path in files if path not in undoing]):
            raise InputError(f"{name}: This folder holds no migration (no .sql file going up).")
        for path in sorted(forward, key=lambda path: [*map(_natural, path.parts)]):
            found.setdefault(path.resolve(), path)
    if not found:
        raise InputError("No migration was given.")
    shown = [*map(str, undoing[:3]), *(["more"] if undoing[3:] else [])]
    notes = [f"Left out, as undoing a migration: {plural(len(undoing), 'file')}"]
    return list(found.values()), [f"{notes[0]} ({listing(shown)})."] if undoing else []


def _sql_files(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}.")

    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            if name.lower().endswith(".sql") and not name.startswith("."):
                yield Path(parent, name)


def _undoes(path: Path) -> bool:
    # `add_drop_down.sql` is a migration, unless there is an `add_drop_up.sql`.
    twin = re.sub(r"(?<=[-_])down$", "up", path.stem)
    return bool(_UNDOES.fullmatch(path.stem)) or (
        twin != path.stem and path.with_stem(twin).exists()
    )


def _natural(name: str) -> tuple[bool, list[int], list[str | int]]:
    """2 before 10, V1 before V1.1, and names with no version, such as Flyway's R__, last."""
    version = _VERSION.match(name)
    numbers = [int(part) for part in re.split("[._]", version[1])] if version else []
    pieces = re.split(r"(\d+)", name.lower())
    return not version, numbers, [int(each) if at % 2 else each for at, each in enumerate(pieces)]
