"""Follows a session's isolation level through what the server adds to its OK packets.

No variable shows a level that SET TRANSACTION chose, and a query between two steps would disturb
ROW_COUNT() and the warnings.
"""

import re

from lockprobe.model.names import Isolation

SESSION_TRACK = 1 << 23
"""The capability with which a client asks for these reports."""
TRACK_LEVELS = (
    "SET SESSION session_track_transaction_info = 'CHARACTERISTICS',"
    " session_track_system_variables = '*'"
)

_VARIABLE, _CHARACTERISTICS = 0, 4
_LEVEL = re.compile(
    rb"(?:_isolation.|LEVEL )(READ.(?:UN)?COMMITTED|REPEATABLE.READ|SERIALIZABLE)", re.DOTALL
)


class LevelTracker:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._of_session = self._of_transaction = Isolation.REPEATABLE_READ
        self._chosen: Isolation | None = None
        """For the next transaction only."""
        self._was_open = False
        self.variables: dict[str, str] = {}
        """All that the session has set, as the server reported them."""

    @property
    def level(self) -> Isolation:
        """That of the open transaction, or else of the next."""
        return self._chosen or self._of_transaction

    def read(self, message: bytes, *, is_open: bool) -> None:
        """`message` is the end of an OK packet: a text, then perhaps the changes of state."""
        if self._was_open and not is_open:
            self.end_transaction()
        changes, _ = _counted(_counted(message)[1])
        while changes:
            kind, (data, changes) = changes[0], _counted(changes[1:])
            found = _LEVEL.search(data)
            level = Isolation.parse(found[1].decode()) if found else None
            if kind == _CHARACTERISTICS:
                self._chosen = level
            elif kind == _VARIABLE:
                name, rest = _counted(data)
                self.variables[name.decode()] = _counted(rest)[0].decode(errors="replace")
                self._of_session = level or self._of_session
        if not is_open:
            self._of_transaction = self._of_session
        self._was_open = is_open

    def end_transaction(self) -> None:
        """For a statement that was its own transaction, and ended with rows or an error."""
        self._chosen = None


def _counted(data: bytes) -> tuple[bytes, bytes]:
    """Splits off a string that is preceded by its length."""
    width = {b"\xfc": 2, b"\xfd": 3}.get(data[:1], 0)
    size = int.from_bytes(data[1 : 1 + width] if width else data[:1], "little")
    return data[1 + width : 1 + width + size], data[1 + width + size :]
