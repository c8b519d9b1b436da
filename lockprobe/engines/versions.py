"""The oldest version of each engine that lockprobe accepts."""

from lockprobe.model.errors import ServerError
from lockprobe.model.names import EngineName

OLDEST = {EngineName.POSTGRES: "10", EngineName.MYSQL: "8.0", EngineName.MARIADB: "10.6"}


def is_supported(engine: EngineName, version: str) -> bool:
    """A partial version is if any that it stands for is: MariaDB 10, or no version at all."""
    pairs = zip(version.split(".") if version else (), OLDEST[engine].split("."), strict=False)
    return next((int(ours) > int(oldest) for ours, oldest in pairs if ours != oldest), True)


def require_supported(engine: EngineName, version: str) -> None:
    if not is_supported(engine, version):
        raise ServerError(f"this is {too_old(engine, version)}")


def too_old(engine: EngineName, version: str) -> str:
    return f"{engine.product} {version}; lockprobe needs {OLDEST[engine]} or later"
