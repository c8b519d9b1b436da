"""Servers that several calls can share."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager

from lockprobe.matrix.server_set import Progress, ServerOptions, ServerSet
from lockprobe.model.errors import InputError
from lockprobe.model.script import Guards
from lockprobe.servers import (
    DEFAULT_TARGETS,
    SourceOptions,
    Target,
    configured_targets,
    parse_target,
)


class Databases(AbstractContextManager["Databases"]):
    """A set of servers. Each starts when it is first needed, and `close` removes them all.

    Each name is as for `--db`: `postgres`, `mysql:8.4` or a URL. With none, LOCKPROBE_DB or
    pyproject.toml decides. The other arguments are the options of the same names.
    """

    def __init__(
        self,
        *names: str,
        source: str | None = None,
        images: Iterable[str] = (),
        guard: int = Guards.lock,
        use_url_account: bool = False,
        progress: Progress | None = None,
    ) -> None:
        if guard < 1:
            raise InputError("--guard must be at least 1 second.")
        targets = choose_targets(names) or DEFAULT_TARGETS
        options = ServerOptions(
            SourceOptions.parse(source, images),
            Guards(guard),
            not use_url_account,
            progress or ServerOptions.progress,
        )
        self.servers = ServerSet(targets, options)

    def close(self) -> None:
        self.servers.close()

    def __exit__(self, *exception: object) -> None:
        self.close()


def choose_targets(names: Iterable[str]) -> list[Target]:
    return [parse_target(name) for name in names] or configured_targets() or []


DatabaseChoice = Databases | str | Iterable[str] | None


@contextmanager
def servers_for(db: DatabaseChoice) -> Iterator[ServerSet]:
    """The caller's own servers, or new ones for the length of one call."""
    if isinstance(db, Databases):
        yield db.servers
        return
    with Databases(*([db] if isinstance(db, str) else db or ())) as databases:
        yield databases.servers
