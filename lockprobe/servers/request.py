"""What a source is asked for, and how it waits without missing an interruption."""

import re
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TypeVar

from lockprobe.engines.versions import is_supported
from lockprobe.model.errors import InputError, Stopped, suggest
from lockprobe.model.names import EngineName, version_matches

T = TypeVar("T")


class Source(StrEnum):
    """In the order in which they are tried."""

    INSTALLED = "installed"
    DOCKER = "docker"
    DOWNLOAD = "download"


@dataclass(frozen=True)
class SourceOptions:
    source: Source | None = None
    """The only source to try."""
    images: Mapping[EngineName, str] = field(default_factory=dict)
    """Docker images to use in place of the official ones. Such an engine comes from Docker only."""
    start_timeout: float = 300
    """Seconds that a server gets to initialise, and again to start."""

    @classmethod
    def parse(cls, source: str | None = None, images: Iterable[str] = ()) -> "SourceOptions":
        """From the texts of `--source` and of each `--image ENGINE=IMAGE`."""
        if source is not None and source not in tuple(Source):
            raise InputError(f"'{source}' is not a source. {suggest(source, Source)}")
        chosen = dict(map(_parse_image, images))
        if chosen and source not in (None, Source.DOCKER):
            raise InputError(f"An image needs the source 'docker', not '{source}'.")
        return cls(Source(source) if source else None, chosen)

    def sources_for(self, engine: EngineName) -> list[Source]:
        if self.source:
            return [Source(self.source)]
        return [Source.DOCKER] if engine in self.images else list(Source)


def _parse_image(text: str) -> tuple[EngineName, str]:
    engine, _, image = text.partition("=")
    if not re.fullmatch(r"\w[\w./:@-]*", image):
        raise InputError("An image is given as ENGINE=IMAGE: postgres=postgis/postgis:17-3.5.")
    if engine not in tuple(EngineName):
        raise InputError(f"'{engine}' is not an engine. {suggest(engine, EngineName)}")
    return EngineName(engine), image


class Unavailable(Exception):  # noqa: N818 (not an error until every source has said so)
    """One source cannot give the server. The message reads on from the source's name."""

    def __init__(self, reason: str, mend: str = "") -> None:
        super().__init__(reason)
        self.mend = mend
        """A command that would mend it, if one is known."""


class StartError(Unavailable):
    """The source has the server, but it would not start. Installing something is no mend."""

    def without(self, password: str) -> "StartError":
        """A server that fails may log the statement that set its password."""
        return StartError(str(self).replace(password, "***"), self.mend)


@dataclass(frozen=True)
class Request:
    engine: EngineName
    version: str
    options: SourceOptions
    stop: threading.Event
    progress: Callable[[str], None]
    has_fallback: bool = False
    """Another engine will do if this one cannot be had."""
    settings: tuple[tuple[str, str], ...] = ()

    def __str__(self) -> str:
        return f"{self.engine.product} {self.version}".strip()

    def accepts(self, version: str) -> bool:
        return version_matches(self.version, version) and is_supported(self.engine, version)

    def pause(self, seconds: float = 0) -> None:
        if self.stop.wait(seconds):
            raise Stopped

    def wait_until(self, done: Callable[[], bool], what: str, interval: float = 0.01) -> None:
        self.pause()
        started = time.monotonic()
        while not done():
            elapsed = time.monotonic() - started
            if elapsed > self.options.start_timeout:
                raise StartError(f"{what} took more than {self.options.start_timeout:g} s")
            # A quick server is seen at once, and a slow one is not slowed further by the polling.
            self.pause(min(max(interval, elapsed / 50), 0.25))

    def in_background(self, work: Callable[[], T]) -> T:
        """For a blocking call that leaves nothing to clean up, and so can be walked away from."""
        future: Future[T] = Future()

        def run() -> None:
            try:
                future.set_result(work())
            except BaseException as error:
                future.set_exception(error)

        # An executor's threads would hold up the interpreter's exit.
        threading.Thread(target=run, daemon=True).start()
        while not wait([future], timeout=0.05).done:
            self.pause()
        return future.result()


class Meter:
    """Reports a transfer in steps of a tenth, which suits a log as well as a terminal."""

    def __init__(self, request: Request, activity: str) -> None:
        self._progress = request.progress
        self._activity = activity
        self._shown = 0
        self._progress(activity)

    def update(self, done: int, total: int) -> None:
        percent = 10 * (10 * done // total) if total else 0
        if percent > self._shown:
            self._shown = percent
            self._progress(f"{self._activity}: {percent}% of {total / 1e6:.0f} MB")
