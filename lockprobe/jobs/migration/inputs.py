"""All that the user has given, checked and found on disk."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from lockprobe.jobs.migration.files import MigrationFile, find_migrations, is_folder, require_file
from lockprobe.jobs.migration.history import Split, split, split_after, split_since
from lockprobe.jobs.migration.options import Options
from lockprobe.jobs.migration.sizes import Sizes, find_sizes
from lockprobe.model.defaults import DEFAULT_ROWS
from lockprobe.model.durations import parse_seconds
from lockprobe.model.errors import InputError, suggest
from lockprobe.model.migration import Wrapping
from lockprobe.model.names import EngineName
from lockprobe.scenario.files.contents import HEADER

MOST_ROWS = 100_000
_LONGEST_WAIT = 86_400
_COMMENT_OR_STRING = re.compile(r"--[^\n]*|/\*.*?\*/|'[^']*'", re.S)


@dataclass(frozen=True)
class Inputs:
    pending: Sequence[MigrationFile]
    applied: Sequence[MigrationFile]
    callbacks: Sequence[Path]
    schemas: Sequence[Path]
    workloads: Sequence[Path]
    wrapping: Wrapping | None
    """None leaves it to each file's tool."""
    rows: int
    """How many to put into each empty table."""
    lock_timeout: float | None = None
    sizes: Sizes = field(default_factory=Sizes)

    def suits(self, engine: EngineName) -> bool:
        """False only if the files show signs of another family's SQL, and none of this one's."""
        paths = [*self.schemas, *(file.path for file in (*self.applied, *self.pending))]
        texts = [path.read_text("latin-1") for path in paths if path.suffix != ".go"]
        headers = "\n".join(text[:HEADER] for text in texts)
        code = "\n".join(_COMMENT_OR_STRING.sub(" ", text) for text in texts)
        found = [each for each in EngineName if re.search(each.traits.dump_header, headers)] or [
            each for each in EngineName if re.search(each.traits.own_words, code, re.I)
        ]
        return not found or engine in found


def find_inputs(options: Options) -> tuple[Inputs, list[str]]:
    """With notes on what was left out."""
    transaction, rows = options.transaction, DEFAULT_ROWS if options.rows is None else options.rows
    if transaction is not None and transaction not in list(Wrapping):
        raise InputError(f"--transaction {transaction}: {suggest(transaction, Wrapping)}")
    if not 0 <= rows <= MOST_ROWS:
        raise InputError(f"--rows must be from 0 to {MOST_ROWS:,}.")
    if not options.migrations:
        raise InputError("Name the migrations: SQL files, or a folder of them.")
    if not options.schema and options.after is None and options.since is None:
        raise InputError(
            "Give --schema: a dump or a script of the database before the migration. Or give "
            "--since or --after, to make it from the earlier migrations."
        )
    lock_timeout = _seconds(options.lock_timeout)
    schemas = [require_file(name) for name in options.schema if not is_folder(name)]
    workloads = [require_file(name) for name in options.workload]
    folders = [name for name in options.schema if is_folder(name)]
    earlier = find_migrations(folders, [*schemas, *workloads]).files if folders else []
    found = find_migrations(options.migrations, [*schemas, *workloads])
    # The folder of the schema may be the one that holds the pending files.
    named = {file.path.resolve() for file in found.files}
    earlier = [file for file in earlier if file.path.resolve() not in named]
    parts = _split(found.files, options)
    applied = [*split(earlier, earlier).applied, *parts.applied]
    if not (applied or schemas):
        raise InputError(
            "None of the migrations is applied already, so there is no table that could be "
            "blocked. If they were moved, name the last one that is deployed with --after."
        )
    inputs = Inputs(
        parts.pending,
        applied,
        found.callbacks,
        schemas,
        workloads,
        None if transaction is None else Wrapping(transaction),
        rows,
        lock_timeout,
        find_sizes(options.sizes) if options.sizes is not None and parts.pending else Sizes(),
    )
    return inputs, [*([] if parts.applied else found.notes), *parts.notes]


def _split(files: Sequence[MigrationFile], options: Options) -> Split:
    if options.after is not None and options.since is not None:
        raise InputError("Give --after or --since, and not both.")
    if options.after is not None:
        return split_after(files, options.after)
    return split(files, ()) if options.since is None else split_since(files, options.since)


def _seconds(lock_timeout: str | float | None) -> float | None:
    if lock_timeout is None:
        return None
    seconds = parse_seconds(str(lock_timeout))
    if not seconds or seconds > _LONGEST_WAIT:
        raise InputError(
            f"--lock-timeout {lock_timeout}: Give a time above 0 and up to a day, such as 5s."
        )
    return seconds
