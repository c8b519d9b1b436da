"""Tries the sources in order until one gives the server."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from textwrap import indent

from lockprobe.engines.versions import require_supported
from lockprobe.model.endpoint import Endpoint
from lockprobe.model.errors import ServerError
from lockprobe.model.names import EngineName
from lockprobe.servers import docker, download, installed
from lockprobe.servers.request import Request, Source, SourceOptions, StartError, Unavailable
from lockprobe.servers.target import Target
from lockprobe.servers.urls import borrow

SOURCES: dict[Source, Callable[[Request], AbstractContextManager[Endpoint]]] = {
    Source.INSTALLED: installed.serve,
    Source.DOCKER: docker.serve,
    Source.DOWNLOAD: download.serve,
}


@dataclass(frozen=True)
class Attempt:
    engine: EngineName
    source: Source
    failure: Unavailable


@contextmanager
def provide(
    target: Target, options: SourceOptions, stop: threading.Event, progress: Callable[[str], None]
) -> Iterator[Endpoint]:
    """Yields a throwaway server once it answers queries, and removes every trace of it on exit.

    A URL is yielded untried: the caller's first connection gives the server's own reason for a
    refusal. Raises `Stopped`, after cleaning up, if `stop` is set meanwhile.
    """
    if target.url:
        yield borrow(target.url)
        return

    require_supported(target.engine, target.version)
    # To name an image for one of the engines that would do is to choose that engine.
    engines = [engine for engine in target.engines if engine in options.images] or target.engines
    attempts = []
    for engine in engines:
        has_fallback = engine is not engines[-1]
        request = Request(
            engine, target.version, options, stop, progress, has_fallback, target.settings
        )
        for source in options.sources_for(engine):
            request.pause()
            with ExitStack() as stack:
                try:
                    endpoint = stack.enter_context(SOURCES[source](request))
                except Unavailable as failure:
                    attempts.append(Attempt(engine, source, failure))
                except OSError as error:
                    attempts.append(Attempt(engine, source, Unavailable(str(error))))
                else:
                    yield endpoint
                    return
        if has_fallback:
            progress(f"{engine.product} cannot be had here; `--db {engine}` says why")
    tried = "\n".join(f"{each.engine}, {each.source}: {each.failure}" for each in attempts)
    advice = _advice(target, attempts)
    raise ServerError(
        f"No server could be had for {target}. Tried:\n{indent(tried, '  ')}\n{advice}"
    )


def _advice(target: Target, attempts: list[Attempt]) -> str:
    url = f"give its URL: --db {target.engine}://USER@HOST"
    # Installing a server is a smaller step than setting Docker up.
    by_source = sorted(attempts, key=lambda each: list(Source).index(each.source))
    # The source that came closest is the one to mend.
    if failed := next((each for each in by_source if isinstance(each.failure, StartError)), None):
        suspect = "Check the settings after the '+'" if target.settings else "Mend the cause above"
        return (
            f"{failed.engine.product} was found ({failed.source}), but did not come up. {suspect}"
            f" or, to use a server of your own, {url}"
        )
    if mend := next((each.failure.mend for each in by_source if each.failure.mend), None):
        return f"To mend it, run: {mend}"
    return f"To use a server of your own, {url}"
