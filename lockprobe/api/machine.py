"""What can run on this machine, and what killed runs have left on it."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from threading import Event
from typing import TYPE_CHECKING

from lockprobe import engines, servers
from lockprobe.api.databases import choose_targets
from lockprobe.matrix.server_set import ServerHandle, ServerOptions, ServerSet
from lockprobe.model.errors import ServerError
from lockprobe.model.results import Server
from lockprobe.servers import SourceOptions, Target

if TYPE_CHECKING:
    from lockprobe.servers.inventory import SourceSurvey


@dataclass(frozen=True)
class Checkup:
    """What lockprobe can do on the server of one URL."""

    url: str
    server: Server | None
    """Its notes say which waits cannot be attributed there, and what would mend that."""
    problem: str | None = None
    """Why nothing can run there."""


@dataclass(frozen=True)
class Examination:
    sources: tuple["SourceSurvey", ...]
    urls: tuple[Checkup, ...]


def doctor(*db: str, use_url_account: bool = False) -> Examination:
    """Lists the sources. On each URL's server it makes a scratch database and causes one wait."""
    checkups: list[Checkup] = []
    if urls := _urls(db):
        with closing(ServerSet(urls, ServerOptions(own_account=not use_url_account))) as borrowed:
            checkups = borrowed.each(_check_up)
    return Examination(tuple(servers.survey()), tuple(checkups))


def clean(*db: str) -> Iterator[str]:
    """Removes what killed runs left here and on each URL's server, naming each thing as it goes."""
    urls = _urls(db)
    yield from servers.remove_leftovers()
    problems = []
    for url in urls:
        try:
            with servers.provide(url, SourceOptions(), Event(), lambda text: None) as endpoint:
                yield from (f"{thing} on {url}" for thing in engines.remove_leftovers(endpoint))
        except ServerError as error:
            problems.append(f"{url}: {error}")
    if problems:
        raise ServerError("\n".join(problems))


def _urls(names: Iterable[str]) -> list[Target]:
    return [target for target in choose_targets(names) if target.url]


def _check_up(handle: ServerHandle) -> Checkup:
    try:
        return Checkup(str(handle.target), handle.engine().server)
    except ServerError as error:
        return Checkup(str(handle.target), None, str(error))
