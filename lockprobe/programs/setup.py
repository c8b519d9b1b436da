"""A program in the setup, whose statements are not held."""

from contextlib import closing, suppress
from threading import Event

from lockprobe.engines.protocol import AnyEngine, Refused
from lockprobe.engines.relay import Relay
from lockprobe.model.errors import Stopped
from lockprobe.model.script import Program
from lockprobe.programs.running import Running

_CHECK_FOR_STOP_EVERY = 0.05


def run_to_end(engine: AnyEngine, program: Program, stop: Event) -> None:
    """It has no time limit, as SQL in the setup has none."""
    busy: set[Relay] = set()
    news = Event()

    def serve(relay: Relay, port: int) -> None:
        busy.add(relay)
        try:
            relay.pass_all()
        finally:
            busy.remove(relay)
            relay.close()

    with closing(Running(engine, program, None, serve, news)) as running:
        while not (running.exit_code or running.has_ended):
            if stop.is_set():
                for relay in list(busy):
                    with suppress(Refused):
                        engine.cancel(relay, force=True)
                raise Stopped
            news.wait(_CHECK_FOR_STOP_EVERY)
            news.clear()
        if not running.proxy.has_had_login:
            raise running.unconnected()
        if running.exit_code:
            raise running.failure(f"failed in the setup, with exit code {running.exit_code}.")
