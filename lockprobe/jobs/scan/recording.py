"""Runs the command once, with every connection recorded."""

from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from threading import Event
from time import monotonic

from lockprobe.engines.relay import Relay
from lockprobe.engines.suites import Ddl, SuiteHost
from lockprobe.jobs.scan.connection import RecordedConnection
from lockprobe.jobs.scan.schema import Schema
from lockprobe.jobs.scan.shapes import Shapes, TransactionShape
from lockprobe.jobs.scan.states import Database
from lockprobe.matrix.server_set import ServerHandle
from lockprobe.model.programs import RUNS
from lockprobe.model.scanning import ScanCell
from lockprobe.model.scenario import Location
from lockprobe.model.script import Parts, Program
from lockprobe.programs import hooks
from lockprobe.programs.notes import Notes
from lockprobe.programs.running import Running

_REPORT_EVERY = 5.0


def record(
    handle: ServerHandle, host: SuiteHost, words: Sequence[Parts], folder: Path
) -> tuple[ScanCell, list[TransactionShape]]:
    engine, shapes, has_started = handle.engine(), Shapes(), Event()
    schemas: dict[tuple[Ddl, ...], Schema] = {}
    databases: dict[str, Database] = {}

    def database(name: str) -> Database:
        return databases.setdefault(name, Database(schemas))

    def serve(relay: Relay, port: int) -> None:
        has_started.wait()
        locate, name = partial(running.locate, port=port), engine.server.engine
        RecordedConnection(relay, name, host, database, notes, locate, shapes.add).serve()

    with closing(Notes(folder)) as notes, host.open_gateway() as gateway:
        env = ((hooks.VARIABLE, (notes.path,)),)
        program = Program(tuple(words), env, folder, Location("scan", 0))
        handle.report(f"{RUNS}{program}")
        started = reported = monotonic()
        with closing(Running(engine, program, host.settings, serve, gateway=gateway)) as running:
            has_started.set()
            while not (running.has_ended or running.exit_code is not None):
                running.pause(handle.stop)
                if monotonic() - reported > _REPORT_EVERY:
                    handle.report(f"{shapes.transactions:,} transactions recorded")
                    reported = monotonic()
        if running.proxy.crash:
            raise running.proxy.crash
    seconds, found = monotonic() - started, shapes.all()
    cell = ScanCell(
        handle.server,
        running.exit_code or 0,
        running.output,
        _problem(running, found),
        shapes.transactions,
        dict(shapes.left_out),
        len(found),
        suite_seconds=seconds,
    )
    return cell, found


def _problem(running: Running, found: Sequence[TransactionShape]) -> str | None:
    refusals = [f"The proxy could not serve it: {why}" for why in set(running.proxy.complaints)]
    if not running.proxy.has_had_login:
        how = f"failed with exit code {running.exit_code}, and " if running.exit_code else ""
        what = (
            f"The command {how}never connected. If its output does not say why: its settings must"
            " take the database from DATABASE_URL or the like, or be given ${db.port} and the rest."
        )
    elif running.exit_code:
        what = f"The command failed with exit code {running.exit_code}, so the scan is not whole."
    elif not found:
        what = "The command sent no transaction of the application's that could be recorded."
    elif not any(each.samples[0].transaction.is_explicit for each in found):
        what = (
            "All that could be recorded were single statements, with no transaction around them."
            " Those hold no lock while another is sent, so nothing was tested."
        )
    else:
        return None
    return " ".join([what, *refusals])
