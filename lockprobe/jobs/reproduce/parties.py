"""Each party of a deadlock as a session, with SQL that a server can run."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import product

from lockprobe.diagnosis import openings
from lockprobe.jobs.remedies.schema import Tables
from lockprobe.jobs.reproduce.blanks import Blanks
from lockprobe.jobs.reproduce.commits import only_commits, stand_ins
from lockprobe.jobs.reproduce.demands import Values
from lockprobe.jobs.reproduce.names import search_path, unqualified
from lockprobe.model.incidents import Incident, Participant
from lockprobe.model.locks import Lock
from lockprobe.model.names import EngineName, Isolation
from lockprobe.model.reproduction import DraftStep
from lockprobe.model.values import from_literal, sql_literal
from lockprobe.sql.statement import Statement, only_frames

_PARTY_SPACING = 10


@dataclass(frozen=True)
class PlayedParty:
    session: str
    blocker: str
    lock: Lock
    key: Values
    """Of the record at which it waited, as far as the log shows it."""
    opening: tuple[DraftStep, ...]
    """What the log has of its transaction before `step`, with any BEGIN."""
    step: DraftStep
    is_whole: bool
    engine: EngineName
    level: Isolation | None
    """The one that the log shows it choosing."""

    @property
    def framing(self) -> list[DraftStep]:
        """The steps of its opening that are no work on a table."""
        return [each for each in self.opening if only_frames(each.sql, self.engine)]

    @property
    def has_worked(self) -> bool:
        return len(self.framing) < len(self.opening)

    @property
    def needs_commit(self) -> bool:
        return openings.stays_open([*self.opening, self.step], self.engine)

    @property
    def lacks_begin(self) -> bool:
        """It ran in autocommit, and could have run in a transaction."""
        is_open = openings.stays_open(self.opening, self.engine)
        return not is_open and openings.fits_transaction(self.step.sql, self.engine)


def lacking(incident: Incident) -> Iterator[str]:
    """What the log would need, before any server is asked."""
    traits = incident.engine.traits
    for each in incident.transactions:
        name = f"{traits.party} {each.id}"
        if not (each.waits_for and each.blocked_by):
            yield f"The log does not show what {name} waited for. Paste the whole deadlock."
        elif not each.sql:
            yield f"The log has no statement of {name}. The server's own log has each party's."


def casts(incident: Incident, tables: Tables, *, same_values: bool) -> Iterator[list[PlayedParty]]:
    """The parties, in the order in which they likely began to wait, once for each guess at SQL.

    Where values have to be invented, `same_values` gives every party the same ones.
    """
    members = openings.in_order_of_arrival(incident)
    guesses = (
        stand_ins(each, incident, tables) if only_commits(each, incident) else [(each.sql, None)]
        for each in members
    )
    for chosen in product(*guesses):
        parties = []
        for place, (member, (sql, why)) in enumerate(zip(members, chosen, strict=True)):
            first = 1 if same_values else 1 + place * _PARTY_SPACING
            blanks = Blanks(incident, tables, first, descending=bool(place % 2))
            parties.append(_party(member, sql or "", why, blanks))
        yield parties


def _party(member: Participant, sql: str, why: str | None, blanks: Blanks) -> PlayedParty:
    incident, lock = blanks.incident, member.waits_for
    assert lock
    sessions, engine = openings.session_names(incident), incident.engine
    session, key = sessions[member.id], _key(lock, incident)
    step = blanks.filled(unqualified(DraftStep(session, sql, why, waits=True), engine), key)
    logged = [
        blanks.filled(unqualified(s, engine), {}) for s in openings.logged_opening(member, incident)
    ]
    level, logged = _pinned(logged, engine)
    opening = (*search_path(session, [*logged, step], blanks.tables, engine), *logged)
    blocker = sessions[member.blocked_by[0]]
    return PlayedParty(session, blocker, lock, key, opening, step, member.is_whole, engine, level)


def _pinned(steps: list[DraftStep], engine: EngineName) -> tuple[Isolation | None, list[DraftStep]]:
    """The level that they choose, and the other steps. A remedy can change a session's pin."""
    level, others = None, []
    for step in steps:
        statement = Statement(step.sql, engine)
        chosen = statement.named_level if statement.verb == "SET" or statement.begins else None
        level = chosen or level
        others += [] if chosen and not (statement.begins or statement.has(",|;")) else [step]
    return level, others


def _key(lock: Lock, incident: Incident) -> Values:
    if not (lock.index and lock.keys):
        return {}
    syntax, found = incident.engine.traits.syntax, {}
    for column, shown in zip(lock.keys.columns, lock.keys.record or (), strict=False):
        start = shown.removesuffix("...")
        whole = _completed(start, incident) if start != shown else None
        with suppress(ValueError):  # It is masked.
            found[column.lower()] = whole or sql_literal(from_literal(start), syntax)
    return found


def _completed(start: str, incident: Incident) -> str | None:
    """Of a long value the log has the start, and a statement may have the rest."""
    texts = (sql for each in incident.transactions for sql in (*each.earlier, each.sql or ""))
    words = (word.spelling for sql in texts for word in Statement(sql, incident.engine).words)
    return next((word for word in words if word.startswith(start[:-1])), None)
