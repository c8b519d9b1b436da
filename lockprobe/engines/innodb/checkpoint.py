"""A checkpoint on a MySQL or MariaDB server of our own, whose instruments count the writes."""

import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from types import SimpleNamespace

from lockprobe.engines.checkpoint import Checkpoint, Copy
from lockprobe.engines.innodb.connection import Connection, quoted
from lockprobe.engines.protocol import Record
from lockprobe.engines.queries import query_file

# The server counts each kind of statement, in a routine too. These change no more than rows.
_HARMLESS = (
    "^Com_((show|insert|update|delete|replace|stmt|rollback|select).*|.*(savepoint|signal|_sql)"
    "|begin|commit|do|kill|(un)?lock_tables|set_option|call_procedure|get_diagnostics|checksum"
    "|admin_commands|change_db|xa_recover)$"
)
_STATEMENTS = (
    "SHOW GLOBAL STATUS WHERE Value <> '0' AND (RIGHT(Variable_name, 12) = 'handles_lost'"
    f" OR LEFT(Variable_name, 4) = 'Com_' AND Variable_name NOT REGEXP '{_HARMLESS}')"
)
_WRITES = (
    "SELECT object_name, count_write FROM performance_schema.table_io_waits_summary_by_table"
    " WHERE object_type = 'TABLE' AND object_schema = DATABASE()"
)
_AUTO_INCREMENT = re.compile(r"^\) ENGINE=InnoDB (AUTO_INCREMENT=\d+)", re.MULTILINE)


def take_checkpoint(admin: Connection) -> Checkpoint | None:
    if admin.query(query_file("innodb/countable")) and not admin.query("XA RECOVER"):
        return InnodbCheckpoint(admin)
    return None


def digest(admin: Connection) -> list[Record]:
    tables = admin.query("SHOW FULL TABLES WHERE Table_type <> 'VIEW'")
    return [_checksum(admin, next(iter(vars(each).values()))) for each in tables]


class InnodbCheckpoint(Checkpoint):
    def __init__(self, admin: Connection) -> None:
        self._admin = admin
        super().__init__()

    def _count_writes(self) -> dict[Hashable, Record]:
        writes = {each.object_name: each.count_write for each in self._admin.query(_WRITES)}
        # Twice, since one sum can miss the counts of a connection that is just closing.
        return writes | {None: [self._admin.query(_STATEMENTS) for _ in range(2)]}

    def _copy(self, keys: Collection[Hashable]) -> dict[Hashable, Copy]:
        facts: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for each in self._admin.query(query_file("innodb/refills")):
            facts[each.name][each.kind].append(each.fact)
        return {
            name: self._copy_of(name, known)
            for name, known in facts.items()
            if name in keys and known["statistic"] and not known["obstacle"]
        }

    def _copy_of(self, name: str, facts: dict[str, list[str]]) -> Copy:
        [created] = self._admin.query(f"SHOW CREATE TABLE {quoted(name)}")
        table = SimpleNamespace(
            name=quoted(name),
            columns=", ".join(map(quoted, sorted(facts["column"]))),
            definition=vars(created)["create table"],
            statistics=sorted(facts["statistic"]),
            checksum=_checksum(self._admin, name),
        )
        # With no index, the rows come in the order of the hidden row id, if there is one.
        rows = self._admin.query(f"SELECT {table.columns} FROM {table.name} USE INDEX ()")
        return Copy(table, sorted(facts["referrer"]), [tuple(vars(row).values()) for row in rows])

    def _refill(self, copies: Sequence[Copy], *, is_first: bool) -> None:
        admin = self._admin
        admin.query("SET SESSION foreign_key_checks = 0")
        for copy in copies:
            name = copy.table.name
            # DELETE would leave entries that bound the gaps until they are purged.
            admin.query(f"TRUNCATE {name}")
            if copy.rows:
                values = ", ".join(map(admin.driver.escape, copy.rows))
                admin.query(f"INSERT INTO {name} ({copy.table.columns}) VALUES {values}")
            if counter := _AUTO_INCREMENT.search(copy.table.definition):
                admin.query(f"ALTER TABLE {name} {counter[1]}")
            admin.query(f"ANALYZE LOCAL TABLE {name}")


def _checksum(admin: Connection, table: str) -> Record:
    return admin.query(f"CHECKSUM TABLE {quoted(table)}")
