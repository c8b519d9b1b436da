"""Getting a server: a URL, installed programs, Docker or a download. Each yields an endpoint."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

from lockprobe.servers.configuration import configured_targets
from lockprobe.servers.request import Source, SourceOptions
from lockprobe.servers.target import DEFAULT_TARGETS, Target, parse_target

if TYPE_CHECKING or find_spec("fcntl"):
    from lockprobe.servers.inventory import survey
    from lockprobe.servers.leftovers import remove_leftovers
    from lockprobe.servers.provider import provide
else:
    from lockprobe.servers.windows import refuse

    provide = remove_leftovers = survey = refuse

__all__ = [
    "DEFAULT_TARGETS",
    "Source",
    "SourceOptions",
    "Target",
    "configured_targets",
    "parse_target",
    "provide",
    "remove_leftovers",
    "survey",
]
