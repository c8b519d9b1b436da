"""The second source: a container of the official image, or of one that the user names."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from lockprobe.engines import accepts_queries
from lockprobe.model.endpoint import Endpoint
from lockprobe.servers.docker import images
from lockprobe.servers.docker.client import connect, docker_errors
from lockprobe.servers.process import last_words
from lockprobe.servers.readiness import await_queries
from lockprobe.servers.recipe import new_password, recipe_for
from lockprobe.servers.request import Request, Source, StartError, Unavailable
from lockprobe.servers.workspace import Workspace, new_workspace

if TYPE_CHECKING:
    from docker import DockerClient
    from docker.models.containers import Container

LABEL = "lockprobe.workspace"
"""Its value is the folder whose lock tells whether the container's run is still going."""
LOOPBACK = "127.0.0.1"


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
    recipe, password = recipe_for(request.engine), new_password()
    port = f"{recipe.PORT}/tcp"
    container = client.containers.create(
        image,
        recipe.server_flags(request.engine, request.settings),
        name=workspace.root.name,
        labels={LABEL: str(workspace.root)},
        environment=recipe.image_environment(password),
        ports={port: (LOOPBACK, 0)},
    )
    request.pause()
    container.start()
    _check_running(container, image, password)
    bindings = container.ports.get(port)
    if not bindings:
        raise Unavailable("Docker did not publish the container's port")
    options = recipe.superuser(password)
    options |= {"host": LOOPBACK, "port": int(bindings[0]["HostPort"])}
    endpoint = Endpoint(request.engine, Source.DOCKER.value, options)

    def is_listening() -> bool:
        _check_running(container, image, password)
        # Docker's port takes connections from the start, so the log comes first. But an image
        # that logs to a file announces nothing.
        return bool(re.search(recipe.LISTENING, _log(container))) or request.in_background(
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
