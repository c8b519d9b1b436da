"""Which files are scenarios. That is decided by name and place, so no other YAML is ever read."""

import os
from pathlib import Path

import pytest

from lockprobe.pytest_plugin.settings import is_named_as_scenario, is_yaml

_LISTED = pytest.StashKey[list[Path]]()


def configure(config: pytest.Config) -> None:
    listed = [Path(os.path.normpath(path)) for path in config.getini("lockprobe_paths")]
    config.stash[_LISTED] = listed
    for path in listed:
        # A folder that was renamed must not leave the suite green.
        files = [path] if path.is_file() else path.rglob("*")
        if not any(is_scenario(config, each) and not _barred(config, path, each) for each in files):
            raise pytest.UsageError(f"lockprobe_paths: there is no scenario at {path}.")
    is_bare = config.args_source is not pytest.Config.ArgsSource.ARGS
    if is_bare and config.invocation_params.dir == config.rootpath:
        for path in listed:
            _include(config, path)


def is_scenario(config: pytest.Config, file: Path) -> bool:
    is_listed = not file.name.startswith(".") and any(
        map(file.is_relative_to, config.stash[_LISTED])
    )
    return is_yaml(file) and (is_listed or is_named_as_scenario(file))


def _include(config: pytest.Config, path: Path) -> None:
    starts = [start for each in config.args if path.is_relative_to(start := config.rootpath / each)]
    if not starts:
        config.args.append(str(path))
    # It is no use adding it then: pytest drops an argument that lies inside another.
    elif all(_barred(config, start, path) for start in starts):
        raise pytest.UsageError(
            f"lockprobe_paths: norecursedirs keeps pytest from reaching {path}. Change that"
            " setting, or set testpaths to folders that do not hold this one."
        )


def _barred(config: pytest.Config, start: Path, path: Path) -> bool:
    """Whether there is a folder on the way that pytest does not enter."""
    way = (each for each in (path, *path.parents) if start in each.parents and each.is_dir())
    return any(any(map(folder.match, config.getini("norecursedirs"))) for folder in way)
