"""Finds the application's transactions among one connection's statements."""

from collections.abc import Callable
from dataclasses import dataclass, field

from lockprobe.jobs.scan.transactions import RecordedTransaction, Sent, savepoint_name
from lockprobe.programs.notes import Note

Keep = Callable[[RecordedTransaction], None]
ROLLED_BACK = "rolled back, so it may be a test's own"


class ByHooks:
    """The hooks say which statements belong together."""

    def __init__(self, keep: Keep) -> None:
        self._keep = keep
        self._open: RecordedTransaction | None = None
        self._unit: str | None = None

    def place(self, note: Note, lead: list[Sent]) -> list[RecordedTransaction]:
        """Those that the next statement is part of."""
        if note.unit is None or note.unit != self._unit:
            self.end(commits=True)
        if self._open is None:
            is_explicit = note.unit is not None
            self._open = RecordedTransaction(lead, note.test, note.origin, is_explicit=is_explicit)
            self._unit = note.unit
        return [self._open]

    def savepoint(self, sent: Sent, note: Note | None, lead: list[Sent]) -> None:
        if sent.statement.verb == "SAVEPOINT":
            if note and note.call and note.unit:
                self.place(note, lead)[0].add(sent)
        elif self._open:
            made = (s.statement for s in self._open.statements if s.statement.verb == "SAVEPOINT")
            if savepoint_name(sent.statement) in map(savepoint_name, made):
                self._open.add(sent)
            else:
                self.end(commits=sent.statement.verb == "RELEASE")

    def end(self, *, commits: bool) -> None:
        if self._open:
            self._open.commits = commits
            self._keep(self._open)
        self._open = None


@dataclass
class _Level:
    name: str
    transaction: RecordedTransaction
    released: list[RecordedTransaction] = field(default_factory=list)


class ByWire:
    """One that commits is the application's. In one that does not, each released savepoint is."""

    def __init__(self, keep: Keep) -> None:
        self._keep = keep
        self._levels: list[_Level] = []

    def place(self, lead: list[Sent]) -> list[RecordedTransaction]:
        self._levels = self._levels or [_Level("", RecordedTransaction(lead))]
        return [each.transaction for each in self._levels]

    def savepoint(self, sent: Sent, lead: list[Sent]) -> None:
        verb, name = sent.statement.verb, savepoint_name(sent.statement)
        self.place(lead)
        places = [at for at, each in enumerate(self._levels) if each.name == name]
        if verb != "SAVEPOINT" and places:
            inner = self._levels[places[-1] :]
            del self._levels[places[-1] :]
            if verb == "RELEASE":
                self._levels[-1].released.append(inner[0].transaction)
            else:
                self._levels[-1].released += (each for level in inner for each in level.released)
        for each in self._levels:
            each.transaction.add(sent)
        if verb != "RELEASE":
            self._levels.append(_Level(name, RecordedTransaction(lead)))

    def end(self, *, commits: bool) -> None:
        levels, self._levels = self._levels, []
        released = [each for level in levels for each in level.released]
        if levels and (commits or not released):
            levels[0].transaction.flaw = levels[0].transaction.flaw if commits else ROLLED_BACK
            released = [levels[0].transaction]
        for each in released:
            self._keep(each)
