"""What the application can no longer do, once a part of the migration is committed."""

import re
from collections.abc import Collection, Iterator, Sequence

from lockprobe.diagnosis.wording import listing
from lockprobe.jobs.migration.changes import MigrationStatement
from lockprobe.jobs.migration.probes import Prober
from lockprobe.model.migration import Concern, MigrationProblem, SaferForm
from lockprobe.model.relations import grouped
from lockprobe.model.results import StepError

Committed = Sequence[tuple[int, MigrationStatement]]
"""Statements, each after its place in the migration."""

_CODE_FIRST = SaferForm(
    "code-first",
    "First deploy code that does without it. Then add: -- lockprobe: accept breakage",
)


class Breakage:
    def __init__(self, prober: Prober) -> None:
        self._prober = prober
        self._failing = prober.attempt(prober.workload).failed
        self.never_ran = dict(self._failing)
        """The workload statements that have given an error at every point so far."""
        self._found: list[tuple[int, MigrationProblem]] = []
        # Where no workload says which of them are used, any may be.
        self._relied_on = [table for table in prober.catalog.live if not prober.covers(table)]
        self._lost: dict[str, int] = {}
        """The tables and columns that are missing now, each with the place of its culprit."""

    def check(self, committed: Committed) -> None:
        self._check_workload(committed)
        self._lost = {
            name: self._lost[name] if name in self._lost else _culprit(committed, words)
            for name, words in self._missing()
        }

    def problems(self) -> Iterator[tuple[int, MigrationProblem]]:
        yield from self._found
        for place, names in grouped((place, name) for name, place in self._lost.items()).items():
            message = f"It drops or renames {listing(names)}, which running code may still use."
            yield place, MigrationProblem(Concern.BREAKAGE, message, (_CODE_FIRST,))

    def _missing(self) -> Iterator[tuple[str, set[str]]]:
        """Each with the words by which a statement would name it."""
        tables = {table.name: table for table in self._prober.catalog.tables}
        for old in self._relied_on:
            if not (new := tables.get(old.name)):
                yield old.name, {old.bare_name.lower()}
                continue
            kept = {column.name.lower() for column in new.columns}
            for column in old.columns:
                if column.name.lower() not in kept:
                    yield f"{old.name}.{column.name}", {old.bare_name.lower(), column.name.lower()}

    def _check_workload(self, committed: Committed) -> None:
        prober = self._prober
        failing = prober.attempt(prober.workload).failed
        broken: dict[int, dict[str, StepError]] = {}
        for name, error in failing.items():
            before = self._failing.get(name)
            if before is None or (
                before.code != error.code and prober.inspector.blames_rows(before)
            ):
                quoted = re.findall(r"""(?<=["'`.])\w+(?=["'`])""", error.message.lower())
                broken.setdefault(_culprit(committed, quoted), {})[name] = error
        for place, errors in broken.items():
            names = listing(f"'{name}'" for name in errors)
            first = next(iter(errors.values()))
            message = f"Once it is committed, the workload fails at {names}: {first.message}"
            self._found.append((place, MigrationProblem(Concern.BREAKAGE, message)))
        self._failing = failing
        self.never_ran = {name: error for name, error in self.never_ran.items() if name in failing}


def _culprit(committed: Committed, words: Collection[str]) -> int:
    """The last to name most of these words, and if it can be, one that takes something away."""

    def likelihood(entry: tuple[int, MigrationStatement]) -> tuple[int, bool, int]:
        place, statement = entry[0], entry[1].statement
        removes = statement.has("DROP(?! (NOT|DEFAULT|CONSTRAINT|INDEX))|RENAME|CHANGE")
        return len(statement.names.intersection(words)), removes, place

    return max(committed, key=likelihood)[0]
