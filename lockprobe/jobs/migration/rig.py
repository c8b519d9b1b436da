"""The database as it is before the migration, with rows, made afresh for each pass through it."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from time import monotonic

from lockprobe.diagnosis.wording import plural
from lockprobe.engines import inspector_for
from lockprobe.jobs.migration.catalog import Catalog
from lockprobe.jobs.migration.inputs import Inputs
from lockprobe.jobs.migration.plan import Plan
from lockprobe.jobs.migration.probes import Prober
from lockprobe.jobs.migration.queue import ONLOOKER
from lockprobe.jobs.migration.rows import RowMaker
from lockprobe.jobs.migration.sessions import LiveSessions
from lockprobe.matrix.server_set import ServerHandle
from lockprobe.model.errors import InputError
from lockprobe.runner.setup import run_setup

_SECONDS_BETWEEN_NEWS = 3


class Rig:
    def __init__(self, inputs: Inputs, handle: ServerHandle) -> None:
        self.inputs = inputs
        self.handle = handle
        self.engine = handle.engine()
        self.inspector = inspector_for(self.engine)
        self.plan = Plan(inputs, self.engine.server.engine)
        self._setup = self.plan.setup(self.inspector.lenient)
        self.notes: tuple[str, ...] = ()
        """On the setup."""

    @contextmanager
    def afresh(
        self, spared: Mapping[str, str], enlarged: Collection[str] = (), rows: int = 0
    ) -> Iterator[Prober]:
        """`spared` tables get no rows. The `enlarged` and their parents get `rows` more."""
        plan, inspector = self.plan, self.inspector
        notes = run_setup(self.engine, self._setup, self.handle.stop)
        # The others are about gaps and plans, which no verdict here rests on.
        self.notes = notes[: sum(bool(file.omissions) for file in self._setup)]
        with closing(LiveSessions(self.engine, self.handle.stop)) as sessions:
            ask = sessions.asker(ONLOOKER)
            inspector.require_counters(ask)
            catalog = Catalog(inspector.tables(ask))
            if not catalog.live:
                raise InputError(
                    f"{self._setup[-1].name} makes no table, so there is nothing that could be "
                    "blocked. --schema takes the database as it is before the migration."
                )
            literal = sessions.open(ONLOOKER).literal
            maker = RowMaker(inspector, literal, self.inputs.rows, self._sought_nulls())
            large = catalog.with_parents(enlarged)
            counts = replace(maker, count=rows).fill(ask, large, spared, given=()).counts
            left = {**spared, **dict.fromkeys(counts, "generated rows did not fit")}
            contents = maker.fill(ask, catalog.live, left, plan.given_rows)
            yield Prober(sessions, inspector, catalog, maker, contents, plan.workload)

    def progress(self, doing: str, total: int) -> Callable[[int], None]:
        """Says at once what begins. The result takes how many statements are done."""
        self.handle.report(f"{doing} {plural(total, 'statement')}")
        told = monotonic()

        def tell(done: int) -> None:
            nonlocal told
            if monotonic() - told > _SECONDS_BETWEEN_NEWS:
                told = monotonic()
                self.handle.report(f"{doing} statement {done + 1:,} of {total:,}")

        return tell

    def _sought_nulls(self) -> set[str]:
        writes = (change.statement for change in self.plan.changes if change.statement.locks_rows)
        return {
            each.name(at).lower()
            for each in writes
            for at in range(len(each))
            if each.has_at(at + 1, "IS NULL")
        }
