"""Searches one cell within a budget, then shrinks and explains what it found."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from math import factorial, prod
from time import monotonic

from lockprobe.check.judge import may_end_with
from lockprobe.diagnosis.levels import other_levels
from lockprobe.diagnosis.wording import listing, plural
from lockprobe.explore.confirmation import confirmed
from lockprobe.explore.footprints import Schema
from lockprobe.explore.independence import Independence
from lockprobe.explore.mishaps import Mishap, Spotter
from lockprobe.explore.reproduction import as_scenario
from lockprobe.explore.search import Search
from lockprobe.explore.shrink import shrink
from lockprobe.matrix.cells import Matrix, failed, not_applicable
from lockprobe.matrix.fleet import Berth
from lockprobe.model.defaults import MAX_RUNS, MAX_TIME
from lockprobe.model.errors import ExitCode, InputError, LockprobeError
from lockprobe.model.exploration import CellExploration, Discovery, FindingKind
from lockprobe.model.names import Isolation, Outcome
from lockprobe.model.results import Cell, Status, StepResult
from lockprobe.model.scenario import Scenario
from lockprobe.model.script import Script
from lockprobe.runner.blockers import name_blockers
from lockprobe.runner.outcomes import step_results
from lockprobe.runner.player import Player
from lockprobe.runner.replays import Replays
from lockprobe.runner.standing import standing_cycles
from lockprobe.runner.trace import Trace
from lockprobe.scenario.prepare import prepare
from lockprobe.scenario.sql import READS_AND_WRITES, split, verb

# Shrinking is greedy, so different witnesses can end at different lengths.
_WITNESSES = 3
_REPORT_EVERY = 2.0


@dataclass
class _Tally:
    runs: int = 0
    witnesses: dict[Mishap, dict[int, Trace]] = field(default_factory=dict)
    """The first trace in which each step showed it."""
    unknown: StepResult | None = None
    errors: dict[int, StepResult] = field(default_factory=dict)
    worked: set[int] = field(default_factory=set)
    levels: dict[str, dict[Isolation, None]] = field(default_factory=dict)
    """Those of the sessions that did not keep to the cell's."""

    def add(self, trace: Trace, steps: tuple[StepResult, ...], spotter: Spotter) -> None:
        self.runs += 1
        ran = replace(spotter.cell, steps=steps)
        for session in spotter.script.sessions:
            if levels := other_levels(ran, session):
                self.levels[session] = self.levels.get(session, {}) | dict.fromkeys(levels)
        for mishap, number in spotter.mishaps(trace):
            self.witnesses.setdefault(mishap, {}).setdefault(number, trace)
        for step in steps:
            if step.outcome is Outcome.UNKNOWN:
                self.unknown = step
            elif step.outcome is Outcome.ERROR:
                self.errors.setdefault(step.number, step)
            elif step.outcome not in (Outcome.NOT_RUN, Outcome.ABORTED):
                self.worked.add(step.number)


@dataclass(frozen=True)
class Explorer:
    max_runs: int | None = None
    max_time: float | None = None
    """None is the default. A search that a default cuts short has no answer."""

    def explore(
        self, berth: Berth, scenario: Scenario, level: Isolation, labels: Mapping[str, str]
    ) -> CellExploration:
        try:
            if absent := not_applicable(berth, scenario, level, labels):
                return CellExploration(absent)
            return self._explore(berth, scenario, Cell(berth.server, level, labels, Status.RAN))
        except LockprobeError as error:
            return CellExploration(failed(berth, level, labels, error))

    def _explore(self, berth: Berth, scenario: Scenario, cell: Cell) -> CellExploration:
        script = prepare(scenario, cell.server.engine, cell.isolation, cell.params)
        player = Player(berth.engine(), script, berth.stop)
        schema = read_schema(player)
        search = Search(player, independence_of(player, schema))
        spotter = Spotter(scenario, cell, script, schema)
        tally = _Tally()
        max_runs, max_time = self.max_runs or MAX_RUNS, self.max_time or MAX_TIME
        started = reported = monotonic()
        for trace in search.traces():
            _name_suspects(player, trace)
            tally.add(trace, step_results(script, trace, player.engine.guards, {}), spotter)
            if tally.runs >= max_runs or monotonic() - started > max_time:
                break
            if monotonic() - reported > _REPORT_EVERY:
                berth.report(
                    f"{scenario.name} at {cell.isolation.sql}: {plural(tally.runs, 'order')} tried"
                )
                reported = monotonic()
        notes = (
            *_error_notes(scenario, cell, tally),
            *_level_notes(tally),
            *_unsplit_notes(script, cell),
        )
        findings = tuple(
            _discovery(berth, player, spotter, mishap, list(tally.witnesses[mishap].values()))
            for mishap in _worst_of_each_kind(tally.witnesses)
        )
        gap, was_asked_for = self._gap(search, tally)
        is_answered = not gap or was_asked_for or any(each.is_hazard for each in findings)
        exit_code = ExitCode.OK if is_answered and not tally.unknown else ExitCode.NO_ANSWER
        cell = replace(cell, notes=notes, exit_code=exit_code)
        return CellExploration(cell, _orders(script), tally.runs, gap, findings)

    def _gap(self, search: Search, tally: _Tally) -> tuple[str | None, bool]:
        """Why some orders were not covered, and whether the user's own budget is the reason."""
        if step := tally.unknown:
            return f"In some orders step {step.number} has no known outcome. {step.reason}", False
        if not search.is_exhausted:
            by_runs = tally.runs >= (self.max_runs or MAX_RUNS)
            option, given = (
                ("--max-runs", self.max_runs) if by_runs else ("--max-time", self.max_time)
            )
            why = f"The budget ran out; those with the fewest switches came first. Raise {option}."
            return why, given is not None
        if search.lost_branches:
            return "The server decided a race differently when an order was played again.", False
        return None, False


def read_schema(player: Player) -> Schema:
    return Schema(player.read_catalog(player.engine.dialect.dependencies()))


def independence_of(player: Player, schema: Schema) -> Independence:
    engine = player.engine.server.engine
    read = {turn: each for turn in player.script.turns if (each := schema.footprint(turn, engine))}
    return Independence(player.script, confirmed(player, read))


def _name_suspects(player: Player, trace: Trace) -> None:
    """It takes replays, so only where it decides whether the waits form a cycle."""
    if standing_cycles(trace, suspects_too=True).keys() != standing_cycles(trace).keys():
        name_blockers(Replays(player, trace))


def _level_notes(tally: _Tally) -> Iterator[str]:
    for session, levels in tally.levels.items():
        names = listing(level.sql for level in levels)
        yield f"{session} runs at {names}, whatever its column says."


def _error_notes(scenario: Scenario, cell: Cell, tally: _Tally) -> list[str]:
    notes = []
    for number, step in tally.errors.items():
        if step.error and not may_end_with(scenario, cell, Outcome.ERROR, [number]):
            if number not in tally.worked:
                raise InputError(
                    f"{step.where}: step {number} fails in every order: {step.error.message}"
                )
            notes.append(f"Step {number} fails in some orders: {step.error.message}")
    return notes


def _unsplit_notes(script: Script, cell: Cell) -> Iterator[str]:
    engine = cell.server.engine
    several = [
        str(turn.number)
        for turn in script.turns
        if sum(verb(piece.sql, engine) in READS_AND_WRITES for piece in split(turn.text, engine))
        > 1
    ]
    if several:
        yield (
            f"No other session ran between the statements of step {listing(several, 'or')}, so a"
            " deadlock there was not looked for. Give each statement a step of its own."
        )


def _worst_of_each_kind(seen: Collection[Mishap]) -> Iterator[Mishap]:
    for kind in FindingKind:
        yield from [each for each in (Mishap(kind, False), Mishap(kind, True)) if each in seen][:1]


def _discovery(
    berth: Berth, player: Player, spotter: Spotter, mishap: Mishap, witnesses: list[Trace]
) -> Discovery:
    def shows_it(trace: Trace) -> bool:
        _name_suspects(player, trace)
        return any(each == mishap for each, _ in spotter.mishaps(trace))

    orders = (shrink(player, witness, shows_it) for witness in witnesses[:_WITNESSES])
    order = tuple(turn.number for turn in min(orders, key=len))
    found = as_scenario(spotter.scenario, spotter.cell, mishap.kind, order)
    ran = Matrix().cell(berth, found, spotter.cell.isolation, spotter.cell.params)
    return Discovery(mishap.kind, order, found, ran, mishap.is_expected)


def _orders(script: Script) -> int:
    lengths = Counter(turn.session for turn in script.turns).values()
    return factorial(sum(lengths)) // prod(map(factorial, lengths))
