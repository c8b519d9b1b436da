"""The process list."""

from dataclasses import dataclass

from lockprobe.engines.innodb.client import Client
from lockprobe.engines.innodb.connection import Connection
from lockprobe.model.names import EngineName


@dataclass(eq=False)
class Process(Client):
    """A stranger's connection, which is never taken to be `running` or to lock tables."""

    user: str | None
    database: str | None
    is_idle: bool
    seconds: int
    """Since its statement began, or since it went idle."""
    state: str
    query_id: int | None
    """Only MariaDB lists it."""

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
