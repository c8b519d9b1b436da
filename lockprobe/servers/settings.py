"""How lockprobe's own servers are set up, whichever source they come from.

Durability is off, for speed, and instrumentation is on. Nothing here changes who waits for whom.
"""

import secrets
from collections.abc import Iterable

from lockprobe.model.names import EngineName

_POSTGRES = {
    "fsync": "off",
    "full_page_writes": "off",
    "max_connections": "200",
    "max_prepared_transactions": "200",
    # Its locks and snapshots would make waits that no session of the scenario caused.
    "autovacuum": "off",
    "lc_messages": "C",
    "timezone": "GMT",  # The one zone that needs no tzdata, which some builds lack.
}
_INNODB = {
    "character-set-server": "utf8mb4",
    "lc-messages": "en_US",
    "default-time-zone": "+00:00",
    "max-connections": "200",
    "innodb-flush-log-at-trx-commit": "0",
    "innodb-doublewrite": "0",
    "performance-schema": "ON",
    "performance-schema-instrument": "wait/lock/metadata/sql/mdl=ON",
}


def server_flags(engine: EngineName, chosen: Iterable[tuple[str, str]] = ()) -> list[str]:
    """The user's settings come last, and so win."""
    if engine is EngineName.POSTGRES:
        pairs = (*_POSTGRES.items(), *chosen)
        return [word for name, value in pairs for word in ("-c", f"{name}={value}")]
    flags = [f"--{name}={value}" for name, value in (*_INNODB.items(), *chosen)]
    if engine is EngineName.MYSQL:
        # `loose` lets a version that has no such option start all the same.
        flags += ["--loose-mysqlx=OFF", "--skip-log-bin"]
    return flags


def superuser(engine: EngineName, password: str) -> dict[str, str | int | bool]:
    """The driver's keywords, all but the address."""
    if engine.is_innodb:
        return {"user": "root", "password": password, "ssl_disabled": True}
    return {
        "user": "postgres",
        "password": password,
        "dbname": "postgres",
        # libpq takes whatever is not given from PG* variables, which are meant for other servers.
        "hostaddr": "",
        "options": "",
        "sslmode": "disable",
        "sslrootcert": "",
        "sslnegotiation": "postgres",
        "gssencmode": "disable",
        "channel_binding": "disable",
        "require_auth": "!gss",
        "requirepeer": "",
        "target_session_attrs": "any",
    }


def new_password() -> str:
    """Letters and digits only, so that it needs no quoting in SQL or in an image's script."""
    return secrets.token_hex(16)
