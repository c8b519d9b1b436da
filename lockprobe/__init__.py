"""Run multi-session SQL on real servers and see who blocks whom.

The library is imported on first use, so that the pytest plugin and `--help` cost nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lockprobe.api import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        if name == "__all__" or not name.startswith("_"):
            api = import_module("lockprobe.api")
            if name == "__all__" or name in api.__all__:
                return getattr(api, name)
        raise AttributeError(f"module 'lockprobe' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*globals(), *import_module("lockprobe.api").__all__]
