"""Writes a statement that has a hazard anew, as the steps that do the same without it.

These are proposals, from the words alone. The rehearsal decides which of them are offered.
"""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from lockprobe.model.tables import Table
from lockprobe.sql.statement import Statement
from lockprobe.sql.words import WordRun

Steps = Sequence[str]
_NAME = r"(\S+ \. )?\S+"
_INTEGERS = ("int2", "int4", "int8", "smallint", "mediumint", "int", "bigint")
_BATCH = 1000
_LONGEST_NAME = 63


@dataclass(frozen=True)
class Original:
    statement: Statement
    tables: Collection[Table]

    def text(self, run: WordRun) -> str:
        return self.statement.sql[run.start : run.end] if run.words else ""

    def replacing(self, pattern: str, new: str) -> str:
        """The statement with `new` in place of the last word that the pattern matches."""
        sql, found = self.statement.sql, self.statement.find(pattern)
        return sql[: found[-1].start] + new + sql[found[-1].end :] if found else sql

    def table(self, name: str) -> Table | None:
        return next((each for each in self.tables if each.bare_name.lower() == name.lower()), None)

    def first_batch(self, name: str, owner: str = "") -> str | None:
        """A condition for the first rows of a table, by a key of one column."""
        table = self.table(name)
        keys = [table.column(k[0]) for k in table.unique_keys if len(k) == 1] if table else []
        keys = [key for key in keys if not key.nullable]
        if key := next((key for key in keys if key.type in _INTEGERS), None):
            return f"{owner}{key.sql} BETWEEN 1 AND {_BATCH}"
        if table and keys and not self.statement.engine.traits.locks_scans:
            key_sql = keys[0].sql
            first = f"SELECT {key_sql} FROM {table.sql} ORDER BY {key_sql} LIMIT {_BATCH}"
            return f"{owner}{key_sql} IN ({first})"
        return None


def concurrently(original: Original) -> Steps:
    kind = original.statement.find("INDEX|TABLE|VIEW")
    return [original.replacing(kind[0].text, f"{kind[0].spelling} CONCURRENTLY")] if kind else []


def plain_vacuum(original: Original) -> Steps:
    return [re.sub(r"(?i)\s*(\(\s*FULL\s*\)|\bFULL\b,?)", "", original.statement.sql, count=1)]


def online(original: Original) -> Steps:
    sql = original.replacing("ALGORITHM (= )?COPY", "INPLACE")
    again = Original(Statement(sql, original.statement.engine), ())
    return [again.replacing("LOCK (= )?(SHARED|EXCLUSIVE)", "NONE")]


def virtual(original: Original) -> Steps:
    return [original.replacing("STORED|PERSISTENT", "VIRTUAL")]


def unchecked(original: Original) -> Steps:
    checks = "SET SESSION foreign_key_checks"
    return [f"{checks} = 0", original.statement.sql, f"{checks} = 1"]


def in_batches(original: Original) -> Steps:
    statement = original.statement
    head = statement.find(rf"^(UPDATE|DELETE FROM) (ONLY )?{_NAME}")
    if not head or statement.place_of("RETURNING", "ORDER", "LIMIT") < len(statement):
        return []
    alias = statement.skip(len(head), "AS")
    has_alias = statement.keyword(alias) not in (
        "SET",
        "WHERE",
        "USING",
        "JOIN",
        "INNER",
        "LEFT",
        "",
    )
    owner = statement.spelling(alias) if has_alias else head[-1].spelling
    is_alone = not statement.has("JOIN|USING|SET .*FROM")
    if not (batch := original.first_batch(head[-1].unquoted, "" if is_alone else f"{owner}.")):
        return []
    where = statement.place_of("WHERE")
    rest = statement[where + 1 :]
    condition = original.text(rest)
    condition = f"({condition})" if rest.place_of("OR") < len(rest) else condition
    return [f"{original.text(statement[:where])} WHERE {batch}{condition and ' AND '}{condition}"]


def in_steps(original: Original) -> Steps:
    """PostgreSQL's ALTER TABLE, with each action by itself."""
    statement = original.statement
    if not (head := statement.find(rf"^ALTER TABLE (IF EXISTS )?(ONLY )?{_NAME}")):
        return []
    start = statement.skip(2, "IF EXISTS", "ONLY")
    alter = _Alter(original, original.text(statement[start : len(head)]), head[-1].unquoted)
    actions = statement[len(head) :].separated()
    steps = [step for action in actions for step in alter.steps(action)]
    return steps if len(steps) > len(actions) else []


@dataclass(frozen=True)
class _Alter:
    original: Original
    table: str
    bare_name: str

    def steps(self, action: WordRun) -> Steps:
        writers: dict[str, Callable[[WordRun], Steps]] = {
            r"ADD (CONSTRAINT \S+ )?(FOREIGN KEY|CHECK) (?!.* NOT VALID $)": self._validated,
            r"ADD (CONSTRAINT \S+ )?(UNIQUE|PRIMARY KEY) \( [^()]+ \) $": self._by_index,
            r"ALTER (COLUMN )?\S+ SET NOT NULL $": lambda run: self._not_null(run[-4:-3]),
            r"ADD .* DEFAULT \S+ (\. \S+ )?\( ": self._filled,
        }
        writer = next((writers[sign] for sign in writers if action.starts(sign)), None)
        return (writer and writer(action)) or [self._do(self.original.text(action))]

    def _do(self, action: str) -> str:
        return f"ALTER TABLE {self.table} {action}"

    def _new_name(self, column: str, suffix: str) -> str:
        stem = re.sub(r"\W", "_", f"{self.bare_name}_{column}".lower()).strip("_")
        return f"{stem[: _LONGEST_NAME - len(suffix) - 1]}_{suffix}"

    def _named(self, action: WordRun, suffix: str) -> tuple[str, WordRun]:
        """A constraint's name, and its definition."""
        if action.has_at(1, "CONSTRAINT"):
            return action.spelling(2), action[3:]
        column = "" if suffix == "pkey" else action.parenthesized().name(0)
        return self._new_name(column, suffix), action[1:]

    def _validated(self, action: WordRun) -> Steps:
        name, definition = self._named(action, "fkey" if action.has("FOREIGN KEY") else "check")
        return [
            self._do(f"ADD CONSTRAINT {name} {self.original.text(definition)} NOT VALID"),
            self._do(f"VALIDATE CONSTRAINT {name}"),
        ]

    def _by_index(self, action: WordRun) -> Steps:
        kind, suffix = ("UNIQUE", "key") if action.has("UNIQUE") else ("PRIMARY KEY", "pkey")
        name, _ = self._named(action, suffix)
        columns = self.original.text(action.parenthesized())
        return [
            f"CREATE UNIQUE INDEX CONCURRENTLY {name} ON {self.table} ({columns})",
            self._do(f"ADD CONSTRAINT {name} {kind} USING INDEX {name}"),
        ]

    def _not_null(self, column: WordRun) -> Steps:
        name, sql = self._new_name(column.name(0), "filled"), column.spelling(0)
        return [
            self._do(f"ADD CONSTRAINT {name} CHECK ({sql} IS NOT NULL) NOT VALID"),
            self._do(f"VALIDATE CONSTRAINT {name}"),
            self._do(f"ALTER {sql} SET NOT NULL"),
            self._do(f"DROP CONSTRAINT {name}"),
        ]

    def _filled(self, action: WordRun) -> Steps:
        required = action.find("NOT NULL")
        rest = WordRun([word for word in action.words if word not in required])
        at, default = rest.skip(1, "COLUMN", "IF NOT EXISTS"), rest.place_of("DEFAULT")
        batch, text = self.original.first_batch(self.bare_name), self.original.text
        if not batch or rest.has("UNIQUE|PRIMARY|REFERENCES|CHECK|CONSTRAINT"):
            return []
        column = rest.spelling(at)
        return [
            self._do(text(rest[:default])),
            self._do(f"ALTER {column} SET DEFAULT {text(rest[default + 1 :])}"),
            f"UPDATE {self.table} SET {column} = DEFAULT WHERE {batch} AND {column} IS NULL",
            *(self._not_null(rest[at : at + 1]) if required else ()),
        ]
