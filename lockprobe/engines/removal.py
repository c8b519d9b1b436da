"""Removing scratch databases and accounts, where one that will not go must not keep the rest."""

from collections.abc import Callable, Iterable, Iterator

from lockprobe.model.errors import ServerError


def remove_each(names: Iterable[str], remove: Callable[[str], Iterable[str]]) -> Iterator[str]:
    """Names each thing as it goes, and then raises for those that stayed."""
    problems = []
    for name in names:
        try:
            yield from remove(name)
        except ServerError as error:
            problems.append(f"could not remove all of {name}: {error}")
    if problems:
        raise ServerError("\n".join(problems))
