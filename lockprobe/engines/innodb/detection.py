"""Tells a cycle of waits that the server is about to break from one that it leaves standing."""

from collections.abc import Sequence

from lockprobe.engines.cycles import on_cycles
from lockprobe.engines.innodb.connection import Connection
from lockprobe.engines.innodb.status import read_counter
from lockprobe.engines.protocol import WaitEdge
from lockprobe.model.names import EngineName, LockKind

_SERVER_LAYER = (LockKind.METADATA, LockKind.ADVISORY)


class DeadlockDetection:
    """InnoDB follows one blocker of each waiter, and misses a cycle that runs through another."""

    def __init__(self, connection: Connection, engine: EngineName) -> None:
        self._connection = connection
        self._engine = engine
        self._first_seen: dict[frozenset[WaitEdge], int] = {}

    def will_break(self, cycle: Sequence[WaitEdge]) -> bool:
        # The server and InnoDB each check their own locks, so neither sees a mixed cycle.
        if on_cycles([each for each in cycle if each.lock.kind in _SERVER_LAYER]):
            return True
        own = on_cycles([each for each in cycle if each.lock.kind not in _SERVER_LAYER])
        if not (own and self._connection.query("SELECT @@innodb_deadlock_detect AS it")[0].it):
            return False
        if self._engine is EngineName.MARIADB:
            # The glance has shown that each check of a row wait is over.
            return any(each.lock.kind is LockKind.TABLE for each in own)
        return self._rounds_since(frozenset(own)) < 2

    def _rounds_since(self, cycle: frozenset[WaitEdge]) -> int:
        """MySQL checks in the background. The first round to end may have begun too early."""
        rounds = read_counter(self._connection, "lock_deadlock_rounds")
        assert rounds is not None
        self._first_seen = {cycle: self._first_seen.get(cycle, rounds)}
        return rounds - self._first_seen[cycle]
