"""The process list."""

from dataclasses import dataclass

from lockprobe.engines.innodb.connection import Connection
from lockprobe.model.names import EngineName


@dataclass(frozen=True)
class Process:
    id: int
    user: str | None
    database: str | None
    is_idle: bool
    seconds: int
    """Since its statement began, or since it went idle."""
    state: str
    statement: str
    query_id: int | None
    """Only MariaDB lists it."""
    # Nothing is taken for granted of a stranger's connection.
    running: bool = False
    locks_tables: bool = False

    def runs_as(self, earlier: "Process") -> bool:
        """Whether it is running the statement that it was running then."""
        same = (self.query_id, self.statement) == (earlier.query_id, earlier.statement)
        return same and not self.is_idle


def read_processes(connection: Connection, engine: EngineName) -> dict[int, Process]:
    """Not by SHOW FULL PROCESSLIST: a statement may be megabytes long."""
    query_id = "QUERY_ID" if engine is EngineName.MARIADB else "NULL"
    rows = connection.query(
        "SELECT ID, USER, DB, COMMAND, TIME, STATE, LEFT(INFO, 4096) AS info,"
        f" {query_id} AS query_id FROM information_schema.PROCESSLIST WHERE ID <> CONNECTION_ID()"
    )
    return {
        row.id: Process(
            id=row.id,
            user=row.user,
            database=row.db,
            is_idle=row.command == "Sleep",
            seconds=max(row.time or 0, 0),
            state=row.state or "",
            statement=row.info or "",
            query_id=row.query_id,
        )
        for row in rows
    }
