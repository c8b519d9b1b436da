"""Which migration tool a file was written for, and how that tool orders and sends it."""

import re
import tomllib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lockprobe.model.errors import InputError, file_errors
from lockprobe.sql.statement import Statement

_VERSION = re.compile(r"[VvB]?(\d+(?:[._]\d+)*)")
_FLYWAY_NAME = re.compile(r"([VB]\d[\d._]*|R)__.*")
_FLYWAY_CALLBACK = re.compile(r"((?:before|after)[A-Z][A-Za-z]+|createSchema)(?:__.*)?")
_FLYWAY_SETTING = re.compile(r"^\s*executeInTransaction\s*=\s*(true|false)", re.I | re.M)
# Flyway's parser drops the transaction for these, which are not all that the server refuses in one.
_FLYWAY_UNWRAPS = (
    r"((CREATE|DROP) (UNIQUE )?INDEX CONCURRENTLY|REINDEX (VERBOSE )?(SCHEMA|DATABASE|SYSTEM)"
    r"|VACUUM|DISCARD ALL|ALTER SYSTEM|(CREATE|DROP) (TABLESPACE|SUBSCRIPTION)) "
)
_SQLX_OPTS_OUT = "-- no-transaction"


def natural(name: str) -> tuple[bool, list[int], list[str | int]]:
    """2 before 10, V1 before V1.1, and names with no version, such as Flyway's R__, last."""
    version = _VERSION.match(name)
    numbers = [int(part) for part in re.split("[._]", version[1])] if version else []
    pieces = re.split(r"(\d+)", name.lower())
    return not version, numbers, [int(each) if at % 2 else each for at, each in enumerate(pieces)]


def _by_number(path: Path) -> int:
    return int(re.split(r"\D", f"0{path.name}")[0])


@dataclass(frozen=True)
class Tool:
    name: str
    habit: str
    """What a report says was assumed of it."""
    order: Callable[[Path], Any] = lambda path: [*map(natural, path.parts)]
    wraps: bool = True
    sends_whole: bool = False
    """A file goes as one message, which is one transaction where DDL does not commit."""
    autocommit: bool = True
    """Without it, what follows a commit in mid-file is in a transaction again."""


_WRAPS = "runs each migration in a transaction"
_SENDS_WHOLE = "sends each file as one message, which PostgreSQL runs as one transaction"
NO_TOOL = Tool("", "", wraps=False)
GOOSE = Tool("goose", _WRAPS, _by_number)
SQL_MIGRATE = Tool("sql-migrate", _WRAPS)
SQLX = Tool("sqlx", _WRAPS, _by_number, sends_whole=True)
DBMATE = Tool(
    "dbmate", "runs each section in a transaction", lambda path: path.name, sends_whole=True
)
DIESEL = Tool(
    "Diesel", _WRAPS, lambda path: path.parent.name.split("_")[0].replace("-", ""), sends_whole=True
)
GOLANG_MIGRATE = Tool("golang-migrate", _SENDS_WHOLE, _by_number, wraps=False, sends_whole=True)
PRISMA = Tool(
    "Prisma",
    f"before 7.4 {_SENDS_WHOLE}",
    lambda path: path.parent.name,
    wraps=False,
    sends_whole=True,
)
FLYWAY = Tool(
    "Flyway",
    _WRAPS,
    # A baseline stands for all up to its own version, so it comes after that.
    lambda path: (natural(path.name)[:2], is_baseline(path), path.stem),
    autocommit=False,
)
_ANNOTATIONS = {GOOSE: r"\+goose\s+up", DBMATE: "migrate:up", SQL_MIGRATE: r"\+migrate\s+up"}


def recognise(path: Path) -> Tool:
    text, folder = _text(path), path.absolute().parent
    for tool, annotation in _ANNOTATIONS.items():
        if re.search(rf"^\s*--\s*{annotation}\b", text, re.I | re.M):
            return tool
    if _FLYWAY_NAME.fullmatch(path.stem):
        return FLYWAY
    is_numbered = bool(re.match(r"\d[\d-]*(_|$)", folder.name))
    if path.name == "migration.sql" and (
        is_numbered or (folder.parent / "migration_lock.toml").exists()
    ):
        return PRISMA
    if path.name == "up.sql" and re.match(r"\d{4}[\d-]*_", folder.name):
        return DIESEL
    if re.match(r"\d+_", path.name):
        # These two name their files alike, so the project's language decides.
        if text.startswith(_SQLX_OPTS_OUT) or _is_in_a_crate(folder):
            return SQLX
        if path.name.endswith(".up.sql"):
            return GOLANG_MIGRATE
    return NO_TOOL


def opts_out(tool: Tool, path: Path, statements: Sequence[Statement]) -> bool:
    """Whether the tool drops its transaction for this file, going by all but its annotations."""
    if tool is FLYWAY:
        if setting := _FLYWAY_SETTING.search(_text(path.with_name(f"{path.name}.conf"))):
            return setting[1].lower() == "false"
        return flyway_unwraps(statements)
    if tool is DIESEL:
        metadata = path.with_name("metadata.toml")
        try:
            return tomllib.loads(_text(metadata)).get("run_in_transaction") is False
        except ValueError as error:
            raise InputError(f"{metadata} cannot be read: {error}") from None
    return tool is SQLX and _text(path).startswith(_SQLX_OPTS_OUT)


def flyway_unwraps(statements: Sequence[Statement]) -> bool:
    return any(each.starts(_FLYWAY_UNWRAPS) for each in statements)


def is_split(tool: Tool, statements: Sequence[Statement]) -> bool:
    """Prisma sends statements one by one from 7.4, and no older one could have run this file."""
    concurrent = (each.starts("CREATE (UNIQUE )?INDEX CONCURRENTLY ") for each in statements)
    return tool is PRISMA and any(concurrent)


def callback_event(path: Path) -> str | None:
    found = _FLYWAY_CALLBACK.fullmatch(path.stem)
    return found[1] if found else None


def is_baseline(path: Path) -> bool:
    return bool(re.match(r"B\d[\d._]*__", path.name))


def is_repeatable(path: Path) -> bool:
    return path.name.startswith("R__")


def is_code(path: Path, tool: Tool) -> bool:
    """A migration in the tool's own language, among those in SQL."""
    if tool is GOOSE:
        return bool(re.fullmatch(r"\d+_.*(?<!_test)\.go", path.name))
    scripts = (".java", ".kt", ".py", ".sh", ".ps1")
    return tool is FLYWAY and path.suffix in scripts and bool(_FLYWAY_NAME.fullmatch(path.stem))


def _is_in_a_crate(folder: Path) -> bool:
    for each in (folder, *folder.parents):
        if (each / "Cargo.toml").exists():
            return True
        if (each / "go.mod").exists() or (each / ".git").exists():
            break
    return False


def _text(path: Path) -> str:
    with file_errors(f"{path} cannot be read"):
        return path.read_text("utf-8-sig", "replace") if path.is_file() else ""
