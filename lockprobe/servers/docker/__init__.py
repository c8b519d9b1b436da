"""The second source: a container of the official image, or of one that the user names."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from lockprobe.engines import accepts_queries
from lockprobe.model.endpoint import Endpoint
from lockprobe.model.names import EngineName
from lockprobe.servers.docker import images
from lockprobe.servers.docker.client import connect, docker_errors
from lockprobe.servers.process import last_words
from lockprobe.servers.readiness import await_queries
from lockprobe.servers.request import Request, Source, StartError, Unavailable
from lockprobe.servers.settings import new_password, server_flags, superuser
from lockprobe.servers.workspace import Workspace, new_workspace

if TYPE_CHECKING:
    from docker import DockerClient
    from docker.models.containers import Container

LABEL = "lockprobe.workspace"
"""Its value is the folder whose lock tells whether the container's run is still going."""
LOOPBACK = "127.0.0.1"
# Docker's port takes connections from the start, and an image's first, temporary server has no
# networking. This is the real server's announcement.
LISTENING = re.compile(r"listening on IPv|[Pp]ort: 3306\b")


@contextmanager
def serve(request: Request) -> Iterator[Endpoint]:
    with closing(request.in_background(connect)) as client, new_workspace() as workspace:
        with docker_errors():
            image = images.obtain(client, request)
        request.progress(f"starting {image} in Docker")
        workspace.container_note.touch()
        try:
            with docker_errors():
                endpoint = _start(client, image, workspace, request)
            yield endpoint
        finally:
            try:
                remove_containers(client, workspace)
            except Unavailable as failure:
                request.progress(f"could not remove container {workspace.root.name}: {failure}")


def remove_containers(client: "DockerClient", workspace: Workspace) -> list[str]:
    """Goes by the label, which also finds one whose creation was never confirmed."""
    with docker_errors():
        found = client.api.containers(all=True, filters={"label": f"{LABEL}={workspace.root}"})
        for container in found:
            # The images declare a volume, which would outlive the container.
            client.api.remove_container(container["Id"], v=True, force=True)
    return [f"container {container['Names'][0].lstrip('/')}" for container in found]


def remove_forgotten_containers(client: "DockerClient") -> list[str]:
    """Those that a restart has stopped, and whose workspace it has wiped.

    One that still runs is spared: its workspace may be on another machine that shares the engine.
    """
    removed = []
    with docker_errors():
        for container in client.api.containers(filters={"label": LABEL, "status": "exited"}):
            workspace = Workspace(Path(container["Labels"][LABEL]))
            with suppress(PermissionError):
                if not workspace.root.exists():
                    removed += remove_containers(client, workspace)
    return removed


def _start(client: "DockerClient", image: str, workspace: Workspace, request: Request) -> Endpoint:
    password = new_password()
    port = "3306/tcp" if request.engine.is_innodb else "5432/tcp"
    container = client.containers.create(
        image,
        server_flags(request.engine, request.settings),
        name=workspace.root.name,
        labels={LABEL: str(workspace.root)},
        environment=_environment(request.engine, password),
        ports={port: (LOOPBACK, 0)},
    )
    request.pause()
    container.start()
    _check_running(container, image, password)
    bindings = container.ports.get(port)
    if not bindings:
        raise Unavailable("Docker did not publish the container's port")
    options = superuser(request.engine, password)
    options |= {"host": LOOPBACK, "port": int(bindings[0]["HostPort"])}
    endpoint = Endpoint(request.engine, Source.DOCKER.value, options)

    def is_listening() -> bool:
        _check_running(container, image, password)
        # An image that logs to a file announces nothing, so the port is tried as well.
        return bool(LISTENING.search(_log(container))) or request.in_background(
            lambda: accepts_queries(endpoint)
        )

    await_queries(endpoint, is_listening, request, interval=0.1)
    return endpoint


def _check_running(container: "Container", image: str, password: str) -> None:
    container.reload()
    if container.status != "running":
        status = container.attrs["State"]["ExitCode"]
        reason = f"{image} ended with status {status}{last_words(_log(container))}"
        raise StartError(reason).without(password)


def _log(container: "Container") -> str:
    with suppress(OSError):  # Some logging drivers cannot be read back.
        return container.logs(tail=200).decode(errors="replace")
    return ""


def _environment(engine: EngineName, password: str) -> dict[str, str]:
    if engine is EngineName.POSTGRES:
        return {
            "POSTGRES_PASSWORD": password,
            "POSTGRES_INITDB_ARGS": "--encoding=UTF8 --no-locale -N",
        }
    # MariaDB's images take these names too, and its older ones take no others.
    return {
        "MYSQL_ROOT_PASSWORD": password,
        "MYSQL_ROOT_HOST": "%",
        "MYSQL_INITDB_SKIP_TZINFO": "1",
    }
