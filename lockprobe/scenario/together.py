"""Reads the expectations that are about several steps at once."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from lockprobe.model.errors import suggest
from lockprobe.model.scenario import Bond, Selector, Step, Together
from lockprobe.scenario import selectors, shape
from lockprobe.scenario.mistakes import quote
from lockprobe.scenario.nodes import Scalar
from lockprobe.scenario.words import located


def together(
    entry: shape.TogetherEntry, steps: Sequence[Step], params: Mapping[str, Collection[str]]
) -> Iterator[Together]:
    when = []
    for text in [entry.when] if isinstance(entry.when, Scalar) else entry.when or []:
        with located(text.where, text.column):
            when.append(selectors.parse(text, params))
    for bond in Bond:
        if names := getattr(entry, bond):
            numbers = [_number(name, steps) for name in names]
            if len(set(numbers)) < len(numbers):
                raise names[-1].mistake("A step is in this list twice.")
            yield Together(bond, tuple(numbers), tuple(when) or (Selector(),), names[0].where)


def _number(name: Scalar, steps: Sequence[Step]) -> int:
    found = [step for step in steps if step.name == name]
    found = found or [step for step in steps if str(step.number) == name]
    if len(found) > 1:
        raise name.mistake(f"{len(found)} steps are named {quote(name)}. Give each its own name.")
    if not found:
        names = [step.name for step in steps if step.name]
        hint = suggest(name, names) if names else f"The steps are numbered 1 to {len(steps)}."
        raise name.mistake(f"{quote(name)} is not the name or number of a step. {hint}")
    return found[0].number
