"""A throwaway server as a child process, from programs that are installed or downloaded."""

import os
import pwd
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lockprobe.model.endpoint import Endpoint
from lockprobe.model.names import EngineName
from lockprobe.servers.process import environment
from lockprobe.servers.program import ServerProgram
from lockprobe.servers.readiness import await_queries
from lockprobe.servers.recipe import new_password, packaging, recipe_for
from lockprobe.servers.request import Request, Source, Unavailable
from lockprobe.servers.workspace import new_workspace


@contextmanager
def serve(program: ServerProgram, source: Source, request: Request) -> Iterator[Endpoint]:
    recipe = recipe_for(program.engine)
    password = new_password()
    with new_workspace(_account(program.engine)) as workspace:
        request.progress(f"starting {program}")
        options = recipe.superuser(password) | recipe.address(workspace)
        endpoint = Endpoint(program.engine, source.value, options)
        with recipe.start(program, workspace, password, request) as server:

            def is_listening() -> bool:
                if server.has_exited():
                    raise server.failure().without(password)
                return (workspace.home / recipe.SOCKET).exists()

            await_queries(endpoint, is_listening, request)
            yield endpoint


def _account(engine: EngineName) -> pwd.struct_passwd | None:
    if os.geteuid() != 0 or not (names := recipe_for(engine).ACCOUNTS):
        return None
    for name in names:
        with suppress(KeyError):
            return pwd.getpwnam(name)
    missing = " or ".join(map(repr, names))
    raise Unavailable(
        f"{engine.product} does not run as root, and there is no {missing} account",
        mend=f"useradd --system {names[0]}",
    )


def identify(path: Path, engine: EngineName) -> ServerProgram | None:
    """Asks the program, since its name proves nothing: Debian's `mysqld` is MariaDB."""
    try:
        reply = subprocess.run(
            [path, *recipe_for(engine).VERSION_FLAGS],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            env=environment(),
            timeout=30,
            start_new_session=True,
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    found = re.search(packaging(engine).banner, reply.stdout)
    return found and ServerProgram(engine, found[1], path, found[0])
