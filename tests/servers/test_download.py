"""Servers from conda-forge. Off x86-64 its linux-64 builds are installed, but cannot be run."""

import os
import platform
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from server_helpers import StopWhen, ask, kill, other_run, serve, traces

from lockprobe.model.errors import ServerError, Stopped
from lockprobe.model.names import EngineName
from lockprobe.servers import SourceOptions, download, remove_leftovers
from lockprobe.servers.request import Request

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="runs x86-64 programs")
pytestmark = pytest.mark.usefixtures("no_docker")


@pytest.fixture
def linux_64(monkeypatch):
    monkeypatch.setenv("CONDA_SUBDIR", "linux-64")


@pytest.fixture
def silent_channel(monkeypatch):
    """A channel that takes a connection and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        monkeypatch.setenv("LOCKPROBE_CONDA_CHANNEL", f"http://me:hunter2@127.0.0.1:{port}/conda")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield listener


def install(engine, version, stop=None, progress=lambda text: None):
    stop = stop or threading.Event()
    return download.install(Request(EngineName(engine), version, SourceOptions(), stop, progress))


def test_a_stalled_download_can_be_stopped(sandbox, silent_channel):
    stop = threading.Event()
    with ThreadPoolExecutor() as pool:
        downloading = pool.submit(install, "mysql", "8.4", stop)
        with silent_channel.accept()[0]:
            stop.set()
            assert isinstance(downloading.exception(), Stopped)
    assert traces(sandbox) == []


def test_a_killed_download_is_cleaned_up(sandbox, silent_channel):
    with other_run("mysql", "download", until="downloading") as run, silent_channel.accept()[0]:
        assert remove_leftovers() == []
        kill(run)
        assert [text.split()[0] for text in remove_leftovers()] == ["process", "folder"]
    assert traces(sandbox) == []
    assert not list(sandbox.glob("cache/mysql-*"))


def test_an_unreachable_channel_is_reported_without_its_password(silent_channel):
    silent_channel.close()
    with pytest.raises(ServerError, match="the download failed") as caught:
        serve("mysql", "download").__enter__()
    assert "hunter2" not in str(caught.value)


@pytest.mark.download
@pytest.mark.usefixtures("linux_64")
def test_after_an_interrupted_download_two_at_once_make_one_whole_entry(sandbox):
    halfway = StopWhen(lambda: any(sandbox.glob("cache/lockprobe-*/server/packages/*/*")))
    with pytest.raises(Stopped):
        install("mysql", "8.4", halfway)
    assert not list(sandbox.glob("cache/mysql-*"))

    progress = []
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(install, "mysql", "8.4", None, progress.append) for _ in range(2)]
    [prefix] = {run.result() for run in runs}
    assert (prefix / "bin/mysqld").read_bytes().startswith(b"\x7fELF")
    assert progress.count("downloading MySQL 8.4 from conda-forge") == 1
    assert any("100% of" in text for text in progress)
    assert len(progress) <= 12
    assert traces(sandbox) == []


@pytest.mark.download
@pytest.mark.usefixtures("linux_64")
def test_postgres_goes_where_its_account_can_read_it(sandbox):
    (sandbox / "cache").mkdir(0o700)
    prefix = install("postgres", "16")
    assert prefix.parent.name == ("system-cache" if os.geteuid() == 0 else "cache")
    assert f"{prefix}/share/zoneinfo".encode() in (prefix / "bin/postgres").read_bytes()


@pytest.mark.download
def test_a_version_that_conda_forge_lacks_is_named(sandbox):
    with pytest.raises(ServerError, match=r"no build of mysql-server 8\.99"):
        serve("mysql:8.99", "download").__enter__()
    assert traces(sandbox) == []


@on_x86
@pytest.mark.download
@pytest.mark.parametrize("version", ["8.0", "8.4"])
def test_a_downloaded_mysql_runs(version, sandbox):
    with serve(f"mysql:{version}", "download") as endpoint:
        assert endpoint.origin == "download"
        assert ask(endpoint, "SELECT VERSION()")[0].startswith(f"{version}.")
    assert traces(sandbox) == []


@on_x86
@pytest.mark.download
def test_a_downloaded_postgres_runs_though_the_cache_is_private(sandbox):
    (sandbox / "cache").mkdir(0o700)
    with serve("postgres:16", "download") as endpoint:
        assert ask(endpoint, "SHOW server_version")[0].startswith("16.")
        assert ask(endpoint, "SELECT now() AT TIME ZONE 'Asia/Tokyo' IS NOT NULL") == (True,)
    assert traces(sandbox) == []
