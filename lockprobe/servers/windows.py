"""What stands in for the sources on Windows, which lacks their file locks and process groups."""

from typing import NoReturn

from lockprobe.model.errors import ServerError


def refuse(*arguments: object) -> NoReturn:
    raise ServerError(
        "On Windows, lockprobe cannot start servers or run SQL on them. Use WSL for that."
        " `explain`, `watch`, `list`, `new` and `schema` do not need it."
    )
