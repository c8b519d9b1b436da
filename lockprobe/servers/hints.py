"""The command that would mend a missing source, on this system."""

import os
import platform
import shutil
import sys
from contextlib import suppress

from lockprobe.model.names import EngineName
from lockprobe.servers.request import Request

PACKAGES = {
    "apt-get": {
        EngineName.POSTGRES: "postgresql",
        EngineName.MYSQL: "mysql-server",
        EngineName.MARIADB: "mariadb-server-core mariadb-client-core",
    },
    "dnf": {
        EngineName.POSTGRES: "postgresql-server",
        EngineName.MYSQL: "mysql-server",
        EngineName.MARIADB: "mariadb-server",
    },
}
FORMULAS = {EngineName.POSTGRES: "postgresql"}


def install_server(request: Request) -> str:
    if sys.platform == "darwin":
        version = f"@{request.version}" if request.version else ""
        return f"brew install {FORMULAS.get(request.engine, request.engine)}{version}"
    # A distribution carries one version, and Debian has no MySQL at all.
    if request.version or (request.engine is EngineName.MYSQL and _distribution() == "debian"):
        return ""
    for manager, packages in PACKAGES.items():
        if shutil.which(manager):
            return _as_root(f"{manager} install {packages[request.engine]}")
    return ""


def start_docker() -> str:
    if sys.platform == "darwin":
        return "open -a Docker" if shutil.which("docker") else "brew install --cask docker"
    if shutil.which("dockerd"):
        return _as_root("systemctl start docker")
    return _as_root("apt-get install docker.io") if shutil.which("apt-get") else ""


def join_docker_group() -> str:
    return _as_root('usermod -aG docker "$USER"')


def _as_root(command: str) -> str:
    return command if os.geteuid() == 0 else f"sudo {command}"


def _distribution() -> str:
    with suppress(OSError):
        return platform.freedesktop_os_release()["ID"]
    return ""
