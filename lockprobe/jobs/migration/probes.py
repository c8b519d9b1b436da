"""Tries the workload, one statement at a time, against whatever locks are held or wanted."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from lockprobe.engines.inspection import Inspector, rows_of
from lockprobe.jobs.migration.catalog import Catalog
from lockprobe.jobs.migration.rows import Contents, RowMaker
from lockprobe.jobs.migration.sessions import LiveSessions
from lockprobe.jobs.migration.workload import Probe
from lockprobe.model.locks import Lock
from lockprobe.model.names import LockKind, Outcome
from lockprobe.model.results import StepError
from lockprobe.model.tables import Table

_APPLICATION, _EXAMINER = "application", "examiner"
# A setting, or a lock for the whole session. A false alarm only costs a connection.
_OUTLASTS_ROLLBACK = re.compile(r"^(SET|CALL|DO)\b|_lock\w*\s*\(", re.I)


@dataclass
class Probing:
    """What became of the workload's statements, by name."""

    stopped: dict[str, Lock] = field(default_factory=dict)
    failed: dict[str, StepError] = field(default_factory=dict)
    matched_nothing: set[str] = field(default_factory=set)

    def __or__(self, other: "Probing") -> "Probing":
        return Probing(
            other.stopped | self.stopped,
            other.failed | self.failed,
            self.matched_nothing | other.matched_nothing,
        )


@dataclass(frozen=True)
class Prober:
    sessions: LiveSessions
    inspector: Inspector
    catalog: Catalog
    maker: RowMaker
    contents: Contents
    workload: Sequence[Probe]
    standing: dict[str, Lock] = field(default_factory=dict)
    """Those that waited for a lock which the migration still has, and so would again."""
    _made: dict[Table, list[Probe]] = field(default_factory=dict)

    def covers(self, table: Table) -> bool:
        """Whether the user's workload says how this table is used."""
        return any(table.bare_name.lower() in probe.names for probe in self.workload)

    def choose(self, tables: Iterable[str | None]) -> Sequence[Probe]:
        """The user's workload, then a read and each kind of write on those tables that it omits."""
        omitted = [table for table in self.catalog.only_live(tables) if not self.covers(table)]
        self._made.update({t: list(self._made_up(t)) for t in omitted if t not in self._made})
        return [*self.workload, *(probe for table in omitted for probe in self._made[table])]

    def attempt(self, probes: Iterable[Probe]) -> Probing:
        found = Probing()
        for probe in probes:
            if lock := self.standing.get(probe.name):
                found.stopped[probe.name] = lock
            else:
                self._attempt(probe, found)
        return found

    def gets_through(self, probe: Probe) -> bool:
        """Whether its wait ends before lockprobe's guard does, with nobody letting go."""
        error = self.sessions.run(_APPLICATION, probe.run).error
        self.sessions.dismiss(_APPLICATION)
        return not (error and error.kind in (Outcome.LOCK_TIMEOUT, Outcome.STATEMENT_TIMEOUT))

    def wanted_mode(self, sql: str, table: Table, settings: str) -> str | None:
        """As an inspector's `Examiner`."""
        sessions = self.sessions
        with sessions.visitor("open transaction") as holder, sessions.visitor(_EXAMINER) as ask:
            self.inspector.use(holder, [table], ())
            rows_of(ask, settings)
            sessions.send(_EXAMINER, lambda session: session.execute(sql))
            if blocks := sessions.settle(_EXAMINER):
                return blocks[0].lock.wanted_mode or ""
            # With no wait and no error it had nothing to do: IF NOT EXISTS, say.
            return None if sessions.finish(_EXAMINER).error else ""

    def _attempt(self, probe: Probe, found: Probing) -> None:
        if self.inspector.prepare_probes and not self.sessions.is_open(_APPLICATION):
            rows_of(self.sessions.asker(_APPLICATION), self.inspector.prepare_probes)
        self.sessions.send(_APPLICATION, probe.run)
        if blocks := self.sessions.settle(_APPLICATION):
            if not self.catalog.is_idle(blocks[0].lock.table):
                found.stopped[probe.name] = blocks[0].lock
            self.sessions.dismiss(_APPLICATION)
            return
        reply = self.sessions.finish(_APPLICATION)
        if error := reply.error:
            self.sessions.engine.ping()
            if error.kind in (Outcome.LOCK_TIMEOUT, Outcome.DEADLOCK):  # It has NOWAIT, say.
                found.stopped[probe.name] = Lock(LockKind.TABLE, name="a lock that it gave up on")
            elif probe.where:
                found.failed[probe.name] = error
        elif reply.affected == 0:
            found.matched_nothing.add(probe.name)
        if any(map(_OUTLASTS_ROLLBACK.search, probe.statements)):
            self.sessions.dismiss(_APPLICATION)
        else:
            self.sessions.asker(_APPLICATION)("ROLLBACK")

    def _made_up(self, table: Table) -> Iterator[Probe]:
        yield Probe(f"read {table.name}", (f"SELECT 1 FROM {table.sql} LIMIT 1",))
        if table.is_view or not table.columns:
            return
        yield Probe(f"insert into {table.name}", (self.maker.one_more(table, self.catalog.tables),))
        # A write to no row takes the table's locks and cannot fail. Then any row's lock will do.
        column = next((each for each in table.columns if not each.automatic), table.columns[0]).sql
        writes = {
            "update": f"UPDATE {table.sql} SET {column} = {column} WHERE false",
            "delete from": f"DELETE FROM {table.sql} WHERE false",
        }
        for verb, write in writes.items():
            rows = self.inspector.lock_every_row(table, to_delete=verb != "update")
            yield Probe(f"{verb} {table.name}", (write, rows))
