"""A client's prepared statements, and the values that it binds to them."""

import re
from dataclasses import dataclass, field

from pymysql.constants import FIELD_TYPE

from lockprobe.engines.innodb.wire.packets import BadMessageError, Fields, too_long
from lockprobe.engines.innodb.wire.text import Spelling
from lockprobe.engines.innodb.wire.values import read_binary

_LATEST = 0xFFFFFFFF
"""MariaDB's id for the one that was prepared last, so that a client need not wait to learn it."""
_UNSIGNED = 0x80
_BLOBS = range(FIELD_TYPE.TINY_BLOB, FIELD_TYPE.BLOB + 1)
_DECIMALS = (FIELD_TYPE.DECIMAL, FIELD_TYPE.NEWDECIMAL)
_NUMBER = re.compile(rb"[-+]?(\d+(\.\d*)?|\.\d+)")


@dataclass(eq=False)
class Prepared:
    sql: str
    parameters: int
    _types: list[tuple[int, int]] = field(default_factory=list)
    """Each with its flags. A client sends them again only when they change."""
    _long_data: dict[int, bytearray] = field(default_factory=dict)

    def add_long_data(self, number: int, part: bytes, limit: int) -> None:
        if number >= self.parameters:
            return  # The server reports it at the execution.
        data = self._long_data.setdefault(number, bytearray())
        data += part
        if len(data) > limit:
            raise too_long("a parameter", limit)

    def reset(self) -> None:
        self._long_data = {}

    def bind(self, command: bytes, spelling: Spelling) -> str:
        """The SQL that a COM_STMT_EXECUTE stands for."""
        fields = Fields(command, 10)
        nulls = fields.integer((self.parameters + 7) // 8)
        if self.parameters and fields.integer(1):
            self._types = [fields.unpack("BB") for _ in range(self.parameters)]
        if len(self._types) != self.parameters:
            raise BadMessageError("a statement is executed with no types for its parameters")
        literals = []
        for at, (type, flags) in enumerate(self._types):
            if at in self._long_data:
                literals.append(_literal(bytes(self._long_data[at]), type, spelling))
            elif nulls >> at & 1 or type == FIELD_TYPE.NULL:
                literals.append("NULL")
            else:
                value = read_binary(fields, type, bool(flags & _UNSIGNED))
                literals.append(_literal(value, type, spelling))
        self.reset()
        return spelling.bind(self.sql, literals)


class PreparedStatements:
    def __init__(self) -> None:
        self._by_id: dict[int, Prepared] = {}
        self._latest: int | None = None

    def __contains__(self, prepared: Prepared) -> bool:
        return prepared in self._by_id.values()

    def add(self, sql: str, answer: bytes | None) -> Prepared | None:
        """`answer` is the first message from the server, unless that was an error."""
        self._latest = None
        if answer is None:
            return None
        id, _, parameters = Fields(answer, 1).unpack("<IHH")
        self._by_id[id], self._latest = Prepared(sql, parameters), id
        return self._by_id[id]

    def named_by(self, command: bytes) -> Prepared | None:
        return self._by_id.get(self._id(command))

    def close(self, command: bytes) -> None:
        self._by_id.pop(self._id(command), None)

    def _id(self, command: bytes) -> int:
        id = Fields(command, 1).integer(4)
        return self._latest if id == _LATEST and self._latest is not None else id


def _literal(value: int | float | str | bytes, type: int, spelling: Spelling) -> str:
    if not isinstance(value, bytes) or type in _BLOBS:
        return spelling.literal(value)
    if type in _DECIMALS and _NUMBER.fullmatch(value):
        return value.decode()
    return spelling.string(value)
