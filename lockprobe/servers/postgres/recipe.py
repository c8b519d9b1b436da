"""Finds, initialises and starts PostgreSQL."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from signal import SIGQUIT, SIGTERM

from lockprobe.model.names import EngineName
from lockprobe.servers.process import Child, Command, run, spawn
from lockprobe.servers.program import ServerProgram
from lockprobe.servers.recipe import Options, Packaging
from lockprobe.servers.request import Request
from lockprobe.servers.workspace import Workspace

PACKAGING = {
    EngineName.POSTGRES: Packaging(
        programs=("postgres",),
        banner=r"\(PostgreSQL\) ([\d.]*\d).*",
        default_version="18",
        image_variable="PG_VERSION",
        packages={
            "apt-get": "postgresql",
            "dnf": "postgresql-server",
            "brew": "postgresql",
            "conda": "postgresql",
        },
    )
}
FOLDERS = (
    "/usr/lib/postgresql/*/bin",  # Debian
    "/usr/pgsql-*/bin",  # RHEL, from the PostgreSQL project's packages
    "/usr/local/pgsql/bin",  # built from source
    "/Applications/Postgres.app/Contents/Versions/*/bin",
)
VERSION_FLAGS = ("--version",)
PORT = 5432
LISTENING = "listening on IPv"
ACCOUNTS = ("postgres", "nobody")
SOCKET = f".s.PGSQL.{PORT}"
_SETTINGS = {
    "fsync": "off",
    "full_page_writes": "off",
    "max_connections": "200",
    "max_prepared_transactions": "32",  # Each adds to the table that every look at locks reads.
    # Its locks and snapshots would make waits that no session of the scenario caused.
    "autovacuum": "off",
    "lc_messages": "C",
    "timezone": "GMT",  # The one zone that needs no tzdata, which some builds lack.
}


def server_flags(engine: EngineName, chosen: Iterable[tuple[str, str]]) -> list[str]:
    pairs = (*_SETTINGS.items(), *chosen)
    return [word for name, value in pairs for word in ("-c", f"{name}={value}")]


def superuser(password: str) -> Options:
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


def image_environment(password: str) -> dict[str, str]:
    return {"POSTGRES_PASSWORD": password, "POSTGRES_INITDB_ARGS": "--encoding=UTF8 --no-locale -N"}


def address(workspace: Workspace) -> Options:
    """The port only names the socket: nothing listens on TCP."""
    return {"host": str(workspace.home), "port": PORT}


def start(
    program: ServerProgram, workspace: Workspace, password: str, request: Request
) -> AbstractContextManager[Child]:
    password_file = workspace.write("password", password)
    initdb: Command = [
        program.companion("initdb"),
        f"--pgdata={workspace.data}",
        "--username=postgres",
        f"--pwfile={password_file}",
        "--auth=password",  # Every version has it, and the socket is private.
        "--encoding=UTF8",
        "--no-locale",
        "-N",  # No fsync. The long name changed in version 10.
    ]
    # SIGKILL would leave a System V shared memory segment behind, here and below.
    run(initdb, workspace, request, end_with=SIGTERM)
    password_file.unlink()
    server: Command = [
        program.path,
        *("-D", workspace.data, "-k", workspace.home, "-p", str(PORT)),
        *("-c", "listen_addresses=", "-c", "dynamic_shared_memory_type=mmap"),
        *server_flags(program.engine, request.settings),
    ]
    return spawn(server, workspace, end_with=SIGQUIT)
