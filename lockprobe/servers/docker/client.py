"""Reaches the Docker engine that the `docker` command would."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from lockprobe.servers import hints
from lockprobe.servers.request import Unavailable

if TYPE_CHECKING:
    from docker import DockerClient

DEFAULT_SOCKET = Path("/var/run/docker.sock")
TIMEOUT = 60


def connect() -> "DockerClient":
    host = os.environ.get("DOCKER_HOST", "")
    configuration = os.environ.get("DOCKER_CONFIG") or Path(os.environ.get("HOME", "/"), ".docker")
    contexts = Path(configuration, "contexts")
    # Importing the library takes longer than this look for anything that it could find.
    if not (host or DEFAULT_SOCKET.exists() or os.access(contexts, os.R_OK)):
        raise Unavailable("no Docker engine is running", hints.start_docker())

    import docker

    try:
        context = docker.ContextAPI.get_context(os.environ.get("DOCKER_CONTEXT"))
        host = host or (context and context.Host) or f"unix://{DEFAULT_SOCKET}"
        if not _is_local(host):
            raise Unavailable("the Docker engine is on another machine, out of loopback's reach")
        return docker.from_env(timeout=TIMEOUT)
    except (docker.errors.DockerException, OSError, ValueError) as error:
        if "Permission denied" in str(error):
            reason = f"this user may not use the Docker engine at {host}"
            raise Unavailable(reason, hints.join_docker_group()) from None
        raise Unavailable("no Docker engine is running", hints.start_docker()) from None


@contextmanager
def docker_errors(mend: str = "") -> Iterator[None]:
    from docker.errors import APIError, DockerException
    from urllib3.exceptions import HTTPError

    try:
        yield
    except APIError as error:
        raise Unavailable(f"Docker says: {error.explanation}", mend) from None
    except (DockerException, HTTPError, OSError) as error:
        raise Unavailable(f"Docker failed: {error}", mend) from None


def _is_local(host: str) -> bool:
    address = urlsplit(host)
    is_loopback = address.hostname in ("localhost", "127.0.0.1", "::1")
    return address.scheme.endswith("unix") or (is_loopback and address.scheme != "ssh")
