"""Gives each play the database as the scenario's setup leaves it."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from threading import Event
from time import monotonic
from weakref import WeakKeyDictionary

from lockprobe.engines.protocol import AnyEngine, Refused, Reply, Session
from lockprobe.model.errors import InputError
from lockprobe.model.script import Fill, SetupItem, SetupStatement, SqlFile
from lockprobe.runner.stepping.connections import Connections
from lockprobe.scenario.hints import mend_for

_SETUP = "setup"
_CHECK_FOR_STOP_EVERY = 0.05
_DRAWS_LOTS = re.compile(r"\brand(om\w*)?\s*\(", re.IGNORECASE)
_READS_THE_CLOCK = re.compile(
    r"\b(now|today|tomorrow|yesterday|sysdate|curdate|curtime|timeofday)\b"
    r"|\b(age\s*\(|localtime|(current|utc)_(date|time)|(clock|statement|transaction|unix)_timestamp)",
    re.IGNORECASE,
)
_MOST_MISSES = 4

Setup = Sequence[SetupItem]
_latest: WeakKeyDictionary[AnyEngine, "_Loaded"] = WeakKeyDictionary()


def run_setup(engine: AnyEngine, setup: Setup, stop: Event) -> tuple[str, ...]:
    """Returns notes on what its files had left out, and the engine's notes on it."""
    loaded = _latest.pop(engine, None)
    if loaded is None or loaded.setup != setup:
        loaded = _Loaded(engine, setup)
    if not loaded.restore(engine):
        started = monotonic()
        loaded.notes = _load_afresh(engine, setup, stop)
        loaded.save(engine, started)
    _latest[engine] = loaded
    return loaded.notes


class _Loaded:
    """The setup that an engine holds, and whether a checkpoint may stand in for it."""

    def __init__(self, engine: AnyEngine, setup: Setup) -> None:
        self.setup = setup
        self.notes: tuple[str, ...] = ()
        texts = [each.sql for statements in _by_connection(engine, setup) for each in statements]
        self._varies = any(map(_DRAWS_LOTS.search, texts))
        self._may_age = any(map(_READS_THE_CLOCK.search, texts))
        self._digest: object = None
        self._sampled = monotonic()
        self._is_saved = False
        self._misses = 0

    def restore(self, engine: AnyEngine) -> bool:
        with suppress(Refused):
            if self._is_saved and engine.restore():
                self._misses = 0
                return True
        self._misses += self._is_saved
        return False

    def save(self, engine: AnyEngine, started: float) -> None:
        self._is_saved = False
        with suppress(Refused):
            if not self._varies and self._misses < _MOST_MISSES and self._keeps(engine, started):
                self._is_saved = engine.save()

    def _keeps(self, engine: AnyEngine, started: float) -> bool:
        """A lease that ends at NOW() would go stale. A DEFAULT that no row took does no harm."""
        # Reading every row is dear, so a short job never does. Some clocks count whole seconds.
        if self._may_age and started > self._sampled + 1:
            earlier, self._digest, self._sampled = self._digest, engine.digest(), monotonic()
            if earlier is not None:
                self._may_age = self._varies = self._digest != earlier
        return not self._may_age


def _load_afresh(engine: AnyEngine, setup: Setup, stop: Event) -> tuple[str, ...]:
    engine.empty()
    notes = [_left_out(item) for item in setup if isinstance(item, SqlFile) and item.omissions]
    for statements in _by_connection(engine, setup):
        with closing(Connections(engine, stop)) as connections:
            session = connections.sessions[_SETUP] = engine.open_setup()
            # In flight like a step, since it has no time limit and Ctrl-C must cancel it.
            connections.send(_SETUP, partial(_execute, engine, session, statements, stop))
            while not connections.next_landed(_CHECK_FOR_STOP_EVERY):
                pass
            notes += engine.finish_setup(session)
    return tuple(dict.fromkeys(notes))


def _by_connection(engine: AnyEngine, setup: Setup) -> Iterator[Sequence[SetupStatement]]:
    """A file gets a connection of its own, so that its settings end with it."""
    pending: list[SetupStatement] = []
    for item in setup:
        match item:
            case SetupStatement():
                pending.append(item)
            case Fill():
                pending += (SetupStatement(sql, item.where) for sql in engine.dialect.fill(item))
            case SqlFile():
                yield from filter(None, (pending, item.statements))
                pending = []
    if pending:
        yield pending


def _execute(
    engine: AnyEngine, session: Session, statements: Sequence[SetupStatement], stop: Event
) -> Reply:
    for statement in statements:
        if stop.is_set():
            return Reply()
        _load(engine, session, statement)
    if session.in_transaction:
        _load(engine, session, SetupStatement("COMMIT", statements[-1].where))
    return Reply()


def _load(engine: AnyEngine, session: Session, statement: SetupStatement) -> None:
    if error := session.load(statement).error:
        engine.ping()
        code = f" (error {error.code})" if error.code else ""
        problem = f"{statement.where}: setup failed: {error.message}{code}"
        mend = mend_for(error, engine.server)
        raise InputError(f"{problem}. {mend}" if mend else problem)


def _left_out(file: SqlFile) -> str:
    counts = Counter(omission.what for omission in file.omissions)
    listed = ", ".join(f"{what} ({count:,})" for what, count in counts.items())
    return f"Left out of {file.name}: {listed}."
