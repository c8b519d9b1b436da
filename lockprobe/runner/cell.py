"""Runs one cell, as often as asked, and explains each distinct way in which it ended."""

from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import replace
from functools import partial

from lockprobe.diagnosis.lints import no_match_notes, stray_commit_notes
from lockprobe.diagnosis.scans import full_scan_notes
from lockprobe.model.results import Cell, Condition
from lockprobe.runner.causes.blockers import name_blockers
from lockprobe.runner.causes.locks import trace_locks
from lockprobe.runner.causes.plans import find_plans
from lockprobe.runner.causes.replays import Replays
from lockprobe.runner.outcomes import after_results, step_results
from lockprobe.runner.script_runner import ScriptRunner
from lockprobe.runner.stepping.recorder import Recorder
from lockprobe.runner.stepping.trace import Trace
from lockprobe.runner.summaries import summarize


def run_cell(
    cell: Cell, runner: ScriptRunner, *, repeat: int, all_plans: bool, causes: bool
) -> list[Cell]:
    """Its endings, the most common first. Without `causes`, a wait names only its blocker."""
    known: dict[Hashable, dict[str, Condition]] = {}

    def note_conditions(trace: Trace, recorder: Recorder) -> None:
        """Only the first run with each ending is reported, so the others need not ask."""
        if (key := _fingerprint(trace)) not in known:
            known[key] = recorder.conditions()
        trace.conditions = known[key]

    play = partial(runner.play, runner.script.order, with_after=True, at_the_end=note_conditions)
    runs = (play() for _ in range(repeat))
    traces = _alike((trace, 1) for trace in runs)
    for trace, _ in traces:
        if (replays := Replays(runner, trace)).are_possible:
            name_blockers(replays)
    # A brief wait that one run saw and another missed is now known to both.
    return [
        _explain(replace(cell, count=count), runner, trace, all_plans, causes)
        for trace, count in _alike(traces)
    ]


def _alike(traces: Iterable[tuple[Trace, int]]) -> list[tuple[Trace, int]]:
    first: dict[Hashable, Trace] = {}
    counts: Counter[Hashable] = Counter()
    for trace, count in traces:
        key = _fingerprint(trace)
        first.setdefault(key, trace)
        counts[key] += count
    return [(first[key], count) for key, count in counts.most_common()]


def _fingerprint(trace: Trace) -> Hashable:
    """Rows may hold times or random ids, so only their number counts unless they are judged."""
    exits = tuple((each.exit_code, each.limit) for each in trace.programs)
    return (
        exits,
        trace.after and _fingerprint(trace.after),
        *(
            (
                id,
                reply
                and (
                    reply.error and reply.error.kind,
                    reply.affected,
                    len(reply.rows or ()) + reply.rows_left_out,
                ),
                frozenset((each.blocker, each.lock.kind) for each in execution.waits),
                bool(execution.unexplained),
                reply and execution.step.rows_matter and reply.rows,
            )
            for id, execution in sorted(trace.executions.items())
            for reply in [execution.reply]
        ),
    )


def _explain(cell: Cell, runner: ScriptRunner, trace: Trace, all_plans: bool, causes: bool) -> Cell:
    replays = Replays(runner, trace)
    engine, script = runner.engine, replays.script
    plans = {}
    if causes and replays.are_possible:
        trace_locks(replays)
        waited = [trace[each.waiter] for each in trace.waits()]
        marks = [each.mark for each in trace.waits() if each.history is trace.history]
        up_to = max([*marks, *(execution.mark for execution in waited)], default=0)
        plans = find_plans(replays, len(trace.history) if all_plans else up_to)
    steps = step_results(script, trace, engine.guards, plans)
    notes = (
        *trace.notes,
        *(note for name, pins in script.sessions.items() for note in engine.notes_on(name, pins)),
        *full_scan_notes(steps, engine.server.engine),
        *stray_commit_notes(() if trace.programs else steps, engine.server.engine),
        *no_match_notes(steps, engine.server.engine),
    )
    unfit = {name: state for name, state in trace.conditions.items() if state != Condition()}
    after = after_results(script, trace, engine.guards)
    sessions = {**runner.script.sessions, **script.sessions}
    cell = replace(cell, steps=steps, notes=notes, unfit=unfit, after=after, sessions=sessions)
    if not trace.programs:
        return cell
    summaries = summarize(runner.script, steps, trace.programs, engine.server.engine)
    return replace(cell, programs=trace.programs, summaries=summaries)
