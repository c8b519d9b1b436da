"""Throwaway servers from installed programs."""

import os
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext
from pathlib import Path

import psycopg
import pymysql
import pytest
from server_helpers import StopWhen, ask, connect, processes_in, serve, traces

from lockprobe.model.errors import ServerError, Stopped
from lockprobe.model.names import EngineName
from lockprobe.servers import DEFAULT_TARGETS, SourceOptions, installed, provide, survey
from lockprobe.servers.workspace import temporary_folder

both_engines = pytest.mark.parametrize("engine", ["postgres", "mariadb"])
pytestmark = pytest.mark.usefixtures("sandbox")

INNODB_SETTINGS = """
SELECT @@character_set_server, @@time_zone, @@innodb_status_output_locks, @@skip_networking, ENABLED
FROM performance_schema.setup_instruments WHERE NAME = 'wait/lock/metadata/sql/mdl'
"""


def script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


@both_engines
def test_a_server_is_private_takes_64_sessions_and_leaves_nothing(engine, sandbox):
    with serve(engine) as endpoint, ExitStack() as sessions:
        assert (endpoint.engine, endpoint.origin, endpoint.borrowed) == (engine, "installed", False)
        for _ in range(64):
            sessions.enter_context(connect(endpoint))
        [home] = sandbox.glob("tmp/lockprobe-*/server")
        assert home.stat().st_mode & 0o777 == 0o700
        family = processes_in(sandbox)
        assert family
        for process in family:
            assert endpoint.options["password"] not in " ".join(process.cmdline())
            assert os.getsid(process.pid) != os.getsid(0)
        with pytest.raises((psycopg.OperationalError, pymysql.OperationalError)):
            connect(endpoint, password="wrong")
    assert not [process for process in family if process.is_running()]
    assert traces(sandbox) == []


def test_postgres_ignores_the_users_variables(monkeypatch):
    for name, value in {
        "PGDATA": "/nowhere",
        "PGPORT": "1",
        "PGUSER": "someone",
        "PGPASSWORD": "wrong",
        "PGDATABASE": "shop",
        "PGHOSTADDR": "not-an-address",
        "PGSSLMODE": "verify-full",
        "PGSSLROOTCERT": "system",
        "PGCHANNELBINDING": "require",
        "PGREQUIREAUTH": "gss",
        "PGTARGETSESSIONATTRS": "standby",
        "PGOPTIONS": "-c timezone=Asia/Tokyo",
        "LC_ALL": "xx_XX",
    }.items():
        monkeypatch.setenv(name, value)
    with serve("postgres") as endpoint:
        names = ("server_encoding", "timezone", "autovacuum", "listen_addresses", "lc_messages")
        settings = [ask(endpoint, f"SHOW {name}")[0] for name in names]
    assert settings == ["UTF8", "GMT", "off", "", "C"]


def test_mariadb_ignores_the_users_option_files(sandbox, monkeypatch):
    for name in (".my.cnf", "my.cnf"):
        (sandbox / name).write_text("[mysqld]\nno-such-option\n")
    monkeypatch.setenv("HOME", str(sandbox))
    monkeypatch.setenv("MYSQL_HOME", str(sandbox))
    with serve("mariadb") as endpoint:
        assert ask(endpoint, INNODB_SETTINGS) == ("utf8mb4", "+00:00", 0, 1, "YES")


@pytest.mark.mysql
def test_mysql_is_initialised_once_and_the_copy_holds_no_password(sandbox):
    def start():
        progress = []
        with provide(DEFAULT_TARGETS[1], SourceOptions(), threading.Event(), progress.append) as db:
            assert db.engine == "mysql"
            assert ask(db, INNODB_SETTINGS) == ("utf8mb4", "+00:00", 0, 1, "YES")
            with pytest.raises(pymysql.OperationalError):
                connect(db, password="")
            [uuid] = ask(db, "SELECT @@server_uuid")
            [verifier] = ask(db, "SELECT authentication_string FROM mysql.user WHERE user = 'root'")
        [template] = sandbox.glob("cache/mysql-data-*")
        kept = b"".join(file.read_bytes() for file in template.rglob("*") if file.is_file())
        assert verifier[-40:].encode() not in kept
        assert db.options["password"].encode() not in kept
        assert b"PRIVATE KEY" not in kept
        return uuid, sum("initialising" in text for text in progress)

    with ThreadPoolExecutor() as pool:
        runs = [future.result() for future in [pool.submit(start), pool.submit(start)]]
    assert sorted(initialised for _, initialised in runs) == [0, 1]
    assert len({uuid for uuid, _ in runs}) == 2
    assert traces(sandbox) == []


@both_engines
def test_an_ordinary_user_gets_a_server(engine, sandbox):
    # Root's Python may be closed to others, so every module is loaded before the drop.
    code = f"""
import encodings.idna, os, pwd, threading
import lockprobe.engines.innodb.connection, lockprobe.engines.postgres.connection
from lockprobe.servers import SourceOptions, parse_target, provide
if os.geteuid() == 0:
    nobody = pwd.getpwnam("nobody")
    os.setgroups([]), os.setgid(nobody.pw_gid), os.setuid(nobody.pw_uid)
with provide(parse_target({engine!r}), SourceOptions(), threading.Event(), str) as endpoint:
    socket = endpoint.options.get("host") or endpoint.options["unix_socket"]
    assert os.stat(socket).st_uid == os.geteuid() != 0
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert traces(sandbox) == []


@pytest.mark.parametrize("name", ["x" * 100, "a b", "a,b", "a:b"], ids=lambda name: name[:3])
def test_a_tmpdir_that_no_server_could_use_is_passed_over(name, sandbox, monkeypatch):
    (sandbox / name).mkdir(0o755)
    monkeypatch.setattr(tempfile, "tempdir", str(sandbox / name))
    assert temporary_folder() == Path("/tmp").resolve()


@both_engines
def test_a_private_tmpdir_does_no_harm(engine, sandbox, monkeypatch):
    (sandbox / "own").mkdir(0o700)
    monkeypatch.setattr(tempfile, "tempdir", str(sandbox / "own"))
    with serve(engine) as endpoint:
        assert ask(endpoint, "SELECT 1") == (1,)
    assert not Path(endpoint.options.get("host") or endpoint.options["unix_socket"]).exists()


def test_servers_start_side_by_side_and_end_on_another_thread(sandbox):
    with ExitStack() as stack, ThreadPoolExecutor() as pool:
        servers = map(serve, ["postgres", "postgres", "mariadb", "mariadb"])
        endpoints = list(pool.map(stack.enter_context, servers))
        assert [ask(endpoint, "SELECT 1") for endpoint in endpoints] == [(1,)] * 4
        assert len({endpoint.options["password"] for endpoint in endpoints}) == 4
    assert traces(sandbox) == []


@both_engines
@pytest.mark.parametrize("phase", ["initialising", "starting"])
def test_a_stop_leaves_nothing(engine, phase, sandbox):
    def has_begun():
        if phase == "initialising":
            return any(sandbox.glob("tmp/*/server/data/*"))
        return bool(processes_in(sandbox, having="max.connections"))

    with pytest.raises(Stopped), serve(engine, stop=StopWhen(has_begun)):
        pass
    assert traces(sandbox) == []


@pytest.mark.usefixtures("no_docker", "empty_channel")
def test_a_server_that_fails_to_start_is_quoted_and_docker_is_not_the_advice(sandbox):
    with pytest.raises(ServerError, match=r"FATAL.*no_such_setting") as caught:
        serve("postgres+no_such_setting=1", source=None).__enter__()
    advice = str(caught.value).splitlines()[-1]
    assert advice.startswith("PostgreSQL was found (installed), but did not come up. Check the set")
    assert traces(sandbox) == []


def test_a_version_that_is_too_old_is_passed_over(sandbox, monkeypatch):
    script(sandbox / "old/postgres", "echo 'postgres (PostgreSQL) 9.6.24'")
    monkeypatch.setenv("PATH", f"{sandbox}/old:{os.environ['PATH']}")
    monkeypatch.setattr(installed.local, "serve", lambda program, *_: nullcontext(program))
    with serve("postgres") as chosen:
        assert int(chosen.version.split(".")[0]) >= 10
    assert "9.6.24" not in [server.version for server in survey()[0].servers]

    monkeypatch.setenv("PATH", f"{sandbox}/old")
    monkeypatch.setattr(installed, "USUAL_FOLDERS", [])
    with pytest.raises(ServerError, match=r"only PostgreSQL 9.6.24; lockprobe needs 10 or later"):
        serve("postgres").__enter__()


@pytest.mark.parametrize("name", ["postgres:9.6", "mysql:5", "mysql:5.7.44", "mariadb:10.5"])
def test_a_named_version_that_is_too_old_is_refused_before_any_source_is_tried(name):
    with pytest.raises(ServerError, match=r"^this is \w+ [\d.]+; lockprobe needs [\d.]+ or later$"):
        serve(name).__enter__()


def test_a_series_that_straddles_the_oldest_version_takes_a_supported_one(sandbox, monkeypatch):
    script(sandbox / "old/mariadbd", "echo 'mariadbd  Ver 10.5.9-MariaDB'")
    script(sandbox / "new/mariadbd", "echo 'mariadbd  Ver 10.11.2-MariaDB'")
    monkeypatch.setenv("PATH", f"{sandbox}/old:{sandbox}/new")
    monkeypatch.setattr(installed.local, "serve", lambda program, *_: nullcontext(program))
    with serve("mariadb:10") as chosen:
        assert chosen.version == "10.11.2"


def test_path_comes_first_and_then_the_newest_version(sandbox, monkeypatch):
    for folder, version in [("path", "14.1"), ("pg/9.6", "9.6.24"), ("pg/17", "17.2")]:
        script(sandbox / folder / "postgres", f"echo 'postgres (PostgreSQL) {version}'")
    script(sandbox / "pg/16/postgres", "exit 127")
    monkeypatch.setenv("PATH", str(sandbox / "path"))
    monkeypatch.setattr(installed, "USUAL_FOLDERS", [f"{sandbox}/pg/*"])
    versions = [program.version for program in installed.programs(EngineName.POSTGRES)]
    assert versions == ["14.1", "17.2", "9.6.24"]


@pytest.fixture
def mariadb_named_mysqld(sandbox, monkeypatch):
    """All that is installed."""
    mariadb = next(installed.programs(EngineName.MARIADB))
    (sandbox / "mysqld").symlink_to(mariadb.path)
    monkeypatch.setattr(installed, "USUAL_FOLDERS", [str(sandbox)])
    monkeypatch.setattr(installed.os, "get_exec_path", lambda env=None: [])


@pytest.mark.usefixtures("mariadb_named_mysqld", "no_docker", "empty_channel")
def test_the_default_falls_back_to_mariadb_and_does_not_retry_the_download():
    first, second = [], []
    with provide(DEFAULT_TARGETS[1], SourceOptions(), threading.Event(), first.append) as db:
        assert db.engine == "mariadb"
    reached = StopWhen(lambda: any("starting MariaDB" in text for text in second))
    with pytest.raises(Stopped):
        provide(DEFAULT_TARGETS[1], SourceOptions(), reached, second.append).__enter__()
    assert [sum("downloading MySQL" in text for text in run) for run in (first, second)] == [1, 0]


@pytest.mark.usefixtures("mariadb_named_mysqld", "no_docker", "empty_channel")
def test_a_database_asked_for_by_name_is_not_replaced(sandbox):
    with pytest.raises(ServerError) as caught, serve("mysql", source=None):
        pass
    heading, from_installed, from_docker, from_download, advice = str(caught.value).splitlines()
    assert heading == "No server could be had for mysql. Tried:"
    assert from_installed == "  mysql, installed: MySQL is not installed"
    assert from_docker == "  mysql, docker: no Docker engine is running"
    assert "has no build of mysql-server 8.4" in from_download
    assert advice.startswith("To ")
    assert traces(sandbox) == []


def test_a_missing_version_lists_those_installed():
    with pytest.raises(ServerError, match=r"PostgreSQL 99 is not installed \(only \d"):
        serve("postgres:99").__enter__()


@pytest.mark.usefixtures("no_docker")
def test_the_survey_tells_what_each_source_has():
    programs, docker, download = survey()
    assert {"postgres", "mariadb"} <= {server.engine for server in programs.servers}
    assert (docker.usable, docker.note) == (False, "no Docker engine is running")
    assert (download.usable, download.servers) == (True, ())
