"""Which columns make up the records of an InnoDB index."""

import re
from dataclasses import dataclass

from lockprobe.engines.innodb.connection import Connection
from lockprobe.engines.protocol import Record
from lockprobe.logs.innodb.keys import EXPRESSION, ROW_ID, KeyColumn

_HIDDEN_CLUSTERED = "GEN_CLUST_INDEX"


@dataclass(frozen=True)
class Part:
    column: KeyColumn
    descending: bool = False
    prefix: bool = False


@dataclass(frozen=True)
class Layout:
    parts: tuple[Part, ...]
    """The index's own columns, then those of the table's key that it lacks."""
    clustered_index: str | None
    """The name of the index that holds the rows. None if it is hidden."""

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(part.column.name for part in self.parts)


def read_layout(connection: Connection, schema: str, table: str, index: str) -> Layout | None:
    where = "WHERE table_schema = %s AND table_name = %s"
    columns = {
        row.column_name: row
        for row in connection.look_up(
            f"SELECT * FROM information_schema.columns {where}", [schema, table]
        )
    }
    indexes: dict[str, list[Part]] = {}
    unique = []
    for row in connection.look_up(
        "SELECT index_name, non_unique, column_name, collation, sub_part"
        f" FROM information_schema.statistics {where} ORDER BY seq_in_index",
        [schema, table],
    ):
        column = _column(columns[row.column_name]) if row.column_name in columns else EXPRESSION
        part = Part(column, row.collation == "D", bool(row.sub_part))
        indexes.setdefault(row.index_name, []).append(part)
        if not int(row.non_unique):
            unique.append(row.index_name)
    # With no primary key, a unique index on NOT NULL columns stands in, and is marked as one.
    key = {name for name, row in columns.items() if row.column_key == "PRI"}
    stand_ins = (name for name in unique if {part.column.name for part in indexes[name]} == key)
    clustered = "PRIMARY" if "PRIMARY" in indexes else next(stand_ins, None)
    indexes[_HIDDEN_CLUSTERED] = [Part(ROW_ID)]
    if index not in indexes:
        return None
    own = indexes[index]
    whole = {part.column for part in own if not part.prefix}
    row_key = [] if index == clustered else indexes[clustered or _HIDDEN_CLUSTERED]
    return Layout((*own, *(part for part in row_key if part.column not in whole)), clustered)


def _column(row: Record) -> KeyColumn:
    members = re.findall(r"'((?:[^']|'')*)'", row.column_type) if row.data_type == "enum" else []
    return KeyColumn(
        name=row.column_name,
        type=row.data_type,
        unsigned="unsigned" in row.column_type,
        charset=row.character_set_name,
        precision=row.numeric_precision or 0,
        scale=row.numeric_scale or row.datetime_precision or 0,
        members=tuple(member.replace("''", "'") for member in members),
    )
