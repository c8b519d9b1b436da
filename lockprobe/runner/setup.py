"""Gives a cell an empty scratch database and runs the scenario's setup in it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from threading import Event

from lockprobe.engines.protocol import AnyEngine, Reply, Session
from lockprobe.model.errors import InputError
from lockprobe.model.script import Fill, SetupStatement, SqlFile
from lockprobe.runner.stepping.connections import Connections
from lockprobe.scenario.hints import mend_for

_SETUP = "setup"
_CHECK_FOR_STOP_EVERY = 0.05


def run_setup(
    engine: AnyEngine, setup: Sequence[SetupStatement | SqlFile | Fill], stop: Event
) -> tuple[str, ...]:
    """Returns notes on what its files had left out, and the engine's notes on it."""
    engine.empty()
    notes = [_left_out(item) for item in setup if isinstance(item, SqlFile) and item.omissions]
    for statements in _by_connection(engine, setup):
        with setup_connections(engine, stop) as connections:
            load(connections, statements)
            notes += engine.finish_setup(connections.sessions[_SETUP])
    return tuple(dict.fromkeys(notes))


def _by_connection(
    engine: AnyEngine, setup: Sequence[SetupStatement | SqlFile | Fill]
) -> Iterator[Sequence[SetupStatement]]:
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


@contextmanager
def setup_connections(engine: AnyEngine, stop: Event) -> Iterator[Connections]:
    with closing(Connections(engine, stop)) as connections:
        connections.sessions[_SETUP] = engine.open_setup()
        yield connections


def load(connections: Connections, statements: Sequence[SetupStatement]) -> None:
    """In flight like a step, since it has no time limit and Ctrl-C must be able to cancel it."""
    connections.send(
        _SETUP,
        lambda: _execute(
            connections.engine, connections.sessions[_SETUP], statements, connections.stop
        ),
    )
    while not connections.next_landed(_CHECK_FOR_STOP_EVERY):
        pass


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
