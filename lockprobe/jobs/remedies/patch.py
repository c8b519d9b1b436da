"""A scenario with some edits made: ready to run, and as a diff of its file."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import unified_diff
from pathlib import Path

from lockprobe.model.errors import InputError
from lockprobe.model.scenario import Scenario
from lockprobe.scenario.find import BUILT_IN
from lockprobe.scenario.load import edited, reload
from lockprobe.scenario.params import override
from lockprobe.scenario.rewrite import Edit, Put, renumbered, rewritten


@dataclass(frozen=True)
class Patch:
    scenario: Scenario
    diff: str
    numbers: tuple[int, ...]
    """The number that each of the old steps has now."""
    pinned: frozenset[str]
    """The sessions whose settings it means to change."""

    def old_number(self, number: int) -> int | None:
        """None for a step that was added."""
        return self.numbers.index(number) + 1 if number in self.numbers else None


def patch(scenario: Scenario, edits: Sequence[Edit]) -> Patch:
    """What is run is loaded from the very text that the diff leads to."""
    old, file = scenario.source, scenario.steps[0].where.file
    changed = _with_params_of(scenario, edited(scenario, lambda text: rewritten(text, file, edits)))
    numbers = tuple(renumbered(step.number, edits) for step in scenario.steps)
    kept = [step.session for step in changed.steps if step.number in numbers]
    if kept != [step.session for step in scenario.steps]:
        raise InputError("No step can be added among steps that are aliases.")
    paths = (edit.path for edit in edits if isinstance(edit, Put))
    pinned = frozenset(path[1] for path in paths if path[0] == "sessions")
    return Patch(changed, "".join(_diff(old, changed.source, _name(file))), numbers, pinned)


def _with_params_of(chosen: Scenario, changed: Scenario) -> Scenario:
    """Repeats `--set`. A value with no label is its own, so an edit may have renamed it."""
    values = {}
    for name, declared in reload(chosen, chosen.source).params.items():
        renamed = dict(zip(declared, changed.params[name], strict=True))
        values[name] = [renamed.get(label, label) for label in chosen.params[name]]
    return override([changed], values)[0]


def _name(file: str) -> str:
    """`git apply` and `patch` refuse a path that leads out of the current folder."""
    path = Path(file).resolve()
    if file.startswith(BUILT_IN) or not path.is_relative_to(Path.cwd()):
        return path.name
    return path.relative_to(Path.cwd()).as_posix()


def _diff(old: str, new: str, name: str) -> Iterator[str]:
    before, after = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (old, new))
    end = "\t" * (" " in name)  # Without it, `patch` ends a name at its first space.
    for line in unified_diff(before, after, f"a/{name}{end}", f"b/{name}{end}"):
        yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
