"""A second runner to hold lockprobe against. It is slow and plain, and imports nothing of it."""

import time
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from dataclasses import dataclass, field

GIVE_UP_AFTER = 120
WRITES = ("INSERT", "UPDATE", "DELETE")


@dataclass
class Step:
    session: str
    sql: str
    sent: int | None = None
    waited: bool = False
    ended: bool = False
    error: str | None = None
    rows: tuple | None = None
    affected: int | None = None
    sure_blockers: set = field(default_factory=set)
    """Each was at some time the only session in its way."""
    possible_blockers: set = field(default_factory=set)
    victims: set = field(default_factory=set)
    """The sessions that lost a deadlock when it was sent."""


def run(server, setup, level, script):
    """A waiting session's later steps are held, and the earliest step that can go is next."""
    steps = [Step(session, sql) for session, sql in script]
    names = {step.session for step in steps}
    running = {}
    with ThreadPoolExecutor(len(names)) as pool, server.sessions(setup, level, names) as sessions:
        for place in range(1, len(steps) + 1):
            busy = {step.session for step in running.values()}
            ready = [step for step in steps if not step.sent and step.session not in busy]
            if not ready:
                break
            step, earlier = ready[0], list(running.values())
            step.sent = place
            running[pool.submit(_execute, server, sessions[step.session], step.sql)] = step
            waits = _settle(server, running)
            _note_waits(server, step, earlier, waits)
    return steps


def _execute(server, connection, sql):
    with connection.cursor() as cursor:
        try:
            cursor.execute(sql)
        except server.Error as error:
            return server.code(error), None, None
        rows = tuple(cursor.fetchall()) if cursor.description else None
        return None, rows, cursor.rowcount if sql.startswith(WRITES) else None


def _settle(server, running):
    """Returns once every statement has ended or the server says that it is stuck, and on whom."""
    deadline = time.monotonic() + GIVE_UP_AFTER
    while running:
        assert time.monotonic() < deadline, f"these neither end nor wait: {running.values()}"
        ended, _ = wait(running, server.pace, FIRST_COMPLETED)
        for future in ended:
            step = running.pop(future)
            step.ended = True
            step.error, step.rows, step.affected = future.result()
        if not ended:
            waits = server.stuck()
            if waits.keys() == {step.session for step in running.values()}:
                return waits
    return {}


def _note_waits(server, step, earlier, waits):
    """`step` was just sent, while the `earlier` ones were waiting."""
    involved = [step, *earlier]
    for each in involved:
        if not each.ended:
            blockers = waits[each.session]
            each.waited = True
            each.possible_blockers |= blockers
            each.sure_blockers |= blockers if len(blockers) == 1 else set()
        # Statements that ran side by side may have waited for each other between two looks.
        if any(other.ended for other in earlier):
            each.possible_blockers |= {other.session for other in involved} - {each.session}
    step.waited |= step.error == server.deadlock
    step.victims = {other.session for other in earlier if other.error == server.deadlock}
