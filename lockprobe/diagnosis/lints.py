"""Points out a forgotten BEGIN, a misspelt session or a wrong key, which would test nothing."""

from collections.abc import Iterator, Sequence
from difflib import get_close_matches

from lockprobe.diagnosis.wording import listing, main_verb, step_name
from lockprobe.model.names import EngineName, Outcome
from lockprobe.model.results import StepResult
from lockprobe.sql.statement import Statement, split


def stray_commit_notes(steps: Sequence[StepResult], engine: EngineName) -> Iterator[str]:
    begun = {step.session for step in steps if any(map(_may_begin, split(step.sql, engine)))}
    for step in steps:
        statements = () if step.session in begun else split(step.sql, engine)
        if ending := next((each.verb for each in statements if each.ends and each.is_bare), None):
            meant = "".join(
                f" Did you mean '{name}'?" for name in get_close_matches(step.session, begun, 1)
            )
            yield (
                f"{step.session}'s {ending} (step {step.number}) ends no transaction: with no"
                f" BEGIN, each statement commits at once and keeps no lock.{meant}"
            )


def _may_begin(statement: Statement) -> bool:
    sets_autocommit = statement.autocommit is not None
    return statement.begins or statement.chains or statement.is_opaque or sets_autocommit


def no_match_notes(steps: Sequence[StepResult], engine: EngineName) -> Iterator[str]:
    """Only where all went well, since that may be all that such a run shows."""
    if any(step.outcome is not Outcome.OK for step in steps):
        return
    writes = [step for step in steps if step.affected is not None]
    working = {step.session for step in writes if step.affected}
    idle = [
        step_name(step, engine)
        for step in writes
        if step.session not in working and main_verb(step.sql, engine) in ("UPDATE", "DELETE")
    ]
    if idle:
        yield (
            f"{listing(idle)} matched no row, so there was no row to wait for. If a wait was what"
            " you meant to test, check the keys against the setup."
        )
