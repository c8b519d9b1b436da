"""What `watch` prints: each new wait in a tree under its root blocker, each end, each deadlock."""

from collections.abc import Iterable, Iterator, Sequence
from textwrap import wrap

from lockprobe.diagnosis import locks
from lockprobe.diagnosis.steps import Fact
from lockprobe.diagnosis.wording import listing, plural
from lockprobe.model.incidents import Incident, IncidentKind, Participant
from lockprobe.model.locks import Lock
from lockprobe.model.watching import Update
from lockprobe.report.text import one_line
from lockprobe.sql.shorten import shorten

_LABEL_WIDTH = 12
_WIDEST, _NARROWEST = 120, 40
_LONGEST_STATEMENT = 400
_DEEPEST = 20


def render_update(update: Update, width: int) -> str:
    width = min(width, _WIDEST)
    waits = [each for each in update.incidents if each.kind is IncidentKind.WAIT]
    begun = [each for each in waits if not each.ending]
    ended = [each for each in waits if each.ending]
    new = {each.key for each in begun}
    sections = [[_ending(each, update.time) for each in ended if each.key not in new]]
    if begun:
        sections.append([f"{update.time}  {plural(len(begun), 'new wait')}"])
        sections[-1] += _Forest(begun, width).lines()
    sections.append([_ending(each, update.time) for each in ended if each.key in new])
    for each in update.incidents:
        if each.kind is IncidentKind.DEADLOCK:
            sections.append([f"{update.time}  deadlock", *_deadlock(each, width)])
    return "".join("\n".join(map(one_line, lines)) + "\n\n" for lines in sections if lines)


class _Forest:
    """Waits that began together. A waiter that was shown before is only named, to link them."""

    def __init__(self, incidents: Sequence[Incident], width: int) -> None:
        self._width = width
        self._engine = incidents[0].engine
        self._not_shown = dict.fromkeys(text for each in incidents for text in each.not_shown)
        self._new = {each.transactions[0].id: each.transactions[0] for each in incidents}
        self._members: dict[str, Participant] = {}
        self._holds: dict[str, dict[Lock, None]] = {}
        for member in (member for each in incidents for member in each.transactions):
            if member.waits_for or member.id not in self._members:
                self._members[member.id] = self._new.get(member.id, member)
            self._holds.setdefault(member.id, {}).update(dict.fromkeys(member.holds))
        self._drawn: set[str] = set()

    def lines(self) -> Iterator[str]:
        members = self._members.values()
        tops = [
            each
            for each in members
            if not each.blocked_by and (each.waits_for or self._behind(each))
        ]
        # What is left after those is a cycle, or hangs from one, and has no top.
        for top in (*tops, *(each for each in members if each.waits_for and self._behind(each))):
            if top.id not in self._drawn:
                yield from self._branch(top, "", "")
        for each in members:
            if each.id not in self._drawn:
                yield from self._branch(each, "candidate: ", "")
        yield from _facts([("not shown", text) for text in self._not_shown], "", self._width)

    def _behind(self, member: Participant) -> list[Participant]:
        return [each for each in self._members.values() if member.id in each.blocked_by]

    def _branch(
        self, member: Participant, lead: str, indent: str, above: tuple[str, ...] = ()
    ) -> Iterator[str]:
        if member.id in self._drawn:
            closes_cycle = ": a deadlock, until the server breaks it" * (member.id in above)
            yield f"{lead}{_name(member)}, shown above{closes_cycle}"
            return
        self._drawn.add(member.id)
        # A very long chain goes on as a tree of its own.
        behind = self._behind(member) if len(indent) < 3 * _DEEPEST else []
        stem = indent + ("|  " if behind else "   ")
        if member.waits_for and member.id not in self._new:
            yield f"{lead}{_who(member)} is still waiting"
            yield from _facts(_statement(member), stem, self._width)
        else:
            yield f"{lead}{_headline(member)}"
            yield from _facts(self._facts_of(member), stem, self._width)
        for each in behind:
            is_last = each is behind[-1]
            branch, below = ("`- ", "   ") if is_last else ("|- ", "|  ")
            yield from self._branch(each, indent + branch, indent + below, (*above, member.id))

    def _facts_of(self, member: Participant) -> Iterator[Fact]:
        held = dict.fromkeys(locks.held(lock, self._engine) for lock in self._holds[member.id])
        yield from (("holds", text) for text in held)
        if held or not member.waits_for:
            yield from _past(member)
        yield from _statement(member)
        if lock := member.waits_for:
            if member.blocked_by and not lock.queued:
                yield "wants", _wanted(lock)
            else:
                yield "queued for" if lock.queued else "waits for", _awaited(lock)
            names = [_name(self._members[id]) for id in member.suspects]
            if names:
                which = "one or more of" if len(names) > 1 else "perhaps"
                yield "blocker", f"not known: {which} {listing(names)}"
            elif not member.blocked_by:
                yield "blocker", "not known"


def _deadlock(incident: Incident, width: int) -> Iterator[str]:
    for each in incident.transactions:
        yield _who(each) + (" was rolled back" if each.id == incident.victim else "")
        facts = [*_past(each), *_statement(each, "ran")]
        if each.waits_for:
            facts.append(("waited for", _awaited(each.waits_for)))
        if blockers := incident.blockers(each):
            facts.append(("blocked by", listing(map(_name, blockers))))
        yield from _facts(facts, "   ", width)
    yield from _facts([("not shown", text) for text in incident.not_shown], "", width)


def _ending(incident: Incident, time: str) -> str:
    waiter = incident.transactions[0]
    behind = f" behind {listing(map(_name, incident.roots))}" if incident.roots else ""
    seconds = round(waiter.waited or 0, 1)
    lasted = f", after at least {_time(seconds)}" if seconds else ""
    return f"{time}  {_name(waiter)}'s wait{behind} {incident.ending}{lasted}"


def _name(member: Participant) -> str:
    """By the number that KILL or pg_terminate_backend takes, where there is one."""
    if member.connection_id is not None:
        return f"connection {member.connection_id}"
    return f"transaction {member.id}" if member.id.isdecimal() else member.id


def _who(member: Participant) -> str:
    account = " on ".join(filter(None, (member.user, member.database)))
    details = ", ".join(filter(None, (account, member.application)))
    return f"{_name(member)} ({details})" if details else _name(member)


def _headline(member: Participant) -> str:
    if member.waits_for:
        so_far = f", {_time(member.waited)} so far" if member.waited else ""
        return f"{_who(member)} waits{so_far}"
    age = None if member.age is None else f"transaction open for {_time(member.age)}"
    return ", ".join(filter(None, (_who(member), member.state, age)))


def _past(member: Participant) -> Iterator[Fact]:
    for at, sql in enumerate(member.earlier):
        yield "" if at else "earlier", shorten(sql, _LONGEST_STATEMENT)
    if member.possibly_ran:
        yield "perhaps ran", "run by it or by others, since about when its transaction began:"
        yield from (("", shorten(sql, _LONGEST_STATEMENT)) for sql in member.possibly_ran)


def _statement(member: Participant, label: str = "running") -> list[Fact]:
    label = "last ran" if member.is_idle else label
    return [(label, shorten(member.sql, _LONGEST_STATEMENT))] if member.sql else []


def _wanted(lock: Lock) -> str:
    """With its place, since the blocker may hold several."""
    place = f", on {locks.place(lock)}" if lock.table else ""
    return f"{locks.wanted(lock) or 'that lock'}{place}"


def _awaited(lock: Lock) -> str:
    subject = locks.held(Lock(lock.kind, lock.table, lock.index, lock.name, keys=lock.keys))
    return f"{subject}; wants {wanted}" if (wanted := locks.wanted(lock)) else subject


def _facts(facts: Iterable[Fact], stem: str, width: int) -> Iterator[str]:
    room = max(width - len(stem) - _LABEL_WIDTH, _NARROWEST)
    for label, text in facts:
        lines = wrap(
            one_line(text),
            room,
            subsequent_indent="  ",
            break_long_words=False,
            break_on_hyphens=False,
        )
        for at, line in enumerate(lines):
            yield f"{stem}{'' if at else label:<{_LABEL_WIDTH}}{line}"


def _time(seconds: float) -> str:
    if seconds < 60:
        return f"{round(seconds, 1):g} s"
    minutes, seconds = divmod(int(seconds), 60)
    return f"{minutes} min {seconds} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"
