"""Finds the columns of each InnoDB index in a dump, so that logged keys can be decoded."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from lockprobe.logs.innodb.keys import EXPRESSION, ROW_ID, KeyColumn
from lockprobe.logs.innodb.records import Schema
from lockprobe.model.errors import InputError
from lockprobe.model.names import EngineName
from lockprobe.scenario.files import read_sql_file
from lockprobe.sql.definitions import Item, definition_of
from lockprobe.sql.statement import Statement
from lockprobe.sql.words import WordRun

_TYPES = {
    **dict.fromkeys(("bool", "boolean", "int1"), "tinyint"),
    **dict.fromkeys(("integer", "int4"), "int"),
    **dict.fromkeys(("serial", "int8"), "bigint"),
    **dict.fromkeys(("numeric", "dec", "fixed"), "decimal"),
    **dict.fromkeys(("character", "nchar"), "char"),
    "nvarchar": "varchar",
    "int2": "smallint",
    "real": "double",
}
"""By their other names."""
_TEXT = ("char", "varchar", "tinytext", "text", "mediumtext", "longtext")


@dataclass(frozen=True)
class _DefinedPart:
    column: str
    is_prefix: bool = False


@dataclass
class _TableDefinition:
    charset: str
    columns: dict[str, KeyColumn] = field(default_factory=dict)
    not_null: set[str] = field(default_factory=set)
    indexes: dict[str, list[_DefinedPart]] = field(default_factory=dict)
    unique: list[str] = field(default_factory=list)

    def add(self, item: Item) -> None:
        if not item.key:
            self._add_column(item.added[item.added.skip(0, "COLUMN", "IF NOT EXISTS") :])
            return
        sort, parts = item.key.sort, list(map(_part, item.key.parts))
        # The server makes an index for a foreign key, unless one begins with its columns.
        is_served = any(index[: len(parts)] == parts for index in self.indexes.values())
        if parts and not (sort == "FOREIGN" and is_served):
            self._add_index(sort, item.key.name, parts)

    def _add_index(self, sort: str, name: str, parts: list[_DefinedPart]) -> None:
        name = "primary" if sort == "PRIMARY" else name
        first, suffix = parts[0].column, 1
        while not name:  # The server's own rule.
            candidate = f"{first}_{suffix}" if suffix > 1 else first
            name, suffix = "" if candidate in self.indexes else candidate or "?", suffix + 1
        self.indexes[name.lower()] = parts
        if sort == "UNIQUE":
            self.unique.append(name.lower())

    def layouts(self) -> Iterator[tuple[str, list[KeyColumn]]]:
        """A record has its index's columns, then those of the table's key that it lacks."""
        stand_ins = (
            name
            for name in self.unique
            if all(
                part.column in self.not_null and not part.is_prefix for part in self.indexes[name]
            )
        )
        clustered = "primary" if "primary" in self.indexes else next(stand_ins, None)
        if clustered is None:
            yield "gen_clust_index", [ROW_ID]
        for name, own in self.indexes.items():
            whole = {part.column for part in own if not part.is_prefix}
            key = self.indexes[clustered] if clustered and name != clustered else []
            parts = [*own, *(part for part in key if part.column not in whole)]
            columns = [self.columns.get(part.column, EXPRESSION) for part in parts]
            yield name, columns if clustered else [*columns, ROW_ID]

    def _add_column(self, words: WordRun) -> None:
        if len(words) < 2 or words.starts("(CONSTRAINT|CHECK|PERIOD FOR|SYSTEM VERSIONING) "):
            return
        name, rules = words.name(0).lower(), WordRun([words.words[at] for at in words.outermost()])
        unsigned = rules[1:].has("UNSIGNED|ZEROFILL|^SERIAL")
        self.columns[name] = _column(words, unsigned, _charset(rules[1:]) or self.charset)
        if rules.has("NOT NULL"):
            self.not_null.add(name)
        if key := rules.find("PRIMARY|UNIQUE"):
            self._add_index(key[0].text, "", [_DefinedPart(name)])


def read_schema(path: Path) -> Schema:
    tables: dict[str, _TableDefinition] = {}
    for statement in read_sql_file(path, EngineName.MYSQL).statements:
        # Most of a dump is rows, which are not worth tokenizing.
        is_rows = Statement(statement.sql, EngineName.MYSQL, most=1).is_dml
        if is_rows or not (found := definition_of(Statement(statement.sql, EngineName.MYSQL))):
            continue
        if found.options is not None and found.items:
            tables[found.table.lower()] = _TableDefinition(_charset(found.options) or "utf8mb4")
        if table := tables.get(found.table.lower()):
            for item in found.items:
                table.add(item)
    if not tables:
        raise InputError(f"{path} has no CREATE TABLE that can be read. Give a mysqldump.")
    return {
        (name, index): columns
        for name, table in tables.items()
        for index, columns in table.layouts()
    }


def _charset(words: WordRun) -> str | None:
    """A collation's name begins with its charset's."""
    found = words.find(r"(CHARSET|CHARACTER SET|COLLATE) (= )?\S+")
    return found[-1].unquoted.lower().partition("_")[0] if found else None


def _part(words: WordRun) -> _DefinedPart:
    name = "" if words.has_at(0, "(") else words.name(0).lower()
    return _DefinedPart(name, is_prefix=words.has_at(1, "("))


def _column(words: WordRun, unsigned: bool, charset: str) -> KeyColumn:
    name, declared = words.name(0), words[words.skip(1, "NATIONAL") :]
    kind = "varchar" if declared.has_at(1, "VARYING") else declared.name(0).lower()
    kind = _TYPES.get(kind, kind)
    listed = declared.parenthesized().separated() if declared.has_at(1, "(") else []
    params = [each.name(0).replace("\\\\", "\\") for each in listed]
    sizes = [int(each) for each in params if each.isdecimal() and len(each) < 3]
    if kind == "decimal":
        precision, scale = (*sizes, 0)[:2] if sizes else (10, 0)
        return KeyColumn(name, kind, precision=precision, scale=scale)
    return KeyColumn(
        name,
        kind,
        unsigned,
        charset if kind in _TEXT else None,
        scale=sizes[0] if sizes and kind in ("datetime", "timestamp", "time") else 0,
        members=tuple(params) if kind == "enum" else (),
    )
