"""The servers of a run: each is started when first needed, and all are removed at the end."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from threading import Event
from typing import TypeVar

from lockprobe.engines import open_engine
from lockprobe.engines.protocol import AnyEngine
from lockprobe.model.errors import ServerError
from lockprobe.model.futures import await_done
from lockprobe.model.programs import RUNS
from lockprobe.model.results import Server
from lockprobe.model.script import Guards, Program, Script
from lockprobe.runner.trust import require_visible_waits
from lockprobe.servers import SourceOptions, Target, provide

T = TypeVar("T")

Progress = Callable[[str, str], None]
"""Takes a database's name and what is happening to it. It is called from several threads."""


@dataclass(frozen=True)
class ServerOptions:
    sources: SourceOptions = field(default_factory=SourceOptions)
    guards: Guards = field(default_factory=Guards)
    own_account: bool = True
    progress: Progress = lambda database, text: None


class ServerHandle:
    """The place of one `--db`."""

    def __init__(self, target: Target, options: ServerOptions, stop: Event) -> None:
        self.target = target
        self.stop = stop
        chosen = tuple(f"{name}={value}" for name, value in target.settings)
        self.server = Server(target.engine, target.version, str(target.url or ""), chosen=chosen)
        self._options = options
        self._announced: set[Program] = set()
        self._stack = ExitStack()
        self._engine: AnyEngine | None = None
        self._failure: ServerError | None = None

    def engine(self) -> AnyEngine:
        """Raises the same error each time, once the server could not be had or has been lost."""
        if self._failure:
            raise self._failure
        if self._engine is None:
            try:
                self._engine = self._open()
            except ServerError as error:
                self._failure = error
                raise
        return self._engine

    @property
    def is_up(self) -> bool:
        return self._engine is not None and self._failure is None

    def check_alive(self) -> None:
        try:
            if self._engine and not self._failure:
                self._engine.ping()
        except ServerError as error:
            self._failure = error

    def with_settings(self, settings: Mapping[str, str]) -> "ServerHandle":
        """Another server like this one, for the caller to close."""
        merged = tuple({**dict(self.target.settings), **settings}.items())
        target = replace(self.target, engines=(self.server.engine,), settings=merged)
        return ServerHandle(target, self._options, self.stop)

    def report(self, text: str) -> None:
        self._options.progress(str(self.target), text)

    def announce(self, script: Script) -> None:
        """A command is code, so each is shown once before it runs."""
        for program in (*script.setup, *script.programs.values()):
            if isinstance(program, Program) and program not in self._announced:
                self._announced.add(program)
                self.report(f"{RUNS}{program}")

    def close(self) -> str | None:
        """Says what was left behind, if anything was."""
        self._engine = None
        try:
            self._stack.close()
        except ServerError as error:
            return f"{self.target}: {error}"
        return None

    def _open(self) -> AnyEngine:
        options = self._options
        endpoint = self._stack.enter_context(
            provide(self.target, options.sources, self.stop, self.report)
        )
        engine = self._stack.enter_context(
            open_engine(endpoint, options.guards, own_account=options.own_account)
        )
        self.server = replace(engine.server, chosen=self.server.chosen)
        require_visible_waits(engine, self.stop)
        self.report(f"{self.server} is ready")
        return engine


class ServerSet:
    def __init__(self, targets: Sequence[Target], options: ServerOptions) -> None:
        self._stop = Event()
        self.handles = [
            ServerHandle(target, options, self._stop) for target in dict.fromkeys(targets)
        ]

    def each(self, job: Callable[[ServerHandle], T], only: Sequence[ServerHandle] = ()) -> list[T]:
        """Runs the job for every server at once. An interrupt waits for all to clean up."""
        self._stop.clear()
        with ThreadPoolExecutor(len(self.handles)) as pool:
            try:
                futures = [pool.submit(job, handle) for handle in only or self.handles]
                for future in futures:
                    await_done(future)
            except BaseException:
                self._stop.set()
                raise
        return [future.result() for future in futures]

    def close(self) -> None:
        if leftovers := list(filter(None, self.each(ServerHandle.close))):
            raise ServerError("\n".join(leftovers))
