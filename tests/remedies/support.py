"""What the tests of remedies share."""

import lockprobe
from lockprobe.scenario.load import loads


def as_scenario(source):
    return loads(source) if isinstance(source, str) else source


def ranked(lab, source, level="read-committed"):
    (found,) = lockprobe.find_remedies(
        as_scenario(source), db=lab.databases, isolation=level
    ).remedies
    return found.remedies


def by_kind(remedies):
    """The best of each kind."""
    return {remedy.kind: remedy for remedy in reversed(remedies)}


def remedies(lab, source, level="read-committed"):
    return by_kind(ranked(lab, source, level))


def added(remedy):
    """The diff's new lines."""
    lines = remedy.diff.splitlines()[2:]
    return [line[1:].strip().removeprefix("- ") for line in lines if line.startswith("+")]


def effects(remedy):
    return [(str(each.kind), each.text) for each in remedy.side_effects]


def failures(remedy):
    return [trial.failure for trial in remedy.trials]
