"""Names the trigger, foreign key or routine through which a step reaches a table.

No server records where a lock was taken. The catalog shows every way that there is, and where it
shows several, all are given.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from lockprobe.model.names import EngineName
from lockprobe.model.values import Row
from lockprobe.sql.statement import Statement


@dataclass(frozen=True)
class _SideEffect:
    kind: str
    name: str
    table: str
    events: str
    columns: str
    sql: str

    def __str__(self) -> str:
        return {
            "routine": f"the routine {self.name}",
            "trigger": f"the trigger {self.name} on {self.table}",
            "check": f"the check of the foreign key {self.name}",
            "cascade": f"the cascade of the foreign key {self.name}",
        }[self.kind]


class SideEffects:
    def __init__(self, rows: Iterable[Row], engine: EngineName) -> None:
        self._effects = [_SideEffect(*(str(value or "") for value in row)) for row in rows]
        self._engine = engine

    def routes(self, statement: Statement, table: str) -> tuple[str, ...]:
        """Each reads from the inside out. The table's name is in lower case."""
        paths = [[effect] for effect in self._set_off_by(statement)]
        seen = {path[0] for path in paths}
        found = []
        for path in paths:
            inner = Statement(path[-1].sql, self._engine)
            if table in inner.names:
                found.append(", from ".join(map(str, reversed(path))))
                continue
            onward = [effect for effect in self._set_off_by(inner) if effect not in seen]
            seen.update(onward)
            paths += ([*path, effect] for effect in onward)
        return tuple(dict.fromkeys(found))

    def _set_off_by(self, statement: Statement) -> list[_SideEffect]:
        writes = set(statement.writes())
        assigned, is_setting = set(), False
        for word in statement.words:
            is_setting = word.text in ("SET", "UPDATE") or (is_setting and word.text != "WHERE")
            assigned |= {word.unquoted.lower()} if is_setting else set()

        def fires(effect: _SideEffect, event: str) -> bool:
            columns = Statement(effect.columns, self._engine).names - {","}
            is_spared = event == "UPDATE" and columns and columns.isdisjoint(assigned)
            return (event, effect.table.lower()) in writes and not is_spared

        return [
            effect
            for effect in self._effects
            if (effect.kind == "routine" and effect.name.lower() in statement.names)
            or any(fires(effect, event) for event in effect.events.split())
        ]
