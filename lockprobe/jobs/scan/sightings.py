"""Tries one pair of shapes, and says which deadlocks and stalls its orders showed."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from hashlib import sha256
from itertools import product
from linecache import getlines
from os.path import relpath

from lockprobe.engines.protocol import Refused
from lockprobe.jobs.scan.overlay import Fit, Overlay
from lockprobe.jobs.scan.pairs import Pair
from lockprobe.jobs.scan.replay import Bench, Side, has_deadlock
from lockprobe.jobs.scan.shapes import fingerprint
from lockprobe.jobs.scan.transactions import Sent
from lockprobe.jobs.scan.usage import Usage
from lockprobe.model.errors import InputError
from lockprobe.model.names import LockKind
from lockprobe.model.scanning import NotTried, ScanKind
from lockprobe.model.scenario import Location
from lockprobe.model.script import BoundStep
from lockprobe.runner.stepping.trace import Execution, Trace

_MOST_OVERLAYS = 4
_LONGEST_CALL = 50
_FUNCTION = re.compile(r"(\s*)(?:async )?(?:def|function) ([\w.]+)")
_REORDERS = "to bring them together would change the order of keys"
_NO_DATA = "no data was found on which both do as they did in their tests"


@dataclass(frozen=True)
class Sighting:
    kind: ScanKind
    sides: tuple[Side, Side]
    """In the order in which they start."""
    order: tuple[BoundStep, ...]
    """Up to the wait that matters."""
    culprits: tuple[Sent | None, ...]
    """Each side's statement that waits or, for a stall's first, that holds. None is the COMMIT."""
    takers: tuple[Sent | None, ...]
    tables: tuple[str, ...]
    difference: str | None

    @cached_property
    def id(self) -> str:
        """It holds no line number, no test's name and no value."""
        sides = zip(self.sides, self.culprits, self.takers, strict=True)
        parts = [f"{_gist(side, taker)} {_gist(side, culprit)}" for side, culprit, taker in sides]
        # One statement that stalls many others is one finding.
        parts = sorted(parts) if self.kind is ScanKind.DEADLOCK else parts[:1]
        return f"{self.kind}-{sha256(repr(parts).encode()).hexdigest()[:8]}"


def _gist(side: Side, sent: Sent | None) -> str:
    if sent is None:
        return ""
    if not (sent.source and (code := _code_at(sent.source))):
        return fingerprint(sent).partition(" RETURNING ")[0]
    mentions = side.sample.mentions[sent]
    columns = sorted({each.column for each in mentions.values if each.selects})
    file = re.split("(?:site|dist)-packages/", relpath(sent.source.file))[-1]
    return repr((sent.statement.verb, mentions.tables[:1], columns, file, code))


def _code_at(source: Location) -> str:
    """The whole call that starts on that line, with the name of the function that it is in."""
    lines, call = getlines(source.file), ""
    for line in lines[source.line - 1 : source.line - 1 + _LONGEST_CALL]:
        call += line
        if call.count("(") <= call.count(")"):
            break
    margin = len(call) - len(call.lstrip())
    above = (_FUNCTION.match(line) for line in reversed(lines[: source.line]))
    function = next((each[2] for each in above if each and len(each[1]) < margin), "")
    return call and "".join([function, ":", *call.split()])


@dataclass
class PairTrial:
    sightings: list[Sighting] = field(default_factory=list)
    not_tried: NotTried | None = None


class _UnlikeTheTestError(Exception):
    """Even alone, a transaction does not do on this data what it did in its test."""


class PairProber:
    def __init__(self, bench: Bench, commit_checks: str | None) -> None:
        self._bench, self._commit_checks = bench, commit_checks
        self._usage = cache(Usage)
        self._proven: set[str] = set()
        """The deadlocks that some pair has shown with the same reads."""

    def try_pair(self, pair: Pair) -> PairTrial:
        """On the same rows for its deadlocks, and on different rows for its stalls."""
        together = self._try(pair, (Fit.LOCKED, Fit.ALL)) if pair.may_deadlock else PairTrial()
        apart = self._try(pair, (Fit.NONE,)) if pair.may_stall else PairTrial()
        not_tried = (together if pair.may_deadlock else apart).not_tried
        return PairTrial([*together.sightings, *apart.sightings], not_tried)

    def _try(self, pair: Pair, fits: tuple[Fit, ...]) -> PairTrial:
        samples = product(*(shape.samples for shape in pair.shapes))
        ways = {way: None for a, b in samples if a.schema is b.schema for way in ((a, b), (b, a))}
        made = (Overlay(self._usage(a), self._usage(b), fit) for a, b in ways for fit in fits)
        why = _REORDERS if ways else "they ran on different schemas"
        trial, detail, has_run = PairTrial(), "", False
        for overlay in _most_promising(each for each in made if not each.reorders):
            try:
                found = self._play(overlay)
                if overlay.common_names:  # To wait for the same name may keep them out of a cycle.
                    apart = Overlay(overlay.host, overlay.guest, overlay.fit, shares_names=False)
                    with suppress(Refused, _UnlikeTheTestError):
                        found += [] if apart.reorders else self._play(apart)
            except (Refused, InputError) as error:
                why, detail = "their tables or rows could not be made again", str(error)
            except _UnlikeTheTestError as error:
                why, detail = (why, detail) if detail else (_NO_DATA, str(error))
            else:
                has_run = True
                trial.sightings += found
                deadlocks = [each for each in found if each.kind is ScanKind.DEADLOCK]
                self._proven |= {each.id for each in deadlocks if not each.difference}
                # Other data may prove one that is only possible so far.
                if self._proven >= {each.id for each in deadlocks}:
                    break
        if not has_run:
            parties = tuple(shape.samples[0].transaction.party() for shape in pair.shapes)
            trial.not_tried = NotTried(parties, why, detail)
        return trial

    def _play(self, overlay: Overlay) -> list[Sighting]:
        host, guest = (Side(name, overlay, name == "guest", self._commit_checks) for name in _ROLES)
        self._bench.load(overlay.host.schema, overlay.data)
        doubt = None
        for difference in filter(None, map(self._bench.alone, (guest, host))):
            if difference.is_grave:
                raise _UnlikeTheTestError(difference.text)
            doubt = doubt or difference.text
        doubt = doubt or overlay.doubt
        return [*self._search(host, guest, doubt), *self._search(guest, host, doubt)]

    def _search(self, first: Side, second: Side, doubt: str | None) -> Iterator[Sighting]:
        if not first.sample.transaction.is_explicit:
            return
        for trace in self._bench.orders(first, second):
            waiter = trace.latest.get(second.name)
            if waiter and has_deadlock(trace):
                last = [trace.latest[first.name], waiter]
                yield from _sighting(ScanKind.DEADLOCK, (first, second), trace, last, doubt)
            elif waiter and first.overlay.fit is Fit.NONE and _is_stalled(second, waiter):
                yield from _sighting(ScanKind.STALL, (first, second), trace, [waiter], doubt)


_ROLES = ("host", "guest")


def _most_promising(made: Iterator[Overlay]) -> Iterator[Overlay]:
    """They are dear to make, and after one that fits exactly the rest are seldom needed."""
    overlays, given = [], 0
    for each in made:
        overlays.append(each)
        if not (given or any(each.cost)):
            given = 1
            yield each
    overlays.sort(key=lambda each: each.cost)
    # Those with one host tend to fail for one reason, so each host gets a turn first.
    hosts = [each.host for each in overlays]
    turns = sorted(range(len(overlays)), key=lambda at: hosts[:at].count(hosts[at]))
    yield from (overlays[at] for at in turns[given:_MOST_OVERLAYS])


def _is_stalled(side: Side, waiter: Execution) -> bool:
    """Its write waits in its own table, though the two have no row in common."""
    sent = side.sent[waiter.step]
    if not sent or sent.statement.verb not in ("INSERT", "UPDATE", "DELETE"):
        return False
    own = side.sample.mentions[sent].tables[:1]
    locks = [each.lock for each in waiter.waits if [_bare(each.lock.table)] == own]
    if sent.statement.verb == "INSERT":  # A wait for a row is one for the same key.
        return any(each.kind in (LockKind.GAP, LockKind.TABLE) for each in locks)
    return bool(locks and sent.count and not sent.statement.has("LIMIT"))


def _bare(table: str | None) -> str:
    return (table or "").rpartition(".")[2].lower()


def _sighting(
    kind: ScanKind, sides: tuple[Side, Side], trace: Trace, last: list[Execution], doubt: str | None
) -> Iterator[Sighting]:
    """None if an answer on the way there, such as that of a SKIP LOCKED, was not the test's."""
    by_name = {side.name: side for side in sides}
    sent = [each for each in trace if each.mark <= max(waiter.mark for waiter in last)]
    for each in sent:
        side = by_name[each.step.session]
        reply = None if each in last else each.reply
        if difference := reply and side.compare(side.sent[each.step], reply):
            if difference.is_grave:
                return
            doubt = doubt or difference.text
    # With the plain reads that the play left out.
    so_far = (by_name[each.step.session].steps[: each.step.ordinal] for each in sent)
    order = tuple(dict.fromkeys(step for steps in so_far for step in steps))
    waits = [wait for each in last for wait in (*each.waits, *each.cycle)]
    takers = tuple(
        _taker(side, order, {_bare(w.lock.table) for w in waits if w.blocker == side.name}, kind)
        for side in sides
    )
    culprits = [by_name[each.step.session].sent[each.step] for each in last]
    if kind is ScanKind.STALL:
        if takers[0] is None:
            return
        culprits.insert(0, takers[0])
    tables = tuple(sorted({each.lock.table for each in waits if each.lock.table}))
    yield Sighting(kind, sides, order, tuple(culprits), takers, tables, doubt)


def _taker(
    side: Side, order: tuple[BoundStep, ...], tables: set[str], kind: ScanKind
) -> Sent | None:
    """Its first statement that may have locked in one of these tables."""
    for step, own in side.reaches.items():
        held = own.swept if kind is ScanKind.STALL else own.changed | own.added | own.checked
        if step in order and own.holds and tables & held:
            return side.sent[step]
    return None
