"""The ways to break one cell's script on purpose."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from lockprobe.diagnosis.wording import step_list
from lockprobe.model.names import EngineName, Isolation
from lockprobe.model.scenario import Location, Scenario
from lockprobe.model.script import BoundStep, Saved, Script, SetupStatement
from lockprobe.scenario.indexes import Index, indexes
from lockprobe.scenario.splices import SAVED_VALUE, spliced
from lockprobe.sql.locking import table_nowait
from lockprobe.sql.statement import Statement, split
from lockprobe.sql.words import WordRun


@dataclass(frozen=True)
class Mutant:
    action: str
    """`drop-skip-locked`."""
    subject: str
    """The step, index or session that it is named after."""
    identity: Hashable
    """Tells it from its namesakes, and is the same in every cell."""
    description: str
    where: Location
    script: Callable[[], Script]


def mutants(
    scenario: Scenario, script: Script, engine: EngineName, level: Isolation
) -> Iterator[Mutant]:
    yield from _without_locking_words(script, engine)
    yield from _without_an_index(script, engine)
    for session, pins in scenario.sessions.items():
        if pins.isolation:
            unpinned = {
                **script.sessions,
                session: replace(script.sessions[session], isolation=level),
            }
            yield Mutant(
                "unpin-isolation",
                session,
                session,
                f"Unpin the isolation level of {session}",
                pins.isolation.where,
                partial(replace, script, sessions=unpinned),
            )


def _without_locking_words(script: Script, engine: EngineName) -> Iterator[Mutant]:
    """Steps that send the same statement lose its words together, as an application's would.

    The first of two workers never meets a lock, so no test could miss its SKIP LOCKED alone.
    """
    alike: dict[tuple[str, int, str], list[tuple[BoundStep, WordRun]]] = {}
    for step in script.steps:
        for statement in split(step.with_stand_in(SAVED_VALUE), engine):
            for place, (name, words) in enumerate(_droppable(statement)):
                alike.setdefault((statement.fingerprint, place, name), []).append((step, words))
    firsts: list[tuple[int, str]] = []
    for (_, _, name), uses in alike.items():
        steps = [step for step, _ in uses]
        first = steps[0].number, name
        firsts.append(first)
        yield Mutant(
            f"drop-{name}",
            next((step.name for step in steps if step.name), steps[0].session),
            (first, firsts.count(first)),
            f"Drop {name} from {step_list(step.number for step in steps)}",
            steps[0].where,
            partial(_cut_from_steps, script, uses),
        )


def _droppable(statement: Statement) -> Iterator[tuple[str, WordRun]]:
    for clause in statement.locking_clauses:
        if clause.policy.keyword(0) in ("SKIP", "NOWAIT"):
            yield " ".join(clause.policy.keywords), clause.policy
        # One name for both spellings, so that it holds on every engine.
        strength = " ".join(clause.strength.keywords)
        yield strength.replace("LOCK IN SHARE MODE", "FOR SHARE"), clause.whole
    if nowait := table_nowait(statement):
        yield "NOWAIT", nowait


def _cut_from_steps(script: Script, uses: Sequence[tuple[BoundStep, WordRun]]) -> Script:
    def cut(step: BoundStep) -> BoundStep:
        gone = {at for each, words in uses if each is step for at in range(words.start, words.end)}
        parts: list[str | Saved] = []
        start = 0
        for part in step.parts:
            text = part if isinstance(part, str) else SAVED_VALUE
            kept = "".join(each for at, each in enumerate(text, start) if at not in gone)
            if kept:
                parts.append(kept if isinstance(part, str) else part)
            start += len(text)
        return replace(step, parts=tuple(parts))

    order = (cut(item) if isinstance(item, BoundStep) else item for item in script.order)
    return replace(script, order=tuple(order))


def _without_an_index(script: Script, engine: EngineName) -> Iterator[Mutant]:
    sent = (
        each for step in script.steps for each in split(step.with_stand_in(SAVED_VALUE), engine)
    )
    named = {name for statement in sent for name in statement.names}
    for statement, file in script.setup_statements:
        for index in indexes(statement.sql, engine):
            # A dump has hundreds of indexes that are no business of this scenario's.
            if file and index.table.lower() not in named:
                continue
            lines_above = statement.sql.count("\n", 0, index.start)
            yield Mutant(
                "drop-index",
                index.name,
                (index.table.lower(), index.name.lower()),
                f"Drop the index {index.name} on {index.table}",
                replace(statement.where, line=statement.where.line + lines_above),
                partial(_cut_from_setup, script, statement, index),
            )


def _cut_from_setup(script: Script, statement: SetupStatement, index: Index) -> Script:
    removal = index.removal
    rest = replace(statement, sql=spliced(statement.sql, [removal])) if removal else None
    return script.with_setup(lambda each: rest if each is statement else each)
