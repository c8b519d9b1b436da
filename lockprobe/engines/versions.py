"""The oldest version of each engine that lockprobe accepts."""

from lockprobe.model.errors import ServerError
from lockprobe.model.names import EngineName


def is_supported(engine: EngineName, version: str) -> bool:
    """A partial version is if any that it stands for is: MariaDB 10, or no version at all."""
    pairs = zip(
        version.split(".") if version else (), engine.traits.oldest.split("."), strict=False
    )
    return next((int(ours) > int(oldest) for ours, oldest in pairs if ours != oldest), True)


def require_supported(engine: EngineName, version: str) -> None:
    if not is_supported(engine, version):
        raise ServerError(f"this is {too_old(engine, version)}")


def too_old(engine: EngineName, version: str) -> str:
    return f"{engine.product} {version}; lockprobe needs {engine.traits.oldest} or later"
