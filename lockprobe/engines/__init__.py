"""PostgreSQL, MySQL and MariaDB behind one protocol. A driver is imported only when it is used."""

from collections.abc import Iterator
from contextlib import AbstractContextManager

from lockprobe.engines.protocol import AnyEngine
from lockprobe.model.endpoint import Endpoint
from lockprobe.model.errors import ServerError
from lockprobe.model.script import Guards


def open_engine(
    endpoint: Endpoint, guards: Guards, *, own_account: bool = True
) -> AbstractContextManager[AnyEngine]:
    """Makes a scratch database, with an account that reaches nothing else, and removes both."""
    if endpoint.engine.is_innodb:
        from lockprobe.engines.innodb.engine import open_innodb

        return open_innodb(endpoint, guards, own_account=own_account)
    from lockprobe.engines.postgres.engine import open_postgres

    return open_postgres(endpoint, guards, own_account=own_account)


def remove_leftovers(endpoint: Endpoint) -> Iterator[str]:
    """Drops the scratch databases and accounts of runs that were killed, and names them."""
    if endpoint.engine.is_innodb:
        from lockprobe.engines.innodb import scratch as innodb

        return innodb.remove_leftovers(endpoint)
    from lockprobe.engines.postgres import scratch as postgres

    return postgres.remove_leftovers(endpoint)


def accepts_queries(endpoint: Endpoint) -> bool:
    try:
        if endpoint.engine.is_innodb:
            from lockprobe.engines.innodb.connection import Connection as InnodbConnection

            InnodbConnection(endpoint.options).close()
        else:
            from lockprobe.engines.postgres.connection import Connection as PostgresConnection

            PostgresConnection(endpoint.options).close()
    except ServerError:
        return False
    return True
