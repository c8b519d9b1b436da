"""Edits that several kinds of proposal make."""

from collections.abc import Callable, Iterator, Sequence

from lockprobe.jobs.remedies.sources import Sources
from lockprobe.jobs.remedies.written import Written
from lockprobe.model.names import EngineName
from lockprobe.model.traits import Traits
from lockprobe.scenario.rewrite import AddSetup, AddStep, Edit, Put
from lockprobe.sql.words import WordRun


def add_setup(sources: Sources, sql: str, *, is_portable: bool = True) -> AddSetup:
    return AddSetup(sql, None if is_portable and not _has_quotes(sql) else sources.own_key)


def add_step(
    sources: Sources,
    beside: Written,
    sql: str,
    *,
    after: bool = False,
    save: str | None = None,
    is_portable: bool = True,
) -> AddStep:
    key = None if is_portable and not _has_quotes(sql) else sources.own_key
    return AddStep(beside.number, beside.session, sql, after, save, key)


def _has_quotes(sql: str) -> bool:
    """Around a name, which each family writes in its own way."""
    return "`" in sql or '"' in sql


def run_first(
    sources: Sources, written: Written, queries: Sequence[str], *, is_portable: bool = True
) -> Iterator[Edit | None]:
    """Has the session send these just before the statement, in the same transaction."""
    if sources.of_step(written.number)[0] is written:
        yield from begin(sources, written)
        yield from (add_step(sources, written, each, is_portable=is_portable) for each in queries)
        yield from commit(sources, written, written)
        return
    # What the step sends before it, such as a BEGIN, has to stay ahead.
    sql = "".join(f"{each}; " for each in queries)
    if is_portable or not sources.is_shared(written, written.statement):
        yield written.prepend(sql.strip())
    else:
        yield None


def begin(sources: Sources, first: Written) -> Iterator[Edit]:
    """Nothing, if the statement is in a transaction already."""
    if not sources.transaction(first):
        yield add_step(sources, first, "BEGIN")


def commit(sources: Sources, first: Written, last: Written) -> Iterator[Edit]:
    """Ends what `begin` began."""
    if not sources.transaction(first):
        yield add_step(sources, last, "COMMIT", after=True)


def by_family(
    sources: Sources, written: Written, at: WordRun, name: str, words: Callable[[Traits], str]
) -> tuple[str, list[Edit]]:
    """Words that differ by family. If they go where several families read, a param holds them."""
    if not sources.is_shared(written, at):
        return words(sources.traits), []
    param = sources.unused(name)
    values = {engine.traits.family: words(engine.traits) for engine in EngineName}
    mapping = ", ".join(f"{family}: {value}" for family, value in values.items())
    return f"${{{param}}}", [Put(("params", param), f"{{{mapping}}}")]
