"""Splits a project's migrations into those that production has had and those that are pending."""

import os
import re
import subprocess
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from lockprobe.diagnosis.wording import listing
from lockprobe.jobs.migration.files import MigrationFile
from lockprobe.jobs.migration.tools import is_baseline, is_repeatable
from lockprobe.model.errors import InputError, file_errors, suggest


@dataclass(frozen=True)
class Split:
    applied: Sequence[MigrationFile]
    pending: Sequence[MigrationFile]
    notes: Sequence[str] = ()


def split(files: Sequence[MigrationFile], applied: Collection[MigrationFile]) -> Split:
    """Only a new database runs one of Flyway's baselines, and then nothing that is older."""
    done = [file for file in files if file in applied]
    start = max((at for at, file in enumerate(done) if is_baseline(file.path)), default=0)
    pending = [file for file in files if file not in applied and not is_baseline(file.path)]
    return Split(done[start:], pending)


def split_after(files: Sequence[MigrationFile], name: str) -> Split:
    places = [at for at, file in enumerate(files) if _is_called(file, name)]
    if not places:
        hint = suggest(name, [file.name for file in files][-10:])
        raise InputError(f"--after {name}: No migration has this name or version. {hint}")
    if len(alike := [files[at] for at in places if not is_baseline(files[at].path)]) > 1:
        paths = listing((str(file.path) for file in alike), "or")
        raise InputError(f"--after {name}: This could be {paths}. Give the path of one.")
    return split(files, files[: places[-1] + 1])


def split_since(files: Sequence[MigrationFile], ref: str) -> Split:
    paths = {file: file.path.parent.resolve() / file.path.name for file in files}
    folder = Path(os.path.commonpath([path.parent for path in paths.values()]))
    tree = _git(folder, ref, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{tree}}").strip()

    def listed(*command: str) -> set[Path]:
        names = _git(folder, ref, *command, "--name-only", "-z", tree, "--", ".").split("\0")
        return {folder / name for name in names if name}

    known, changed = listed("ls-tree", "-r"), listed("diff", "--relative", "--no-renames")
    old = [file for file in files if paths[file] in known]
    edited = [file for file in old if paths[file] in changed]
    again = [file for file in edited if is_repeatable(file.path)]
    parts = split(files, {*old} - {*again})
    if names := [file.name for file in edited if file not in again]:
        note = f"Edited since {ref}, but not rehearsed, as no tool runs a migration twice"
        return Split(parts.applied, parts.pending, [f"{note}: {listing(names)}."])
    return parts


def _is_called(file: MigrationFile, name: str) -> bool:
    version = re.split("__" if "__" in file.name else "_", file.name)[0]
    spellings = {file.name, file.path.name, version, version.replace("-", "")}
    spellings |= {version.lstrip("VB").replace("_", "."), version.lstrip("0")}
    own = file.path.absolute()
    paths = (own, own.parent) if own.parent.name == file.name else (own,)
    return name in spellings or Path(name).absolute() in paths


def _git(folder: Path, ref: str, *arguments: str) -> str:
    with file_errors("--since needs git, which cannot be run"):
        done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=False)
    if done.returncode:
        said = os.fsdecode(done.stderr).strip().splitlines()[:1]
        raise InputError(
            f"--since {ref}: git cannot find this in {folder} ({''.join(said)}). A shallow clone, "
            "as in CI, has to fetch it first."
        )
    return os.fsdecode(done.stdout)
