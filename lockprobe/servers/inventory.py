"""Which sources and versions this machine has. Nothing is started, pulled or downloaded."""

from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass

from lockprobe.engines.versions import is_supported
from lockprobe.model.names import EngineName
from lockprobe.servers import cache, download, installed
from lockprobe.servers.docker import images
from lockprobe.servers.docker.client import connect, docker_errors
from lockprobe.servers.program import ServerProgram
from lockprobe.servers.request import Source, Unavailable


@dataclass(frozen=True)
class FoundServer:
    engine: EngineName
    version: str
    location: str
    """A program's path or an image's name."""


@dataclass(frozen=True)
class SourceSurvey:
    source: Source
    usable: bool
    note: str
    """What the source can give, or why it can give nothing."""
    servers: tuple[FoundServer, ...] = ()
    """Those that are here already, but for versions that are too old."""
    mend: str = ""


def survey() -> list[SourceSurvey]:
    return [_installed(), _docker(), _download()]


def _installed() -> SourceSurvey:
    found = _found(installed.programs)
    note = (
        "programs on PATH and in the usual folders" if found else "no supported server is installed"
    )
    return SourceSurvey(Source.INSTALLED, bool(found), note, found)


def _docker() -> SourceSurvey:
    try:
        with closing(connect()) as client, docker_errors():
            note = f"Docker {client.version()['Version']}; other versions are pulled on demand"
            found = tuple(
                FoundServer(engine, version, image)
                for engine in EngineName
                for image, version in images.local_images(client, engine.value, engine).items()
                if is_supported(engine, version)
            )
    except Unavailable as failure:
        return SourceSurvey(Source.DOCKER, False, str(failure), mend=failure.mend)
    return SourceSurvey(Source.DOCKER, True, note, found)


def _download() -> SourceSurvey:
    if usable := cache.is_writable():
        products = " and ".join(engine.product for engine in download.PACKAGES)
        note = f"{products}, where conda-forge has a build, into {cache.folder()}"
    else:
        note = f"{cache.folder()} cannot be written to; LOCKPROBE_CACHE names another folder"
    return SourceSurvey(Source.DOWNLOAD, usable, note, _found(download.programs))


def _found(programs: Callable[[EngineName], Iterable[ServerProgram]]) -> tuple[FoundServer, ...]:
    return tuple(
        FoundServer(engine, program.version, str(program.path))
        for engine in EngineName
        for program in programs(engine)
        if is_supported(engine, program.version)
    )
