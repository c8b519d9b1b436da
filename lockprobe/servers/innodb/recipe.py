"""Finds, initialises and starts MySQL and MariaDB."""

import hashlib
import os
import shutil
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path

from lockprobe.model.names import EngineName
from lockprobe.servers import cache
from lockprobe.servers.process import Child, Command, run, spawn
from lockprobe.servers.program import ServerProgram
from lockprobe.servers.recipe import Options, Packaging
from lockprobe.servers.request import Request
from lockprobe.servers.workspace import Workspace

PACKAGING = {
    EngineName.MYSQL: Packaging(
        programs=("mysqld",),
        banner=r"Ver (?!.*MariaDB)([\d.]*\d).*",
        default_version="8.4",
        image_variable="MYSQL_VERSION",
        packages=dict.fromkeys(("apt-get", "dnf", "conda"), "mysql-server") | {"brew": "mysql"},
        missing_from=("debian",),
    ),
    EngineName.MARIADB: Packaging(
        programs=("mariadbd", "mysqld"),
        banner=r"Ver ([\d.]*\d).*MariaDB.*",
        default_version="11.8",
        image_variable="MARIADB_VERSION",
        packages={
            "apt-get": "mariadb-server-core mariadb-client-core",
            "dnf": "mariadb-server",
            "brew": "mariadb",
        },
    ),
}
FOLDERS = ("/usr/sbin", "/usr/libexec", "/usr/local/mysql/bin")
VERSION_FLAGS = ("--no-defaults", "--version")
PORT = 3306
LISTENING = r"[Pp]ort: 3306\b"
ACCOUNTS = ()
SOCKET = "socket"
_SETTINGS = {
    "character-set-server": "utf8mb4",
    "lc-messages": "en_US",
    "default-time-zone": "+00:00",
    "max-connections": "200",
    "innodb-flush-log-at-trx-commit": "0",
    "innodb-doublewrite": "0",
    "performance-schema": "ON",
    "performance-schema-instrument": "wait/lock/metadata/sql/mdl=ON",
}
# The redo log is written out in full at the start, and its default size is about 100 MB.
SMALL_REDO_LOG = {
    EngineName.MYSQL: "--loose-innodb-redo-log-capacity=16M",
    EngineName.MARIADB: "--innodb-log-file-size=16M",
}
# A private socket needs no TLS, and making its keys slows every start.
NO_CERTIFICATES = {
    EngineName.MYSQL: "--loose-auto-generate-certs=OFF",
    EngineName.MARIADB: "--skip-ssl",
}


def server_flags(engine: EngineName, chosen: Iterable[tuple[str, str]]) -> list[str]:
    flags = [f"--{name}={value}" for name, value in (*_SETTINGS.items(), *chosen)]
    # `loose` lets a version that has no such option start all the same.
    return flags + (["--loose-mysqlx=OFF", "--skip-log-bin"] if engine is EngineName.MYSQL else [])


def superuser(password: str) -> Options:
    return {"user": "root", "password": password, "ssl_disabled": True}


def image_environment(password: str) -> dict[str, str]:
    # MariaDB's images take these names too, and its older ones take no others.
    return {
        "MYSQL_ROOT_PASSWORD": password,
        "MYSQL_ROOT_HOST": "%",
        "MYSQL_INITDB_SKIP_TZINFO": "1",
    }


def address(workspace: Workspace) -> Options:
    return {"unix_socket": str(workspace.home / SOCKET)}


def start(
    program: ServerProgram, workspace: Workspace, password: str, request: Request
) -> AbstractContextManager[Child]:
    if program.engine is EngineName.MYSQL:
        _copy_or_initialise_mysql(program, workspace, request)
    else:
        _initialise_mariadb(program, workspace, request)
    # The server runs this file before it takes its first connection.
    script = workspace.write("init.sql", f"ALTER USER root@localhost IDENTIFIED BY '{password}';\n")
    server: Command = [
        *_server_command(program, workspace),
        f"--socket={workspace.home / SOCKET}",
        f"--pid-file={workspace.home / 'pid'}",
        f"--init-file={script}",
        "--skip-networking",
        NO_CERTIFICATES[program.engine],
        *server_flags(program.engine, request.settings),
    ]
    return spawn(server, workspace)


def _initialise_mariadb(program: ServerProgram, workspace: Workspace, request: Request) -> None:
    # Never pass --user: the script would then change the owner of the system's PAM plugin.
    install: Command = [
        program.companion("mariadb-install-db", "mysql_install_db"),
        *_storage_flags(program, workspace),
        "--auth-root-socket-user=root",
        "--skip-test-db",
        "--force",  # Do not look up the host's name.
        "--innodb-flush-log-at-trx-commit=0",
        "--innodb-doublewrite=0",
    ]
    run(install, workspace, request)


def _copy_or_initialise_mysql(
    program: ServerProgram, workspace: Workspace, request: Request
) -> None:
    """Initialising takes MySQL seconds, so each build's fresh data folder is kept in the cache."""

    def initialise() -> None:
        request.progress(f"initialising {program} (once for each version)")
        command = [*_server_command(program, workspace), "--initialize-insecure"]
        run(command, workspace, request)
        request.progress(f"starting {program}")

    def keep(staging: Workspace) -> None:
        initialise()
        # Each server makes its own identity and its own keys.
        _copy(workspace.data, staging.data, "auto.cnf", "*.pem")

    build = hashlib.sha256(program.banner.encode()).hexdigest()[:8]
    template = cache.folder() / f"mysql-data-{program.version}-{build}"
    if template.exists() or cache.is_writable():
        cache.ensure(template, keep, request)
    else:
        initialise()
    if not workspace.data.exists():
        _copy(template, workspace.data)


def _copy(source: Path, destination: Path, *left_out: str) -> None:
    try:
        shutil.copytree(source, destination, ignore=shutil.ignore_patterns(*left_out))
    except shutil.Error as error:
        # On a full disk it lists every file, each with the same reason.
        raise OSError(error.args[0][0][2]) from None


def _server_command(program: ServerProgram, workspace: Workspace) -> Command:
    as_root = ["--user=root"] if os.geteuid() == 0 else []
    # Packagers compile in a folder for this, and the server does not start where that is missing.
    files = ["--secure-file-priv=NULL"] if program.engine is EngineName.MYSQL else []
    return [program.path, *_storage_flags(program, workspace), *files, *as_root]


def _storage_flags(program: ServerProgram, workspace: Workspace) -> list[str]:
    return [
        "--no-defaults",  # Must come first.
        f"--datadir={workspace.data}",
        f"--tmpdir={workspace.home}",
        "--innodb-flush-method=nosync",
        SMALL_REDO_LOG[program.engine],
    ]
