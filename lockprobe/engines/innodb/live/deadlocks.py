"""The latest deadlock in the status text, as an incident."""

import re
from dataclasses import replace

from lockprobe.engines.innodb.connection import Connection
from lockprobe.engines.innodb.live.memory import Memory, label
from lockprobe.engines.innodb.status import cycle_link
from lockprobe.logs.innodb.status import deadlock_section, parse_deadlock
from lockprobe.logs.innodb.transaction import Transaction
from lockprobe.model.incidents import Incident, IncidentKind, Participant
from lockprobe.model.names import EngineName

_TIME = re.compile(r"\d{4}-\d\d-\d\d +\d\d?:\d\d:\d\d")
_EARLIER = (
    "InnoDB shows only the statements that were waiting. Earlier ones, which took the locks, are"
    " known only as far as an earlier look found them."
)


class LatestDeadlock:
    def __init__(self, connection: Connection, engine: EngineName, memory: Memory) -> None:
        self._connection = connection
        self._engine = engine
        self._memory = memory
        self._incident: Incident | None = None

    def read(self, status: str) -> Incident | None:
        if not (section := deadlock_section(status)):
            return None
        if not (self._incident and self._incident.raw == section):
            self._incident = self._describe(section)
        return self._incident

    def _describe(self, section: str) -> Incident | None:
        deadlock = parse_deadlock(section)
        cycle = deadlock.transactions
        members = list(map(self._participant, cycle))
        # InnoDB gives up on a search that goes too deep, and then prints one transaction alone.
        for at, waiter in enumerate(cycle if len(cycle) > 1 else ()):
            ahead = (at + 1) % len(cycle)
            if waiter.waits_for:
                lock = replace(cycle_link(self._connection, waiter, cycle[ahead]).lock, evidence="")
                members[at] = replace(members[at], waits_for=lock, blocked_by=(members[ahead].id,))
                if not lock.queued:
                    held = replace(lock, wanted_mode=None)
                    members[ahead] = replace(members[ahead], holds=(held,))
        time = _TIME.match(section)
        incident = Incident(
            IncidentKind.DEADLOCK,
            self._engine,
            tuple(members),
            time=time[0] if time else None,
            victim=label(deadlock.victim) if deadlock.victim else None,
            raw=section,
            not_shown=(_EARLIER,),
        )
        return incident if members else None

    def _participant(self, trx: Transaction) -> Participant:
        past = self._memory.of(trx.id)
        earlier = past.earlier(None) if past else ()
        # The waiting statement may itself have been seen, running or failed, and what followed it.
        same = [at for at, sql in enumerate(earlier) if trx.query and sql.startswith(trx.query)]
        return Participant(
            id=label(trx),
            connection_id=trx.thread_id,
            sql=trx.query or None,
            earlier=earlier[: same[-1]] if same else earlier,
            is_whole=bool(past and past.has_all_text and len(same) == 1),
            rows_locked=trx.row_locks,
            rows_changed=trx.undo_entries,
        )
