"""One change that is worth a try."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from lockprobe.model.remedies import EffectKind
from lockprobe.scenario.rewrite import Edit


@dataclass(frozen=True)
class Proposal:
    kind: str
    description: str
    cost: str
    edits: tuple[Edit | None, ...] = ()
    """None stands for one that cannot be written into the file."""
    settings: Mapping[str, str] = field(default_factory=dict)
    """For the server to start with."""
    effect: tuple[EffectKind, str] | None = None
    """A side effect that it has whether or not a run shows it."""
    gives_up: str | None = None
    """The session whose wait it does not remove, but ends with a timeout."""
    is_fallback: bool = False
    """It changes more than the others, so it is only for where they fail."""
    handicap: str | None = None
    """What in the scenario may make it fail though the change is right, and how to mend that."""
