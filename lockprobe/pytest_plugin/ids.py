"""Names for tests: the same on every machine and xdist worker, and fit for `-k`."""

import re
from collections.abc import Iterable, Mapping

from lockprobe.model.scenario import Scenario
from lockprobe.servers import Target


def server_id(target: Target) -> str:
    if target.url:
        return f"{target.engine}-url"
    return str(target) if len(target.engines) == 1 else target.engine.traits.family


def params_id(scenario: Scenario, labels: Mapping[str, str]) -> str:
    # A selector has `name=value`, but `-k` does not allow an equals sign.
    swept = (name for name, values in scenario.params.items() if len(values) > 1)
    return "".join(f"-{word(name)}:{word(labels[name])}" for name in swept)


def word(text: str) -> str:
    return re.sub(r"[^\w.+-]+", "_", text)


def distinct(names: Iterable[str]) -> list[str]:
    """Numbers the second and later of namesakes."""
    taken: dict[str, None] = {}
    for name in names:
        unique, count = name, 1
        while unique in taken:
            count += 1
            unique = f"{name}.{count}"
        taken[unique] = None
    return list(taken)
