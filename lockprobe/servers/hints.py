"""The command that would mend a missing source, on this system."""

import os
import platform
import shutil
import sys
from contextlib import suppress

from lockprobe.servers.recipe import packaging
from lockprobe.servers.request import Request


def install_server(request: Request) -> str:
    packaged = packaging(request.engine)
    if sys.platform == "darwin":
        version = f"@{request.version}" if request.version else ""
        return f"brew install {packaged.packages['brew']}{version}"
    # A distribution carries one version at most.
    if request.version or _distribution() in packaged.missing_from:
        return ""
    for manager in ("apt-get", "dnf"):
        if shutil.which(manager):
            return _as_root(f"{manager} install {packaged.packages[manager]}")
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
