"""Words for a difference that is easy to overlook, and for what to write about it."""

from collections.abc import Iterator, Sequence

from lockprobe.diagnosis.wording import listing
from lockprobe.model.scenario import Expectation

AFTER_THE_STEPS = (
    "This came after the steps had run out. To expect it, add a step with {finish: true}, as"
    " --update does."
)
NO_EXIT = "If it is not meant to exit, give it a max_statements or a max_time of its own."
NEVER_FINISHED = (
    "`after` runs once every session has finished, and one never did. End the wait with a further"
    " step, or give `rows` only for the other cells."
)
ROWS_NEVER_CAME = (
    "It never ended, so it has no rows. Add a step that releases it, or give 'rows' a selector"
    " that leaves this cell out."
)


def near_miss(expectations: Sequence[Expectation], seen: Expectation) -> str | None:
    """For a step whose outcome was expected, but not with these waits."""
    misses = [list(_misses(each, seen)) for each in expectations if each.outcome is seen.outcome]
    if not misses:
        return None
    return " ".join([*min(misses, key=len), f"To accept what was seen, expect '{seen}'."])


def _misses(expected: Expectation, seen: Expectation) -> Iterator[str]:
    if seen.forever and not expected.forever:
        yield (
            "It was still waiting when the steps ran out, and 'blocked' is a wait that ends."
            " A step that releases it, such as a COMMIT, may be missing."
        )
    if expected.forever and not seen.forever:
        yield "Its wait ended."
    for word, verb, what, named, found in (
        ("by", "for", "session", expected.by, seen.by),
        ("on", "on", "kind of lock", expected.on, seen.on),
    ):
        if named and (others := sorted(found - named)):
            yield f"It waited {verb} {listing(others)}, and '{word}' must name every {what}."
        if absent := sorted(named - found):
            yield f"It did not wait {verb} {listing(absent, 'or')}."
