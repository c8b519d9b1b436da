"""Names the trigger, foreign key or routine through which a step reaches a table it does not name.

No server records where a lock was taken. The catalog shows every way that there is, and where it
shows several, all are given.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

from lockprobe.diagnosis.phrase import Phrase
from lockprobe.model.names import EngineName
from lockprobe.model.values import Row

_BEFORE_A_TABLE = {"INTO", "FROM", "ONLY", "IGNORE", "LOW_PRIORITY", "HIGH_PRIORITY", "QUICK"}
_EVENTS = {
    "INSERT": {"INSERT"},
    "UPDATE": {"UPDATE"},
    "DELETE": {"DELETE"},
    "REPLACE": {"INSERT", "DELETE"},
    "MERGE": {"INSERT", "UPDATE", "DELETE"},
}


@dataclass(frozen=True)
class _SideEffect:
    kind: str
    name: str
    table: str
    events: str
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

    def routes(self, phrase: Phrase, table: str) -> tuple[str, ...]:
        """Each reads from the inside out. The table's name is in lower case."""
        paths = [[effect] for effect in self._set_off_by(phrase)]
        seen = {path[0] for path in paths}
        found = []
        for path in paths:
            inner = Phrase(path[-1].sql, self._engine)
            if table in inner.names:
                found.append(", from ".join(map(str, reversed(path))))
                continue
            onward = [effect for effect in self._set_off_by(inner) if effect not in seen]
            seen.update(onward)
            paths += ([*path, effect] for effect in onward)
        return tuple(dict.fromkeys(found))

    def _set_off_by(self, phrase: Phrase) -> list[_SideEffect]:
        writes = set(_writes(phrase))
        return [
            effect
            for effect in self._effects
            if (effect.kind == "routine" and effect.name.lower() in phrase.names)
            or any((event, effect.table.lower()) in writes for event in effect.events.split())
        ]


def _writes(phrase: Phrase) -> Iterator[tuple[str, str]]:
    """Each event with the table that follows its verb."""
    words = [word for word in phrase.words if word.text not in _BEFORE_A_TABLE]
    is_upsert = phrase.has("DUPLICATE KEY UPDATE|DO UPDATE")
    for place, (verb, name) in enumerate(pairwise(words)):
        if events := _EVENTS.get(verb.text):
            rest = words[place + 2 : place + 4]
            if len(rest) == 2 and rest[0].text == ".":
                name = rest[1]
            also = {"UPDATE"} if is_upsert and verb.text == "INSERT" else set()
            yield from ((event, phrase.spelling(name).lower()) for event in events | also)
