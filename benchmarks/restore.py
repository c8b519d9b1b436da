"""What a setup with commands costs each run. docs/speed.md has the method.

Usage: python benchmarks/restore.py SCENARIO DB...
"""

import statistics
import sys
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from threading import Event
from unittest.mock import patch

import lockprobe
from lockprobe.engines import open_engine
from lockprobe.engines.protocol import AnyEngine
from lockprobe.model.names import Isolation
from lockprobe.model.script import Guards, Script
from lockprobe.runner.script_runner import ScriptRunner
from lockprobe.runner.setup import run_setup
from lockprobe.runner.stepping.connections import Connections
from lockprobe.scenario.prepare import prepare
from lockprobe.servers import SourceOptions, parse_target, provide

RUNS = 21


def seconds_to_set_up(engine: AnyEngine, script: Script) -> float:
    started = time.perf_counter()
    notes = run_setup(engine, script.setup, Event())
    assert not notes, notes
    return time.perf_counter() - started


def measure(engine: AnyEngine, script: Script) -> str:
    first, after_steps, after_ddl = seconds_to_set_up(engine, script), [], []
    with patch.object(engine, "load_snapshot", wraps=engine.load_snapshot) as load:
        for _ in range(RUNS):
            ScriptRunner(engine, script, Event()).play(script.order)
            load.reset_mock()
            after_steps.append((seconds_to_set_up(engine, script), load.called))
    for _ in range(RUNS):
        with closing(Connections(engine, Event())) as connections:
            session = connections.sessions["ddl"] = engine.open_setup()
            assert not session.execute("CREATE TABLE benchmark (n INT)").error
        after_ddl.append(seconds_to_set_up(engine, script))
    seconds, loads = zip(*after_steps, strict=True)
    return (
        f"the commands {first:.1f} s; after the steps {statistics.median(seconds) * 1000:.0f} ms"
        f" ({sum(loads)} of {RUNS} from the snapshot);"
        f" after DDL {statistics.median(after_ddl) * 1000:.0f} ms"
    )


def main(path: str, *targets: str) -> None:
    scenario = lockprobe.load(Path(path))
    for target in targets:
        with provide(parse_target(target), SourceOptions(), Event(), str) as endpoint:
            script = prepare(scenario, endpoint.engine, Isolation.READ_COMMITTED, {})
            for how, borrowed in (("own", False), ("as by URL", True)):
                with open_engine(replace(endpoint, borrowed=borrowed), Guards()) as engine:
                    server = engine.server
                    print(f"{server.engine} {server.version}, {how}: {measure(engine, script)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
