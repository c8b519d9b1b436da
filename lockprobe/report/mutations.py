"""What `check --mutate` shows: which changes the expectations catch, and which they miss."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal

from lockprobe.diagnosis.wording import listing, plural
from lockprobe.model.verdicts import Fate, MutationVerdict, ScenarioVerdict
from lockprobe.report.blocks import Block, Callout, Paragraph, Tone, Verbatim
from lockprobe.report.junit import Case
from lockprobe.report.places import Places
from lockprobe.scenario.find import BUILT_IN

NONE_TESTED = "No mutation was tested, so nothing shows that the expectations can fail."

_HEADLINES = {
    Fate.CAUGHT: "is caught",
    Fate.SURVIVED: "survives: every expectation still holds",
    Fate.BROKEN: "only breaks the SQL, so it proves nothing",
    Fate.UNKNOWN: "has no known outcome, so it is not caught",
    Fate.NOT_TRIED: "changes none of the chosen cells, so it was not tried",
}


def mutation_blocks(verdict: ScenarioVerdict) -> Iterator[Block]:
    file = verdict.result.scenario.steps[0].where.file
    if verdict.mutations is None:
        yield Paragraph(f"{file} was not mutated: it must pass as it is first.", Tone.WARNING)
        return
    if not verdict.mutations:
        yield Paragraph(
            f"{file} has nothing to mutate: no locking clause, NOWAIT, secondary index or pinned"
            " isolation level.",
            Tone.WARNING,
        )
    places = Places(verdict.result)
    yield from (_finding(each, places) for each in verdict.mutations)
    missed = [each for each in verdict.mutations if each.fate is Fate.SURVIVED and each.exit_code]
    if missed:
        yield from _way_out(
            verdict, missed, "Add a step or an expectation that notices each survivor."
        )
    if verdict.tested_no_mutation:
        yield Callout(file, NONE_TESTED, tone=Tone.BAD)
        advice = "Check it on a database, and at a level, where one of them changes the result."
        yield from _way_out(verdict, verdict.mutations, advice)


def _way_out(
    verdict: ScenarioVerdict, gaps: Sequence[MutationVerdict], advice: str
) -> Iterator[Block]:
    scenario = verdict.result.scenario
    file = scenario.steps[0].where.file
    if file.startswith(BUILT_IN):
        yield Paragraph("A built-in is not edited. Copy it first:")
        yield Verbatim(f"lockprobe new NAME --from {scenario.name}")
        file = "the copy"
    yield Paragraph(f"{advice} If none of them matters, put this line in {file}:")
    accepted = [name.value for name in scenario.accepted_mutations]
    names = [*accepted, *(each.mutation.name for each in gaps)]
    yield Verbatim(f"accept_mutations: [{', '.join(names)}]")


def mutation_tally(verdicts: Sequence[MutationVerdict]) -> str:
    """A sentence to append, with its leading space."""

    def word(verdict: MutationVerdict) -> str:
        is_excused = verdict.accepted and verdict.fate is Fate.SURVIVED
        return "accepted" if is_excused else verdict.fate.replace("_", " ")

    counts = [f"{count} {word}" for word, count in Counter(map(word, verdicts)).items()]
    return f" {plural(len(verdicts), 'mutation')}: {listing(counts)}." if counts else ""


def mutation_case(verdict: MutationVerdict, places: Places) -> Case:
    name, finding = f"mutation {verdict.mutation.name}", _finding(verdict, places)
    if verdict.fate is Fate.CAUGHT:
        return Case(name)
    if not verdict.exit_code:
        return Case(name, "skipped", finding.headline)
    problem: Literal["failure", "error"] = "failure" if verdict.fate is Fate.SURVIVED else "error"
    return Case(name, problem, f"{finding.place}: {finding.headline}", [finding])


def _finding(verdict: MutationVerdict, places: Places) -> Callout:
    mutation, difference = verdict.mutation, verdict.caught_by
    facts = [("change", mutation.description)]
    if difference:
        expectation = f"expected {difference.expected}, observed {difference.observed}"
        facts.append(("caught by", f"{difference.where}: {expectation}"))
    if verdict.reason:
        facts.append(("reason", verdict.reason))
    if verdict.cell and verdict.fate is not Fate.SURVIVED:
        facts.append(("cell", places.cell(verdict.cell)))
    if verdict.accepted:
        facts.append(("accepted", "yes, though it need not be here" if difference else "yes"))
    tone = Tone.BAD if verdict.exit_code else Tone.GOOD if difference else Tone.WARNING
    return Callout(str(mutation.where), f"{mutation.name} {_HEADLINES[verdict.fate]}.", facts, tone)
