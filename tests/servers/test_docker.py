"""Servers from a real Docker engine that has postgres:15 and mariadb:10.11."""

import fcntl
import json
import os
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import docker
import pytest
from server_helpers import StopWhen, ask, kill, other_run, serve, traces

from lockprobe.model.errors import ServerError, Stopped
from lockprobe.model.names import EngineName
from lockprobe.servers import SourceOptions, installed, remove_leftovers, survey
from lockprobe.servers.claims import remove
from lockprobe.servers.docker import LABEL
from lockprobe.servers.docker.images import Pull, obtain
from lockprobe.servers.request import Request, Unavailable

COMPOSE = Path(__file__).parents[2] / "compose"


@pytest.fixture
def client(sandbox, tmp_path_factory):
    """Checks afterwards that the test has left nothing, for which parallel tests take turns."""
    turn = tmp_path_factory.getbasetemp().parent / "docker-turn"
    with turn.open("w") as lock, closing(docker.from_env()) as client:
        fcntl.flock(lock, fcntl.LOCK_EX)
        before = client.containers.list(all=True), client.volumes.list()
        yield client
        assert (client.containers.list(all=True), client.volumes.list()) == before
        assert traces(sandbox) == []


@pytest.fixture
def derive(client):
    """Makes an image that is postgres:15 but for one line of a Dockerfile."""
    made = []

    def derive(change, tag="15-test"):
        container = client.containers.create("postgres:15")
        made.append(container.commit("lockprobe-test/derived", tag, changes=change))
        container.remove(v=True)
        return "postgres=lockprobe-test/derived"

    yield derive
    for image in reversed(made):
        image.remove()


def ours(client):
    return client.containers.list(all=True, filters={"label": LABEL})


@pytest.mark.docker
@pytest.mark.parametrize(
    ("name", "sql", "expected"),
    [
        ("postgres:15", "SHOW autovacuum", ("off",)),
        ("mariadb:10.11", "SELECT @@performance_schema, @@character_set_server", (1, "utf8mb4")),
    ],
)
def test_docker_serves_what_is_not_installed(client, monkeypatch, name, sql, expected):
    monkeypatch.setattr(installed, "programs", lambda engine: [])
    with serve(name, source=None) as endpoint:
        assert endpoint.origin == "docker"
        assert ask(endpoint, sql) == expected
        [container] = ours(client)
        [[binding]] = filter(None, container.ports.values())
        assert binding["HostIp"] == "127.0.0.1"
        assert endpoint.options["password"] not in str(container.attrs["Args"])


@pytest.mark.docker
def test_a_named_image_beats_installed_programs_and_its_volume_is_removed(client, derive):
    with serve("postgres", source=None, images=[derive("VOLUME /scratch")]):
        [container] = ours(client)
        assert container.image.tags == ["lockprobe-test/derived:15-test"]
        assert "/scratch" in [mount["Destination"] for mount in container.attrs["Mounts"]]


@pytest.mark.docker
def test_an_image_that_fails_is_quoted_without_the_password(derive):
    image = derive('ENTRYPOINT ["sh", "-c", "echo fatal: $POSTGRES_PASSWORD; exit 7"]')
    with pytest.raises(ServerError, match=r"ended with status 7:\s+fatal: \*\*\*"):
        serve("postgres", "docker", images=[image]).__enter__()


@pytest.mark.docker
@pytest.mark.usefixtures("client")
def test_an_image_of_another_version_is_refused():
    with pytest.raises(ServerError, match="postgres:15 is not PostgreSQL 16"):
        serve("postgres:16", "docker", images=["postgres=postgres:15"]).__enter__()


@pytest.mark.docker
def test_an_image_that_is_too_old_is_never_picked(client, derive):
    def pick(image="lockprobe-test/derived"):
        options = SourceOptions(images={EngineName.MYSQL: image})
        return obtain(client, Request(EngineName.MYSQL, "", options, threading.Event(), str))

    derive("ENV MYSQL_VERSION=5.7.44-1.el7", "5.7")
    derive("ENV MYSQL_VERSION=9.1.0-1.el9", "latest")
    derive("ENV MYSQL_VERSION=5.7.44-1.el7", "2024-patched")
    assert pick() == "lockprobe-test/derived:latest"
    with pytest.raises(Unavailable, match=r"is MySQL 5\.7\.44; lockprobe needs 8\.0 or later"):
        pick("lockprobe-test/derived:5.7")


@pytest.mark.docker
@pytest.mark.usefixtures("client")
def test_a_stalled_pull_can_be_stopped_and_a_failed_one_gives_the_command():
    stop = threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as registry, ThreadPoolExecutor() as pool:
        image = f"127.0.0.1:{registry.getsockname()[1]}/postgres"
        pulling = pool.submit(
            serve("postgres:16", None, images=[f"postgres={image}"], stop=stop).__enter__
        )
        with registry.accept()[0]:
            stop.set()
            assert isinstance(pulling.exception(), Stopped)
    with pytest.raises(ServerError, match=f"To mend it, run: docker pull {image}:16"):
        serve("postgres:16", None, images=[f"postgres={image}"]).__enter__()


@pytest.mark.docker
def test_a_stop_removes_the_starting_container(client):
    stop = StopWhen(lambda: any(container.status == "running" for container in ours(client)))
    with pytest.raises(Stopped):
        serve("postgres", "docker", stop=stop).__enter__()


@pytest.mark.docker
def test_a_killed_runs_container_is_removed_and_a_live_one_is_spared(client, sandbox):
    with other_run("postgres", "docker") as run:
        [folder] = sandbox.glob("tmp/*")
        kill(run)
    with serve("postgres", "docker") as live:
        assert remove_leftovers() == [f"container {folder.name}", f"folder {folder}"]
        assert ask(live, "SELECT 1") == (1,)


@pytest.mark.docker
def test_a_container_that_a_restart_left_is_removed(client, sandbox):
    with other_run("postgres", "docker") as run:
        kill(run)
    [folder], [container] = sandbox.glob("tmp/*"), ours(client)
    remove(folder)
    assert remove_leftovers() == []
    container.kill()
    container.wait()
    assert remove_leftovers() == [f"container {folder.name}"]


@pytest.mark.docker
@pytest.mark.usefixtures("client")
def test_the_survey_lists_the_images():
    assert {"postgres:15", "mariadb:10.11"} <= {found.location for found in survey()[1].servers}


@pytest.mark.docker
@pytest.mark.usefixtures("client")
def test_outbox_runs_in_docker():
    command = [Path(sys.executable).with_name("lockprobe"), "run", "outbox", "--format", "json"]
    command += ["--source", "docker", "--db", "postgres:15", "--db", "mariadb:10.11"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    [scenario] = json.loads(result.stdout)["scenarios"]
    assert {cell["status"] for cell in scenario["cells"]} == {"ran"}
    assert {
        (cell["engine"], cell["isolation"], wait["kind"])
        for cell in scenario["cells"]
        for step in cell["steps"]
        for wait in step["waits"]
    } == {("mariadb", "repeatable-read", "gap")}


def test_a_pulls_progress_adds_up_its_layers():
    progress = []
    pull = Pull(
        "db", Request(EngineName.MYSQL, "", SourceOptions(), threading.Event(), progress.append)
    )
    for layer in "ab":
        pull.note({"status": "Pulling fs layer", "id": layer, "progressDetail": {}})
    for layer in "ab":
        for megabytes in (50, 51):
            detail = {"current": megabytes * 10**6, "total": 10**8}
            pull.note({"status": "Downloading", "id": layer, "progressDetail": detail})
        pull.note({"status": "Download complete", "id": layer})
    assert progress == ["pulling db"] + [f"pulling db: {n}% of 200 MB" for n in (20, 50, 70, 100)]


def compose(*arguments, **variables):
    command = ["docker", "compose", "--project-directory", COMPOSE, *arguments]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.compose
def test_compose_accepts_the_file_and_the_docs_have_its_ports():
    services = json.loads(compose("config", "--format", "json"))["services"]
    docs = (COMPOSE.parent / "docs/servers.md").read_text()
    assert set(services) == set(EngineName)
    for service in services.values():
        [port] = service["ports"]
        assert port["host_ip"] == "127.0.0.1"
        assert f"@127.0.0.1:{port['published']}" in docs


@pytest.mark.compose
@pytest.mark.docker
@pytest.mark.usefixtures("client")
def test_composes_servers_become_healthy_and_answer_at_their_urls():
    project = ("--project-name", "lockprobe-test")
    versions = {"POSTGRES_VERSION": "15", "MARIADB_VERSION": "10.11"}
    try:
        compose(*project, "up", "--wait", "postgres", "mariadb", **versions)
        with serve("postgresql://postgres:lockprobe@127.0.0.1:15432/postgres") as endpoint:
            assert ask(endpoint, "SHOW autovacuum") == ("off",)
        with serve("mariadb://root:lockprobe@127.0.0.1:13307") as endpoint:
            assert ask(endpoint, "SELECT @@performance_schema") == (1,)
    finally:
        compose(*project, "down", "--volumes", **versions)
